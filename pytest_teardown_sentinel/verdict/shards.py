"""One report from those of several shards. Shards are not retries: every debt stands."""

from __future__ import annotations

from collections.abc import Sequence

from ..identity.fault import merge_alike
from ..model.report import Case, Counts, Debt, Finding, Report, most_useful_first
from ..model.statuses import HIDDEN_FAILURE
from ..model.structs import replace
from ..model.verdicts import GREEN, worst_first
from .decision import decide_exit_code

_WORST_FIRST = ("failed", "not_run", "quarantined", "flaky", "passed", "skipped")


def join(shards: Sequence[Report]) -> Report:
    tests: dict[str, Case] = {}
    findings: list[Finding] = []
    debts: list[Debt] = []
    offset = 0
    for shard in shards:
        for test in shard.tests:
            if test.attempts:
                renumbered = [replace(one, attempt=one.attempt + offset) for one in test.attempts]
                test = replace(test, attempts=renumbered)
            known = tests.setdefault(test.nodeid, test)
            if _WORST_FIRST.index(test.outcome) < _WORST_FIRST.index(known.outcome):
                tests[test.nodeid] = test
        findings += [replace(one, attempt=one.attempt + offset) for one in shard.findings]
        debts += [
            replace(
                d, attempt=d.attempt + offset, cleared_by=d.cleared_by and d.cleared_by + offset
            )
            for d in shard.debts
        ]
        offset += len(shard.attempts)
    worst = min(shards, key=lambda shard: worst_first(shard.verdict))
    report = replace(
        worst,
        supervised=all(shard.supervised for shard in shards),
        counts=Counts.of(tests.values()),
        notes=list(dict.fromkeys(note for shard in shards for note in shard.notes)),
        findings=most_useful_first(merge_alike(findings)),
        markers=[one for shard in shards for one in shard.markers if one.action != "remove"],
        attempts=[attempt for shard in shards for attempt in shard.attempts],
        debts=debts,
        quarantine=[entry for shard in shards for entry in shard.quarantine],
        history=[one for shard in shards for one in shard.history],
        invocations=[],
        tests=list(tests.values()),
    )
    report.exit_code = decide_exit_code(report, worst.exit_code or 0)
    if worst.verdict not in GREEN:
        report.exit_code = report.exit_code or HIDDEN_FAILURE
    return report
