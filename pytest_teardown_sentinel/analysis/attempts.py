"""One report from a run and its retry, or from CI shards, of which the worse result stands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import get_args

from ..journal.facts import EXIT_PHASES
from ..model.report import (
    Case,
    CaseAttempt,
    Counts,
    Finding,
    MarkerAdvice,
    Report,
    Verdict,
)
from ..model.structs import replace
from ..model.text import count_of
from .assemble import merge_alike
from .cases import outcome_of
from .signatures import same_fault
from .verdict import decide_exit_code, decide_verdict, usefulness

_LAST_FAILED = ("--lf", "--last-failed")
_WORST_FIRST = ("failed", "not_run", "flaky", "passed", "skipped")


def combine(earlier: Report, retry: Report, status: int | None, policy: str = "auto") -> Report:
    """`status` is the retry's own, before any verdict changed it."""
    number = len(earlier.attempts) + 1
    retried = _with_earlier_ids(earlier.tests, retry.tests)
    tests = _merge_tests(earlier.tests, retried, number)
    ran = {test.nodeid for test in retried if test.outcome != "not_run"}
    findings = _merge_findings(earlier, retry, ran, number)
    counts, attempts = Counts.of(tests), earlier.attempts + retry.attempts
    stopped: Verdict | None = (
        retry.verdict if retry.verdict in ("interrupted", "usage-error") else None
    )
    verdict = decide_verdict(counts, findings, stopped)
    if verdict in ("passed", "flaky") and counts.not_run:
        cut_short = (one.verdict for one in attempts if one.verdict in ("aborted", "interrupted"))
        verdict = next(cut_short, verdict)
    if verdict == "passed" and retry.verdict == "no-tests":
        verdict = earlier.verdict
    exit_code = status
    if status is not None:
        pytest_status = attempts[-1].pytest_exit_code
        exit_code = decide_exit_code(
            verdict, status, policy, findings, not_run=counts.not_run, pytest_status=pytest_status
        )
    return replace(
        retry,
        verdict=verdict,
        exit_code=exit_code,
        counts=counts,
        notes=_notes(earlier, retry, ran, counts),
        findings=findings,
        markers=_merge_markers(earlier.markers, retry.markers),
        attempts=attempts,
        tests=tests,
    )


def _with_earlier_ids(earlier: Sequence[Case], retried: Sequence[Case]) -> list[Case]:
    """xdist's loadgroup mode adds "@group" to an id, which a serial retry does not."""
    grouped = {
        test.nodeid.rpartition("@")[0]: test.nodeid for test in earlier if "@" in test.nodeid
    }
    return [replace(t, nodeid=grouped[t.nodeid]) if t.nodeid in grouped else t for t in retried]


def _executions(test: Case, number: int) -> list[CaseAttempt]:
    if test.outcome == "passed":
        return [CaseAttempt("passed", number, duration=test.duration)]
    return test.attempts


def failed_to_collect(test: Case) -> bool:
    return test.outcome == "failed" and any(one.phase == "collect" for one in test.attempts[-1:])


def _merge_tests(earlier: Sequence[Case], retried: Sequence[Case], number: int) -> list[Case]:
    merged = {test.nodeid: test for test in earlier}
    seen = {test.nodeid for test in retried}
    collected = [
        Case(test.nodeid, "passed")
        for test in earlier
        if failed_to_collect(test)
        and test.nodeid not in seen
        and any(
            nodeid.startswith(tuple(test.nodeid + end for end in ("::", "/", ".")))
            for nodeid in seen
        )
    ]
    for test in (*retried, *collected):
        old = merged.setdefault(test.nodeid, Case(test.nodeid, "not_run", classname=test.classname))
        if test.outcome == "passed" and old.outcome in ("passed", "not_run"):
            merged[test.nodeid] = test
        elif test.outcome != "not_run":
            new = [replace(one, attempt=number) for one in _executions(test, number)]
            attempts = _executions(old, number - 1) + new
            outcome = outcome_of(attempts)
            merged[test.nodeid] = Case(
                test.nodeid, outcome, test.duration, attempts * (outcome != "passed"), old.classname
            )
    return list(merged.values())


def _merge_findings(earlier: Report, retry: Report, ran: set[str], number: int) -> list[Finding]:
    fresh = [replace(finding, attempt=number) for finding in retry.findings]
    findings, matched = [], set()
    for old in earlier.findings:
        again = next((new for new in fresh if same_fault(old, new)), None)
        if again:
            matched.add(id(again))
            severity = min(old, again, key=usefulness).severity
            culprit = old.culprit or again.culprit
            findings.append(replace(old, retry="reproduced", severity=severity, culprit=culprit))
        elif _was_exercised(old, earlier, retry, ran):
            severity = "warning" if old.severity == "error" else old.severity
            findings.append(replace(old, retry="not-reproduced", severity=severity))
        else:
            findings.append(replace(old, retry=old.retry or "not-exercised"))
    findings += [finding for finding in fresh if id(finding) not in matched]
    return sorted(findings, key=usefulness)


def tests_needed(finding: Finding, report: Report) -> list[str]:
    """What a retry must run, in order, to give this fault its chance."""
    if finding.tests and (finding.mid_run or finding.kind.endswith(("-leak", "fixture-error"))):
        return finding.tests
    processes = report.attempt_of(finding).processes
    whole_run = finding.deliberate or finding.kind == "hook-error"
    chosen = [p for p in processes if whole_run or p.name in (*finding.processes, finding.process)]
    return list(dict.fromkeys(nodeid for process in chosen for nodeid in process.tests))


def _was_exercised(finding: Finding, earlier: Report, retry: Report, ran: set[str]) -> bool:
    if not ran or finding.phase == "unknown" or retry.verdict == "interrupted":
        return False
    if finding.kind == "gate":  # the retry may simply have been run without the policy
        before, now = (
            [arg for arg in attempt.args if arg not in _LAST_FAILED]
            for attempt in (earlier.attempt_of(finding), retry.attempts[-1])
        )
        if before != now:
            return False
    if not finding.mid_run:
        blind = finding.phase in EXIT_PHASES and earlier.supervised and not retry.supervised
        if blind or any(new.mid_run for new in retry.errors):  # it never got as far
            return False
    needed = tests_needed(finding, earlier)
    if finding.kind == "fixture-error" and finding.tests:
        skipped = {test.nodeid for test in retry.tests if test.outcome == "skipped"}
        return not (ran - skipped).isdisjoint(needed)
    return ran.issuperset(needed)


def _merge_markers(earlier: list[MarkerAdvice], retry: list[MarkerAdvice]) -> list[MarkerAdvice]:
    """A retry runs only some tests, so it cannot tell that a marker is unneeded."""
    merged: dict[object, MarkerAdvice] = {}
    for advice in (*earlier, *(one for one in retry if one.action != "remove")):
        key = advice.signature or advice.subject
        if key not in merged or advice.action == "fix":
            merged[key] = advice
    return list(merged.values())


def _notes(earlier: Report, retry: Report, ran: set[str], counts: Counts) -> list[str]:
    notes = [note for one in earlier.attempts for note in one.notes] + retry.notes
    asked_for_failures = any(arg in _LAST_FAILED for arg in retry.attempts[-1].args)
    everything = {test.nodeid for test in earlier.tests}
    if asked_for_failures and earlier.counts.passed and ran >= everything:
        notes.append("--lf reran every test, because pytest had no failure on record.")
    if counts.not_run:
        notes.append(f"{count_of(counts.not_run, 'test')} never ran in any attempt.")
    return list(dict.fromkeys(notes))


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
