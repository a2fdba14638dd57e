"""Finds the run that an experiment is to start from: the last in which its subject failed."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..finish.latest import job_reports, latest_report
from ..folder.listing import readable_attempts
from ..model import layout, nodeids
from ..model.errors import InputError
from ..model.paths import relative
from ..model.report import Case, Execution, Finding, Report
from ..model.verdicts import worst_first


@dataclass(frozen=True)
class RecordedRun:
    """A run's report, and whether a later one has come since."""

    report: Report
    is_latest: bool = True

    def remark(self) -> str | None:
        """Return what to tell a user who may expect the latest run."""
        if self.is_latest:
            return None
        started = self.report.attempts[0].started or "an unknown time"
        return f"The latest run had no such failure, so this starts from the run of {started}."


def last_run_where(path: Path, matches: Callable[[Report], bool]) -> RecordedRun | None:
    """Return the last run at a path that `matches`. Raise `InputError` if there is no report."""
    latest = job_reports(latest_report(path), path)
    for report in sorted(latest, key=lambda report: worst_first(report.verdict)):
        if matches(report):
            return RecordedRun(report)
    for report in _earlier_runs(path):
        if matches(report):
            return RecordedRun(report, is_latest=False)
    return None


def _earlier_runs(folder: Path) -> Iterator[Report]:
    """Yield each run that a report folder still has, newest first."""
    attempts = readable_attempts(folder)
    retried = {info.previous for _, info in attempts}
    for attempt_folder, info in attempts:
        # A run's whole report is with its last attempt.
        if info.run_id not in retried and (attempt_folder / layout.REPORT).exists():
            with contextlib.suppress(InputError):
                yield latest_report(attempt_folder, store=False)


def failure_of(test: Case) -> Execution | None:
    """Return the first time that a test ran and failed, if we can run it again."""
    if test.classname is not None:  # it was read from JUnit, which has no node ids
        return None
    for failure in test.failures:
        if failure.phase != "collect":
            return failure
    return None


def failed_tests(report: Report) -> list[Case]:
    """Return the tests that ran and failed. The flaky ones come first."""
    failed = [test for test in report.tests if failure_of(test)]
    return sorted(failed, key=lambda test: test.outcome != "flaky")


def order_dependences_of(victim: str, report: Report) -> list[Finding]:
    """Return a report's findings that a test fails only after others."""
    return [
        finding
        for finding in report.findings
        if finding.kind == "order-dependence" and nodeids.same_test(finding.victim or "", victim)
    ]


def named_by(given: str, tests: list[str], rootdir: str) -> list[str]:
    """Return the tests that a node id stands for, as pytest would take it or a report gives it."""
    file, separator, rest = given.partition("::")
    from_rootdir = relative(file, rootdir or ".") + separator + rest
    for nodeid in (given, from_rootdir):
        wanted = nodeids.without_group(nodeid)
        found = [test for test in tests if wanted in nodeids.enclosing(nodeids.without_group(test))]
        if found:
            return found
    return []


def failed_tests_named(given: str, report: Report) -> list[str]:
    """Return the ids of those of a report's failed tests that a node id stands for."""
    return named_by(given, [test.nodeid for test in failed_tests(report)], report.rootdir)
