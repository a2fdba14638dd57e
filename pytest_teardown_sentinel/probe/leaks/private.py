"""Everything that the detectors know of the insides of the standard library and of other plugins.

When a new release of one of those breaks a detector, this is the place to look. Each function gives
an empty answer if its API has gone, so that only one feature is lost.

Nothing here imports asyncio, multiprocessing or concurrent.futures, so that a run which does not
use them does not load them.
"""

from __future__ import annotations

import _thread
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

import pytest

from ..frames import RawStack

# Threads


def thread_local() -> Any:
    """Return a thread-local object from the C module, whatever has replaced `threading.local`."""
    return _thread._local()


def thread_target(thread: object) -> object:
    """Return the function that a `Thread` or a `Timer` was given, or else its own `run`."""
    for name in ("_target", "function", "run"):
        target = getattr(thread, name, None)
        if target:
            return target
    return None


def thread_object(ident: int) -> object:
    """Return the `Thread` with this ident, or None.

    `threading.current_thread()` would invent one for a thread that `threading` has not started.
    """
    return getattr(threading, "_active", {}).get(ident)


def is_dummy_thread(thread: threading.Thread) -> bool:
    """Return True for the `Thread` that Python invents when a native thread calls into it."""
    return type(thread).__name__ == "_DummyThread"


# Queues and pools

THREAD_POOL_MODULE = "concurrent.futures.thread"
#: loky is a fork of the standard module, and joblib has its own copy of loky.
PROCESS_POOL_MODULES = (
    "concurrent.futures.process",
    "loky.process_executor",
    "joblib.externals.loky.process_executor",
)


def queue_methods(module: ModuleType) -> list[tuple[type, str, str]]:
    """Return each class of `queue`, with the names of its methods that add and take one item."""
    found = []
    for name in ("Queue", "LifoQueue", "PriorityQueue"):
        queue_class = getattr(module, name)
        if "_put" in vars(queue_class) and "_get" in vars(queue_class):
            found.append((queue_class, "_put", "_get"))
    return found


def pool_work_item(module: ModuleType) -> Any:
    """Return the class of which this module's pool makes an instance for each job, or None.

    Its constructor takes the job's future first. That of a thread pool does the job in `run`.
    """
    found = getattr(module, "_WorkItem", None)
    return found if isinstance(found, type) else None


def starts_pool_worker(stack: RawStack) -> bool:
    """Return True if this is the stack with which a `ThreadPoolExecutor` starts a worker."""
    if not stack:
        return False
    innermost, _ = stack[0]
    return innermost.co_name == "_adjust_thread_count"


def pool_jobs(thread: object) -> list[Any] | None:
    """Return the unfinished futures of the process pool that a thread manages.

    Return None if the thread is not the manager of a `ProcessPoolExecutor`, or of loky's.
    """
    pending = getattr(thread, "__dict__", {}).get("pending_work_items")
    if not isinstance(pending, dict):
        return None
    work_items = list(pending.values())  # a copy, since that thread goes on changing it
    return [work_item.future for work_item in work_items]


# asyncio

#: It defines `BaseEventLoop`, from which all of asyncio's own loops derive.
EVENT_LOOP_MODULE = "asyncio.base_events"
RUNNER_MODULE = "asyncio.runners"


def task_canceller(module: ModuleType) -> str | None:
    """Return the name of the function in `RUNNER_MODULE` that cancels a closing loop's tasks."""
    return "_cancel_all_tasks" if hasattr(module, "_cancel_all_tasks") else None


def loop_thread(loop: object) -> int | None:
    """Return the ident of the thread in which an event loop is running, or None."""
    return getattr(loop, "_thread_id", None)


def frames_inside_loop(stack: RawStack) -> RawStack:
    """Return the frames that an event loop has called, without those that run the loop."""
    for index, (code, _) in enumerate(stack):
        if code.co_name == "_run_once":
            return stack[:index]
    return stack


# Processes

#: It defines `BaseProcess`, from which the `Process` of every start method derives.
PROCESS_MODULE = "multiprocessing.process"
#: Each module of multiprocessing that has a `Popen`, and the method that sets its `returncode`.
#: The class for "spawn" on POSIX inherits that of "fork".
MULTIPROCESSING_STATUS_METHODS = {
    "multiprocessing.popen_fork": "poll",
    "multiprocessing.popen_forkserver": "poll",
    "multiprocessing.popen_spawn_win32": "wait",
}
#: The module, class and method through which each kind of job leaves for another process.
WAYS_TO_A_WORKER_PROCESS = (
    ("multiprocessing.pool", "ApplyResult", "__init__"),
    ("multiprocessing.pool", "IMapIterator", "__init__"),
    ("multiprocessing.queues", "Queue", "put"),
    ("multiprocessing.queues", "JoinableQueue", "put"),
    ("multiprocessing.queues", "SimpleQueue", "put"),
    ("multiprocessing.connection", "Connection", "send"),
    ("multiprocessing.connection", "PipeConnection", "send"),
)


def spawn_method(popen: type) -> str | None:
    """Return the name of the method in which `subprocess.Popen` starts its child, or None.

    Wrapping `__init__` instead would shift the stack level of `Popen`'s own warnings.
    """
    return "_execute_child" if hasattr(popen, "_execute_child") else None


def status_methods(popen: type) -> list[str]:
    """Return the names of the methods in which `subprocess.Popen` sets its `returncode`."""
    names = ("_wait", "_internal_poll") if sys.platform == "win32" else ("_handle_exitstatus",)
    return [name for name in names if hasattr(popen, name)]


def process_work(process: object) -> tuple[object, list[object]]:
    """Return the function that a `multiprocessing.Process` will run, and the objects it gets.

    Call this before the process starts, since it then forgets both.
    """
    target = getattr(process, "_target", None) or getattr(process, "run", None)
    args = getattr(process, "_args", ())
    kwargs = getattr(process, "_kwargs", {})
    attributes = vars(process)  # where a subclass keeps what it is given
    return target, [*args, *kwargs.values(), *attributes.values()]


def fork_server_of(process: object) -> int | None:
    """Return the pid of the fork server that has started a `multiprocessing.Process`, or None."""
    popen = getattr(process, "_popen", None)
    if getattr(popen, "method", None) != "forkserver":
        return None
    server = getattr(sys.modules.get("multiprocessing.forkserver"), "_forkserver", None)
    return getattr(server, "_forkserver_pid", None)


# Signals


def signal_handler_reader() -> Callable[[int], object]:
    """Return the C function behind `signal.getsignal`, which is cheap enough for every test.

    The public function takes ten times as long, since it turns its answer into an enum.
    """
    return sys.modules["_signal"].getsignal  # type: ignore[no-any-return]


# Other plugins

_THREADLEAK_MODULE = "pytest_threadleak"


def has_threadleak_plugin(config: pytest.Config) -> bool:
    """Return True if pytest-threadleak is loaded, under whatever name."""
    plugins = config.pluginmanager.get_plugins()
    return any(getattr(plugin, "__name__", None) == _THREADLEAK_MODULE for plugin in plugins)


def is_threadleak_failure(error: BaseException) -> bool:
    """Return True if this is the exception with which pytest-threadleak fails a test."""
    if not isinstance(error, pytest.fail.Exception):
        return False
    entry = error.__traceback__
    while entry is not None:
        if entry.tb_frame.f_globals.get("__name__") == _THREADLEAK_MODULE:
            # A test's own `pytest.fail` passes through that plugin's wrapper too.
            return "Test leaked" in str(error)
        entry = entry.tb_next
    return False


def is_timeout_plugins_handler(handler: object) -> bool:
    """Return True for the signal handler through which pytest-timeout stops a test."""
    return getattr(handler, "__module__", "") == "pytest_timeout"
