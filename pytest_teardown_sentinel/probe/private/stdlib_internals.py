"""What we need from inside the standard library.

Nothing here imports asyncio, multiprocessing or concurrent.futures. Each is taken from the caller
or from `sys.modules`, so that a run which does not use it does not load it.
"""

from __future__ import annotations

import _thread
import atexit
import functools
import gc
import importlib
import inspect
import os
import re
import sys
import threading
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

_LOCK_TYPES = (_thread.LockType, _thread.RLock)
#: The class that `threading.local` is, unless gevent has replaced that.
THREAD_LOCAL: type = _thread._local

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


# asyncio


def all_tasks() -> list[Any]:
    """Return the unfinished tasks of every event loop, and not only those of the running one."""
    module = sys.modules.get("asyncio.tasks")
    if module is None:
        return []
    # From Python 3.14 on, asyncio has no list of them all.
    task_classes = (module.Task, module._PyTask)
    tasks = [value for value in gc.get_objects() if issubclass(type(value), task_classes)]
    return [task for task in tasks if not task.done()]


def current_event_loop() -> tuple[Any, bool]:
    """Return this thread's event loop without making one, and whether one was ever set.

    Python 3.14 does not keep track of that, so there it is always False.
    """
    policy = getattr(sys.modules.get("asyncio.events"), "_event_loop_policy", None)
    local = getattr(policy, "_local", None)
    return getattr(local, "_loop", None), getattr(local, "_set_called", False)


def running_loop() -> Any:
    """Return the event loop that asyncio takes to be running in this thread, or None."""
    module = sys.modules.get("asyncio.events")
    return module._get_running_loop() if module else None


def transports_of(loop: Any) -> dict[int, Any]:
    """Return the transports that a selector event loop still has, by their descriptors."""
    return dict(getattr(loop, "_transports", {}))


# unittest.mock

#: The second is the package `mock`, which has the same insides.
MOCK_MODULES = ("unittest.mock", "mock.mock")


def patch_classes(module: Any) -> list[type]:
    """Return the classes of what `patch` and `patch.dict` return."""
    return [getattr(module, name) for name in ("_patch", "_patch_dict") if hasattr(module, name)]


def patch_target(patch: Any) -> str:
    """Return the name of what a patch that is in force has replaced."""
    if not hasattr(patch, "attribute"):
        return "os.environ" if patch.in_dict is os.environ else "a dictionary"
    target = patch.target
    is_named = issubclass(type(target), (type, ModuleType))
    return f"{target.__name__ if is_named else type(target).__name__}.{patch.attribute}"


def mock_of(patch: Any) -> Any:
    """Return the mock that a patch has put in place, or None if it is no mock."""
    value = inspect.getattr_static(
        getattr(patch, "target", None), getattr(patch, "attribute", ""), None
    )
    is_mock = any(kind.__name__ == "NonCallableMock" for kind in type(value).__mro__)
    return value if is_mock else None


def active_patches() -> list[Any]:
    """Return the patches on which `start` has been called, and `stop` has not."""
    patches: list[Any] = []
    for name in MOCK_MODULES:
        patch_class = getattr(sys.modules.get(name), "_patch", None)
        patches += getattr(patch_class, "_active_patches", ())
    return patches


def is_patched(owner: object, attribute: str) -> bool:
    """Return True if one of the `active_patches` has replaced this attribute."""
    for patch in active_patches():
        if getattr(patch, "target", None) is owner and patch.attribute == attribute:
            return True
    return False


# The environment


def variables_as_stored() -> dict[Any, Any]:
    """Return the dictionary behind `os.environ`, which is far quicker to compare than that."""
    return getattr(os.environ, "_data", {})


# Random numbers


def replace_urandom(replacement: Callable[[int], bytes]) -> None:
    """Replace `os.urandom`, also under the name by which `secrets` and `SystemRandom` reach it."""
    os.urandom = replacement
    vars(importlib.import_module("random"))["_urandom"] = replacement


# Exit handlers


def forget_exit_handlers() -> None:
    """Drop every function that has been registered with `atexit`."""
    atexit._clear()


def run_exit_handlers() -> None:
    """Call the functions that are registered with `atexit` now."""
    atexit._run_exitfuncs()
