"""Journals the phases of the session, from collection to pytest's return."""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator, Sequence
from typing import Any

import pytest

from ..journal import events
from ..model.text import first_line
from ..system import secrets
from ..system.stored_text import bounded_id, prose
from . import frames, private
from .context import Context
from .failures import message_of
from .finish_hooks import HookWatcher

_IDS_PER_EVENT = 2_000


def record_selection(context: Context, nodeids: Sequence[str]) -> None:
    for start in range(0, len(nodeids), _IDS_PER_EVENT):
        chunk = nodeids[start : start + _IDS_PER_EVENT]
        context.journal.write(events.Selected([bounded_id(nodeid) for nodeid in chunk]))


class Session:
    """`conclude` gets pytest's status, if it has one, and returns the status to exit with."""

    def __init__(self, context: Context, conclude: Callable[[int | None], int | None]) -> None:
        self._context = context
        self._journal = context.journal
        self._conclude = conclude
        self._in_worker = context.role == "worker"
        self._hooks: HookWatcher | None = None
        self._reached_main = False
        context.config.add_cleanup(self._end_if_startup_failed)

    def _end_if_startup_failed(self) -> None:
        if not self._reached_main:
            self._end_on(sys.exc_info()[1])

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self) -> Generator[None, Any, Any]:
        self._reached_main = True
        try:
            status = yield
        except BaseException as error:
            self._end_on(error)
            raise
        final = self._end(_as_status(status))
        return status if final in (None, _as_status(status)) else final

    def _end_on(self, error: BaseException | None) -> None:
        if error is None:
            self._end(None)
        elif private.is_usage_error(error):
            self._journal.write(events.TestsStatus(4))
            self._end(4)
        elif isinstance(error, KeyboardInterrupt):
            if not self._in_worker:
                self._journal.write(events.Interrupt("KeyboardInterrupt"))
            self._end(None)
        else:
            self._context.record_error(error, None)
            self._end(None)

    def _end(self, status: int | None) -> int | None:
        if not self._context.in_own_process:
            return status
        self._context.begin_closing()
        self._context.invite_tracer()
        self._context.forget_errors()
        return self._conclude(status)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, object, object]:
        self._context.enter_phase("collection")
        try:
            return (yield)
        finally:
            self._watch_hooks(session)

    def _watch_hooks(self, session: pytest.Session) -> None:
        with self._context.shield:
            self._hooks = self._hooks or HookWatcher(self._context, session)
            self._hooks.watch_all()

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        if not isinstance(collector, pytest.File):
            return (yield)
        self._journal.write(events.Collecting(bounded_id(collector.nodeid)))
        try:
            return (yield)
        finally:
            self._journal.write(events.Collected())

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.passed or self._in_worker:  # xdist hands these to the controller
            return
        with self._context.shield:
            result = events.Result("collect", report.outcome, bounded_id(report.nodeid or "."))
            result.message = message_of(report)
            result.text = prose(str(report.longrepr)) if report.failed else ""
            self._journal.write(result)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        if self._context.role != "controller":  # which has yet to hear from its workers
            secrets.settle_ids()
        if not self._in_worker:
            record_selection(self._context, [item.nodeid for item in session.items])
        self._context.enter_phase("tests")
        self._context.await_supervisor()
        return (yield)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        error = excinfo.value
        if isinstance(error, pytest.exit.Exception):
            self._journal.write(
                events.Interrupt(f"pytest.exit: {first_line(prose(str(error.msg)))}")
            )
        elif type(error).__name__ != "Interrupted":  # pytest's and xdist's way to stop early
            where = frames.raised(error, error).frames
            self._journal.write(events.Interrupt("KeyboardInterrupt", where))

    def pytest_enter_pdb(self) -> None:
        self._journal.write(events.EnterDebugger())

    def pytest_leave_pdb(self) -> None:
        self._journal.write(events.LeaveDebugger())

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._context.record_error(excinfo.value, None)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(
        self, session: pytest.Session, exitstatus: int
    ) -> Generator[None, object, object]:
        with self._context.shield:
            if reason := _requested_stop(session):
                self._journal.write(events.Interrupt(first_line(prose(reason))))
        self._journal.write(events.TestsStatus(_as_status(exitstatus)))
        self._context.enter_phase("session-finish")
        self._context.begin_closing()
        self._context.invite_tracer()
        self._watch_hooks(session)
        try:
            return (yield)
        finally:
            if self._hooks:
                self._hooks.close(green=exitstatus == 0)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_unconfigure(self) -> Generator[None, object, object]:
        self._context.enter_phase("unconfigure")
        return (yield)


def _as_status(value: object) -> int:
    """What sys.exit makes of the value."""
    return int(value) if isinstance(value, int) else int(value is not None)


def _requested_stop(session: pytest.Session) -> str | None:
    """Why a plugin stopped the session, unless it stopped because tests had failed."""
    reason = session.shouldfail or session.shouldstop
    option = session.config.getoption
    limit = option("maxfail", 0) or option("stepwise", False)
    if not reason or (limit and session.testsfailed >= limit):
        return None
    return str(reason)
