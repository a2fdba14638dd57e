"""Says whether a retry has put an earlier attempt's debt to the test.

A pass proves something only if the retry could have failed in the same way. So it must have had
the same files, options and workers (`can_speak_for`). For a failed test, it must have run the same
tests before it (`kept_order`). For a fault of a whole process, it must have run that process's
tests to a finish (`could_show`).

Say that a process ran `a b c`, in which `b` failed, and then crashed at exit:

- A retry of `b` alone shows neither. `a` may break `b`, and any of them may cause the crash.
- A retry of `a b` has kept the order for `b`, but still could not show the crash.
- A retry of `a b c` could show both, unless `a` now skips or fails, and so may not have done to the
  process what it did then.
"""

from __future__ import annotations

from functools import cached_property

from ..model.kinds import EXIT_PHASES
from ..model.options import conditions, contradict
from ..model.report import Debt, Finding, Outcome, Report
from .debts import COVERAGE_GATE, FLAKY_GATE
from .earlier import EarlierAttempts, has_unlike_workers, shared_start


class RetryEvidence:
    """What one later attempt shows about the debts of those before it.

    `report` is the report of that attempt alone.
    """

    def __init__(self, earlier: EarlierAttempts, report: Report) -> None:
        self._earlier = earlier
        self.report = report
        self.attempt = report.attempts[-1]
        self.outcomes: dict[str, Outcome] = {test.nodeid: test.outcome for test in report.tests}
        self._discount_skipped_subtests()
        # Both are keyed by the `id` of a list of tests in the earlier report.
        self._repeated_lengths: dict[tuple[int, int], int] = {}
        self._ran_in_order: dict[int, bool] = {}

    def _discount_skipped_subtests(self) -> None:
        """Count a test as skipped if it passes only because the subtest that failed now skips."""
        failed = set()
        for attempt in self._earlier.report.attempts:
            for subtest in attempt.subtests:
                if subtest.outcome == "failed":
                    failed.add((subtest.nodeid, subtest.label))
        for subtest in self.attempt.subtests:
            had_failed = (subtest.nodeid, subtest.label) in failed
            if had_failed and subtest.outcome == "skipped" and self.passed(subtest.nodeid):
                self.outcomes[subtest.nodeid] = "skipped"

    def passed(self, nodeid: str) -> bool:
        """Return True if a test passed in this retry, if need be on a plugin's rerun."""
        return self.outcomes.get(nodeid) in ("passed", "flaky")

    @cached_property
    def xfailed(self) -> set[str]:
        """The tests that failed as expected in this retry. Their outcome is "skipped"."""
        return {test.nodeid for test in self.report.tests if test.is_xfailed}

    def can_speak_for(self, debt: Debt) -> bool:
        """Return False if the retry had other files, options or workers than the debt's attempt."""
        original = self._earlier.report.attempt_of(debt)
        if self.attempt.changed_files or contradict(original.options, self.attempt.options):
            return False
        if has_unlike_workers(original):
            return original.distribution == self.attempt.distribution
        return True

    def kept_order(self, debt: Debt) -> bool:
        """Return True if the failed test ran after the same tests, or where the suite puts it."""
        earlier = self._earlier
        if earlier.has_serial_place(debt.subject) and not self.attempt.distribution:
            place = earlier.place_in(earlier.suite_order, debt.subject) or 0
            if self._repeated_length(earlier.suite_order, debt.attempt) >= place:
                return True
        process = earlier.process_of(debt)
        if process is None or has_unlike_workers(self.attempt):
            return self.attempt.whole
        if self.attempt.distribution != earlier.report.attempt_of(debt).distribution:
            return False
        place = earlier.place_in(process.tests, debt.subject) or len(process.tests)
        return self._repeated_length(process.tests, debt.attempt) >= place

    def ran_later_tests(self, debt: Debt) -> bool:
        """Return True if the tests that follow the failed one ran too, in order and to the end.

        How they fared does not matter here: each failure among them is a debt of its own.
        """
        if self._earlier.has_serial_place(debt.subject):
            return self._ran_exactly(self._earlier.suite_order)
        process = self._earlier.process_of(debt)
        if process is None or has_unlike_workers(self.attempt):
            return self.attempt.whole and not self.report.counts.not_run
        return self._ran_exactly(process.tests)

    def ran_everything(self, debt: Debt) -> bool:
        """Return True if this retry ran every test again.

        One that `run` planned must be the whole suite or keep the original serial order. One that
        the user started may use any order.
        """
        tests = self._earlier.suite_order
        if self.attempt.planned and not self.attempt.whole:
            if self.attempt.distribution or self._earlier.report.attempts[0].distribution:
                return False
            if self._repeated_length(tests, debt.attempt) < len(tests):
                return False
        if not tests:
            return self.attempt.whole
        return all(self._did_the_same(nodeid, debt.attempt) for nodeid in tests)

    def could_show(self, debt: Debt, finding: Finding | None = None) -> bool:
        """Return True if a fault of a whole process or suite had the chance to happen again.

        `finding` is the one that the debt is about, if it is about one.
        """
        if not self._had_the_same_chance(debt, finding):
            return False
        gate = _gate_of(debt, finding)
        if gate == FLAKY_GATE and self.attempt.planned:  # no rerun of ours undoes a flaky pass
            return False
        if gate in self._earlier.report.attempt_of(debt).gates:
            if gate not in self.attempt.gates or gate in self.attempt.hidden_gates:
                return False
            if gate == COVERAGE_GATE and self.attempt.planned:  # its data adds up over attempts
                return True
        return self.ran_everything(debt) or self._replayed_its_process(debt)

    def _had_the_same_chance(self, debt: Debt, finding: Finding | None) -> bool:
        """Return True if the retry finished, under the same conditions and as closely watched."""
        if not self._has_finished or not self.can_speak_for(debt):
            return False
        original = self._earlier.report.attempt_of(debt)
        if conditions(original.options) != conditions(self.attempt.options):
            return False
        is_about_exit = finding.phase in EXIT_PHASES if finding else debt.kind == "unseen-exit"
        if is_about_exit and self._earlier.report.supervised:
            return self.report.supervised
        return True

    @cached_property
    def _has_finished(self) -> bool:
        """Whether it ran some test, and every process got through its tests and its exit."""
        if self.report.verdict in ("interrupted", "usage-error", "incomplete"):
            return False
        if any(error.mid_run or error.traits.ends_a_process for error in self.report.errors):
            return False
        return any(outcome != "not_run" for outcome in self.outcomes.values())

    def _replayed_its_process(self, debt: Debt) -> bool:
        """Return True if `run` made this retry repeat the process that left the debt."""
        process = self._earlier.process_of(debt)
        if process is None or not self.attempt.planned:
            return False
        if self.attempt.distribution != self._earlier.report.attempt_of(debt).distribution:
            return False
        if not self._ran_exactly(process.tests):
            return False
        return all(self._did_the_same(nodeid, debt.attempt) for nodeid in process.tests)

    def _ran_exactly(self, tests: list[str]) -> bool:
        """Return True if one of the retry's processes ran these tests, in order, and no others."""
        if id(tests) not in self._ran_in_order:
            processes = self.attempt.processes
            self._ran_in_order[id(tests)] = any(process.tests == tests for process in processes)
        return self._ran_in_order[id(tests)]

    def _did_the_same(self, nodeid: str, attempt: int) -> bool:
        """Return True if a test has done at least what it did in the attempt of this number.

        One that now skips, or now fails, may have stopped short of that.
        """
        outcome = self.outcomes.get(nodeid)
        before = self._earlier.tests[nodeid]
        if outcome == "skipped":
            return before.outcome in ("skipped", "not_run")
        if outcome == "failed":
            return any(failure.attempt == attempt for failure in before.failures)
        return outcome == "quarantined" or self.passed(nodeid)

    def _repeated_length(self, tests: list[str], attempt: int) -> int:
        """Return how many of these tests, from the first on, ran again after the same as before."""
        key = (id(tests), attempt)
        if key not in self._repeated_lengths:
            lengths = [shared_start(tests, process.tests) for process in self.attempt.processes]
            length = max(lengths, default=0)
            for place, nodeid in enumerate(tests[:length], 1):
                if not self._did_the_same(nodeid, attempt):
                    length = place  # it was itself reached in order, but those after it were not
                    break
            self._repeated_lengths[key] = length
        return self._repeated_lengths[key]


def _gate_of(debt: Debt, finding: Finding | None) -> str | None:
    """Return the name of the gate that a debt is about, if it is about one."""
    if debt.kind == "hidden-gate":
        return debt.subject
    return finding.gate if finding else None
