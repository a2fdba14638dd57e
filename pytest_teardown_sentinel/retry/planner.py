"""Chooses `run`'s next attempt from the open debts. It is pure, so a model can play against it.

Cheap attempts come first: each failed test alone, and the tests that a crash left unrun. Then come
the replays, which run a process's tests again in their order and to their end.

Suppose that `b` fails among the tests `a b c`. Attempt 2 runs `b` alone, and it passes. Attempt 3
replays `a b c`. If `b` fails there, `a` breaks it, and the run stays red. If all pass, `b` is
flaky. If `c` fails there, either it is flaky too or `b` breaks it by passing. So `c` is retried
alone and replayed in its turn, and the run is green only once `b` and `c` have passed together.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from ..identity.fault import digest
from ..model.plan import Plan
from ..model.report import Case, Debt, Finding, Report
from ..model.statuses import HIDDEN_FAILURE
from ..model.text import count_of
from ..model.verdicts import GREEN, STOPPED
from ..verdict.evidence import FLAKY_GATE, EarlierAttempts, failed_to_collect, has_unlike_workers
from ..verdict.ledger import settle, waive
from ..verdict.retries import judge_findings
from .replays import Replay, replays_needed, stands

#: How many attempts in a row may die without finishing a test: inside one, or anywhere else.
_IDLE_IN_TESTS = 8
_IDLE_ELSEWHERE = 3
#: A replay gives tests that had passed a new chance to fail. Without more tries for those, a suite
#: with nothing but chance failures would end red more often than if it had not been replayed.
_EXTRA_TRIES = 3
#: A failure in a replay may be chance too, so one replay alone does not condemn a test.
_EXTRA_ORDER_CHECKS = 1
#: Besides one for each process, so that new debts cannot keep a run going for ever.
_SPARE_REPLAYS = 4
_PURPOSES = {
    "failed-test": "to check the order",
    "later-tests": "to check the order",
    "never-ran": "in their own order",
    "finding": "for a teardown failure",
    "unseen-exit": "for the exit that a death hid",
    "hidden-gate": "for a gate that had no say",
    "cut-short": "from the start",
}


@dataclass
class NextAttempt:
    """What to run next, and why."""

    purpose: str
    plan: Plan
    seconds: float | None = None
    """How long a replay should take."""
    is_optional: bool = False
    """Whether --replay-budget could have left it out."""


class Planner:
    """Gives each failed test `retries` tries alone, and each debt as many replays.

    Resuming is free. It always ends: tries are counted, and an attempt that resumes either runs a
    test or is idle. `budget` is the seconds that optional replays may take, if the user has set it.
    """

    def __init__(self, retries: int, budget: float | None = None) -> None:
        self.budget = budget
        self.gave_up = False
        self.unaffordable: list[Debt] = []
        self._retries = retries
        self._seconds_left = budget
        self._lone_tries: Counter[str] = Counter()
        self._whole_tries = 0
        self._replays_of: Counter[tuple[str, str]] = Counter()
        self._replay_attempts: set[int] = set()
        self._being_retried: list[str] = []
        self._charge_the_budget = False
        self._idle_attempts = 0
        self._unrun = float("inf")

    def after(self, report: Report) -> NextAttempt | None:
        """Return the attempt to make after those in the report, or None if none would help."""
        self.unaffordable = []
        if report.attempts[-1].verdict in (*STOPPED, "incomplete"):
            return None
        past = EarlierAttempts(report)
        self._count_last_attempt(report)
        following = None if self.gave_up else self._retry(past)
        if following is None and not _content_has_changed(report):
            following = self._replay(past)
        if following:
            following.plan.replay = True
            following.plan.attempt = len(report.attempts) + 1
            following.plan.seed = report.attempts[0].random_seed
        return following

    def _count_last_attempt(self, report: Report) -> None:
        last = report.attempts[-1]
        if self._charge_the_budget and self._seconds_left is not None:
            self._seconds_left -= last.duration
        self._charge_the_budget = False
        ran = {nodeid for process in last.processes for nodeid in process.tests}
        # Those that a death or -x kept from their turn have not had a try.
        stopped = last.verdict == "aborted" or (last.verdict == "test-failure" and ran)
        for nodeid in self._being_retried:
            if nodeid in ran or not stopped:
                self._lone_tries[nodeid] += 1
        self._being_retried = []
        self._count_idleness(report, ran)

    def _count_idleness(self, report: Report, ran: set[str]) -> None:
        last = report.attempts[-1]
        if last.verdict == "aborted":
            idle = ran <= _tests_that_died(report)
        else:
            idle = 0 < self._unrun <= report.counts.not_run
        self._idle_attempts = self._idle_attempts + 1 if idle else 0
        self._unrun = report.counts.not_run
        in_tests = any(process.phase == "call" for process in last.processes)
        limit = _IDLE_IN_TESTS if in_tests else _IDLE_ELSEWHERE
        if self._idle_attempts >= max(limit, self._retries + 1):
            self.gave_up = True

    def _tries_for(self, debt: Debt, past: EarlierAttempts) -> int:
        """Return how often a debt may be put to the test, alone or in a replay."""
        if not self._retries:
            return 0
        if self._is_our_own_doing(debt, past):
            return self._retries + _EXTRA_TRIES
        if debt.replay is not None:  # only its order is in doubt
            return self._retries + _EXTRA_ORDER_CHECKS
        finding = past.findings.get(debt.subject)
        if finding and finding.retry == "not-exercised":  # a chance failure spoilt its replay
            return self._retries + _EXTRA_ORDER_CHECKS
        return self._retries

    def _is_our_own_doing(self, debt: Debt, past: EarlierAttempts) -> bool:
        """Return True if the debt is about something that had gone well before we replayed it."""
        if debt.kind == "later-tests":
            return True
        if debt.attempt not in self._replay_attempts:
            return False
        if debt.kind == "failed-test":
            return past.has_passed_before(debt)
        finding = past.findings.get(debt.subject)
        if finding and finding.deliberate and not finding.tests:  # a gate's first say
            return False
        return not any(other.kind == "unseen-exit" and other.attempt == 1 for other in past.debts)

    def _retry(self, past: EarlierAttempts) -> NextAttempt | None:
        """Plan the failed tests alone, which is cheap, and those that never ran."""
        report = past.report
        failures = [
            debt for debt in report.open_debts if debt.kind == "failed-test" and debt.replay is None
        ]
        collected = [debt for debt in failures if not failed_to_collect(past.tests[debt.subject])]
        none_ran = not any(process.tests for one in report.attempts for process in one.processes)
        if report.open_debts and none_ran and (len(collected) < len(failures) or not report.tests):
            return self._whole_again("trying again from collection")
        if has_unlike_workers(report.attempts[0]):
            if failures or report.counts.not_run:
                return self._whole_again("rerunning every test on the same workers")
            return None
        retried = [
            debt.subject
            for debt in collected
            if self._lone_tries[debt.subject] < self._tries_for(debt, past)
        ]
        if _content_has_changed(report):
            retried = []
        unrun = []
        # After a failure that stands, tests were left out on purpose, as by -x.
        may_resume = retried or not failures or report.attempts[-1].verdict == "aborted"
        if may_resume and any(debt.kind == "never-ran" for debt in report.open_debts):
            unrun = [test.nodeid for test in report.tests if test.outcome == "not_run"]
        self._being_retried = retried
        return _retry_and_resume(past, retried, unrun)

    def _whole_again(self, purpose: str) -> NextAttempt | None:
        if self._whole_tries >= self._retries:
            return None
        self._whole_tries += 1
        return NextAttempt(purpose, Plan(args=[], distributed=True))

    def _replay(self, past: EarlierAttempts) -> NextAttempt | None:
        report = past.report
        most = self._retries * (len(report.attempts[0].processes) + _SPARE_REPLAYS) + _EXTRA_TRIES
        if len(self._replay_attempts) >= most:
            return None
        is_lost = any(self._is_hopeless(debt, past) for debt in report.open_debts)
        for wanted in replays_needed(past):
            if not any(self._may_replay(debt, past, is_lost=is_lost) for debt in wanted.debts):
                continue
            if replay := self._affordable_part(wanted, past):
                return self._start(replay, past)
        return None

    def _is_hopeless(self, debt: Debt, past: EarlierAttempts) -> bool:
        return stands(debt, past) or not self._may_replay(debt, past, is_lost=False)

    def _may_replay(self, debt: Debt, past: EarlierAttempts, *, is_lost: bool) -> bool:
        """Once the run is lost, no extra tries are worth their time."""
        tries = self._retries if is_lost else self._tries_for(debt, past)
        return self._replays_of[debt.kind, debt.subject] < tries

    def _affordable_part(self, replay: Replay, past: EarlierAttempts) -> Replay | None:
        """Return the replay, or its part up to the failures, or None if neither fits the budget."""
        if self._seconds_left is None or not replay.is_optional:
            return replay
        for candidate in (replay, replay.up_to_the_failures()):
            if candidate and candidate.seconds(past) < self._seconds_left:
                return candidate
        self.unaffordable += replay.debts
        return None

    def _start(self, replay: Replay, past: EarlierAttempts) -> NextAttempt:
        self._replay_attempts.add(len(past.report.attempts) + 1)
        self._replays_of.update({(debt.kind, debt.subject) for debt in replay.debts})
        self._charge_the_budget = replay.is_optional
        what = "every test" if replay.tests is None else count_of(len(replay.tests), "test")
        why = " and ".join(dict.fromkeys(_PURPOSES[debt.kind] for debt in replay.debts))
        plan = Plan(
            args=[],
            tests=replay.tests,
            worker=replay.worker,
            distributed=replay.tests is None,
            to_the_end=True,
        )
        purpose = f"rerunning {what} {why}"
        return NextAttempt(purpose, plan, replay.seconds(past), replay.is_optional)


def _content_has_changed(report: Report) -> bool:
    """Return True once the files are no longer those that the run began with. Nothing can clear."""
    return any(attempt.changed_files for attempt in report.attempts)


def _tests_that_died(report: Report) -> set[str]:
    return {nodeid for finding in report.errors if finding.mid_run for nodeid in finding.tests}


def _retry_and_resume(
    past: EarlierAttempts, retried: list[str], unrun: list[str]
) -> NextAttempt | None:
    wanted = {*retried, *unrun}
    if not wanted:
        return None
    # A test that took its process down goes last, so that it cannot stop the others again.
    died = _tests_that_died(past.report)
    tests = [nodeid for nodeid in past.tests if nodeid in wanted]
    tests.sort(key=lambda nodeid: nodeid in died)
    purposes = []
    if retried:
        purposes.append(f"retrying {count_of(len(retried), 'failed test')}")
    if unrun:
        purposes.append(f"resuming {count_of(len(unrun), 'test')} that never ran")
    return NextAttempt(", ".join(purposes), Plan(args=[], tests=tests))


def conclude(report: Report, planner: Planner | None, policy: str, *, fail_on_flaky: bool) -> None:
    """Set the final verdict and exit code of `run`.

    First waive the replays that did not fit the budget, then apply --fail-on-flaky. `planner` is
    None if the run was cut short, and nothing is waived then.
    """
    if planner and planner.unaffordable:
        why = f"that takes more than --replay-budget ({planner.budget:g} s) allows"
        waive(report, planner.unaffordable, why)
        judge_findings(report, EarlierAttempts(report), None, set())
    if planner and planner.gave_up:
        report.attempts[-1].notes.append("`run` gave up, because its attempts made no progress.")
    if policy == "keep":  # no one process has the status of several
        policy = "auto"
    settle(report, policy)
    if report.verdict in GREEN and _breaks_flaky_gate(report, fail_on_flaky=fail_on_flaky):
        _fail_the_flaky_gate(report)
        settle(report, policy)
    tolerated = policy == "0" and report.verdict == "teardown-failure"
    if report.open_debts and not tolerated:
        report.exit_code = report.exit_code or HIDDEN_FAILURE


def _breaks_flaky_gate(report: Report, *, fail_on_flaky: bool) -> bool:
    """Apply our own --fail-on-flaky, and pytest-rerunfailures' to the tests that it has rerun."""
    if fail_on_flaky:
        cleared = {debt.kind for debt in report.debts if debt.state == "cleared"}
        return not cleared.isdisjoint(("failed-test", "finding"))
    if FLAKY_GATE in report.attempts[0].gates:
        return any(test.outcome == "flaky" and _was_rerun(test) for test in report.tests)
    return False


def _was_rerun(test: Case) -> bool:
    numbers = [execution.attempt for execution in test.attempts]
    return len(set(numbers)) < len(numbers)


def _fail_the_flaky_gate(report: Report) -> None:
    gate = Finding(
        "gate",
        "error",
        "Something passed only on a retry, and --fail-on-flaky is set",
        phase="session-finish",
        signature=digest("gate", "fail-on-flaky"),
        advice="Fix what is flaky. The report holds the failure of each attempt.",
        deliberate=True,
        attempt=len(report.attempts),
    )
    report.findings.append(gate)
    report.debts.append(Debt("finding", gate.signature, gate.attempt))
