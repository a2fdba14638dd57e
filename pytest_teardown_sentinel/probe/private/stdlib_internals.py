"""What we need from inside the standard library.

Nothing here imports asyncio, multiprocessing or concurrent.futures. Each is taken from the caller
or from `sys.modules`, so that a run which does not use it does not load it.
"""

from __future__ import annotations

import _thread
import contextlib
import functools
import re
import sys
import threading
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

_LOCK_TYPES = (_thread.LockType, _thread.RLock)

#: Returns the frame that is so many calls above its caller's. It is an alias, since a function of
#: ours would add a frame and a cost to each use.
frame_above: Callable[[int], FrameType] = sys._getframe


def empty_partial(partial: functools.partial[Any]) -> None:
    """Make a partial do nothing from now on, and let go of its function."""
    # As when it is unpickled: a function, its arguments, its keywords, and the `__dict__`.
    partial.__setstate__((int, (), {}, None))  # type: ignore[attr-defined]


# Threads and locks


def before_joining_threads(function: Callable[[], None]) -> None:
    """Have Python call `function` as soon as the program ends, before it waits for threads.

    If Python is past that point already, call it at once.
    """
    try:
        threading._register_atexit(function)  # type: ignore[attr-defined]
    except AttributeError:
        pass
    except RuntimeError:
        function()


def thread_target(thread: object) -> object:
    """Return the function that a `Thread` or a `Timer` was given to run, or None."""
    return getattr(thread, "_target", None) or getattr(thread, "function", None)


def thread_object(ident: int) -> object:
    """Return the `Thread` with this ident, or None.

    `threading.current_thread()` would invent one for a thread that `threading` has not started.
    """
    return getattr(threading, "_active", {}).get(ident)


def thread_frames() -> dict[int, FrameType]:
    """Return the innermost frame of each thread, by its ident."""
    return sys._current_frames()


def is_held_lock(value: object) -> bool:
    """Return True for a `Lock` or an `RLock` that some thread has acquired."""
    return isinstance(value, _LOCK_TYPES) and repr(value).startswith("<locked")


def lock_owner(lock: object) -> int | None:
    """Return the ident of the thread that holds an `RLock`. A plain `Lock` does not know it."""
    match = re.search(r"owner=(\d+)", repr(lock))
    return int(match[1]) if match else None


# Queues and pools


def queue_methods(module: ModuleType) -> list[tuple[type, str, str]]:
    """Return each class of `queue`, with the names of its methods that add and take one item."""
    found = []
    for name in ("Queue", "LifoQueue", "PriorityQueue"):
        queue_class = getattr(module, name)
        if "_put" in vars(queue_class) and "_get" in vars(queue_class):
            found.append((queue_class, "_put", "_get"))
    return found


def pool_work_item(module: ModuleType) -> Any:
    """Return the class of which this module's pool makes an instance for each job, or None."""
    found = getattr(module, "_WorkItem", None)
    return found if isinstance(found, type) else None


def pool_jobs(thread: object) -> list[Any] | None:
    """Return the unfinished futures of the `ProcessPoolExecutor`, or loky's, that a thread manages.

    Return None for any other thread.
    """
    pending = getattr(thread, "__dict__", {}).get("pending_work_items")
    if not isinstance(pending, dict):
        return None
    work_items = list(pending.values())  # a copy, since that thread goes on changing it
    return [work_item.future for work_item in work_items]


# asyncio


def all_tasks() -> list[Any]:
    """Return the unfinished tasks of every event loop, and not only those of the running one."""
    module = sys.modules.get("asyncio.tasks")
    if module is None:
        return []
    registry = getattr(module, "_all_tasks", None) or getattr(module, "_scheduled_tasks", ())
    tasks = {*registry}
    # From Python 3.14 on, that registry lacks the tasks that are written in C.
    with contextlib.suppress(RuntimeError):  # no loop is running in this thread
        tasks.update(module.all_tasks())
    return [task for task in tasks if not task.done()]


def task_canceller(module: ModuleType) -> str | None:
    """Return the name of the function in `asyncio.runners` that cancels a closing loop's tasks."""
    return "_cancel_all_tasks" if hasattr(module, "_cancel_all_tasks") else None


def loop_thread(loop: object) -> int | None:
    """Return the ident of the thread in which an event loop is running, or None."""
    return getattr(loop, "_thread_id", None)


# Processes and signals


def spawn_method(popen: type) -> str | None:
    """Return the name of the method in which `Popen` starts its child, or None.

    Wrapping `__init__` instead would shift the stack level of `Popen`'s own warnings.
    """
    return "_execute_child" if hasattr(popen, "_execute_child") else None


def status_methods(popen: type) -> list[str]:
    """Return the names of the methods in which `Popen` sets its `returncode`."""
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


def signal_handler_reader() -> Callable[[int], object]:
    """Return the C function behind `signal.getsignal`, which is cheap enough for every test.

    The public function takes ten times as long, since it turns its answer into an enum.
    """
    return sys.modules["_signal"].getsignal  # type: ignore[no-any-return]
