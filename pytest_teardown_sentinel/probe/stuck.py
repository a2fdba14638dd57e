"""Journals what only the process knows about a test that hangs: its limit, tasks and lock.

If the supervisor then asks for it, the test is also interrupted as by Ctrl-C. So pytest tears its
fixtures down and prints the earlier failures, before the process is killed.
"""

from __future__ import annotations

import functools
import signal
import sys
from collections.abc import Callable, Generator
from types import FrameType
from typing import Any

import pytest

from ..journal import doorbell, events
from ..model import layout
from ..system.real import exists, real
from ..system.stored_text import bounded_id, prose
from . import frames, locks, private
from .context import Context
from .leaks.detector import DURING_ATTRIBUTE
from .leaks.private import loop_thread
from .owners import Owners

_MARKER = "sentinel_timeout"
#: A marker's seconds must be below this, which rules out infinity.
_SECONDS_BOUND = 1e9
_MAX_TASKS = 50
_OUT_OF_TIME = "teardown-sentinel: this test ran out of time"
#: Bound before we wrap it, so that the supervisor's interrupt is not journalled as a test's signal.
_raise_signal = signal.raise_signal


class StuckTestRecorder:
    """A plugin that tells the supervisor each test's time limit, and answers it during a hang."""

    def __init__(
        self, context: Context, owners: Owners, unfinished_jobs: Callable[[], list[events.Job]]
    ) -> None:
        self._context = context
        self._owners = owners
        self._unfinished_jobs = unfinished_jobs
        self._main_thread = real.ident()
        context.listen(doorbell.LOOK_INSIDE, self._look_inside)
        if sys.platform == "win32":  # where Ctrl-C can only be sent to a whole console
            context.listen(doorbell.INTERRUPT, lambda _: _raise_signal(signal.SIGINT))
        context.on_import.patch("pytest_timeout", self._watch_pytest_timeout)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Journal the limits that markers set, for the supervisor to enforce."""
        limits = _marked_limits(session.items)
        if limits:
            event = events.MarkerLimits(ids=list(limits), seconds=list(limits.values()))
            self._context.journal.write(event)

    def _watch_pytest_timeout(self, module: Any) -> None:
        """Let the supervisor take the stacks of a test before pytest-timeout ends it."""
        for name in private.timeout_actions(module):
            action = self._with_evidence_first(getattr(module, name), module)
            self._context.patches.replace(module, name, action)

    def _with_evidence_first(self, action: Callable[..., None], module: Any) -> Callable[..., None]:
        """Return a wrapper for one of pytest-timeout's actions."""

        @functools.wraps(action)
        def act(item: Any, settings: Any) -> None:
            __tracebackhide__ = True
            with self._context.shield:
                if not module.is_debugging():  # else it will do nothing
                    seconds = private.timeout_seconds(settings)
                    self._context.journal.write(events.Overdue(seconds))
                    self._context.await_supervisor()
            action(item, settings)

        return act

    def _look_inside(self, frame: FrameType | None) -> None:
        """Journal the unfinished tasks, and any lock that the tests' thread awaits at `frame`."""
        with self._context.shield:
            tasks = private.all_tasks()[:_MAX_TASKS]
            inside = events.Inside([_task_data(task) for task in tasks])
            held_locks = locks.held_locks_on_line(frame)
            if held_locks:
                # In `with first, second:`, the thread may hold all but the last itself.
                inside.lock, lock = held_locks[-1]
                inside.holder, inside.certain = locks.find_holder(lock, self._main_thread)
            inside.jobs = self._unfinished_jobs()
            inside.joins = _thread_being_joined(frame)
            self._context.journal.write(inside)
            self._context.await_supervisor()  # or the call that the signal has woken would go on
        if self._is_told_to_unwind():
            self._context.is_unwinding = True
            self._context.journal.write(events.Unwinding())
            raise KeyboardInterrupt(_OUT_OF_TIME)

    def _is_told_to_unwind(self) -> bool:
        journal = self._context.probe_config.journal or ""
        return exists(journal.removesuffix(layout.JOURNAL) + layout.UNWIND)

    def pytest_keyboard_interrupt(self) -> None:
        """Fail the hung test in pytest's own summary and XML too. For a worker, xdist does that."""
        item = self._owners.stack[-1].item
        if self._context.is_unwinding and self._context.xdist_role != "worker" and item:
            report = pytest.TestReport(
                item.nodeid, item.location, {}, "failed", _OUT_OF_TIME, "call"
            )
            item.ihook.pytest_runtest_logreport(report=report)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self) -> Generator[None, object, object]:
        """Stop an unwinding worker before it tells xdist, which would then end the whole run."""
        try:
            return (yield)
        finally:
            if self._context.is_unwinding and self._context.xdist_role == "worker":
                self._context.await_kill()


def _thread_being_joined(frame: FrameType | None) -> int | None:
    """Return the ident of the thread whose `join` a frame is in."""
    while frame is not None and frame.f_globals.get("__name__") == "threading":
        if frame.f_code.co_name == "join":
            ident: int | None = frame.f_locals["self"].ident
            return ident
        frame = frame.f_back
    return None


def _marked_limits(items: list[pytest.Item]) -> dict[str, float]:
    """Return the seconds for each test that our marker applies to, by its node id."""

    # Searching each test's ancestors is slow in a large suite, and most tests have no markers.
    @functools.cache
    def passes_marker_down(parent: Any) -> bool:
        return parent is not None and parent.get_closest_marker(_MARKER) is not None

    limits = {}
    for item in items:
        if item.own_markers or passes_marker_down(item.parent):
            marker = item.get_closest_marker(_MARKER)
            if marker is not None:
                limits[bounded_id(item.nodeid)] = _seconds_of(marker, item.nodeid)
    return limits


def _seconds_of(marker: pytest.Mark, nodeid: str) -> float:
    """Return a marker's only argument, or raise a `UsageError` if that is no number of seconds."""
    arguments = [*marker.args, *marker.kwargs.values()]
    if len(arguments) == 1:
        seconds = arguments[0]
        if type(seconds) in (int, float) and 0 <= seconds < _SECONDS_BOUND:
            return float(seconds)
    raise pytest.UsageError(f"the {_MARKER} marker on {nodeid} takes one number of seconds")


def _task_data(task: Any) -> events.Task:
    """Return an asyncio task as the journal stores it."""
    stack = frames.frame_data(frames.awaited(task.get_coro()))
    data = events.Task(prose(str(task.get_name()), frames.MAX_NAME), stack)
    data.ident = loop_thread(task.get_loop())
    if during := getattr(task, DURING_ATTRIBUTE, None):
        data.during = bounded_id(during)
    return data
