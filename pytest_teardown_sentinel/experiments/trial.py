"""What came of running a `TrialSpec` once."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..model.command import TrialSpec
from ..model.nodeids import same_test, without_group
from ..model.report import Case, Report
from .views.view import Change


@dataclass(frozen=True)
class Ending:
    """How a process has ended, as far as that can be seen without a supervisor."""

    exit_code: int | None = None
    signal: str | None = None
    hung: bool = False


@dataclass(kw_only=True)
class Trial:
    """One run of a spec, fresh or forked."""

    spec: TrialSpec
    tests: list[Case]
    """In the order in which they ran. A forked trial has an entry for each time that one did."""
    report: Report | None = None
    """Only a fresh trial has one, and not even that if pytest could not start."""
    ending: Ending | None = None
    """Only a forked trial has one."""
    output: str = ""
    """The end of what pytest printed."""
    evidence: list[list[str]] = field(default_factory=list)
    """What its variations have seen: each a topic and some words."""
    changes: list[Change] | None = None
    """What it did to its view of the checkout. None if it had no view."""

    def result_of(self, nodeid: str) -> Case | None:
        """Return a test's last result, or None if it was not even collected."""
        for test in reversed(self.tests):
            if same_test(test.nodeid, nodeid):
                return test
        return None

    def said(self, topic: str) -> list[list[str]]:
        """Return the words of each piece of evidence on a topic."""
        return [words[1:] for words in self.evidence if words[0] == topic]

    def has_new_collection_error(self, recorded: Mapping[str, Case]) -> bool:
        """Return True if a file could not be collected, unless that was so in the recorded run."""
        for test in self.tests:
            is_broken = any(failure.phase == "collect" for failure in test.failures)
            if is_broken and test.nodeid not in recorded:
                return True
        return False

    def thwarted(self, recorded: Mapping[str, Case]) -> list[Case]:
        """Return the tests that got to their own code in the recorded run, but not in this one.

        They were skipped, or a fixture failed. So they had no chance to show anything.
        """
        thwarted = []
        for test in self.tests:
            before = recorded.get(without_group(test.nodeid))
            if before and _was_called(before) and not _was_called(test):
                thwarted.append(test)
        return thwarted


def _was_called(test: Case) -> bool:
    """Return True if the test's own code ran."""
    if test.outcome in ("skipped", "not_run"):
        return False
    return test.outcome == "passed" or any(run.phase != "setup" for run in test.attempts)


def results_by_id(report: Report | None) -> dict[str, Case]:
    """Return a report's tests by their ids, without xdist's groups."""
    if report is None:
        return {}
    return {without_group(test.nodeid): test for test in report.tests}
