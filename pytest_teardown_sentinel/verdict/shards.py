"""Joins the reports of several shards into one. Shards are not retries, so every debt stands."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..identity.fault import merge_alike
from ..model.report import Case, Counts, Outcome, Report, most_useful_first
from ..model.structs import replace
from ..model.verdicts import worst_first
from .decision import decide

#: A test that several shards ran keeps the outcome that comes first here.
_WORST_OUTCOME_FIRST: tuple[Outcome, ...] = (
    "failed",
    "not_run",
    "quarantined",
    "flaky",
    "passed",
    "skipped",
)


def join(shards: Sequence[Report]) -> Report:
    """Return one report with every shard's attempts in turn, and the worst shard's verdict."""
    worst = min(shards, key=lambda shard: worst_first(shard.verdict))
    report = replace(
        worst,
        supervised=all(shard.supervised for shard in shards),
        notes=[],
        findings=[],
        markers=[],
        attempts=[],
        debts=[],
        diagnoses=[],
        undiagnosed=[],
        quarantine=[],
        history=[],
        invocations=[],
        tests=[],
    )
    for shard in shards:
        _append(report, shard)
    report.tests = _worst_of_each(report.tests)
    report.counts = Counts.of(report.tests)
    report.notes = list(dict.fromkeys(report.notes))
    report.findings = most_useful_first(merge_alike(report.findings))
    decide(report, shards=shards).apply_to(report)
    return report


def _append(report: Report, shard: Report) -> None:
    """Add a shard's contents to a report, with its attempts numbered after those already there."""
    offset = len(report.attempts)
    for test in shard.tests:
        if test.attempts:
            executions = [
                replace(execution, attempt=execution.attempt + offset)
                for execution in test.attempts
            ]
            test = replace(test, attempts=executions)
        report.tests.append(test)
    for finding in shard.findings:
        report.findings.append(replace(finding, attempt=finding.attempt + offset))
    for debt in shard.debts:
        debt = replace(debt, attempt=debt.attempt + offset)
        if debt.cleared_by:
            debt.cleared_by += offset
        report.debts.append(debt)
    # A shard runs only some tests, so it cannot tell that a marker is unneeded.
    report.markers += [advice for advice in shard.markers if advice.action != "remove"]
    report.notes += shard.notes
    report.attempts += shard.attempts
    report.diagnoses += shard.diagnoses
    report.undiagnosed += shard.undiagnosed
    report.quarantine += shard.quarantine
    report.history += shard.history


def _worst_of_each(tests: Iterable[Case]) -> list[Case]:
    """Keep one result for each node id: the worst."""
    rank = _WORST_OUTCOME_FIRST.index
    worst: dict[str, Case] = {}
    for test in tests:
        known = worst.get(test.nodeid)
        if known is None or rank(test.outcome) < rank(known.outcome):
            worst[test.nodeid] = test
    return list(worst.values())
