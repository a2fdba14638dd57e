"""Works out which debts one attempt leaves."""

from __future__ import annotations

from collections.abc import Iterator

from ..model.report import Case, Debt, Finding, Report
from ..model.text import count_of
from ..model.verdicts import Verdict

#: The names in `Attempt.gates` of pytest-cov's threshold and pytest-rerunfailures' --fail-on-flaky.
COVERAGE_GATE = "coverage"
FLAKY_GATE = "flaky"
#: These are known to be gates. Any other is a hook that only may be one.
_KNOWN_GATES = (COVERAGE_GATE, "warnings")


def debts_of(report: Report, stopped: Verdict | None) -> list[Debt]:
    """Return the debts of a report's last attempt. See `AttemptResult.stopped`."""
    debts = []
    for test in report.tests:
        if test.attempts and (debt := _debt_for_test(test)):
            debts.append(debt)
    for finding in report.findings:
        if debt := _debt_for_finding(finding):
            debts.append(debt)

    was_stopped = stopped not in (None, "no-tests")
    is_red = was_stopped or report.counts.failed > 0 or bool(report.errors)
    debts += _unseen_exits(report, is_red=is_red)
    # In a green attempt a plugin may leave tests out by design. But a crash or leak that is
    # quarantined may still have kept tests from running, or a gate from judging.
    if is_red or any(finding.quarantined for finding in report.findings):
        debts += _debts_for_what_was_left_out(report, stopped)
    return debts


def clear(debt: Debt, attempt: int, reason: str) -> None:
    """Mark a debt as cleared by the attempt of this number."""
    debt.state = "cleared"
    debt.cleared_by = attempt
    debt.reason = reason


def never_ran_text(report: Report) -> str:
    """Say how many tests have not run, and how many have begun without coming to a result."""
    unfinished = report.count_unfinished()
    sentences = []
    if unfinished:
        sentences.append(f"{count_of(unfinished, 'test')} started, but did not finish.")
    if never_begun := report.counts.not_run - unfinished:
        sentences.append(f"{count_of(never_begun, 'test')} never ran in any attempt.")
    return " ".join(sentences)


def _debt_for_test(test: Case) -> Debt | None:
    """Return the debt of a test that failed. A rerun plugin or quarantine may have settled it."""
    failure = test.first_failure
    if failure is None:
        return None
    debt = Debt("failed-test", test.nodeid, failure.attempt)
    if failure.phase != "collect":
        debt.process = failure.process
    if test.outcome == "flaky":
        debt.replay = "not-checked"
        clear(debt, test.attempts[-1].attempt, "A rerun plugin ran it again, and it passed.")
    elif test.outcome == "quarantined":
        debt.state = "quarantined"
    elif test.outcome == "skipped":
        debt.state = "tolerated"
        result = "xfailed" if test.is_xfailed else "skipped"
        debt.reason = f"It {result} on a rerun, which pytest accepts."
    return debt


def _debt_for_finding(finding: Finding) -> Debt | None:
    """Return the debt of a finding that is an error, or would be but for a rerun or quarantine."""
    debt = Debt("finding", finding.signature, finding.attempt)
    takes_whole_suite = (
        finding.kind == "hook-error" or finding.is_policy or len(finding.processes) > 1
    )
    if not takes_whole_suite:
        debt.process = finding.process
    # An order dependence is only another view of a failed test's debt.
    if finding.severity == "error" and finding.kind != "order-dependence":
        return debt
    if finding.quarantined:
        debt.state = "quarantined"
        return debt
    if finding.mid_run and finding.retry == "not-reproduced":
        clear(debt, finding.attempt, "A rerun plugin ran the test again, and it passed.")
        return debt
    return None


def _unseen_exits(report: Report, *, is_red: bool) -> Iterator[Debt]:
    """Yield a debt for each process that died before its tests were done."""
    number = len(report.attempts)
    names = []
    for finding in report.findings:
        if finding.mid_run and finding.attempt == number:
            names += finding.processes or [finding.process]
    for name in dict.fromkeys(names):
        yield Debt(
            "unseen-exit",
            subject=name,
            attempt=number,
            state="open" if is_red else "tolerated",
            reason="It died half-way, so a crash or a hang at its exit could not show.",
            process=name,
        )


def _debts_for_what_was_left_out(report: Report, stopped: Verdict | None) -> Iterator[Debt]:
    """Yield the debts for the tests, the order and the gates that a red attempt never came to."""
    number = len(report.attempts)
    attempt = report.attempts[-1]
    died = any(finding.mid_run for finding in report.errors)
    if report.counts.not_run:
        yield Debt("never-ran", attempt=number, reason=never_ran_text(report))

    died_before_collecting = died and not report.tests
    if stopped == "interrupted" or died_before_collecting:
        yield Debt("cut-short", attempt=number, reason="It was stopped before its end.")
    elif died and attempt.distribution:
        reason = "Other workers took over its tests, without those that had run before them."
        yield Debt("cut-short", attempt=number, replay="pending", reason=reason)

    every_test_ran = not report.counts.not_run and not died
    for gate in attempt.hidden_gates:
        debt = Debt(
            "hidden-gate",
            gate,
            number,
            reason="That check did not run, because tests had already failed.",
        )
        if every_test_ran and gate not in _KNOWN_GATES:
            debt.replay = "pending"  # so a user's own retry, or a budget, may waive it
        yield debt
