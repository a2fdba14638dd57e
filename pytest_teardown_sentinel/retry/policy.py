"""Which failures `run` may retry at all: its options --retry-on and --max-retried."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..identity.failure import FailureId
from ..model.report import Debt, Execution, Report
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

    def note_on(self, report: Report) -> str | None:
        """Say what it has kept from being retried, if anything."""
        if self.is_exceeded_by(report):
            return f"`run` stopped, since more tests failed than --max-retried ({self.most_tests})."
        if self.patterns:
            earlier = EarlierAttempts(report)
            if not all(self.allows(debt, earlier) for debt in report.open_debts):
                return "`run` did not retry the failures that no --retry-on matches."
        return None

    def allows(self, debt: Debt, earlier: EarlierAttempts) -> bool:
        """Return False for a failed test or a finding that no pattern matches."""
        if not self.patterns:
            return True
        if debt.kind == "finding" and debt.subject in earlier.findings:
            return self._matches(earlier.findings[debt.subject].summary)
        if debt.kind == "failed-test":
            failures = earlier.tests[debt.subject].failures
            return all(map(self._allows_failure, failures))
        return True

    def _allows_failure(self, failure: Execution) -> bool:
        """Return True if it matches, and so does each other subtest or phase that has failed."""
        others = [FailureId.parse(signature) for signature in failure.signatures[1:]]
        if not all(other and self._matches(other.exception, other.message) for other in others):
            return False
        return self._matches(failure.exception, failure.message)

    def _matches(self, *texts: str) -> bool:
        return any(pattern.search(text) for pattern in self.patterns for text in texts)
