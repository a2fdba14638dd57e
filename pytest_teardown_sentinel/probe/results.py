"""Journals each test's progress and result. This is the hot path."""

from __future__ import annotations

from collections.abc import Generator
from json.encoder import encode_basestring_ascii as quote
from typing import Any

import pytest

from ..model.text import MAX_MESSAGE, bounded_id, clip, first_line
from ..system.journal import Journal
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
    def __init__(self, context: Context) -> None:
        self._context = context
        self._journal = context.journal
        self._append = context.journal.append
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
        self._append(b'{"e":"test","id":%b}\n' % quote(bounded_id(nodeid)).encode())

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, nextitem: pytest.Item | None) -> None:
        if nextitem is None:
            self._context.begin_closing()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.outcome != "passed" or report.nodeid != self._nodeid:
            self._write_in_full(report)
        elif report.when == "setup":
            self._seconds = report.duration
            self._append(b'{"e":"call"}\n')
        elif report.when == "teardown":
            self._append(b'{"e":"end"}\n')
        elif not hasattr(report, "context"):  # a subtest's pass is not the test's
            try:
                microseconds = max(int((self._seconds + report.duration) * 1e6), 0)
            except (TypeError, ValueError, OverflowError):  # the test mocked the clock
                microseconds = 0
            self._append(b'{"e":"pass","us":%d}\n' % microseconds)

    def _write_in_full(self, report: pytest.TestReport) -> None:
        if report.when == "setup" and report.passed:
            return
        current = report.nodeid == self._nodeid
        subtest = hasattr(report, "context")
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
        self._journal.append(b'{"e":"call"}\n')

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        self._journal.write("teardown", text=self._outcome)
