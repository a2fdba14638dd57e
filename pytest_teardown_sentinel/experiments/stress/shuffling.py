"""`stress --shuffle`: runs all the tests in other orders, and finds who breaks each that fails."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ...identity import fault_text
from ...identity.failure import same_failure, signature_of
from ...model import nodeids
from ...model.command import TrialSpec
from ...model.report import Case
from ...model.stats import upper_bound
from ..diagnose.inquiry import Inquiry
from ..diagnose.steps import order_steps_for
from ..diagnose.study import Study
from ..runner import NO_PAUSE, TrialRunner
from ..target import Target, target_of_test
from ..trial import Trial, results_by_id
from .repeating import DistinctFailure, Stressed


def shuffled(tests: Sequence[str], chance: random.Random, depth: int = 0) -> list[str]:
    """Return tests in a random order, in which those of a file or a class stay together.

    So a fixture that they share is set up only once, as it is in any real run.
    """
    groups: dict[str, list[str]] = {}
    for test in tests:
        parts = nodeids.split(test)
        group_name = parts[depth] if depth < len(parts) - 1 else test
        groups.setdefault(group_name, []).append(test)
    order = []
    for group in chance.sample(list(groups.values()), len(groups)):
        order += group if len(group) == 1 else shuffled(group, chance, depth + 1)
    return order


def orders_of(tests: Sequence[str], count: int, chance: random.Random) -> Iterator[tuple[str, ...]]:
    """Yield the usual order and then `count` others: the reverse, and random ones."""
    yield tuple(tests)
    yield tuple(reversed(tests))
    for _ in range(count - 1):
        yield tuple(shuffled(tests, chance))


@dataclass
class Shuffling:
    """One call of `stress --shuffle`. It is always up to date, so an interruption loses nothing."""

    runner: TrialRunner
    tests: list[str]
    orders: int = 0
    """How many have run, the usual one included."""
    faults: list[DistinctFailure] = field(default_factory=list)
    """What went wrong outside the tests, such as a crash at exit."""
    _rows: dict[str, Stressed] = field(default_factory=dict)
    _targets: dict[str, Target] = field(default_factory=dict)

    @property
    def failed(self) -> list[Stressed]:
        """The tests that have failed in some order."""
        return [row for row in self._rows.values() if row.failures]

    def run(self, count: int, jobs: int) -> None:
        """Run the orders, `jobs` of them at a time, and then search for each victim's culprit."""
        orders = list(dict.fromkeys(orders_of(self.tests, count, random.Random())))
        for first in range(0, len(orders), jobs):
            self.runner.budget.announce(f"running order {first + 1} of {len(orders)}")
            specs = [TrialSpec(order, imports=None) for order in orders[first : first + jobs]]
            for trial in self.runner.all_fresh([(spec, NO_PAUSE) for spec in specs]):
                self._count(trial)
        known_polluters: list[str] = []
        for row in self.failed:
            if row.failures < row.runs:
                self._find_culprit(row, known_polluters)

    def _count(self, trial: Trial) -> None:
        self.orders += 1
        if trial.report is None:
            self._note(self.faults, "pytest recorded nothing", trial)
            return
        if self.orders == 1:
            self.runner.recorded = results_by_id(trial.report)
            self.runner.limits.allow_for(max((test.duration for test in trial.tests), default=0))
        for error in trial.report.errors:
            self._note(self.faults, fault_text.fault_signature(error) or error.summary, trial)
        for test in trial.tests:
            if test.outcome == "passed" or test.first_failure:
                self._count_result(test, trial)

    def _count_result(self, test: Case, trial: Trial) -> None:
        nodeid = nodeids.without_group(test.nodeid)
        row = self._rows.setdefault(nodeid, Stressed(nodeid))
        row.runs += 1
        if failure := test.first_failure:
            row.failures += 1
            if nodeid not in self._targets and trial.report and nodeid in trial.spec.tests:
                self._targets[nodeid] = target_of_test(trial.report, test)
            self._note(row.distinct, signature_of(failure) or failure.message, trial)
        if row.failures:
            row.rate_high = upper_bound(row.failures, row.runs)

    def _note(self, failures: list[DistinctFailure], signature: str, trial: Trial) -> None:
        for known in failures:
            if same_failure(known.signature, signature, "broad"):
                known.count += 1
                return
        command, _ = self.runner.shell_lines(trial.spec)
        failures.append(DistinctFailure(signature, 1, command))

    def _find_culprit(self, row: Stressed, known_polluters: list[str]) -> None:
        if row.nodeid not in self._targets:  # it is a file that could not be collected
            return
        self.runner.budget.tell(f"Looking for what {row.nodeid} depends on")
        target = self._targets[row.nodeid]
        target.attempt = None  # that was a trial, which has left no files and had no usual order
        inquiry = Inquiry(Study(self.runner, target, known_polluters), order_steps_for)
        inquiry.find_proof()
        row.summary = "No other test was proved to decide that. `diagnose` tries other causes."
        if proof := inquiry.proof:
            row.culprit = proof.culprit
            row.cause = proof.cause
            row.summary = proof.summary
            row.distinct[0].command, _ = self.runner.shell_lines(proof.failing)
