"""Tells pytest to expect a failure that an entry covers. It then stops nothing and is not rerun."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from ..journal.events import TestRaised
from ..model.attempt import QuarantineEntry
from ..quarantine.matching import EntriesByTest, signature_covers
from ..system.stored_text import bounded_id, prose
from . import failures
from .context import Context
from .results import QUARANTINED


class Quarantine:
    """Registered only where there are entries."""

    def __init__(self, context: Context, entries: list[QuarantineEntry]) -> None:
        self._context = context
        self._by_test = EntriesByTest(entry for entry in entries if entry.state == "active")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if not report.failed or call.excinfo is None or call.when in self._context.blames:
            return report
        with self._context.shield:
            entries = self._by_test.about(bounded_id(item.nodeid))
            if entries:
                self._apply(entries, call.excinfo.value, report)
        return report

    def _apply(
        self, entries: list[QuarantineEntry], error: BaseException, report: pytest.TestReport
    ) -> None:
        sources = self._context.sources
        raised = failures.describe(error, report, self._context)
        forms = [raised.signature, *failures.broad_signatures(error, report, raised, sources)]
        for entry in entries:
            if any(signature_covers(entry.signature, form) for form in forms):
                self._expect(entry, raised, report)
                return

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
        return ("quarantined", "q", "QUARANTINED") if QUARANTINED in report.__dict__ else None
