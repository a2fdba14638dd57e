"""Which debts an attempt leaves, which a retry clears, and what follows from the rest."""

from __future__ import annotations

from collections.abc import Iterator

from ..identity.fault import digest
from ..model.kinds import FindingKind
from ..model.report import AttemptResult, Case, Counts, Debt, Finding, Report, most_useful_first
from ..model.structs import replace
from ..model.text import count_of
from ..model.verdicts import GREEN, STOPPED, Verdict
from .decision import decide_exit_code, decide_verdict

ORDER_DEPENDENCE: FindingKind = "order-dependence"
#: Unlike a hook that only may be one, these are known to be gates.
_KNOWN_GATES = ("coverage", "warnings")


def report_of(result: AttemptResult, policy: str = "auto") -> Report:
    """Judge one attempt by itself, and return the report of a run that has only that attempt."""
    attempt = replace(result.attempt, notes=list(result.attempt.notes))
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
    report.debts = list(debts_of(report, result.stopped))
    if result.left_out_unknown_tests:
        reason = "pytest stopped early, and JUnit does not say which tests it left out."
        report.debts.append(Debt("cut-short", reason=reason))
    report.verdict = attempt.verdict = decide_verdict(report, result.stopped)
    return _with_exit_code(report, policy)


def restore_debts(report: Report) -> None:
    """Work out the debts of a stored report that has none, as one of 0.1.0 has not."""
    if not report.debts and report.attempts:
        stopped = report.verdict if report.verdict in STOPPED else None
        report.debts = list(debts_of(report, stopped))


def debts_of(report: Report, stopped: Verdict | None) -> Iterator[Debt]:
    number, attempt = len(report.attempts), report.attempts[-1]
    for test in report.tests:
        if test.attempts and (debt := _failed_test(test)):
            yield debt
    for finding in report.findings:
        of_all = finding.kind == "hook-error" or (finding.deliberate and not finding.tests)
        process = None if of_all or finding.processes[1:] else finding.process
        debt = Debt("finding", finding.signature, finding.attempt, process=process)
        if finding.severity == "error" and finding.kind != ORDER_DEPENDENCE:
            yield debt
        elif finding.quarantined:
            yield replace(debt, state="quarantined")
        elif finding.mid_run and finding.retry == "not-reproduced":
            yield clear(debt, finding.attempt, "A rerun plugin ran the test again, and it passed.")
    red = bool(stopped not in (None, "no-tests") or report.counts.failed or report.errors)
    deaths = (one for one in report.findings if one.mid_run and one.attempt == number)
    for name in dict.fromkeys(name for one in deaths for name in one.processes or [one.process]):
        reason = "It died in mid-run, which hid whatever its tests would have done to its exit."
        debt = Debt("unseen-exit", name, number, reason=reason, process=name)
        debt.state = "open" if red else "tolerated"
        yield debt
    # A covered crash or leak may still have kept tests from running, or a gate from judging.
    if not red and not any(finding.quarantined for finding in report.findings):
        return  # a plugin may leave tests out by design
    if report.counts.not_run:
        yield Debt("never-ran", "", number, reason=_never_ran(report.counts))
    uncollected = any(one.mid_run for one in report.errors) and not report.tests
    if stopped == "interrupted" or uncollected:
        yield Debt("cut-short", "", number, reason="It did not take its course.")
    elif attempt.distribution and any(one.mid_run for one in report.errors):
        reason = "Other workers took over its tests, without those that had run before them."
        yield Debt("cut-short", "", number, replay="pending", reason=reason)
    for gate in attempt.hidden_gates:
        debt = Debt("hidden-gate", gate, number, reason="It had no say in a run that was red.")
        saw_all = not report.counts.not_run and not any(one.mid_run for one in report.errors)
        debt.replay = "pending" if saw_all and gate not in _KNOWN_GATES else None
        yield debt


def _failed_test(test: Case) -> Debt | None:
    failure = next((one for one in test.attempts if one.outcome == "failed"), None)
    if failure is None:
        return None
    debt = Debt("failed-test", test.nodeid, failure.attempt)
    debt.process = None if failure.phase == "collect" else failure.process
    if test.outcome == "flaky":
        debt.replay = "not-checked"
        clear(debt, test.attempts[-1].attempt, "A rerun plugin ran it again, and it passed.")
    elif test.outcome == "quarantined":
        debt.state = "quarantined"
    elif test.outcome == "skipped":
        debt.state, debt.reason = "tolerated", "It skipped on a rerun, which pytest accepts."
    return debt


def _never_ran(counts: Counts) -> str:
    return f"{count_of(counts.not_run, 'test')} never ran in any attempt."


def clear(debt: Debt, attempt: int, reason: str) -> Debt:
    debt.state, debt.cleared_by, debt.reason = "cleared", attempt, reason
    return debt


def waive(report: Report, debts: list[Debt], why: str) -> None:
    """These lacked only their replay, which will not be made."""
    for debt in debts:
        if debt.replay == "pending":
            debt.replay = "not-checked"
            clear(debt, len(report.attempts), f"Not replayed in its first order, because {why}.")


def settle(report: Report, policy: str = "auto") -> Report:
    """Bring the outcomes, findings, notes, verdict and exit code in line with the debts."""
    owed = {(debt.kind, debt.subject): debt for debt in report.open_debts}
    cleared = {(debt.kind, debt.subject) for debt in report.debts if debt.state == "cleared"}
    covered = {(debt.kind, debt.subject) for debt in report.debts if debt.state == "quarantined"}
    for test in report.tests:
        if ("failed-test", test.nodeid) in owed:
            test.outcome = "failed"
        elif ("failed-test", test.nodeid) in cleared:
            test.outcome = "flaky"
        elif ("failed-test", test.nodeid) in covered:
            test.outcome = "quarantined"
    report.counts = Counts.of(report.tests)
    for finding in report.findings:
        if ("finding", finding.signature) in owed:
            finding.severity = "error"
        elif ("finding", finding.signature) in cleared:
            finding.severity = "note" if finding.kind == "gate" else "warning"
            finding.retry = "not-reproduced"
    kept = [f for f in report.findings if f.kind != ORDER_DEPENDENCE or f.severity != "error"]
    ordered = (d for d in owed.values() if d.kind == "failed-test" and d.replay == "failed")
    report.findings = most_useful_first([*kept, *map(_order_dependence, ordered)])
    if ("never-ran", "") in owed and report.counts.not_run:
        owed["never-ran", ""].reason = _never_ran(report.counts)
    report.notes = list(dict.fromkeys(_notes(report)))
    last = report.attempts[-1].verdict
    report.verdict = decide_verdict(report, last if last in STOPPED[:2] else None)
    if report.verdict == "passed" and last == "no-tests":
        report.verdict = report.attempts[0].verdict
    return _with_exit_code(report, policy)


def _with_exit_code(report: Report, policy: str) -> Report:
    if (status := report.attempts[-1].status) is not None:
        report.exit_code = decide_exit_code(report, status, policy)
    return report


def forget_green_orders(report: Report) -> None:
    """Only a retry's evidence, and a red attempt's debts, need each process's list of tests."""
    for attempt in report.attempts:
        for process in attempt.processes if attempt.verdict == GREEN[0] else ():
            process.tests = []


def _order_dependence(debt: Debt) -> Finding:
    return Finding(
        ORDER_DEPENDENCE,
        "error",
        f"{debt.subject} passes alone, but failed again after the tests that ran before it",
        phase="call",
        signature=digest(ORDER_DEPENDENCE, debt.subject),
        advice="An earlier test probably leaves state behind. Find it, and make it restore that.",
        attempt=debt.attempt,
        retry="reproduced",
        tests=[debt.subject],
        victim=debt.subject,
    )


def _notes(report: Report) -> Iterator[str]:
    yield from (note for attempt in report.attempts for note in attempt.notes)
    if report.counts.not_run:
        yield _never_ran(report.counts)
    unchecked = [d for d in report.debts if d.replay == "not-checked" and d.cleared_by != d.attempt]
    for reason in dict.fromkeys(debt.reason for debt in unchecked):
        tests = [d.subject for d in unchecked if d.reason == reason and d.kind == "failed-test"]
        more = f" and {len(tests) - 1:,} more" if tests[1:] else ""
        kinds = {debt.kind for debt in unchecked if debt.reason == reason}
        if tests or kinds & {"never-ran", "cut-short"}:
            subject = f"{tests[0]}{more}" if tests else "the tests that were resumed"
            yield f"Order was not checked for {subject}. {reason}"
    for debt in unchecked:
        if debt.kind == "hidden-gate":
            yield f"It was not checked whether {debt.subject} accepts a whole green run."
    if later := [debt for debt in unchecked if debt.kind == "later-tests"]:
        test = later[0].subject
        yield f"It was not checked whether {test} breaks a later test by passing. {later[0].reason}"
