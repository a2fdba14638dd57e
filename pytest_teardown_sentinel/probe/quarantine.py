"""Tells pytest to expect a failure that an entry covers. It then stops nothing and is not rerun."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from ..model.run_info import Entry
from ..model.text import bounded_id, prose
from ..quarantine.matching import entries_by_test, entries_for
from ..quarantine.signatures import of_failure
from . import frames
from .context import Context
from .results import QUARANTINED, message_of


class Quarantine:
    """Registered only where there are entries."""

    def __init__(self, context: Context, entries: list[Entry]) -> None:
        self._context = context
        self._by_test = entries_by_test(entry for entry in entries if entry.state == "active")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if not report.failed or call.excinfo is None or call.when in self._context.blames:
            return report
        with self._context.shield:
            raised = frames.test_raised(call.excinfo.value, self._context.sources)
            signature = of_failure(
                raised.exception, raised.function, message_of(report), raised.site
            )
            entries = entries_for(bounded_id(item.nodeid), self._by_test)
            for entry in [one for one in entries if one.signature == signature][:1]:
                self._context.journal.write(raised)
                # The reason is all that pytest's XML keeps of an expected failure.
                reason = f"quarantined until {entry.until} ({entry.owner}): {entry.reason}"
                report.__dict__[QUARANTINED] = message_of(report)
                report.outcome, report.wasxfail = (
                    "skipped",
                    f"{reason}\n{prose(str(report.longrepr))}",
                )
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        return ("quarantined", "q", "QUARANTINED") if QUARANTINED in report.__dict__ else None
