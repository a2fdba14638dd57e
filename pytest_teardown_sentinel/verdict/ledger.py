"""Opens a run's list of debts, and keeps the rest of its report in line with them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..identity.fault import digest
from ..model.nodeids import without_group
from ..model.report import (
    AttemptResult,
    Counts,
    Debt,
    DebtKind,
    DebtState,
    Finding,
    Report,
    most_useful_first,
)
from ..model.structs import replace
from ..model.verdicts import STOPPED
from .debts import clear, debts_of, never_ran_text
from .decision import decide

_ORDER_UNCHECKED = "Order was not checked for"


def report_of(result: AttemptResult, policy: str = "auto") -> Report:
    """Judge one attempt by itself, and return the report of a run that has only that attempt."""
    attempt = replace(
        result.attempt, verdict=result.stopped or "incomplete", notes=list(result.attempt.notes)
    )
    report = Report(
        run_id=attempt.run_id,
        verdict="incomplete",
        supervised=result.supervised,
        rootdir=result.rootdir,
        cwd=result.cwd,
        build=result.build,
        counts=Counts.of(result.tests),
        notes=list(attempt.notes),
        findings=list(result.findings),
        markers=result.markers,
        attempts=[attempt],
        quarantine=result.quarantine,
        tests=result.tests,
    )
    report.debts = debts_of(report, result.stopped)
    if result.left_out_unknown_tests:
        reason = "pytest stopped early, and JUnit does not say which tests it left out."
        report.debts.append(Debt("cut-short", reason=reason))
    decide(report, policy).apply_to(report)
    attempt.verdict = report.verdict
    return report


def restore_debts(report: Report) -> None:
    """Work out the debts of a stored report that lists none, since 0.1.0 did not store them."""
    if report.debts or not report.attempts:
        return
    stopped = report.verdict if report.verdict in STOPPED else None
    report.debts = debts_of(report, stopped)


def waive_replays(report: Report, debts: Iterable[Debt], why: str) -> None:
    """Clear those of the debts that lack only a replay, since that will not be made."""
    for debt in debts:
        if debt.replay == "pending":
            debt.replay = "not-checked"
            clear(
                debt,
                len(report.attempts),
                f"It passed alone, and did not run again in its original order, because {why}.",
            )


def settle(report: Report, policy: str = "auto", *, managed: bool = False) -> None:
    """Bring the outcomes, findings, notes, verdict and exit code in line with the debts."""
    _settle_tests(report)
    _settle_findings(report)
    if report.counts.not_run:
        never_ran = [debt for debt in report.open_debts if debt.kind == "never-ran"]
        if never_ran:
            never_ran[-1].reason = never_ran_text(report)
    report.notes = list(dict.fromkeys(_notes(report)))
    decide(report, policy, managed=managed).apply_to(report)


def renew_order_notes(report: Report) -> None:
    """Bring the notes on unchecked order in line with what a search has found. No verdict moves."""
    # A stored report has its notes as plain text, so only their first words tell which these are.
    other_notes = [note for note in report.notes if not note.startswith(_ORDER_UNCHECKED)]
    report.notes = [*other_notes, *_order_notes(report)]


def forget_green_orders(report: Report) -> None:
    """Drop the lists of tests from the attempts that passed, to keep the stored report small.

    Those lists are needed only to weigh a retry, and to replay an attempt that left debts.
    """
    for attempt in report.attempts:
        if attempt.verdict == "passed":
            for process in attempt.processes:
                process.tests = []


def _subjects(report: Report, kind: DebtKind, state: DebtState) -> set[str]:
    """Return the subjects of the debts of one kind that are in one state."""
    return {debt.subject for debt in report.debts if debt.kind == kind and debt.state == state}


def _settle_tests(report: Report) -> None:
    """Give each test that has ever failed the outcome that its debts say."""
    owed = _subjects(report, "failed-test", "open")
    cleared = _subjects(report, "failed-test", "cleared")
    covered = _subjects(report, "failed-test", "quarantined")
    for test in report.tests:
        if test.nodeid in owed:
            test.outcome = "failed"
        elif test.nodeid in cleared:
            test.outcome = "flaky"
        elif test.nodeid in covered:
            test.outcome = "quarantined"
    report.counts = Counts.of(report.tests)


def _settle_findings(report: Report) -> None:
    """Give each finding the severity that its debt says, and renew those of order dependence."""
    owed = _subjects(report, "finding", "open")
    cleared = _subjects(report, "finding", "cleared")
    findings = []
    explained = {}  # by its victim, each order dependence whose culprit is known
    for finding in report.findings:
        if finding.signature in owed:
            finding.severity = "error"
        elif finding.signature in cleared:
            finding.severity = "note" if finding.kind == "gate" else "warning"
            finding.retry = "not-reproduced"
        if finding.kind != "order-dependence" or finding.severity != "error":
            findings.append(finding)
        elif finding.culprit:
            explained[finding.victim] = finding
    failed_tests = {debt.subject: debt for debt in report.open_debts if debt.kind == "failed-test"}
    for debt in failed_tests.values():
        if debt.replay == "failed":
            findings.append(explained.get(debt.subject) or _order_dependence(debt))
    report.findings = most_useful_first(findings)


def _order_dependence(debt: Debt) -> Finding:
    """Return the finding for a test that passed alone and then failed in its replay."""
    return Finding(
        "order-dependence",
        "error",
        f"{debt.subject} passes alone, but failed again after the tests that ran before it",
        phase="call",
        signature=digest("order-dependence", debt.subject),
        advice="An earlier test probably leaves state behind. Find it, and make it restore that.",
        attempt=debt.attempt,
        retry="reproduced",
        tests=[debt.subject],
        victim=debt.subject,
    )


def _notes(report: Report) -> Iterator[str]:
    """Yield each attempt's own notes, and then say what was forgiven without a check."""
    for attempt in report.attempts:
        yield from attempt.notes
    if report.counts.not_run:
        yield never_ran_text(report)

    yield from _order_notes(report)
    waived = _waived_debts(report)
    for debt in waived:
        if debt.kind == "hidden-gate":
            yield f"It was not checked whether {debt.subject} accepts a whole green run."
    for debt in waived:
        if debt.kind == "later-tests":
            unchecked = f"whether {debt.subject} breaks a later test by passing"
            yield f"It was not checked {unchecked}. {debt.reason}"
            break


def _waived_debts(report: Report) -> list[Debt]:
    """Return the debts that were cleared without their replay."""
    # What a rerun plugin cleared within its own attempt is not for us to remark on.
    return [
        debt
        for debt in report.debts
        if debt.replay == "not-checked" and debt.cleared_by != debt.attempt
    ]


def _order_notes(report: Report) -> Iterator[str]:
    """Say whose order was left unchecked, apart from those that a search has since answered for."""
    answered = report.order_dependent_tests()
    waived = [debt for debt in _waived_debts(report) if without_group(debt.subject) not in answered]
    for reason in dict.fromkeys(debt.reason for debt in waived):
        subject = _whose_order([debt for debt in waived if debt.reason == reason])
        if subject:
            yield f"{_ORDER_UNCHECKED} {subject}. {reason}"


def _whose_order(waived: list[Debt]) -> str | None:
    """Name the tests whose order these debts left unchecked, if there are any."""
    tests = [debt.subject for debt in waived if debt.kind == "failed-test"]
    if len(tests) > 1:
        return f"{tests[0]} and {len(tests) - 1:,} more"
    if tests:
        return tests[0]
    if any(debt.kind in ("never-ran", "cut-short") for debt in waived):
        return "the tests that were resumed"
    return None
