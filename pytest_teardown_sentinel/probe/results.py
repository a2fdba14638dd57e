"""Journals each test's progress and result.

These hooks run for every test, so a pass takes a short way: four lines that are encoded ahead, with
hardly a function call. Any other report becomes a full `Result` event.
"""

from __future__ import annotations

from collections.abc import Generator
from json.encoder import encode_basestring_ascii as json_string
from typing import cast

import pytest

from ..journal import events
from ..journal.writer import Journal, encode
from ..model.kinds import Phase
from ..system.stored_text import bounded_id, prose
from . import failures
from .context import Context

#: The attribute that a report has if a quarantine entry covers its failure. It holds the message.
QUARANTINED = "teardown_sentinel_quarantined"
#: Past this many failures in one process, only their messages are kept.
_MAX_FULL_FAILURES = 500
_MAX_LABEL_LENGTH = 300
#: A longer duration comes from a mocked clock.
_MAX_SECONDS = 1e9

# The lines of a passing test. `journal.reader` has a regex for them.
_TEST_TEMPLATE = encode(events.Test("")).replace(b'""', b"%b")
_CALL_LINE = encode(events.Call())
_PASS_TEMPLATE = encode(events.Pass(0)).replace(b"0", b"%d")
_END_LINE = encode(events.End())


class Results:
    """The plugin that journals the start of each test, and pytest's reports on it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._journal = context.journal
        self._nodeid = ""
        """The test that began last."""
        self._setup_seconds = 0.0
        self._failure_count = 0

    def pytest_collection_finish(self) -> None:
        self._journal.allow_mapping()
        if _has_foreign_protocol(self._context.config):
            self._context.register(HeldBackResults(self._journal))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if self._context.is_unwinding:  # the hung test has swallowed our interrupt
            self._context.await_kill()
        self._nodeid = nodeid
        self._setup_seconds = 0.0
        self._journal.append(_TEST_TEMPLATE % json_string(bounded_id(nodeid)).encode())

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, nextitem: pytest.Item | None) -> None:
        if nextitem is None:
            self._context.begin_closing()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.outcome != "passed" or report.nodeid != self._nodeid:
            self._write_in_full(report)
        elif report.when == "setup":
            self._setup_seconds = report.duration
            self._journal.append(_CALL_LINE)
        elif report.when == "teardown":
            self._journal.append(_END_LINE)
        elif not hasattr(report, "context"):  # else it is a subtest, whose pass is not the test's
            try:
                microseconds = int((self._setup_seconds + report.duration) * 1e6)
            except (TypeError, ValueError, OverflowError):  # the test mocked the clock
                microseconds = 0
            if microseconds < 0:  # it turned the clock back
                microseconds = 0
            self._journal.append(_PASS_TEMPLATE % microseconds)

    def pytest_assertrepr_compare(self, op: str, left: object, right: object) -> None:
        failures.note_comparison(op, left, right, self._context)

    def pytest_exception_interact(
        self, node: pytest.Item, call: pytest.CallInfo[None], report: pytest.TestReport
    ) -> None:
        """Journal what the running test raised. Its report has that only as text."""
        if call.excinfo and node.nodeid == self._nodeid:
            with self._context.shield:
                raised = failures.raised_event(call.excinfo.value, report, self._context)
                raised.began = float(call.start)
                raised.ended = float(call.stop)
                raised.in_force = self._context.in_force_at(call.excinfo.value)
                self._journal.write(raised)

    def _write_in_full(self, report: pytest.TestReport) -> None:
        """Journal a report that is no pass, or that is not about the test that began last."""
        if report.when == "setup" and report.passed:
            return
        is_running_test = report.nodeid == self._nodeid
        result = events.Result(cast(Phase, str(report.when)), str(report.outcome))
        with self._context.shield:  # the outcome is journalled even if its details cannot be
            if not is_running_test:
                result.id = bounded_id(report.nodeid)
            self._add_circumstances(result, report)
            self._add_failure(result, report)
        self._journal.write(result)
        if is_running_test and report.when == "teardown":
            self._journal.append(_END_LINE)

    def _add_circumstances(self, result: events.Result, report: pytest.TestReport) -> None:
        """Fill in what kind of report it is, whose failure it would be, and how long it took."""
        result.subtest = hasattr(report, "context")
        result.xfail = hasattr(report, "wasxfail")
        if result.subtest:
            result.label = prose(str(report.head_line), _MAX_LABEL_LENGTH)
        result.blame = self._context.blames.pop(result.when, "test")
        duration = getattr(report, "duration", None)
        if type(duration) is float and 0 < duration < _MAX_SECONDS:
            result.duration = duration

    def _add_failure(self, result: events.Result, report: pytest.TestReport) -> None:
        """Fill in the message of a failure or a skip, and the full text of a failure."""
        if not report.passed:
            result.message = failures.message_of(report)
        if QUARANTINED in report.__dict__:
            result.quarantined = True
            result.message = report.__dict__[QUARANTINED]
        # Not `report.failed`, since rerun plugins have outcomes of their own.
        has_failed = not report.passed and not report.skipped
        if has_failed or result.quarantined:
            self._failure_count += 1
            if self._failure_count <= _MAX_FULL_FAILURES:
                result.text = prose(str(report.longrepr))


def _has_foreign_protocol(config: pytest.Config) -> bool:
    """Return True if a plugin other than pytest's own runner can run tests."""
    implementations = config.hook.pytest_runtest_protocol.get_hookimpls()
    runners = [impl for impl in implementations if not impl.wrapper and not impl.hookwrapper]
    return len(runners) > 1


class HeldBackResults:
    """The plugin that follows a test's phases where another plugin runs tests in its own way.

    Rerun plugins report nothing until after the teardown, which the process may not survive.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._outcome = ""
        """That of the latest setup or call."""

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when != "teardown":
            self._outcome = report.outcome
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        self._journal.append(_CALL_LINE)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        self._journal.write(events.Teardown(self._outcome))
