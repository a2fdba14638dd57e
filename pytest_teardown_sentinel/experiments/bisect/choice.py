"""Chooses what to bisect."""

from __future__ import annotations

from pathlib import Path

from ...analysis.commands import can_bisect
from ...finish.latest import worst_report
from ...model.errors import InputError
from ...model.nodeids import same_test
from ...model.report import Report
from ..recorded import RecordedRun, failure_of, last_run_where
from ..target import Target, target_of_finding, target_of_test


def choose(path: Path, nodeid: str | None, signature: str | None) -> tuple[RecordedRun, Target]:
    """Return the named test or finding, or else the first fault, in the last run that had it."""
    latest = worst_report(path)
    if any(test.classname is not None for test in latest.tests):
        raise InputError(
            "this report was made from JUnit files, which do not say how to rerun tests"
        )
    is_named = nodeid or signature
    if latest.verdict == "interrupted" and not is_named and not target_in(latest, None, None):
        raise InputError("there is nothing to bisect: the run was interrupted")

    run = last_run_where(path, lambda report: target_in(report, nodeid, signature) is not None)
    if run and (target := target_in(run.report, nodeid, signature)):
        return run, target
    if nodeid:
        raise InputError(f"{nodeid} did not fail in this run")
    if signature:
        raise InputError(f"this report has no fault {signature} that can be bisected")
    raise InputError(f"there is nothing to bisect: the verdict is {latest.verdict}")


def target_in(report: Report, nodeid: str | None, signature: str | None) -> Target | None:
    """Return what is named, else the first fault outside the tests, else the first failed test."""
    if nodeid is None:
        for finding in report.findings:
            if can_bisect(finding) and signature in (None, finding.signature):
                return target_of_finding(report, finding)
        if signature or report.verdict == "interrupted":
            return None
    for test in report.tests:
        if failure_of(test) and (nodeid is None or same_test(nodeid, test.nodeid)):
            return target_of_test(report, test)
    return None
