"""Chooses `run`'s next attempt from the open debts. It starts no process, and reads no file.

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

from ..model.plan import Plan
from ..model.report import AssignmentKind, Debt, Report
from ..model.text import count_of
from ..model.verdicts import STOPPED
from ..verdict.earlier import EarlierAttempts, failed_to_collect, has_unlike_workers
from .policy import RetryPolicy
from .replays import Replay, replays_needed, stands, tests_that_died

#: How many attempts in a row may die without finishing a test: inside one, or anywhere else.
_IDLE_IN_TESTS = 8
_IDLE_ELSEWHERE = 3
#: A replay gives tests that had passed a new chance to fail. Without more tries for those, a suite
#: with nothing but chance failures would end red more often than if it had not been replayed.
_EXTRA_TRIES = 3
#: A failure in a replay may be chance too, so one replay alone does not condemn a test.
_EXTRA_ORDER_CHECKS = 1
#: Each of the --retries allows one replay for each process, and this many more. Without a limit,
#: new debts could keep a run going for ever.
_SPARE_REPLAYS = 4
#: Why a replay is made, by the kind of its debt. The terminal shows it.
_PURPOSES = {
    "failed-test": "to check the order",
    "later-tests": "to check the order",
    "never-ran": "in their own order",
    "finding": "to see whether the error comes again",
    "unseen-exit": "to see whether they exit cleanly",
    "hidden-gate": "for a check that needs a green run",
    "cut-short": "from the start",
}


@dataclass
class NextAttempt:
    """What to run next, and why."""

    kind: AssignmentKind
    purpose: str
    plan: Plan
    seconds: float | None = None
    """How long a replay should take."""
    is_optional: bool = False
    """Whether --replay-budget could have left it out."""


class Planner:
    """Chooses one run's attempts, and keeps count of what each debt has been given.

    Each failed test gets `retries` tries alone, and each debt as many replays. Resuming tests that
    never ran is free. A run always ends: tries are counted, and an attempt that resumes either runs
    a test or is idle, of which only so many may follow each other. `budget` is the seconds that
    optional replays may take, if the user has set it.
    """

    def __init__(
        self, retries: int, budget: float | None = None, policy: RetryPolicy | None = None
    ) -> None:
        self.policy = policy or RetryPolicy()
        self.budget = budget
        self.gave_up = False
        #: The debts whose replay the last call of `after` left out for the budget's sake.
        self.unaffordable: list[Debt] = []
        self._retries = retries
        self._seconds_left = budget
        self._lone_tries: Counter[str] = Counter()
        self._whole_tries = 0
        self._replays_of: Counter[tuple[str, str]] = Counter()
        #: The numbers of the attempts that were replays.
        self._replay_attempts: set[int] = set()
        self._being_retried: list[str] = []
        self._charge_the_budget = False
        self._idle_attempts = 0
        #: How many tests had not run after the attempt before.
        self._not_run_before = float("inf")

    def after(self, report: Report) -> NextAttempt | None:
        """Return the attempt to make after those in the report, or None if none would help."""
        self.unaffordable = []
        if report.attempts[-1].verdict in (*STOPPED, "incomplete"):
            return None
        if self.policy.is_exceeded_by(report):
            return None
        earlier = EarlierAttempts(report)
        self._count_last_attempt(report)
        following = None
        if not self.gave_up:
            following = self._retry(earlier)
        if following is None and not _content_has_changed(report):
            following = self._replay(earlier)
        if following:
            following.plan.replay = True
            following.plan.attempt = len(report.attempts) + 1
            following.plan.seed = report.attempts[0].random_seed
        return following

    def _count_last_attempt(self, report: Report) -> None:
        """Charge the attempt that has just ended to the budget, and to the tests it retried."""
        last = report.attempts[-1]
        if self._charge_the_budget and self._seconds_left is not None:
            self._seconds_left -= last.duration
        self._charge_the_budget = False
        ran = last.tests_run()
        # Those that a death or -x kept from their turn have not had a try.
        may_have_stopped = last.verdict == "aborted" or (last.verdict == "test-failure" and ran)
        for nodeid in self._being_retried:
            if nodeid in ran or not may_have_stopped:
                self._lone_tries[nodeid] += 1
        self._being_retried = []
        self._count_idleness(report, ran)

    def _count_idleness(self, report: Report, ran: set[str]) -> None:
        """Give up once too many attempts in a row have brought no further test to a result."""
        last = report.attempts[-1]
        if last.verdict == "aborted":
            idle = ran <= tests_that_died(report)
        else:
            idle = 0 < self._not_run_before <= report.counts.not_run
        if idle:
            self._idle_attempts += 1
        else:
            self._idle_attempts = 0
        self._not_run_before = report.counts.not_run
        in_tests = any(process.phase == "call" for process in last.processes)
        limit = _IDLE_IN_TESTS if in_tests else _IDLE_ELSEWHERE
        if self._idle_attempts >= max(limit, self._retries + 1):
            self.gave_up = True

    def _tries_for(self, debt: Debt, earlier: EarlierAttempts) -> int:
        """Return how often a debt may be put to the test, alone or in a replay."""
        if not self._retries or not self.policy.allows(debt, earlier):
            return 0
        if self._is_our_own_doing(debt, earlier):
            return self._retries + _EXTRA_TRIES
        if debt.replay is not None:  # only its order is in doubt
            return self._retries + _EXTRA_ORDER_CHECKS
        finding = earlier.findings.get(debt.subject)
        if finding and finding.retry == "not-exercised":  # a chance failure spoilt its replay
            return self._retries + _EXTRA_ORDER_CHECKS
        return self._retries

    def _is_our_own_doing(self, debt: Debt, earlier: EarlierAttempts) -> bool:
        """Return True if the debt is about something that had gone well before we replayed it."""
        if debt.kind == "later-tests":
            return True
        if debt.attempt not in self._replay_attempts:
            return False
        if debt.kind == "failed-test":
            return earlier.has_passed_before(debt)
        finding = earlier.findings.get(debt.subject)
        if finding and finding.is_policy:  # a gate may be judging for the first time
            return False
        # If the first attempt never came to its exit, this may be the first sight of it.
        debts = earlier.report.debts
        return not any(other.kind == "unseen-exit" and other.attempt == 1 for other in debts)

    def _retry(self, earlier: EarlierAttempts) -> NextAttempt | None:
        """Plan the failed tests alone, which is cheap, and those that never ran."""
        report = earlier.report
        failures = [
            debt for debt in report.open_debts if debt.kind == "failed-test" and debt.replay is None
        ]
        may_retry_all = all(self.policy.allows(debt, earlier) for debt in report.open_debts)
        if _stopped_in_collection(failures, earlier):
            return self._whole_again("trying again from collection") if may_retry_all else None
        if has_unlike_workers(report.attempts[0]):
            if may_retry_all and (failures or report.counts.not_run):
                return self._whole_again("rerunning every test on the same workers")
            return None
        retried = self._tests_with_tries_left(failures, earlier)
        unrun = []
        # After a failure that stands, tests were left out on purpose, as by -x.
        may_resume = retried or not failures or report.attempts[-1].verdict == "aborted"
        if may_resume and any(debt.kind == "never-ran" for debt in report.open_debts):
            unrun = [test.nodeid for test in report.tests if test.outcome == "not_run"]
        self._being_retried = retried
        return _retry_and_resume(earlier, retried, unrun)

    def _tests_with_tries_left(self, failures: list[Debt], earlier: EarlierAttempts) -> list[str]:
        """Return those of the failed tests that may be run alone once more."""
        if _content_has_changed(earlier.report):
            return []
        tests = []
        for debt in failures:
            if failed_to_collect(earlier.tests[debt.subject]):
                continue
            if self._lone_tries[debt.subject] < self._tries_for(debt, earlier):
                tests.append(debt.subject)
        return tests

    def _whole_again(self, purpose: str) -> NextAttempt | None:
        """Plan the user's own command once more, unless its tries are used up."""
        if self._whole_tries >= self._retries:
            return None
        self._whole_tries += 1
        return NextAttempt("rerun", purpose, Plan(args=[], distributed=True))

    def _replay(self, earlier: EarlierAttempts) -> NextAttempt | None:
        """Plan the longest replay that some debt still needs, may have, and the budget allows."""
        report = earlier.report
        replays_per_retry = len(report.attempts[0].processes) + _SPARE_REPLAYS
        if len(self._replay_attempts) >= self._retries * replays_per_retry + _EXTRA_TRIES:
            return None
        is_lost = any(self._is_hopeless(debt, earlier) for debt in report.open_debts)
        for wanted in replays_needed(earlier):
            if not any(self._may_replay(debt, earlier, is_lost=is_lost) for debt in wanted.debts):
                continue
            if replay := self._affordable_part(wanted, earlier):
                return self._start(replay, earlier)
        return None

    def _is_hopeless(self, debt: Debt, earlier: EarlierAttempts) -> bool:
        """Return True if the debt will stay open whatever is replayed, so the run stays red."""
        return stands(debt, earlier) or not self._may_replay(debt, earlier, is_lost=False)

    def _may_replay(self, debt: Debt, earlier: EarlierAttempts, *, is_lost: bool) -> bool:
        """Return True if the debt has a replay left. In a run that is lost, it gets no extras."""
        tries = self._tries_for(debt, earlier)
        if is_lost:
            tries = min(tries, self._retries)
        return self._replays_of[debt.kind, debt.subject] < tries

    def _affordable_part(self, replay: Replay, earlier: EarlierAttempts) -> Replay | None:
        """Return the replay, or its part up to the failures, or None if neither fits the budget."""
        if self._seconds_left is None or not replay.is_optional:
            return replay
        for candidate in (replay, replay.up_to_the_failures()):
            if candidate and candidate.seconds(earlier) < self._seconds_left:
                return candidate
        self.unaffordable += replay.debts
        return None

    def _start(self, replay: Replay, earlier: EarlierAttempts) -> NextAttempt:
        """Count a replay against its debts, and return the attempt that makes it."""
        self._replay_attempts.add(len(earlier.report.attempts) + 1)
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
        return NextAttempt("replay", purpose, plan, replay.seconds(earlier), replay.is_optional)


def _stopped_in_collection(failures: list[Debt], earlier: EarlierAttempts) -> bool:
    """Return True if the run is red, and no attempt has got past collection to run a test."""
    report = earlier.report
    if not report.open_debts or any(attempt.tests_run() for attempt in report.attempts):
        return False
    if not report.tests:
        return True
    return any(failed_to_collect(earlier.tests[debt.subject]) for debt in failures)


def _content_has_changed(report: Report) -> bool:
    """Return True if an attempt has used altered files, after which no retry can clear a debt."""
    return any(attempt.changed_files for attempt in report.attempts)


def _retry_and_resume(
    earlier: EarlierAttempts, retried: list[str], unrun: list[str]
) -> NextAttempt | None:
    """Plan one attempt for the tests to retry and those to resume, if there are any."""
    wanted = {*retried, *unrun}
    if not wanted:
        return None
    # A test that took its process down goes last, so that it cannot stop the others again.
    died = tests_that_died(earlier.report)
    tests = [nodeid for nodeid in earlier.tests if nodeid in wanted]
    tests.sort(key=lambda nodeid: nodeid in died)
    purposes = []
    if retried:
        purposes.append(f"retrying {count_of(len(retried), 'failed test')}")
    if unrun:
        purposes.append(f"resuming {count_of(len(unrun), 'test')} that never ran")
    kind: AssignmentKind = "retry"
    if unrun:
        kind = "retry-and-resume" if retried else "resume"
    return NextAttempt(kind, ", ".join(purposes), Plan(args=[], tests=tests))
