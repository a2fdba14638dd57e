"""Journals the phases of the session, from collection to pytest's return."""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator, Sequence
from typing import Any

import pytest

from ..journal import events
from ..model.nodeids import of_failed_collector
from ..model.text import first_line
from ..system import secrets
from ..system.stored_text import bounded_id, prose
from . import frames, private
from .context import Context
from .exit_status import as_exit_status
from .failures import message_of
from .finish_hooks import HookWatcher

#: This bounds the length of a journal's line, however large the suite.
_IDS_PER_EVENT = 2_000
_USAGE_ERROR = int(pytest.ExitCode.USAGE_ERROR)


def record_selection(context: Context, nodeids: Sequence[str]) -> None:
    """Journal the ids of the tests that are to run."""
    for start in range(0, len(nodeids), _IDS_PER_EVENT):
        chunk = nodeids[start : start + _IDS_PER_EVENT]
        context.journal.write(events.Selected([bounded_id(nodeid) for nodeid in chunk]))


class SessionRecorder:
    """A plugin that journals each phase of the session, and whatever cuts one short.

    However pytest ends, `conclude` is then called once. It gets pytest's status, or None if pytest
    has raised instead, and returns the status to exit with.
    """

    def __init__(self, context: Context, conclude: Callable[[int | None], int | None]) -> None:
        self._context = context
        self._journal = context.journal
        self._conclude = conclude
        self._in_worker = context.xdist_role == "worker"
        self._hook_watcher: HookWatcher | None = None
        self._has_reached_main = False
        context.config.add_cleanup(self._end_if_startup_failed)

    # Collection

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, object, object]:
        self._context.enter_phase("collection")
        try:
            return (yield)
        finally:
            self._watch_finish_hooks(session)  # every conftest has been loaded by now

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        """Journal which file is being imported, in case the process dies or hangs in it."""
        if not isinstance(collector, pytest.File):
            return (yield)
        self._journal.write(events.Collecting(bounded_id(collector.nodeid)))
        try:
            return (yield)
        finally:
            self._journal.write(events.Collected())

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        """Journal a collector that has failed or was skipped."""
        if report.passed or self._in_worker:  # xdist hands a worker's to the controller
            return
        with self._context.shield:
            text = str(report.longrepr)
            result = events.Result(
                when="collect",
                outcome=report.outcome,
                id=bounded_id(of_failed_collector(report.nodeid or ".", text)),
                message=message_of(report),
            )
            if report.failed:
                result.text = prose(text)
            self._journal.write(result)

    # The tests

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """Journal the selected tests, and hold the first one back until the supervisor is ready."""
        if self._context.xdist_role != "controller":  # which has yet to hear from its workers
            secrets.settle_ids()
        if not self._in_worker:
            record_selection(self._context, [item.nodeid for item in session.items])
        self._context.enter_phase("tests")
        self._context.await_supervisor()
        return (yield)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        """Journal a Ctrl-C or a call of `pytest.exit`."""
        error = excinfo.value
        if isinstance(error, pytest.exit.Exception):
            reason = first_line(prose(str(error.msg)))
            self._journal.write(events.Interrupt(f"pytest.exit: {reason}"))
        elif not private.is_early_stop(error):
            stack = frames.traceback_frames(error)
            self._journal.write(events.Interrupt("KeyboardInterrupt", stack))

    def pytest_enter_pdb(self) -> None:
        self._journal.write(events.EnterDebugger())

    def pytest_leave_pdb(self) -> None:
        self._journal.write(events.LeaveDebugger())

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._context.record_error(excinfo.value, step=None)

    # The finishing hooks

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(
        self, session: pytest.Session, exitstatus: int
    ) -> Generator[None, object, object]:
        """Journal the status that the tests have earned, before any other hook can change it."""
        with self._context.shield:
            reason = _reason_for_stopping(session)
            if reason:
                self._journal.write(events.Interrupt(first_line(prose(reason))))
        self._journal.write(events.TestsStatus(as_exit_status(exitstatus)))
        self._context.enter_phase("session-finish")
        self._context.begin_closing()
        self._context.invite_tracer()
        self._watch_finish_hooks(session)
        try:
            return (yield)
        finally:
            if self._hook_watcher and exitstatus == 0:
                self._hook_watcher.record_gates_as_judged()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_unconfigure(self) -> Generator[None, object, object]:
        self._context.enter_phase("unconfigure")
        return (yield)

    def _watch_finish_hooks(self, session: pytest.Session) -> None:
        with self._context.shield:
            if self._hook_watcher is None:
                self._hook_watcher = HookWatcher(self._context, session)
            self._hook_watcher.watch_all()

    # The end of pytest

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self) -> Generator[None, Any, Any]:
        """Conclude the run when pytest's main function returns or raises."""
        self._has_reached_main = True
        try:
            result = yield
        except BaseException as error:
            self._end_without_status(error)
            raise
        status = as_exit_status(result)
        final_status = self._end(status)
        if final_status is None or final_status == status:
            return result  # as it was, since a host may expect an `ExitCode`
        return final_status

    def _end_if_startup_failed(self) -> None:
        """Conclude the run if pytest cleans up before its main hook, as after a bad conftest."""
        if not self._has_reached_main:
            _, error, _ = sys.exc_info()
            self._end_without_status(error)

    def _end_without_status(self, error: BaseException | None) -> None:
        """Journal the exception, if any, that has kept pytest from returning, and conclude."""
        if error is not None and private.is_usage_error(error):
            self._journal.write(events.TestsStatus(_USAGE_ERROR))
            self._end(_USAGE_ERROR)
            return
        if isinstance(error, KeyboardInterrupt):
            if not self._in_worker:
                self._journal.write(events.Interrupt("KeyboardInterrupt"))
        elif error is not None:
            self._context.record_error(error, step=None)
        self._end(None)

    def _end(self, status: int | None) -> int | None:
        """Conclude the run, unless this is a forked child. Return the status to exit with."""
        if not self._context.in_own_process:
            return status
        self._context.begin_closing()
        self._context.invite_tracer()
        self._context.forget_errors()
        return self._conclude(status)


def _reason_for_stopping(session: pytest.Session) -> str | None:
    """Return why a plugin has stopped the session, unless that was because tests had failed."""
    reason = session.shouldfail or session.shouldstop
    if not reason:
        return None
    limit = _failure_limit(session.config)
    if limit is not None and session.testsfailed >= limit:
        return None
    return str(reason)


def _failure_limit(config: pytest.Config) -> int | None:
    """Return the number of failed tests at which the user has asked pytest to stop, if any."""
    maxfail: int | None = config.getoption("maxfail", 0)
    if maxfail:
        return maxfail
    if config.getoption("stepwise", False):
        return 1
    return None
