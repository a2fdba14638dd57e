"""What the history keeps of one of our reports."""

from __future__ import annotations

from collections.abc import Sequence

from ..identity.failure import signature_of
from ..identity.fault import family_of
from ..identity.fault_text import fault_signature
from ..model.attempt import Build
from ..model.history import HistoryFailure, HistoryRun
from ..model.report import Case, Execution, Report
from ..model.text import first_line
from ..model.times import parse_time
from ..model.verdicts import GREEN
from ..system.secrets import mask_addresses, scrub
from .identity import branch_of, environment_of, key_of

UNNAMED_JOB = "tests"


def run_of(report: Report, digest: str, now: float) -> HistoryRun:
    """It is known by its first attempt, so a retry's report replaces that of the first run.

    One that `reconcile` made from JUnit has only the `digest` of its text.
    """
    first = report.attempts[0] if report.attempts else None
    own_id = first.run_id if first and first.run_id else report.run_id
    key = f"report:{own_id if not first or first.started else digest}"
    run = HistoryRun(key, "report", "", "failure", parse_time(first and first.started) or now)
    add_build(run, report.build)
    run.verdict, run.duration = report.verdict, sum(one.duration for one in report.attempts)
    bisected = any(f.culprit and f.culprit.basis == "bisected" for f in report.findings)
    run.completeness = 2 * len(report.attempts) + bisected
    # A job that was cancelled says nothing of the code. One that was found hung, or dead, does.
    struck = any(one.kind in ("hang", "timeout") or one.culprit for one in report.errors)
    main = report.attempts[-1].processes[:1] if report.attempts else []
    killed = report.supervised and any(p.exit_code is None and not p.signal for p in main)
    stopped = report.verdict in ("incomplete", "interrupted", "no-tests")
    if report.verdict in GREEN:
        run.conclusion = "success"
    elif (stopped or (killed and report.verdict == "aborted")) and not struck:
        run.conclusion = "pending"
    bystanders = {one.victim for one in report.errors if run.conclusion == "pending"}
    add_tests(run, [test for test in report.tests if test.nodeid not in bystanders])
    for finding in report.findings if run.conclusion != "pending" else ():
        recovered = finding.retry == "not-reproduced" and not finding.leak
        counts = finding.severity == "error" or recovered or finding.quarantined
        if counts and finding.severity != "note" and finding.kind != "order-dependence":
            culprit = finding.culprit
            name = culprit and (culprit.nodeid or culprit.fixture or culprit.location)
            failure = HistoryFailure("teardown", finding.signature, finding.summary, finding.kind)
            failure.culprit, failure.recovered = name or None, recovered
            failure.basis = culprit.basis if culprit and name else None
            failure.family, failure.signature = family_of(finding), fault_signature(finding)
            run.failures.append(failure)
    return run


def add_build(run: HistoryRun, build: Build) -> None:
    run.name, run.environment = build.job or UNNAMED_JOB, environment_of(build)
    run.commit, run.branch, run.pipeline = build.commit, branch_of(build), build.run
    run.attempt = min(max(build.attempt or 1, 1), 2**20)
    run.base = build.base


def add_tests(run: HistoryRun, tests: Sequence[Case]) -> None:
    run.tests = [key_of(test) for test in tests if test.outcome not in ("skipped", "not_run")]
    for test in tests:
        if test.outcome in ("failed", "flaky", "quarantined"):
            first = next((a for a in test.attempts if a.outcome == "failed"), Execution("failed"))
            message = first_line(mask_addresses(scrub(first.message)))
            failure = HistoryFailure("test", key_of(test), test.nodeid, message)
            failure.recovered, failure.signature = test.outcome == "flaky", signature_of(first)
            run.failures.append(failure)
