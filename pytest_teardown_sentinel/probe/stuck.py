"""What only the process itself knows about a test that hangs: its limit, its tasks and its lock."""

from __future__ import annotations

import _thread
import functools
import linecache
import re
import signal
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import pytest

from ..journal import doorbell, events
from ..system.real import real
from ..system.stored_text import bounded_id, prose
from . import frames, private
from .context import Context

MARKER = "sentinel_timeout"
_raise_signal = signal.raise_signal
_MOST_TASKS = 50
_LOCKS = (_thread.LockType, _thread.RLock)


class Stuck:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._main = real.ident()
        context.listen(doorbell.LOOK_INSIDE, self._look_inside)
        if sys.platform == "win32":  # where Ctrl-C can only be sent to a whole console
            context.listen(doorbell.INTERRUPT, lambda _: _raise_signal(signal.SIGINT))
        context.on_import.patch("pytest_timeout", self._watch_pytest_timeout)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        has_marker = functools.cache(lambda node: bool(node and node.get_closest_marker(MARKER)))
        limits = {
            bounded_id(item.nodeid): _seconds(marker, item.nodeid)
            for item in session.items
            if (item.own_markers or has_marker(item.parent))
            if (marker := item.get_closest_marker(MARKER))
        }
        if limits:
            self._context.journal.write(events.Limits(list(limits), list(limits.values())))

    def _watch_pytest_timeout(self, module: Any) -> None:
        def with_evidence(original: Callable[..., None]) -> Callable[..., None]:
            @functools.wraps(original)
            def act(item: Any, settings: Any) -> None:
                __tracebackhide__ = True
                with self._context.shield:
                    if not module.is_debugging():
                        self._context.journal.write(events.Overdue(float(settings.timeout)))
                        self._context.await_supervisor()
                original(item, settings)

            return act

        for name in private.timeout_actions(module):
            self._context.patches.replace(module, name, with_evidence(getattr(module, name)))

    def _look_inside(self, frame: FrameType | None) -> None:
        with self._context.shield:
            inside = events.Inside([_describe(task) for task in private.all_tasks()[:_MOST_TASKS]])
            for text, lock in _locks_named(frame):
                inside.lock, (inside.holder, inside.certain) = text, _holder(lock, self._main)
            self._context.journal.write(inside)
            self._context.await_supervisor()  # or the call that the signal has woken would go on


def _seconds(marker: pytest.Mark, nodeid: str) -> float:
    given = [*marker.args, *marker.kwargs.values()]
    if len(given) != 1 or type(given[0]) not in (int, float) or not 0 <= given[0] < 1e9:
        raise pytest.UsageError(f"the {MARKER} marker on {nodeid} takes one number of seconds")
    return float(given[0])


def _describe(task: Any) -> events.Task:
    where = frames.frame_data(frames.awaited(task.get_coro()))
    return events.Task(prose(str(task.get_name()), 200), where)


def _locks_named(frame: FrameType | None) -> Iterator[tuple[str, object]]:
    """The held locks on the line that the frame is at. No property is run to find them."""
    if frame is None or frame.f_code.co_filename.endswith("threading.py"):
        return  # there a lock is how an event or a queue waits
    line = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
    for dotted in re.findall(r"[^\W\d]\w*(?:\.\w+)*", line):
        first, *rest = dotted.removesuffix(".acquire").split(".")
        value = frame.f_locals.get(first, frame.f_globals.get(first))
        for name in rest:
            value = getattr(value, "__dict__", {}).get(name, getattr(type(value), name, None))
        if isinstance(value, _LOCKS) and repr(value).startswith("<locked"):
            yield ".".join([first, *rest]), value


def _holder(lock: object, waiter: int) -> tuple[int | None, bool]:
    """A plain lock has no owner, but one other thread may be inside a function that takes it."""
    if owner := re.search(r"owner=(\d+)", repr(lock)):
        return int(owner[1]), True
    users = {
        ident
        for ident, top in private.thread_frames().items()
        if ident not in (waiter, real.ident())
        and not any(one is lock for _, one in _locks_named(top))
        if any(_mentions(frame, lock) for frame in _outwards(top))
    }
    return (users.pop() if len(users) == 1 else None), False


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _mentions(frame: FrameType, lock: object) -> bool:
    names, own = frame.f_code.co_names, list(frame.f_locals.values())
    scopes = [frame.f_globals, *(getattr(value, "__dict__", {}) for value in own[:1])]
    return any(one is lock for one in (*own, *(s.get(name) for s in scopes for name in names)))
