"""The common ways for an exit to crash or hang: their usual fixes, and their marks on a stack."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...journal.events import ThreadDump
from ...journal.process_facts import ProcessFacts
from ...model.kinds import Mechanism
from ...model.sources import is_plumbing
from ..threads import is_main

#: The advice for each mechanism. That for "stuck-test" is in the module `stuck`.
FIXES: dict[Mechanism, str] = {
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

#: The C runtime's functions that run exit handlers: on Linux, on macOS and on Windows.
_EXIT_HANDLERS = (
    r"^(?:__GI_)?(?:exit|__run_exit_handlers|__cxa_finalize(?:_ranges)?|_dl_fini"
    r"|LdrShutdownProcess|_execute_onexit_table)\b"
)
#: The functions through which native code calls Python.
_CALLS_INTO_PYTHON = r"PyGILState_Ensure|closure_fcn|ffi_closure|cffi_call_python|take_gil"
_FATAL_ERROR = r"_Py_FatalError|fatal_error"
_FLUSHES_A_STREAM = r"_enter_buffered_busy|buffered_flush|_io__Buffered|flush_std_files"
#: A thread that waits for the GIL has `take_gil` within this many of its innermost frames.
_GIL_WAIT_DEPTH = 8


def _is_in(thread: ThreadDump, functions: str) -> bool:
    """Return True if a function on a thread's native stack matches this regex."""
    return any(re.search(functions, frame.function) for frame in thread.native)


def has_left_python(process: ProcessFacts, threads: Sequence[ThreadDump]) -> bool:
    """Return True if the main thread has left the interpreter for the C library's `exit`."""
    if process.phase != "finalize":
        return False
    return any(is_main(process, thread) and _is_in(thread, _EXIT_HANDLERS) for thread in threads)


def waits_for_gil(thread: ThreadDump) -> bool:
    """Return True if a thread's native stack shows it waiting for the GIL."""
    return any("take_gil" in frame.function for frame in thread.native[:_GIL_WAIT_DEPTH])


def crash_mechanism(process: ProcessFacts, thread: ThreadDump | None) -> Mechanism | None:
    """Return the mechanism of a crash at exit, from the phase and the faulting thread's stack."""
    on_main_thread = thread is None or is_main(process, thread)
    if process.phase == "atexit" and on_main_thread:
        return "atexit-handler"
    if process.phase != "finalize" or thread is None:
        return None
    if not on_main_thread:
        return "daemon-thread-in-native-code"
    if _is_in(thread, _FATAL_ERROR) and _is_in(thread, _FLUSHES_A_STREAM):
        return "buffered-stream-lock"
    if _is_in(thread, _EXIT_HANDLERS):
        if _is_in(thread, _CALLS_INTO_PYTHON):
            return "callback-into-dead-interpreter"
        return "static-destructor"
    if all(is_plumbing(frame) for frame in thread.native):
        return None
    return "object-destructor"
