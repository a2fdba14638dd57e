"""Adds one retry to a run: its results, what it does to each debt, and its own new debts."""

from __future__ import annotations

from ..model.report import Debt, Report
from ..model.structs import replace
from .clearing import weigh_debts, weigh_findings
from .earlier import EarlierAttempts
from .evidence import RetryEvidence
from .ledger import forget_green_orders, settle, waive_replays
from .merging import merge_findings, merge_markers, merge_tests, with_earlier_ids


def combine(so_far: Report, retry: Report, policy: str = "auto") -> Report:
    """Return the report of a run after one more attempt. `retry` is that attempt's own report."""
    number = len(so_far.attempts) + 1
    earlier = EarlierAttempts(so_far)
    retry = with_earlier_ids(retry, so_far)
    evidence = RetryEvidence(earlier, retry)
    findings, earlier_signatures = merge_findings(earlier, evidence, number)
    new_entries = [entry for entry in retry.quarantine if entry not in so_far.quarantine]
    report = replace(
        retry,
        build=replace(retry.build, edits=so_far.build.edits),  # later ones are the tests' output
        findings=findings,
        markers=merge_markers(so_far.markers, retry.markers),
        attempts=[*so_far.attempts, evidence.attempt],
        debts=[replace(debt) for debt in so_far.debts],
        diagnoses=list(so_far.diagnoses),
        undiagnosed=list(so_far.undiagnosed),
        quarantine=[*so_far.quarantine, *new_entries],
        tests=merge_tests(earlier, retry.tests, number),
    )

    weigh_debts(report, earlier, evidence)
    if not evidence.attempt.planned:  # the user chose the retry, so a pass alone has to do
        waive_replays(report, report.open_debts, "only `teardown-sentinel run` does that")
    weigh_findings(report, earlier, evidence, came_back=set(earlier_signatures.values()))
    _add_new_debts(report, retry, earlier_signatures)
    _lower_blame(report)
    forget_green_orders(report)
    settle(report, policy)
    return report


def _add_new_debts(report: Report, retry: Report, earlier_signatures: dict[str, str]) -> None:
    """Add the debts that the retry has left, apart from those that the run has already."""
    number = len(report.attempts)
    attempts = EarlierAttempts(report)
    standing = {_debt_key(debt, attempts) for debt in report.open_debts}
    covered = {_debt_key(debt, attempts) for debt in report.debts if debt.state == "quarantined"}
    for own in retry.debts:
        debt = replace(own, attempt=number)
        debt.subject = earlier_signatures.get(own.subject, own.subject)
        if own.cleared_by:
            debt.cleared_by = number
        known = covered if debt.state == "quarantined" else standing
        if _debt_key(debt, attempts) not in known and not _is_paid_already(debt, report):
            report.debts.append(debt)


def _debt_key(debt: Debt, attempts: EarlierAttempts) -> tuple[str, ...]:
    """Return a key that is equal for two debts about the same thing.

    The same fault after other tests is a debt of its own, since another replay has to clear it.
    """
    if debt.kind in ("finding", "unseen-exit") and (process := attempts.process_of(debt)):
        return (debt.kind, debt.subject, *process.tests)
    return (debt.kind, debt.subject)


def _is_paid_already(debt: Debt, report: Report) -> bool:
    """Return True if some attempt has supplied what the retry alone would still owe."""
    if debt.kind == "never-ran":
        return all(test.outcome != "not_run" for test in report.tests)
    if debt.kind == "hidden-gate":
        for other in report.debts:
            is_same_gate = other.kind == debt.kind and other.subject == debt.subject
            if is_same_gate and other.replay == "passed":
                return True
    return False


def _lower_blame(report: Report) -> None:
    """Take the blame from a test that crashed or hung, and has passed in another attempt.

    Something besides its own code was needed then, so it is only the victim.
    """
    has_passed = set()
    for test in report.tests:
        if any(execution.outcome == "passed" for execution in test.attempts):
            has_passed.add(test.nodeid)
    for finding in report.findings:
        culprit = finding.culprit
        if finding.kind not in ("crash", "hang") or culprit is None:
            continue
        if finding.victim not in has_passed:
            continue
        if culprit.nodeid == finding.victim and culprit.basis != "bisected":
            finding.culprit = None
            finding.command = None
        elif culprit.fixture and culprit.basis == "observed":
            finding.culprit = replace(culprit, basis="suspected")
            finding.command = None
