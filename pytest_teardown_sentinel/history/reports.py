"""Reduces one of our reports to what the history keeps of it."""

from __future__ import annotations

from collections.abc import Sequence

from ..identity.failure import signature_of
from ..identity.fault import family_of
from ..identity.fault_text import fault_signature
from ..model.attempt import Build
from ..model.history import Conclusion, HistoryFailure, HistoryRun
from ..model.report import Case, Execution, Finding, Report
from ..model.text import first_line
from ..model.times import parse_time
from ..model.verdicts import GREEN
from .identity import branch_of, environment_of, key_of, name_of
from .masking import masked_text

#: The job of a run that names none, as outside CI.
UNNAMED_JOB = "tests"
#: The number comes from the environment, and must fit into the database's INTEGER.
_HIGHEST_ATTEMPT = 2**20


def run_of(report: Report, digest: str, now: float) -> HistoryRun:
    """Return the run that a report describes.

    `digest` identifies the report's text, and `now` is the time for one that states none.
    """
    started = parse_time(report.attempts[0].started) if report.attempts else None
    run = HistoryRun(
        key=f"report:{_run_id(report, digest)}",
        source="report",
        name="",
        conclusion=_conclusion(report),
        time=started or now,
        verdict=report.verdict,
        duration=sum(attempt.duration for attempt in report.attempts),
        completeness=_completeness(report),
    )
    add_build(run, report.build)
    if run.conclusion == "pending":
        # The tests that were running when it was cancelled did nothing wrong.
        bystanders = {finding.victim for finding in report.errors}
        add_tests(run, [test for test in report.tests if test.nodeid not in bystanders])
        return run
    add_tests(run, report.tests)
    for finding in report.findings:
        if _counts_as_failure(finding):
            run.failures.append(_teardown_failure(finding))
    return run


def add_build(run: HistoryRun, build: Build) -> None:
    """Fill in where and on what code a run took place."""
    run.name = build.job or UNNAMED_JOB
    run.environment = environment_of(build)
    run.commit = build.commit
    run.branch = branch_of(build)
    run.base = build.base
    run.pipeline = build.run
    run.attempt = min(max(build.attempt or 1, 1), _HIGHEST_ATTEMPT)


def add_tests(run: HistoryRun, tests: Sequence[Case]) -> None:
    """Fill in the tests that a run had, and add the failures among them."""
    run.tests = [key_of(test) for test in tests if test.outcome not in ("skipped", "not_run")]
    run.failures += [_test_failure(test) for test in tests if test.has_failed]


def _run_id(report: Report, digest: str) -> str:
    """Return the id of a run's first attempt, so that a retry's report replaces the first one."""
    if not report.attempts:
        return report.run_id
    first = report.attempts[0]
    if not first.started:  # `reconcile` made it from JUnit, so its id is only a file's name
        return digest
    return first.run_id or report.run_id


def _completeness(report: Report) -> int:
    """Return a number that grows when a run gains a retry, and by less when it is bisected."""
    completeness = 2 * len(report.attempts)
    culprits = [finding.culprit for finding in report.findings if finding.culprit]
    if any(culprit.basis == "bisected" for culprit in culprits):
        completeness += 1
    return completeness


def _conclusion(report: Report) -> Conclusion:
    """Return how a run ended, with "pending" for one that says nothing about the code."""
    if report.verdict in GREEN:
        return "success"
    # A job that was cancelled says nothing. One that was found hung, or dead by a test, does.
    for finding in report.errors:
        if finding.kind in ("hang", "timeout") or finding.culprit:
            return "failure"
    if report.verdict in ("incomplete", "interrupted", "no-tests"):
        return "pending"
    if report.verdict == "aborted" and _was_killed_with_its_supervisor(report):
        return "pending"
    return "failure"


def _was_killed_with_its_supervisor(report: Report) -> bool:
    """Return True if a run was supervised, and yet nobody saw how its main process ended."""
    if not report.supervised or not report.attempts or not report.attempts[-1].processes:
        return False
    main = report.attempts[-1].processes[0]
    return main.exit_code is None and not main.signal


def _test_failure(test: Case) -> HistoryFailure:
    first = test.first_failure or Execution("failed")
    return HistoryFailure(
        kind="test",
        key=key_of(test),
        name=name_of(test),
        # The store masks it too, but after this cut, which could leave half a secret.
        message=first_line(masked_text(first.message)),
        recovered=test.outcome == "flaky",
        signature=signature_of(first),
    )


def _counts_as_failure(finding: Finding) -> bool:
    """Return True if a finding failed the run, or would have but for a retry or quarantine."""
    # An order dependence only explains a test's failure, which is counted already.
    if finding.severity == "note" or finding.kind == "order-dependence":
        return False
    return finding.severity == "error" or finding.was_retried_away or finding.quarantined


def _teardown_failure(finding: Finding) -> HistoryFailure:
    failure = HistoryFailure(
        kind="teardown",
        key=finding.signature,
        name=finding.summary,
        message=finding.kind,
        recovered=finding.was_retried_away,
        family=family_of(finding),
        signature=fault_signature(finding),
    )
    if finding.culprit and finding.culprit.name:
        failure.culprit = finding.culprit.name
        failure.basis = finding.culprit.basis
    return failure
