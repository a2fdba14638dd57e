"""The common ways for an exit to crash or hang, each with its usual fix."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...journal.events import ThreadDump
from ...journal.facts import ProcessFacts
from ...model.sources import is_plumbing
from ..threads import is_main

FIXES = {
    "buffered-stream-lock": (
        "A daemon thread was frozen while it held the lock of sys.stdout or sys.stderr, which "
        "Python needs for its last flush. Stop and join that thread before exit."
    ),
    "daemon-thread-in-native-code": (
        "A thread was still inside native code when Python shut down under it. Stop and join it, "
        "or close the object that runs it, before the session ends."
    ),
    "callback-into-dead-interpreter": (
        "A C exit handler called back into Python after Python had gone. Unregister the callback, "
        "or register it with atexit, which runs earlier."
    ),
    "static-destructor": (
        "A C or C++ exit handler ran after Python had gone. Close that library's objects in a "
        "fixture's teardown, so that it has nothing left to do."
    ),
    "object-destructor": (
        "A native object was destroyed during Python's shutdown, when the order is arbitrary. "
        "Stop or release it in the test or fixture that made it, and check who else owns it."
    ),
    "atexit-handler": (
        "Release what this handler cleans up in a fixture's teardown, so that it has nothing left "
        "to do, and unregister it."
    ),
    "unjoined-thread": (
        "Python waits for every non-daemon thread. Stop and join this one in its test or fixture. "
        "Making it a daemon may only trade the hang for a crash."
    ),
    "stuck-pool-job": (
        "Python waits for a pool's running jobs, and a timeout on the future does not cancel one. "
        "Give the job a timeout of its own, or a way to be stopped."
    ),
    "unjoined-process": (
        "multiprocessing waits for every non-daemon child. Terminate and join it in its test."
    ),
    "queue-feeder": (
        "A multiprocessing.Queue holds more than its pipe can take, and nobody reads it. "
        "Drain it, or call its cancel_join_thread()."
    ),
    "gil-holder": (
        "A thread is in native code that does not release the GIL, so no other can run. "
        "Stop it before the session ends."
    ),
    "stuck-teardown": "Give the call that blocks a timeout, or release what it waits for first.",
    "stuck-task": (
        "The event loop waits for its cancelled tasks as it closes. Let CancelledError pass, and "
        "cancel and await the task in the test that made it."
    ),
    "truncated-mapping": (
        "SIGBUS usually means that a file was truncated while it was mapped into memory, or that "
        "/dev/shm is full. Look for an earlier test that writes over such a file."
    ),
}

_EXIT_HANDLERS = (
    r"^(?:__GI_)?(?:exit|__run_exit_handlers|__cxa_finalize(?:_ranges)?|_dl_fini"
    r"|LdrShutdownProcess|_execute_onexit_table)\b"
)
_INTO_PYTHON = r"PyGILState_Ensure|closure_fcn|ffi_closure|cffi_call_python|take_gil"
_FATAL_ERROR = r"_Py_FatalError|fatal_error"
_BUFFERED = r"_enter_buffered_busy|buffered_flush|_io__Buffered|flush_std_files"


def _on_stack(thread: ThreadDump, pattern: str) -> bool:
    return any(re.search(pattern, frame.function) for frame in thread.native)


def past_python(process: ProcessFacts, threads: Sequence[ThreadDump]) -> bool:
    """Whether the main thread has left the interpreter for the C library's exit."""
    mains = (thread for thread in threads if is_main(process, thread))
    return process.phase == "finalize" and any(_on_stack(one, _EXIT_HANDLERS) for one in mains)


def waits_for_gil(thread: ThreadDump) -> bool:
    return any("take_gil" in frame.function for frame in thread.native[:8])


def crash_mechanism(process: ProcessFacts, thread: ThreadDump | None) -> str | None:
    """From the faulting thread's stack, and the phase."""
    on_main = thread is None or is_main(process, thread)
    if process.phase == "atexit" and on_main:
        return "atexit-handler"
    if process.phase != "finalize" or thread is None:
        return None
    if not on_main:
        return "daemon-thread-in-native-code"
    if _on_stack(thread, _FATAL_ERROR) and _on_stack(thread, _BUFFERED):
        return "buffered-stream-lock"
    if _on_stack(thread, _EXIT_HANDLERS):
        calls_back = _on_stack(thread, _INTO_PYTHON)
        return "callback-into-dead-interpreter" if calls_back else "static-destructor"
    return "object-destructor" if not all(map(is_plumbing, thread.native)) else None
