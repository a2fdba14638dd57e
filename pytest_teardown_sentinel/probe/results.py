"""Journals each test's progress and result. This is the hot path: three writes per test."""

from __future__ import annotations

from collections.abc import Generator
from json.encoder import encode_basestring_ascii as quote
from typing import Any

import pytest

from ..model.text import MAX_MESSAGE, bounded_id, clip, first_line
from .context import Context

#: Past this many failures in one process, only their messages are kept.
MAX_FULL_FAILURES = 500


def message_of(report: pytest.TestReport | pytest.CollectReport) -> str:
    if isinstance(report.longrepr, tuple):
        return clip(str(report.longrepr[-1]), MAX_MESSAGE)
    if hasattr(report, "wasxfail"):
        return clip(f"xfail {report.wasxfail}".strip(), MAX_MESSAGE)
    if crash := getattr(report.longrepr, "reprcrash", None):
        return clip(str(crash.message), MAX_MESSAGE)
    return first_line(str(report.longrepr or "").strip().rpartition("\n")[2], MAX_MESSAGE)


class Results:
    def __init__(self, context: Context, *, in_worker: bool) -> None:
        self._context = context
        self._journal = context.journal
        self._in_worker = in_worker
        self._nodeid = ""
        self._expected = ""
        self._reported = False
        self._seconds = 0.0
        self._failures = 0

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._nodeid, self._expected, self._reported, self._seconds = nodeid, "", False, 0.0
        self._context.blames.clear()
        self._journal.append(f'{{"e":"test","id":{quote(bounded_id(nodeid))}}}\n'.encode())

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        self._journal.append(b'{"e":"call"}\n')

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, nextitem: pytest.Item | None) -> None:
        if not self._reported:  # rerun plugins hold the reports back until after the teardown
            self._journal.write("teardown", text=self._expected)
        if nextitem is None:
            self._context.begin_closing()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        self._expected = report.outcome
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.outcome != "passed" or report.nodeid != self._nodeid:
            self._write_in_full(report)
        elif report.when == "setup":
            self._seconds = report.duration
        elif report.when == "teardown":
            # A worker may now wait for its next test, and must not seem to be in this one.
            (self._journal.append if self._in_worker else self._journal.hold)(b'{"e":"end"}\n')
        elif not hasattr(report, "context"):  # a subtest's pass is not the test's
            self._reported = True
            try:
                microseconds = max(int((self._seconds + report.duration) * 1e6), 0)
            except (TypeError, ValueError, OverflowError):  # the test mocked the clock
                microseconds = 0
            self._journal.append(b'{"e":"pass","us":%d}\n' % microseconds)

    def _write_in_full(self, report: pytest.TestReport) -> None:
        if report.when == "setup" and report.passed:
            return
        current = report.nodeid == self._nodeid
        subtest = hasattr(report, "context")
        self._reported |= current and not subtest
        fields: dict[str, Any] = {"when": str(report.when), "outcome": str(report.outcome)}
        with self._context.shield:
            fields["id"] = None if current else bounded_id(report.nodeid)
            fields["subtest"] = subtest
            fields["blame"] = self._context.blames.pop(fields["when"], "test")
            duration = getattr(report, "duration", 0)
            fields["duration"] = duration if type(duration) is float and 0 < duration < 1e9 else 0
            fields["message"] = "" if report.passed else message_of(report)
            if not report.passed and not report.skipped:
                self._failures += 1
                if self._failures <= MAX_FULL_FAILURES:
                    fields["text"] = clip(str(report.longrepr))
        self._journal.write("result", **fields)
        if current and report.when == "teardown":
            self._journal.append(b'{"e":"end"}\n')
