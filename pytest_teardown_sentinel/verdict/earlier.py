"""Answers questions about the attempts that a run has made so far.

A test's *place* is its position among the tests that one process ran, from 1. It has "passed in
its place" if it passed after the very tests that came before it there.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from ..model.report import Attempt, Case, Debt, Process, Report


def failed_to_collect(test: Case) -> bool:
    """Return True if this is no test but a file, and its latest collection failed."""
    if test.outcome != "failed" or not test.attempts:
        return False
    return test.attempts[-1].phase == "collect"


def has_unlike_workers(attempt: Attempt) -> bool:
    """Return True if its xdist workers differ, as with --tx, so that none can stand for another."""
    return attempt.distribution not in ("", "xdist")


def shared_start(first: Sequence[str], second: Sequence[str]) -> int:
    """Return how many tests, from the first on, two lists have in common."""
    length = 0
    for mine, theirs in zip(first, second, strict=False):
        if mine != theirs:
            break
        length += 1
    return length


class EarlierAttempts:
    """A run so far, indexed for questions about its debts.

    A run may have thousands of debts and 100,000 tests, so whatever takes a pass over the tests is
    worked out once. Lists are remembered by their `id`, which is safe while the report lives.
    """

    def __init__(self, report: Report) -> None:
        self.report = report
        self.tests = {test.nodeid: test for test in report.tests}
        #: The first finding with each signature.
        self.findings = {finding.signature: finding for finding in reversed(report.findings)}
        self._places: dict[int, dict[str, int]] = {}
        self._shared_starts: dict[tuple[int, int], int] = {}

    @cached_property
    def suite_order(self) -> list[str]:
        """Every test in the first attempt's order, without files that were not collected."""
        order = []
        for test in self.report.tests:
            if not any(execution.phase == "collect" for execution in test.attempts):
                order.append(test.nodeid)
        return order

    @cached_property
    def ran_first(self) -> set[str]:
        """The tests that ran in the first attempt."""
        return self.report.attempts[0].tests_run()

    def process_of(self, debt: Debt) -> Process | None:
        """Return the process that left a debt, or None if clearing it takes the whole suite."""
        process = self.report.attempt_of(debt).process_named(debt.process)
        if process is None or not process.tests:
            return None
        return process

    def place_in(self, tests: list[str], nodeid: str) -> int | None:
        """Return a test's place in a list of the report's, or None if it is not in there."""
        if id(tests) not in self._places:
            self._places[id(tests)] = {test: place for place, test in enumerate(tests, 1)}
        return self._places[id(tests)].get(nodeid)

    def has_serial_place(self, nodeid: str) -> bool:
        """Return True if the run is a serial one, so that `suite_order` gives this test's place."""
        is_serial = not self.report.attempts[0].distribution
        return is_serial and self.place_in(self.suite_order, nodeid) is not None

    def has_passed_before(self, debt: Debt) -> bool:
        """Return True if the failed test had passed in its place in an earlier attempt."""
        return bool(self._attempts_with_a_pass(debt))

    def has_passed_after_the_same(self, debt: Debt) -> bool:
        """Return True if the failed test had passed earlier, after the same passing tests.

        A pass after a test that failed says less: that one may do its harm only when it passes.
        """
        process = self.process_of(debt)
        order = process.tests if process else []
        unsuccessful_now = self._unsuccessful.get(debt.attempt, set())
        for number in self._attempts_with_a_pass(debt):
            newly_passed = self._unsuccessful.get(number, set()) - unsuccessful_now
            if not any(self._comes_before(test, debt.subject, order) for test in newly_passed):
                return True
        return False

    def _comes_before(self, nodeid: str, other: str, order: list[str]) -> bool:
        """Return True if both tests are in the list, and the first is before the other."""
        if not order:
            return False
        place = self.place_in(order, nodeid)
        other_place = self.place_in(order, other)
        return place is not None and other_place is not None and place < other_place

    @cached_property
    def _unsuccessful(self) -> dict[int, set[str]]:
        """The tests that failed or skipped and never passed, by the number of each attempt."""
        found: dict[int, set[str]] = {}
        for test in self.report.tests:
            ran_in = {execution.attempt for execution in test.attempts}
            passed_in = {
                execution.attempt for execution in test.attempts if execution.outcome == "passed"
            }
            for number in ran_in - passed_in:
                found.setdefault(number, set()).add(test.nodeid)
        return found

    def _attempts_with_a_pass(self, debt: Debt) -> list[int]:
        """Return the numbers of the earlier attempts in which the test passed in its place."""
        numbers = []
        for number, attempt in enumerate(self.report.attempts[: debt.attempt - 1], 1):
            if debt.subject in self._unsuccessful.get(number, ()):
                continue
            if self._ran_in_place(debt, number, attempt):
                numbers.append(number)
        return numbers

    def _ran_in_place(self, debt: Debt, number: int, attempt: Attempt) -> bool:
        """Return True if an earlier attempt ran the debt's test in the place where it failed."""
        # A green attempt's order is not kept, so there only the debts that it cleared can tell.
        if attempt.verdict == "passed" and (debt.subject, number) in self._cleared_in_place:
            return True
        if number == 1:
            return debt.subject in self.ran_first
        process = self.process_of(debt)
        if process is None:
            return False
        place = self.place_in(process.tests, debt.subject)
        if place is None:
            return False
        return any(self._shared_start(process, other) >= place for other in attempt.processes)

    @cached_property
    def _cleared_in_place(self) -> set[tuple[str, int | None]]:
        """Each test that a replay has cleared, with the number of that attempt."""
        return {
            (debt.subject, debt.cleared_by)
            for debt in self.report.debts
            if debt.kind == "failed-test" and debt.replay == "passed"
        }

    def _shared_start(self, process: Process, other: Process) -> int:
        """Return how many tests, from the first on, two processes had in common."""
        key = (id(process), id(other))
        if key not in self._shared_starts:
            self._shared_starts[key] = shared_start(process.tests, other.tests)
        return self._shared_starts[key]
