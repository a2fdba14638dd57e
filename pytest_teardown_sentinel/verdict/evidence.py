"""What it takes to put a debt to the test, and whether a retry did."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from ..model.kinds import EXIT_PHASES
from ..model.options import conditions, contradict
from ..model.report import Attempt, Case, Debt, Finding, Process, Report

COVERAGE = "coverage"
#: pytest-rerunfailures' --fail-on-flaky.
FLAKY_GATE = "flaky"
_ENDS_A_PROCESS = ("crash", "hang", "timeout", "killed", "early-exit")


def failed_to_collect(test: Case) -> bool:
    return test.outcome == "failed" and any(one.phase == "collect" for one in test.attempts[-1:])


def has_unlike_workers(attempt: Attempt) -> bool:
    return attempt.distribution not in ("", "xdist")


class EarlierAttempts:
    """A run so far, indexed for questions about its debts."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.debts = report.debts
        self.tests = {test.nodeid: test for test in report.tests}
        self.findings = {finding.signature: finding for finding in reversed(report.findings)}
        self._places: dict[int, dict[str, int]] = {}
        self._shared_starts: dict[tuple[int, int], int] = {}

    @cached_property
    def everything(self) -> list[str]:
        """Every test, in the order of the first attempt."""
        tests = self.report.tests
        return [t.nodeid for t in tests if not any(a.phase == "collect" for a in t.attempts)]

    @cached_property
    def ran_first(self) -> set[str]:
        return {nodeid for process in self.report.attempts[0].processes for nodeid in process.tests}

    def process_of(self, debt: Debt) -> Process | None:
        """The one that left it. None if it takes the whole suite to put it to the test."""
        processes = self.report.attempt_of(debt).processes
        return next((one for one in processes if one.name == debt.process and one.tests), None)

    def place_in(self, tests: list[str], nodeid: str) -> int | None:
        """Return a test's place among these, from 1."""
        if id(tests) not in self._places:
            self._places[id(tests)] = {test: place for place, test in enumerate(tests, 1)}
        return self._places[id(tests)].get(nodeid)

    def has_serial_place(self, nodeid: str) -> bool:
        """Return True if the run is a serial one, in which this test has its place among all."""
        is_serial = not self.report.attempts[0].distribution
        return is_serial and self.place_in(self.everything, nodeid) is not None

    @cached_property
    def _unsuccessful(self) -> dict[int, set[str]]:
        """The tests that failed or skipped and never passed, by the number of each attempt."""
        found: dict[int, set[str]] = {}
        for test in self.report.tests:
            passed_in = {one.attempt for one in test.attempts if one.outcome == "passed"}
            for number in {one.attempt for one in test.attempts} - passed_in:
                found.setdefault(number, set()).add(test.nodeid)
        return found

    def has_passed_before(self, debt: Debt) -> bool:
        """Return True if the failed test had passed in its place in an earlier attempt."""
        return bool(self._passes_before(debt))

    def has_passed_after_the_same(self, debt: Debt) -> bool:
        """Return True if it had passed after all the tests that passed before it when it failed.

        A pass after a test that failed says less: that one may do its harm only when it passes.
        """
        process = self.process_of(debt)
        tests = process.tests if process else []
        place = self.place_in(tests, debt.subject) or 0
        unsuccessful_now = self._unsuccessful.get(debt.attempt, set())
        for number in self._passes_before(debt):
            newly_passed = self._unsuccessful.get(number, set()) - unsuccessful_now
            if not any((self.place_in(tests, test) or place) < place for test in newly_passed):
                return True
        return False

    def _passes_before(self, debt: Debt) -> list[int]:
        """Return the numbers of the attempts before the debt's in which it passed in its place."""
        process = self.process_of(debt)
        place = self.place_in(process.tests, debt.subject) if process else None
        numbers = []
        for number, attempt in enumerate(self.report.attempts[: debt.attempt - 1], 1):
            if debt.subject in self._unsuccessful.get(number, ()):
                continue
            if number == 1:
                in_place = debt.subject in self.ran_first
            elif process and place:
                shared = (self._shared_start(process, other) for other in attempt.processes)
                in_place = any(length >= place for length in shared)
            else:
                in_place = False
            if in_place or self._was_cleared_in_place(debt.subject, number):
                numbers.append(number)
        return numbers

    def _was_cleared_in_place(self, nodeid: str, number: int) -> bool:
        """Ask the debts about a green attempt, whose order of tests is not kept."""
        if self.report.attempts[number - 1].verdict != "passed":
            return False
        return (nodeid, number) in self._cleared_in_place

    @cached_property
    def _cleared_in_place(self) -> set[tuple[str, int | None]]:
        cleared = (debt for debt in self.debts if debt.kind == "failed-test")
        return {(debt.subject, debt.cleared_by) for debt in cleared if debt.replay == "passed"}

    def _shared_start(self, one: Process, other: Process) -> int:
        """Return how many tests, from the first on, the two processes had in common."""
        key = (id(one), id(other))
        if key not in self._shared_starts:
            length = 0
            for mine, theirs in zip(one.tests, other.tests, strict=False):
                if mine != theirs:
                    break
                length += 1
            self._shared_starts[key] = length
        return self._shared_starts[key]


class RetryEvidence:
    """The evidence of one later attempt, whose own report this is."""

    def __init__(self, past: EarlierAttempts, report: Report) -> None:
        self._past = past
        self.report = report
        self.attempt = report.attempts[-1]
        self.outcomes = {test.nodeid: test.outcome for test in report.tests}
        earlier = (one for attempt in past.report.attempts for one in attempt.subtests)
        failed = {(one.nodeid, one.label) for one in earlier if one.outcome == "failed"}
        for one in self.attempt.subtests:  # its test passes, although what had failed has not
            skipped = one.outcome == "skipped" and (one.nodeid, one.label) in failed
            if skipped and self.passed(one.nodeid):
                self.outcomes[one.nodeid] = "skipped"
        self._shared: dict[tuple[int, int], int] = {}
        self._ran_whole: dict[int, bool] = {}

    def ran(self, nodeid: str) -> bool:
        return self.outcomes.get(nodeid, "not_run") != "not_run"

    def passed(self, nodeid: str) -> bool:
        return self.outcomes.get(nodeid) in ("passed", "flaky")

    def _repeated(self, nodeid: str, attempt: int) -> bool:
        """A test that now skips, or now fails, may not have done what it did then."""
        now, then = self.outcomes.get(nodeid), self._past.tests[nodeid]
        if now == "skipped":
            return then.outcome in ("skipped", "not_run")
        if now == "quarantined":
            return True
        if now == "failed":
            return any((one.attempt, one.outcome) == (attempt, now) for one in then.attempts)
        return self.passed(nodeid)

    def _repeats(self, tests: Sequence[str], attempt: int) -> int:
        """How many of them, from the first on, one process ran again with nothing in between."""
        if (key := (id(tests), attempt)) not in self._shared:
            self._shared[key] = 0
            for process in self.attempt.processes:
                length = 0
                for old, new in zip(tests, process.tests, strict=False):
                    if old != new:
                        break
                    length += 1
                    if not self._repeated(old, attempt):  # it was reached, but those after are not
                        break
                self._shared[key] = max(self._shared[key], length)
        return self._shared[key]

    def can_speak_for(self, debt: Debt) -> bool:
        """Return False if the retry had other files, options or workers than the debt's attempt."""
        then = self._past.report.attempt_of(debt)
        if self.attempt.changed_files or contradict(then.options, self.attempt.options):
            return False
        return not has_unlike_workers(then) or then.distribution == self.attempt.distribution

    def kept_order(self, debt: Debt) -> bool:
        """Return True if the failed test ran after the same tests, or where the suite puts it."""
        past = self._past
        if past.has_serial_place(debt.subject) and not self.attempt.distribution:
            place = past.place_in(past.everything, debt.subject) or 0
            if self._repeats(past.everything, debt.attempt) >= place:
                return True
        process = past.process_of(debt)
        if process is None or has_unlike_workers(self.attempt):
            return self.attempt.whole
        if self.attempt.distribution != past.report.attempt_of(debt).distribution:
            return False
        place = past.place_in(process.tests, debt.subject) or len(process.tests)
        return self._repeats(process.tests, debt.attempt) >= place

    def ran_later_tests(self, debt: Debt) -> bool:
        """Return True if the tests that follow the failed one ran too, in order and to the end.

        How they fared does not matter here: each failure among them is a debt of its own.
        """
        past = self._past
        process = past.process_of(debt)
        if past.has_serial_place(debt.subject):
            return self._ran_in_order(past.everything)
        if process is None or has_unlike_workers(self.attempt):
            return self.attempt.whole and not self.report.counts.not_run
        return self._ran_in_order(process.tests)

    def _ran_in_order(self, tests: list[str]) -> bool:
        if id(tests) not in self._ran_whole:
            self._ran_whole[id(tests)] = any(one.tests == tests for one in self.attempt.processes)
        return self._ran_whole[id(tests)]

    @cached_property
    def finished(self) -> bool:
        """Every process got through its tests and its exit."""
        stopped = self.report.verdict in ("interrupted", "usage-error", "incomplete")
        died = any(one.mid_run or one.kind in _ENDS_A_PROCESS for one in self.report.errors)
        return not stopped and not died and any(map(self.ran, self.outcomes))

    def ran_everything(self, debt: Debt) -> bool:
        """As the suite itself would. Only a retry that the user chose may shuffle it."""
        tests, attempt = self._past.everything, self.attempt
        if attempt.planned and not attempt.whole:
            serial = not attempt.distribution and not self._past.report.attempts[0].distribution
            if not serial or self._repeats(tests, debt.attempt) < len(tests):
                return False
        repeated = (self._repeated(nodeid, debt.attempt) for nodeid in tests)
        return all(repeated) and (attempt.whole or bool(tests))

    def could_show(self, debt: Debt, finding: Finding | None = None) -> bool:
        """For a debt that belongs to a process or to the whole suite, not to one test."""
        past, then = self._past, self._past.report.attempt_of(debt)
        if not self.finished or not self.can_speak_for(debt):
            return False
        if conditions(then.options) != conditions(self.attempt.options):
            return False
        at_exit = finding.phase in EXIT_PHASES if finding else debt.kind == "unseen-exit"
        if at_exit and past.report.supervised and not self.report.supervised:
            return False
        gate = debt.subject if debt.kind == "hidden-gate" else finding and finding.gate
        if gate == FLAKY_GATE and self.attempt.planned:  # no rerun of ours undoes a flaky pass
            return False
        if gate in then.gates:
            if gate not in self.attempt.gates or gate in self.attempt.hidden_gates:
                return False
            if gate == COVERAGE and self.attempt.planned:  # its data adds up over the attempts
                return True
        if self.ran_everything(debt):
            return True
        process = past.process_of(debt)
        if not (
            process and self.attempt.planned and self.attempt.distribution == then.distribution
        ):
            return False
        same = any(one.tests == process.tests for one in self.attempt.processes)
        return same and all(self._repeated(nodeid, debt.attempt) for nodeid in process.tests)
