"""Journals each test's progress and result. This is the hot path."""

from __future__ import annotations

import contextlib
from collections.abc import Generator
from json.encoder import encode_basestring_ascii as quote

import pytest

from ..journal import events
from ..journal.writer import Journal, encode
from ..system.real import real
from ..system.stored_text import bounded_id, prose
from . import failures
from .context import Context
from .differences import differences

#: Past this many failures in one process, only their messages are kept.
MAX_FULL_FAILURES = 500
#: On a report whose failure an entry covers: its message.
QUARANTINED = "teardown_sentinel_quarantined"
# The lines of a passing test, encoded ahead.
_TEST = encode(events.Test("")).replace(b'""', b"%b")
_PASS = encode(events.Pass(0)).replace(b"0", b"%d")
_CALL, _END = encode(events.Call()), encode(events.End())


class Results:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._journal = context.journal
        self._nodeid = ""
        self._seconds = 0.0
        self._failures = 0
        self._held_back: HeldBackResults | None = None

    def pytest_collection_finish(self) -> None:
        self._journal.allow_mapping()
        protocols = self._context.config.hook.pytest_runtest_protocol.get_hookimpls()
        own_protocols = [one for one in protocols if not (one.wrapper or one.hookwrapper)]
        if len(own_protocols) > 1 and not self._held_back:
            self._held_back = HeldBackResults(self._journal)
            self._context.register(self._held_back)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._nodeid, self._seconds = nodeid, 0.0
        journal, line = self._journal, _TEST % quote(bounded_id(nodeid)).encode()
        try:
            (journal.quick if real.getpid() == journal.pid else journal.append)(line)
        except ValueError as error:
            self._append_after(error, line)

    def _append_after(self, error: ValueError, line: bytes) -> None:
        if error.__traceback__ and error.__traceback__.tb_next:  # a test's signal handler raised it
            raise error
        self._journal.append(line)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, nextitem: pytest.Item | None) -> None:
        if nextitem is None:
            self._context.begin_closing()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.outcome != "passed" or report.nodeid != self._nodeid:
            self._write_in_full(report)
            return
        if (when := report.when) == "setup":
            self._seconds, line = report.duration, _CALL
        elif when == "teardown":
            line = _END
        elif hasattr(report, "context"):  # a subtest's pass is not the test's
            return
        else:
            try:
                line = _PASS % max((self._seconds + report.duration) * 1e6, 0)
            except (TypeError, ValueError, OverflowError):  # the test mocked the clock
                line = _PASS % 0
        journal = self._journal
        try:
            (journal.quick if real.getpid() == journal.pid else journal.append)(line)
        except ValueError as error:
            self._append_after(error, line)

    def pytest_assertrepr_compare(self, op: str, left: object, right: object) -> None:
        self._context.last_differences = []
        if op == "==":
            with contextlib.suppress(Exception):  # the values' own __eq__ and __repr__ may raise
                self._context.last_differences = ["\n".join(differences(left, right))]

    def pytest_exception_interact(
        self, node: pytest.Item, call: pytest.CallInfo[None], report: pytest.TestReport
    ) -> None:
        if call.excinfo and node.nodeid == self._nodeid:
            with self._context.shield:
                raised = failures.describe(call.excinfo.value, report, self._context)
                raised.began = float(call.start)
                raised.ended = float(call.stop)
                self._journal.write(raised)

    def _write_in_full(self, report: pytest.TestReport) -> None:
        if report.when == "setup" and report.passed:
            return
        current = report.nodeid == self._nodeid
        result = events.Result(str(report.when), str(report.outcome))
        with self._context.shield:
            result.id = None if current else bounded_id(report.nodeid)
            result.subtest, result.xfail = hasattr(report, "context"), hasattr(report, "wasxfail")
            result.label = prose(str(report.head_line), 300) if result.subtest else ""
            result.blame = self._context.blames.pop(result.when, "test")
            duration = getattr(report, "duration", 0)
            result.duration = duration if type(duration) is float and 0 < duration < 1e9 else 0
            result.message = "" if report.passed else failures.message_of(report)
            if QUARANTINED in report.__dict__:
                result.quarantined, result.message = True, report.__dict__[QUARANTINED]
            if result.quarantined or (not report.passed and not report.skipped):
                self._failures += 1
                if self._failures <= MAX_FULL_FAILURES:
                    result.text = prose(str(report.longrepr))
        self._journal.write(result)
        if current and report.when == "teardown":
            self._journal.append(_END)


class HeldBackResults:
    """Follows the phases where a plugin runs tests its own way.

    Rerun plugins report nothing until after the teardown, which the process may not survive.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._outcome = ""

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when != "teardown":
            self._outcome = report.outcome
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        self._journal.append(_CALL)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        self._journal.write(events.Teardown(self._outcome))
