"""The control arm: is it these tests, or would as many others have done? Pure, like the search.

The rival explanation is that the chance of the fault depends on nothing but the size of the run.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal

from .search import Observation, likelihood, members

Judgement = Literal["needed", "replaceable", "unsettled"]
#: How likely the rival may remain when an item is accused.
_MOST_DOUBT = 0.0008
_MOST_CONTROLS = 60
_PRIOR_OF_SIZE, _PRIOR_OF_A_SECOND_CULPRIT = 0.3, 0.2
_RATES = (1.0, 0.7, 0.45, 0.25, 0.1)
_Curve = Callable[[int], float]


def _growing(size: int, threshold: int) -> list[_Curve]:
    def power(rate: float, floor: float, exponent: float) -> _Curve:
        return lambda n: rate * (floor + (1 - floor) * (n / size) ** exponent)

    def saturating(rate: float, each: float) -> _Curve:
        return lambda n: rate * (1 - (1 - each) ** n)

    def step(rate: float) -> _Curve:
        return lambda n: rate * (n >= threshold)

    return [
        *(power(r, floor, e) for r in _RATES for floor in (0, 0.3) for e in (0.25, 0.5, 1, 2, 4)),
        *(saturating(r, each) for r in _RATES for each in (0.5, 0.2, 0.05, 0.01)),
        *(step(r) for r in _RATES for _ in range(4)),  # common enough to count fourfold
    ]


def _fit(curves: Sequence[_Curve], trials: Sequence[Observation]) -> float:
    seen = Counter((trial.items.bit_count(), trial.failed) for trial in trials).items()
    fits = (
        math.prod((curve(n) if failed else 1 - curve(n)) ** times for (n, failed), times in seen)
        for curve in curves
    )
    return sum(fits) / len(curves)


def grows(size: int, smallest: int, trials: Sequence[Observation]) -> bool:
    """Whether larger runs fail more often, as opposed to all runs alike."""
    failures = sum(trial.failed for trial in trials)
    steady = likelihood(failures, len(trials) - failures)
    return _fit(_growing(size, smallest), trials) > 20 * steady


def stand_ins(count: int, pool: int, trials: Sequence[Observation], turn: int = 0) -> int:
    """That many of the pool. Those from clean runs come first: they are no second culprit."""
    cleared = 0
    for trial in trials:
        cleared |= 0 if trial.failed else trial.items
    groups = [members(pool & cleared), members(pool & ~cleared)]
    turned = [g[turn * count % len(g) :] + g[: turn * count % len(g)] for g in groups if g]
    return sum(1 << item for item in [item for group in turned for item in group][:count])


class Control:
    """For one accused item, over the trials that had all its accomplices."""

    def __init__(
        self, item: int, accused: int, size: int, prior: float, trials: Sequence[Observation]
    ) -> None:
        self._accused, self._size, self._prior = accused, size, prior
        self._others = accused & ~(1 << item)
        self._without = (1 << size) - 1 & ~(1 << item)
        self._all = trials
        self._trials = [trial for trial in trials if not self._others & ~trial.items]
        absent = [trial for trial in self._trials if not trial.items >> item & 1]
        self._with = [trial for trial in self._trials if trial.items >> item & 1]
        self._controls = [t for t in absent if t.items.bit_count() >= accused.bit_count()]
        self._rivals = [trial for trial in absent if trial.failed]
        sizes = (size - 1, accused.bit_count())
        self._own_controls = sum(trial.items.bit_count() in sizes for trial in absent)

    def doubt(self) -> float:
        failures = sum(trial.failed for trial in self._with)
        guilt = self._prior * likelihood(failures, len(self._with) - failures)
        guilt *= _PRIOR_OF_A_SECOND_CULPRIT if self._rivals else 1
        curves = _growing(self._size, self._accused.bit_count())
        failures += len(self._rivals)
        steady = likelihood(failures, len(self._trials) - failures)
        by_size = _PRIOR_OF_SIZE * (_fit(curves, self._trials) + steady)
        return by_size / (by_size + guilt)

    def judgement(self) -> Judgement | None:
        """None while another trial would help."""
        if any(t.items.bit_count() <= self._accused.bit_count() for t in self._rivals):
            return "replaceable"
        if self._accused.bit_count() == self._size:  # there is no other test to put in its place
            return "needed"
        if any(not trial.failed for trial in self._controls) and self.doubt() <= _MOST_DOUBT:
            alike = any(t.items.bit_count() == self._accused.bit_count() for t in self._controls)
            if alike or not self._rivals:
                return "needed"
        return "unsettled" if self._own_controls >= _MOST_CONTROLS else None

    def next_trial(self) -> int:
        """All the other tests say most. If they fail too, as many as the accused must not."""
        # Against a low rate for all runs, a failure says more than a clean control does.
        failures = sum(trial.failed for trial in self._trials)
        repeats = sum(trial.items == self._accused for trial in self._with)
        wants_failure = 2 * failures < len(self._trials) and repeats <= 3 * self._own_controls + 2
        if wants_failure and self._own_controls and self.doubt() > _MOST_DOUBT:
            return self._accused
        if not self._rivals:
            return self._without
        pool = self._without & ~self._accused
        return self._others | stand_ins(1, pool, self._all, len(self._controls))
