"""Merges a retry's tests, findings and marker advice into those of the run so far.

Nothing is forgiven here, and no argument is changed. `ledger.settle` later gives each test and
finding the outcome that its debts say.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..identity.fault import same_fault
from ..model.nodeids import without_group
from ..model.report import Case, Culprit, Execution, Finding, MarkerAdvice, Report
from ..model.structs import replace
from .earlier import EarlierAttempts
from .evidence import RetryEvidence


def with_earlier_ids(retry: Report, earlier: Report) -> Report:
    """Return a copy of a retry's report in which each test has the id that it had earlier.

    xdist's loadgroup mode adds "@group" to an id, which a serial retry does not.
    """
    grouped_ids = {}
    for test in earlier.tests:
        plain_id = without_group(test.nodeid)
        if plain_id != test.nodeid:
            grouped_ids[plain_id] = test.nodeid

    def earlier_id(nodeid: str) -> str:
        return grouped_ids.get(nodeid, nodeid)

    attempt = retry.attempts[-1]
    processes = []
    for process in attempt.processes:
        processes.append(replace(process, tests=[earlier_id(test) for test in process.tests]))
    tests = []
    for test in retry.tests:
        if test.nodeid in grouped_ids:
            test = replace(test, nodeid=earlier_id(test.nodeid))
        tests.append(test)
    return replace(
        retry,
        attempts=[replace(attempt, processes=processes, notes=list(attempt.notes))],
        tests=tests,
        debts=[replace(debt, subject=earlier_id(debt.subject)) for debt in retry.debts],
    )


def merge_tests(earlier: EarlierAttempts, retried: Sequence[Case], number: int) -> list[Case]:
    """Return every test, with its executions from all attempts. The retry has this number."""
    merged = {}
    for test in earlier.report.tests:
        # One with executions may get another outcome, so it is copied.
        merged[test.nodeid] = replace(test) if test.attempts else test
    for test in retried:
        if test.nodeid not in merged:
            merged[test.nodeid] = Case(test.nodeid, "not_run", classname=test.classname)
        known = merged[test.nodeid]
        if test.outcome == "passed" and known.outcome in ("passed", "not_run"):
            merged[test.nodeid] = test
        elif test.outcome != "not_run":
            # A plain pass does not record its attempt, so this is the best guess.
            passed_in = 1 if test.nodeid in earlier.ran_first else number - 1
            executions = _executions(known, passed_in)
            executions += [replace(again, attempt=number) for again in _executions(test, number)]
            merged[test.nodeid] = _with_executions(known, test, executions)
        elif test.unfinished and known.outcome == "not_run":
            merged[test.nodeid] = test
    return list(merged.values())


def _executions(test: Case, passed_in: int) -> list[Execution]:
    """Return a new list of a test's executions. One that only passed has none stored."""
    if test.outcome == "passed":
        return [Execution("passed", passed_in, duration=test.duration)]
    return list(test.attempts)


def _with_executions(known: Case, retried: Case, executions: list[Execution]) -> Case:
    """Return a test as it stands after a retry, before its debts have had the last word."""
    test = Case(known.nodeid, retried.outcome, retried.duration, executions, known.classname)
    if "passed" in (known.outcome, retried.outcome):
        test.outcome = "passed"
        if not test.failures:
            test.attempts = []
    return test


def merge_findings(
    earlier: EarlierAttempts, retry: RetryEvidence, number: int
) -> tuple[list[Finding], dict[str, str]]:
    """Return every finding once, each marked with what the retry has shown of it.

    Also return the earlier signature of each error that came back, by its signature in the retry.
    The two differ for a crash whose stack was taken in another way.
    """
    fresh = [replace(finding, attempt=number) for finding in retry.report.findings]
    fresh_by_signature = {finding.signature: finding for finding in reversed(fresh)}
    fresh_crashes = [finding for finding in fresh if finding.kind == "crash"]
    findings = []
    matched_ids = set()
    earlier_signatures = {}
    for old in earlier.report.findings:
        again = fresh_by_signature.get(old.signature) or _crash_like(old, fresh_crashes)
        # An error has not come back if it is now only a warning, as when it is quarantined.
        if again and (again.severity == "error" or old.severity != "error"):
            matched_ids.add(id(again))
            if again.severity == "error":
                earlier_signatures[again.signature] = old.signature
            findings.append(_reproduced(old, again, retry))
        else:
            findings.append(_not_seen_again(old, retry))
    known = {finding.signature for finding in findings}
    for finding in fresh:
        if id(finding) not in matched_ids and finding.signature not in known:
            findings.append(finding)
    return findings, earlier_signatures


def _crash_like(old: Finding, crashes: Sequence[Finding]) -> Finding | None:
    """Return the first of the crashes whose stack shows the same fault."""
    for crash in crashes:
        if same_fault(old, crash, "stack"):
            return crash
    return None


def _reproduced(old: Finding, again: Finding, retry: RetryEvidence) -> Finding:
    tests = list(dict.fromkeys(old.tests + again.tests))
    culprit = _surer_culprit(old, again, retry)
    return replace(old, retry="reproduced", culprit=culprit, tests=tests)


def _not_seen_again(old: Finding, retry: RetryEvidence) -> Finding:
    """Mark a finding that the retry did not show. Whether an error is cleared is up to its debt."""
    if old.severity != "error" and old.tests and all(map(retry.passed, old.tests)):
        return replace(old, retry="not-reproduced")
    return replace(old, retry=old.retry or "not-exercised")


def _surer_culprit(old: Finding, again: Finding, retry: RetryEvidence) -> Culprit | None:
    """Choose between the culprits of two sightings of a fault.

    A test that crashes again, with no other before it, has now been seen to do that by itself. A
    suspect is cleared if the fault has come back without it.
    """
    if old.culprit is None:
        return again.culprit
    if old.culprit.basis != "suspected":
        return old.culprit
    if again.culprit and again.culprit.basis == "observed":
        return again.culprit
    suspect = old.culprit.nodeid
    if suspect and retry.attempt.tests_run() and suspect not in retry.attempt.tests_run():
        return again.culprit
    return old.culprit


def merge_markers(
    earlier: Sequence[MarkerAdvice], retried: Sequence[MarkerAdvice]
) -> list[MarkerAdvice]:
    """Return one piece of advice for each leak. "Fix it" from any attempt wins."""
    # A retry runs only some tests, so it cannot tell that a marker is unneeded.
    trusted = [advice for advice in retried if advice.action != "remove"]
    merged: dict[str, MarkerAdvice] = {}
    for advice in (*earlier, *trusted):
        key = advice.signature or advice.subject
        if key not in merged or advice.action == "fix":
            merged[key] = advice
    return list(merged.values())
