"""Which failures `run` may retry at all: its options --retry-on and --max-retried."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..model.report import Debt, Report
from ..verdict.earlier import EarlierAttempts


@dataclass(frozen=True)
class RetryPolicy:
    """By default it allows everything."""

    patterns: Sequence[re.Pattern[str]] = ()
    """If there are any, one must match a failure's exception type or message."""
    most_tests: int | None = None

    def is_exceeded_by(self, report: Report) -> bool:
        """Return True if too many tests have failed for any to be retried."""
        failed = report.counts.failed + report.counts.flaky
        return self.most_tests is not None and failed > self.most_tests

    def allows(self, debt: Debt, earlier: EarlierAttempts) -> bool:
        """Return False for a failed test or a finding that no pattern matches."""
        if not self.patterns:
            return True
        if debt.kind == "finding" and debt.subject in earlier.findings:
            return self._matches(earlier.findings[debt.subject].summary)
        if debt.kind == "failed-test":
            failures = earlier.tests[debt.subject].failures
            return all(self._matches(each.exception, each.message) for each in failures)
        return True

    def _matches(self, *texts: str) -> bool:
        return any(pattern.search(text) for pattern in self.patterns for text in texts)
