"""Turns one of our reports into a run of the history."""

from __future__ import annotations

from collections.abc import Sequence

from ..identity.failure import signature_of
from ..model.attempt import Build
from ..model.history import HistoryFailure, HistoryRun, RunOutline, report_key
from ..model.report import Case, Execution, Report
from ..model.text import first_line
from ..model.times import parse_time
from ..render.outline import outline_of
from .identity import branch_of, environment_of, function_of, key_of, key_of_id, name_of
from .masking import masked_text

#: The job of a run that names none, as outside CI.
UNNAMED_JOB = "tests"
#: The number comes from the environment, and must fit into the database's INTEGER.
_HIGHEST_ATTEMPT = 2**20


def run_of(report: Report, digest: str, now: float) -> HistoryRun:
    """Return the run that a report describes.

    `digest` identifies the report's text, and `now` is the time for one that states none.
    """
    run = HistoryRun(
        key=report_key(_run_id(report, digest)),
        source="report",
        name="",
        conclusion="pending",
        time=now,
        verdict=report.verdict,
        completeness=_completeness(report),
    )
    add_build(run, report.build)
    add_results(run, outline_of(report), report.tests)
    return run


def add_build(run: HistoryRun, build: Build) -> None:
    """Fill in where and on what code a run took place."""
    run.name = build.job or UNNAMED_JOB
    run.environment = environment_of(build)
    run.commit = build.commit
    run.edits = build.edits
    run.branch = branch_of(build)
    run.base = build.base
    run.pipeline = build.run
    run.attempt = min(max(build.attempt or 1, 1), _HIGHEST_ATTEMPT)


def add_results(run: HistoryRun, outline: RunOutline, tests: Sequence[Case]) -> None:
    """Fill in how a run went, which tests it had, and what failed in it."""
    run.conclusion = outline.conclusion
    run.time = parse_time(outline.started) or run.time
    run.duration = outline.duration or sum(test.duration for test in tests)
    run.covers = [part for part in outline.covers if part != run.key]

    bystanders = {key_of_id(nodeid) for nodeid in outline.bystanders}
    for test in tests:
        if test.outcome in ("skipped", "not_run"):
            continue
        key = key_of(test)
        if key in bystanders:
            continue
        run.tests.append(key)
        run.functions.add(function_of(test))
        if test.has_failed:
            run.failures.append(_test_failure(test))
    run.failures += outline.faults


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
