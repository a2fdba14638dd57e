"""What it takes to put a debt to the test, and whether a retry did."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from ...journal.facts import EXIT_PHASES
from ...model.options import conditions, contradict
from ...model.report import Attempt, Case, Debt, Finding, Process, Report

COVERAGE = "coverage"
_ENDS_A_PROCESS = ("crash", "hang", "timeout", "killed", "early-exit")


def failed_to_collect(test: Case) -> bool:
    return test.outcome == "failed" and any(one.phase == "collect" for one in test.attempts[-1:])


def has_unlike_workers(attempt: Attempt) -> bool:
    return attempt.distribution not in ("", "xdist")


class Past:
    """A run so far, indexed for questions about its debts."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.tests = {test.nodeid: test for test in report.tests}
        self.findings = {finding.signature: finding for finding in reversed(report.findings)}
        self._positions: dict[int, dict[str, int]] = {}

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

    def reach(self, debt: Debt, process: Process) -> int:
        """How many of that process's tests it takes: those up to a failed test, or else all."""
        if debt.kind != "failed-test":
            return len(process.tests)
        if id(process) not in self._positions:
            self._positions[id(process)] = {test: n for n, test in enumerate(process.tests, 1)}
        return self._positions[id(process)].get(debt.subject, len(process.tests))


class Retry:
    """The evidence of one later attempt, whose own report this is."""

    def __init__(self, past: Past, report: Report) -> None:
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
        """A pass on one kind of worker, or with one backend, says nothing of another."""
        then = self._past.report.attempt_of(debt)
        if contradict(then.options, self.attempt.options):
            return False
        return not has_unlike_workers(then) or then.distribution == self.attempt.distribution

    @cached_property
    def _natural_order(self) -> dict[str, int]:
        return {nodeid: n for n, nodeid in enumerate(self._past.everything, 1)}

    def kept_order(self, debt: Debt) -> bool:
        """Whether the failed test ran after the same tests, or where the suite itself puts it."""
        past, first = self._past, self._past.report.attempts[0]
        if not first.distribution and not self.attempt.distribution:
            place = self._natural_order.get(debt.subject)
            if place and self._repeats(past.everything, debt.attempt) >= place:
                return True
        if (process := past.process_of(debt)) is None or has_unlike_workers(self.attempt):
            return self.attempt.whole
        if self.attempt.distribution != past.report.attempt_of(debt).distribution:
            return False
        return self._repeats(process.tests, debt.attempt) >= past.reach(debt, process)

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
