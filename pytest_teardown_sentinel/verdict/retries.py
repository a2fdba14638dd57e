"""Adds one retry to a run: its results, its findings, and what it does to each debt."""

from __future__ import annotations

from collections.abc import Sequence

from ..identity.fault import same_fault
from ..model.nodeids import without_group
from ..model.report import Case, Culprit, Debt, Execution, Finding, MarkerAdvice, Report
from ..model.structs import replace
from .evidence import EarlierAttempts, RetryEvidence, failed_to_collect
from .ledger import clear, forget_green_orders, settle, waive

_USERS_CHOICE = "only `teardown-sentinel run` makes such replays"


def combine(earlier: Report, retry: Report, policy: str = "auto") -> Report:
    """`retry` is one attempt's own report. Neither argument is changed."""
    number = len(earlier.attempts) + 1
    debts = [replace(debt) for debt in earlier.debts]
    past, retry = EarlierAttempts(earlier), _with_earlier_ids(earlier, retry)
    evidence = RetryEvidence(past, retry)
    findings, aliases = _merge_findings(past, evidence, number)
    report = replace(
        retry,
        findings=findings,
        markers=_merge_markers(earlier.markers, retry.markers),
        attempts=[*earlier.attempts, evidence.attempt],
        debts=debts,
        quarantine=[
            *earlier.quarantine,
            *(e for e in retry.quarantine if e not in earlier.quarantine),
        ],
        tests=_merge_tests(past, retry.tests, number),
    )
    left_out = any(test.outcome == "not_run" for test in report.tests)
    for debt in report.open_debts:
        if debt.kind == "failed-test":
            _judge_test(debt, past, evidence, number)
            _owe_later_tests(debt, report, past, evidence)
        elif debt.kind == "later-tests":
            _judge_later_tests(debt, evidence, number)
        elif debt.kind == "never-ran" and not left_out:
            _judge_resumed(debt, past, evidence, number)
        elif debt.kind in ("unseen-exit", "hidden-gate", "cut-short"):
            _judge_course(debt, past, evidence, number)
    if not evidence.attempt.planned:
        waive(report, report.open_debts, _USERS_CHOICE)
    judge_findings(report, past, evidence, set(aliases.values()))
    _add_new(report, evidence, aliases)
    _lower_blame(report)
    forget_green_orders(report)
    return settle(report, policy)


def _judge_test(debt: Debt, past: EarlierAttempts, retry: RetryEvidence, number: int) -> None:
    test = past.tests[debt.subject]
    if retry.attempt.changed_files and retry.passed(test.nodeid):
        debt.reason = f"It passed, but the retry used {retry.attempt.changed_files[0]} as altered."
    elif not retry.can_speak_for(debt):
        debt.reason = "The retry had other workers or options than those with which it failed."
    elif failed_to_collect(test):
        inside = tuple(test.nodeid + end for end in ("::", "/", "."))
        again = retry.outcomes.get(test.nodeid, "passed")
        if again == "passed" and any(nodeid.startswith(inside) for nodeid in retry.outcomes):
            if retry.attempt.whole or retry.attempt.planned:
                clear(debt, number, "It was collected.")
            else:
                debt.replay = "pending"
    elif retry.passed(test.nodeid):
        if retry.kept_order(debt) or past.has_passed_after_the_same(debt):
            debt.replay = "passed"
            clear(debt, number, "It passed after the tests that ran before it.")
        elif debt.replay is None:
            debt.replay, debt.reason = "pending", "It passed alone, and has not been replayed."
    elif retry.outcomes.get(test.nodeid) == "failed" and debt.replay == "pending":
        debt.replay = "failed" if retry.kept_order(debt) else None
        debt.reason = "It passed alone, and then failed again."
    elif retry.outcomes.get(test.nodeid) == "skipped":
        debt.reason = "It skipped in the retry, and a skip clears nothing."


def _owe_later_tests(
    debt: Debt, report: Report, past: EarlierAttempts, retry: RetryEvidence
) -> None:
    """Add a debt if a test has now passed in its place, but the tests after it did not follow.

    It may break one of them whenever it passes, which its failure has hidden so far.
    """
    if debt.replay != "passed" or not retry.attempt.planned:
        return
    if past.has_passed_before(debt) or retry.ran_later_tests(debt):
        return
    reason = "They have not yet run after it has passed."
    later = Debt("later-tests", debt.subject, debt.attempt, replay="pending", reason=reason)
    later.process = debt.process
    report.debts.append(later)


def _judge_later_tests(debt: Debt, retry: RetryEvidence, number: int) -> None:
    if retry.can_speak_for(debt) and retry.passed(debt.subject) and retry.ran_later_tests(debt):
        debt.replay = "passed"
        clear(debt, number, "They ran after it had passed.")


def _lower_blame(report: Report) -> None:
    """Take the blame from a test that crashed or hung, and has passed in another attempt.

    Something besides its own code was needed then, so it is only the victim.
    """
    tests = {test.nodeid: test for test in report.tests if test.attempts}
    for finding in report.findings:
        victim = tests.get(finding.victim or "")
        if finding.kind not in ("crash", "hang") or not finding.culprit or victim is None:
            continue
        if not any(execution.outcome == "passed" for execution in victim.attempts):
            continue
        if finding.culprit.nodeid == victim.nodeid and finding.culprit.basis != "bisected":
            finding.culprit = None
            finding.command = None
        elif finding.culprit.fixture and finding.culprit.basis == "observed":
            finding.culprit = replace(finding.culprit, basis="suspected")
            finding.command = None


def _judge_resumed(debt: Debt, past: EarlierAttempts, retry: RetryEvidence, number: int) -> None:
    """Tests that were resumed have not run after those that the suite puts before them."""
    if retry.ran_everything(debt):
        debt.replay = debt.replay and "passed"
        clear(debt, number, "They ran.")
    else:
        debt.replay, debt.reason = "pending", "They have run, but the whole suite has not in order."


def _judge_course(debt: Debt, past: EarlierAttempts, retry: RetryEvidence, number: int) -> None:
    counts = past.report.counts
    # A JUnit file does not say what was left out. A retry that repeats its passes was a full one.
    full = retry.attempt.whole or counts.passed or counts.not_run
    if retry.could_show(debt) and (debt.kind != "cut-short" or full):
        debt.replay = debt.replay and "passed"
        clear(debt, number, "The same tests ran to the end.")


def judge_findings(
    report: Report, past: EarlierAttempts, retry: RetryEvidence | None, again: set[str]
) -> None:
    """A death in a test goes as that test's failure does. `again` are those that came back."""
    number = len(report.attempts)
    tests = {debt.subject: debt.state for debt in report.debts if debt.kind == "failed-test"}
    for debt in report.open_debts:
        finding = past.findings.get(debt.subject) if debt.kind == "finding" else None
        if finding is None or debt.subject in again or finding.phase == "unknown":
            continue
        if finding.mid_run and finding.tests and all(test in tests for test in finding.tests):
            if all(tests[test] == "cleared" for test in finding.tests):
                clear(debt, number, "The test in which it happened has passed.")
        elif retry and retry.could_show(debt, finding):
            clear(debt, number, "The same tests ran, and it did not happen again.")


def _add_new(report: Report, retry: RetryEvidence, aliases: dict[str, str]) -> None:
    """One that is open already stays as it is, unless other tests have now shown the same fault."""
    number, past = len(report.attempts), EarlierAttempts(report)

    def identity(debt: Debt) -> tuple[object, ...]:
        process = past.process_of(debt) if debt.kind in ("finding", "unseen-exit") else None
        return debt.kind, debt.subject, *(process.tests if process else ())

    standing = set(map(identity, report.open_debts))
    covered = {identity(debt) for debt in report.debts if debt.state == "quarantined"}
    for own in retry.report.debts:
        debt = replace(own, attempt=number, subject=aliases.get(own.subject, own.subject))
        debt.cleared_by = own.cleared_by and number
        if debt.kind == "never-ran" and all(test.outcome != "not_run" for test in report.tests):
            continue
        if debt.kind == "hidden-gate" and any(
            (old.kind, old.subject, old.replay) == (debt.kind, debt.subject, "passed")
            for old in report.debts
        ):
            continue
        if identity(debt) not in (covered if debt.state == "quarantined" else standing):
            report.debts.append(debt)


def _with_earlier_ids(earlier: Report, retry: Report) -> Report:
    """xdist's loadgroup mode adds "@group" to an id, which a serial retry does not."""
    known = {test.nodeid for test in earlier.tests}
    ids = {without_group(one): one for one in known if without_group(one) != one}
    attempt = retry.attempts[-1]
    processes = [replace(p, tests=[ids.get(t, t) for t in p.tests]) for p in attempt.processes]
    return replace(
        retry,
        attempts=[replace(attempt, processes=processes, notes=list(attempt.notes))],
        tests=[replace(t, nodeid=ids[t.nodeid]) if t.nodeid in ids else t for t in retry.tests],
        debts=[replace(debt, subject=ids.get(debt.subject, debt.subject)) for debt in retry.debts],
    )


def _executions(test: Case, number: int) -> list[Execution]:
    if test.outcome == "passed":
        return [Execution("passed", number, duration=test.duration)]
    return test.attempts


def _merge_tests(past: EarlierAttempts, retried: Sequence[Case], number: int) -> list[Case]:
    """The ledger has the last word on each test that has ever failed."""
    merged = {test.nodeid: replace(test) if test.attempts else test for test in past.report.tests}
    for test in retried:
        old = merged.setdefault(test.nodeid, Case(test.nodeid, "not_run", classname=test.classname))
        if test.outcome == "passed" and old.outcome in ("passed", "not_run"):
            merged[test.nodeid] = test
        elif test.outcome != "not_run":
            new = [replace(one, attempt=number) for one in _executions(test, number)]
            attempts = _executions(old, 1 if test.nodeid in past.ran_first else number - 1) + new
            outcome = "passed" if "passed" in (old.outcome, test.outcome) else test.outcome
            kept = outcome != "passed" or any(one.outcome == "failed" for one in attempts)
            merged[test.nodeid] = Case(
                test.nodeid, outcome, test.duration, attempts * kept, old.classname
            )
    return list(merged.values())


def _merge_findings(
    past: EarlierAttempts, retry: RetryEvidence, number: int
) -> tuple[list[Finding], dict[str, str]]:
    """Also the earlier signature of each error that came back, by its signature now."""
    fresh = [replace(finding, attempt=number) for finding in retry.report.findings]
    by_signature = {finding.signature: finding for finding in reversed(fresh)}
    crashes = [finding for finding in fresh if finding.kind == "crash"]
    findings, matched, aliases = [], set(), {}
    for old in past.report.findings:
        alike = (new for new in crashes if same_fault(old, new, "stack"))
        again = by_signature.get(old.signature) or next(alike, None)
        if again and (again.severity == "error" or old.severity != "error"):
            matched.add(id(again))
            if again.severity == "error":
                aliases[again.signature] = old.signature
            tests = list(dict.fromkeys(old.tests + again.tests))
            culprit = _better_culprit(old, again)
            findings.append(replace(old, retry="reproduced", culprit=culprit, tests=tests))
        elif old.severity != "error" and old.tests and all(map(retry.passed, old.tests)):
            findings.append(replace(old, retry="not-reproduced"))
        else:
            findings.append(replace(old, retry=old.retry or "not-exercised"))
    known = {finding.signature for finding in findings}
    new = [one for one in fresh if id(one) not in matched and one.signature not in known]
    return findings + new, aliases


def _better_culprit(old: Finding, again: Finding) -> Culprit | None:
    """A test that crashes again with no other before it is seen to do that by itself."""
    is_surer = again.culprit is not None and again.culprit.basis == "observed"
    if old.culprit is None or (old.culprit.basis == "suspected" and is_surer):
        return again.culprit
    return old.culprit


def _merge_markers(earlier: list[MarkerAdvice], retry: list[MarkerAdvice]) -> list[MarkerAdvice]:
    """A retry runs only some tests, so it cannot tell that a marker is unneeded."""
    merged: dict[object, MarkerAdvice] = {}
    for advice in (*earlier, *(one for one in retry if one.action != "remove")):
        key = advice.signature or advice.subject
        if key not in merged or advice.action == "fix":
            merged[key] = advice
    return list(merged.values())
