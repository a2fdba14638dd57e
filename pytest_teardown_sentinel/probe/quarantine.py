"""Tells pytest to expect each failure that a quarantine entry covers.

Like an xfail, such a failure then sets no exit status, does not stop `-x`, and is not rerun.
"""

from __future__ import annotations

from collections.abc import Generator

import pytest

from ..journal.events import TestRaised
from ..model.attempt import QuarantineEntry
from ..quarantine.matching import EntriesByTest, WatchedFailure, entry_for
from ..system.stored_text import bounded_id, prose
from . import failures
from .context import Context
from .results import QUARANTINED


class QuarantinePlugin:
    """The plugin that applies the entries to tests. It is registered only if there are any."""

    def __init__(self, context: Context, entries: list[QuarantineEntry]) -> None:
        self._context = context
        self._by_test = EntriesByTest(entry for entry in entries if entry.state == "active")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if not report.failed or call.excinfo is None:
            return report
        if call.when in self._context.blames:  # a wider fixture or a gate failed, not the test
            return report
        with self._context.shield:
            entries = self._by_test.about(bounded_id(item.nodeid))
            if entries:
                self._apply(entries, call.excinfo.value, report)
        return report

    def _apply(
        self, entries: list[QuarantineEntry], error: BaseException, report: pytest.TestReport
    ) -> None:
        """Expect the failure if one of its test's entries covers it."""
        raised = failures.raised_event(error, report, self._context)
        broad = failures.broad_signatures(error, report, raised, self._context.sources)
        entry = entry_for(WatchedFailure([raised.signature, *broad]), entries)
        if entry:
            self._expect(entry, raised, report)

    def _expect(
        self, entry: QuarantineEntry, raised: TestRaised, report: pytest.TestReport
    ) -> None:
        """Turn the report into that of an expected failure."""
        raised.quarantined = True
        self._context.journal.write(raised)
        report.__dict__[QUARANTINED] = failures.message_of(report)
        report.outcome = "skipped"
        # The reason is all that pytest's XML keeps of an expected failure.
        reason = f"quarantined until {entry.until} ({entry.owner}): {entry.reason}"
        report.wasxfail = f"{reason}\n{prose(str(report.longrepr))}"

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        """Have pytest show and count a covered failure apart from its own xfails."""
        if QUARANTINED in report.__dict__:
            return "quarantined", "q", "QUARANTINED"
        return None
