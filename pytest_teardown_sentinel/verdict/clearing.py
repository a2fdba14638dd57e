"""Clears those of a run's debts that a retry has paid, and says why the others stay open.

A debt's `replay` follows a failed test through its two steps. It is None until the test has passed
alone, and then "pending" until it has run in its place, where it has "passed" or "failed".
"""

from __future__ import annotations

from collections.abc import Collection

from ..model.report import Debt, Report
from .debts import clear
from .earlier import EarlierAttempts, failed_to_collect
from .evidence import RetryEvidence


def weigh_debts(report: Report, earlier: EarlierAttempts, retry: RetryEvidence) -> None:
    """Update each open debt that is not about a finding. The report already has the retry in it."""
    number = len(report.attempts)
    every_test_has_run = all(test.outcome != "not_run" for test in report.tests)
    for debt in report.open_debts:
        if debt.kind == "failed-test":
            _weigh_failed_test(debt, earlier, retry, number)
            if _owes_later_tests(debt, earlier, retry):
                report.debts.append(_later_tests_debt(debt))
        elif debt.kind == "later-tests":
            _weigh_later_tests(debt, retry, number)
        elif debt.kind == "never-ran":
            if every_test_has_run:
                _weigh_resumed_tests(debt, retry, number)
        elif debt.kind != "finding":
            _weigh_unfinished_run(debt, earlier, retry, number)


def weigh_findings(
    report: Report,
    earlier: EarlierAttempts,
    retry: RetryEvidence | None = None,
    came_back: Collection[str] = (),
) -> None:
    """Clear the debts of the faults that have not happened again. Call it after `weigh_debts`.

    A death in a test is cleared when that test's failure is, which needs no `retry`. `came_back`
    has the signatures of the faults that the retry showed again.
    """
    number = len(report.attempts)
    test_states = {debt.subject: debt.state for debt in report.debts if debt.kind == "failed-test"}
    for debt in report.open_debts:
        if debt.kind != "finding" or debt.subject in came_back:
            continue
        finding = earlier.findings.get(debt.subject)
        if finding is None or finding.phase == "unknown":
            continue
        struck_in_tests = finding.mid_run and finding.tests
        if struck_in_tests and all(test in test_states for test in finding.tests):
            if all(test_states[test] == "cleared" for test in finding.tests):
                clear(debt, number, "The test in which it happened has passed.")
        elif retry and retry.could_show(debt, finding):
            clear(debt, number, "The same tests ran, and it did not happen again.")


def _weigh_failed_test(
    debt: Debt, earlier: EarlierAttempts, retry: RetryEvidence, number: int
) -> None:
    nodeid = debt.subject
    outcome = retry.outcomes.get(nodeid)
    has_lost_its_input = any(failure.lost_input for failure in earlier.tests[nodeid].failures)
    if retry.attempt.changed_files and retry.passed(nodeid):
        debt.reason = f"It passed, but the retry used {retry.attempt.changed_files[0]} as altered."
    elif not retry.can_speak_for(debt):
        debt.reason = "The retry had other workers or options than those with which it failed."
    elif failed_to_collect(earlier.tests[nodeid]):
        _weigh_failed_collection(debt, retry, number)
    elif retry.passed(nodeid) and has_lost_its_input:
        debt.reason = (
            "It passed on other inputs. Hypothesis has no database here to keep the one that "
            "fails, so add that with @example."
        )
    elif retry.passed(nodeid):
        if retry.kept_order(debt) or earlier.has_passed_after_the_same(debt):
            debt.replay = "passed"
            clear(debt, number, _why_its_pass_counts(debt, retry))
        elif debt.replay is None:
            debt.replay = "pending"
            debt.reason = "It passed alone, but has not run again in its original order."
    elif outcome == "failed" and debt.replay == "pending":
        debt.replay = "failed" if retry.kept_order(debt) else None
        debt.reason = "It passed alone, and failed again in its original order."
    elif outcome == "skipped":
        debt.reason = "It skipped in the retry, which is no pass."
        if nodeid in retry.xfailed:
            debt.reason = "It xfailed in the retry, which is no pass."


def _why_its_pass_counts(debt: Debt, retry: RetryEvidence) -> str:
    """Say why a test that has passed in a retry needs no replay."""
    if not retry.kept_order(debt):
        return "It passed, and in an earlier attempt it had passed after the same tests."
    if any(process.tests[:1] == [debt.subject] for process in retry.attempt.processes):
        return "It passed, and it is the first test to run, so there is no order to check."
    assignment = retry.attempt.assignment
    if retry.attempt.whole or (assignment and assignment.kind == "replay"):
        return "It passed in its original order."
    return "It passed, and the tests that come before it were retried with it."


def _weigh_failed_collection(debt: Debt, retry: RetryEvidence, number: int) -> None:
    """Update the debt of a file or folder that could not be collected."""
    if retry.outcomes.get(debt.subject, "passed") != "passed":
        return
    # A JUnit file's ids have dots between their parts.
    prefixes = tuple(debt.subject + separator for separator in ("::", "/", "."))
    if not any(nodeid.startswith(prefixes) for nodeid in retry.outcomes):
        return
    if retry.attempt.whole or retry.attempt.planned:
        clear(debt, number, "It was collected.")
    else:
        debt.replay = "pending"


def _owes_later_tests(debt: Debt, earlier: EarlierAttempts, retry: RetryEvidence) -> bool:
    """Return True if a test has now first passed in its place, but those after it did not follow.

    It may break one of them whenever it passes, which its failure has hidden so far.
    """
    if debt.replay != "passed" or not retry.attempt.planned:
        return False
    return not earlier.has_passed_before(debt) and not retry.ran_later_tests(debt)


def _later_tests_debt(failed_test: Debt) -> Debt:
    return Debt(
        "later-tests",
        subject=failed_test.subject,
        attempt=failed_test.attempt,
        replay="pending",
        reason="They have not yet run after it has passed.",
        process=failed_test.process,
    )


def _weigh_later_tests(debt: Debt, retry: RetryEvidence, number: int) -> None:
    if retry.can_speak_for(debt) and retry.passed(debt.subject) and retry.ran_later_tests(debt):
        _clear_by_replay(debt, number, "They ran after it had passed.")


def _weigh_resumed_tests(debt: Debt, retry: RetryEvidence, number: int) -> None:
    """Update the debt for tests that never ran, now that each has.

    Tests that were merely resumed have not yet run after those that the suite puts before them.
    """
    if retry.ran_everything(debt):
        _clear_by_replay(debt, number, "They ran.")
    else:
        debt.replay = "pending"
        debt.reason = "They have run, but the whole suite has not in order."


def _weigh_unfinished_run(
    debt: Debt, earlier: EarlierAttempts, retry: RetryEvidence, number: int
) -> None:
    """Update a debt for an unseen exit, a gate that had no say, or an attempt cut short."""
    if not retry.could_show(debt):
        return
    if debt.kind == "cut-short" and not retry.attempt.whole:
        # A JUnit file does not say what was left out. A retry that has repeated its passes too
        # was a full one, but where there were none, we cannot tell.
        counts = earlier.report.counts
        if not counts.passed and not counts.not_run:
            return
    _clear_by_replay(debt, number, "The same tests ran to the end.")


def _clear_by_replay(debt: Debt, number: int, reason: str) -> None:
    """Clear a debt, and note that its replay has passed if it was waiting for one."""
    if debt.replay:
        debt.replay = "passed"
    clear(debt, number, reason)
