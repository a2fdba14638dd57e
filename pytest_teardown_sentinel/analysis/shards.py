"""One report from those of several CI shards. Shards are not retries: the worse result stands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import get_args

from ..model.report import Case, Counts, Finding, Report, Verdict
from ..model.structs import replace
from .assemble import merge_alike
from .verdict import decide_exit_code, usefulness

_WORST_FIRST = ("failed", "not_run", "flaky", "passed", "skipped")


def join(shards: Sequence[Report]) -> Report:
    tests: dict[str, Case] = {}
    findings: list[Finding] = []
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
        offset += len(shard.attempts)
    # With more shards than tests, some are empty and that is no fault.
    telling = [shard for shard in shards if shard.verdict != "no-tests"] or shards
    worst = min(telling, key=lambda shard: get_args(Verdict).index(shard.verdict))
    return replace(
        worst,
        exit_code=decide_exit_code(worst.verdict, worst.exit_code or 0, "auto"),
        supervised=all(shard.supervised for shard in shards),
        counts=Counts.of(tests.values()),
        notes=list(dict.fromkeys(note for shard in shards for note in shard.notes)),
        findings=sorted(merge_alike(findings), key=usefulness),
        markers=[one for shard in shards for one in shard.markers if one.action != "remove"],
        attempts=[attempt for shard in shards for attempt in shard.attempts],
        tests=list(tests.values()),
    )
