"""Which items does a fault need? A search that knows nothing of processes.

The items are in order of suspicion. We look for the shortest prefix that fails: its last item is
needed. That item then goes into every trial, and we look again among those before it, until what
we hold fails on its own. A failed trial is proof. A clean one is only evidence, since the fault may
show in a fraction of runs, so the prefix's length and that rate are estimated together.

The state is nothing but the trials so far, which makes it easy to store, resume and look ahead.
A set of items is an int, with bit N for item N.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

#: How sure we must be that an item is needed: to look for the next, and to accuse it.
_TO_GO_ON, _TO_ACCUSE = 0.95, 0.999
#: The report has evidence of its own against a suspect.
_TO_ACCUSE_A_SUSPECT = 0.995
#: An item this likely is tried on its own, until it would have failed but for this chance.
_TRY_ALONE, _KEEP_TRYING = 0.6, 0.15
#: The prior for the rate: half on "always", the rest spread evenly.
_RATES = [(1.0, 0.5), *(((step + 0.5) / 40, 0.5 / 40) for step in range(40))]
_SUSPECTS_SHARE = 0.7
#: The prior that no further item is needed, once one has been found.
_ONE_IS_ENOUGH = 0.6


class Observation(NamedTuple):
    items: int
    failed: bool


class Standing(NamedTuple):
    next_trial: int | None
    """None when the search is over."""
    needed: list[int]
    confidence: float
    candidates: list[tuple[int, float]]
    """What may yet be needed, likeliest first, with probabilities."""


def members(items: int) -> list[int]:
    return [index for index, bit in enumerate(bin(items)[:1:-1]) if bit == "1"]


@cache
def likelihood(failures: int, misses: int) -> float:
    """Of that many failures and that many clean runs of sets that can fail, over all rates."""
    return sum(weight * rate**failures * (1 - rate) ** misses for rate, weight in _RATES) or 1e-300


def _entropy(chance: float) -> float:
    return -sum(p * math.log2(p) for p in (chance, 1 - chance) if p > 0)


@dataclass
class Search:
    size: int
    suspects: int = 0
    """How many of the first items are suspected."""
    none_needed: float = 0.1
    """The prior that the fault needs no item at all."""
    patience: int = 30
    """How many clean runs of everything it takes to give up."""
    trials: list[Observation] = field(default_factory=list)

    @property
    def everything(self) -> int:
        return (1 << self.size) - 1

    def smallest_failing(self) -> int | None:
        return min((t.items for t in self.trials if t.failed), key=int.bit_count, default=None)

    def rate(self) -> tuple[int, int]:
        """Failures, and runs, among the trials that are known to have been able to fail."""
        failing = self.smallest_failing()
        able = [t for t in self.trials if failing is None or t.failed or not failing & ~t.items]
        return sum(trial.failed for trial in able), len(able)

    def chance_to_miss(self, runs: int) -> float:
        """That the fault would stay hidden for this many more runs that could show it."""
        failures, able = self.rate()
        return likelihood(failures, able - failures + runs) / likelihood(failures, able - failures)

    def standing(self, pending: Sequence[int] = ()) -> Standing:
        """`pending` trials count as clean, so that others can be chosen to run beside them."""
        trials = [*self.trials, *(Observation(items, False) for items in pending)]
        failing = self.smallest_failing()
        if failing is None:
            return Standing(self.everything if len(trials) < self.patience else None, [], 0.0, [])
        held = 0
        while failing != held:
            round_ = _Round(self, trials, failing, held)
            if round_.chances[-1] < _TO_GO_ON:
                return Standing(round_.choose(), members(held), 0.0, round_.ranked())
            held |= 1 << round_.items[-1]
        confidence = 1.0
        for item in members(failing):  # would the others do without it?
            round_ = _Round(self, trials, failing, failing ^ 1 << item)
            if round_.chances[-1] < (
                _TO_ACCUSE_A_SUSPECT if item < self.suspects < self.size else _TO_ACCUSE
            ):
                return Standing(round_.choose(), members(held), 0.0, [])
            confidence *= round_.chances[-1]
        return Standing(None, members(held), confidence, [])

    def prior(self, item: int, held: int) -> float:
        share = 1 - (_ONE_IS_ENOUGH if held else self.none_needed)
        if held or not 0 < self.suspects < self.size:
            return share / self.size
        if item < self.suspects:
            return share * _SUSPECTS_SHARE / self.suspects
        return share * (1 - _SUSPECTS_SHARE) / (self.size - self.suspects)


class _Round:
    """The search for one more needed item. Hypothesis K: `held` and the first K items can fail."""

    def __init__(self, search: Search, trials: list[Observation], failing: int, held: int) -> None:
        self._search, self._failing, self._held = search, failing, held
        self._clean = [trial.items for trial in trials if not trial.failed]
        self._failures = len(trials) - len(self._clean)
        self.items = members(failing & ~held)
        self._priors = [_ONE_IS_ENOUGH if held else search.none_needed]
        self._priors += [search.prior(item, held) for item in self.items]

        # A clean trial speaks against every hypothesis whose items it included.
        position = {item: index for index, item in enumerate(self.items)}
        self._misses = [0] * len(self._priors)
        for items in self._clean:
            if not held & ~items:
                lacked = failing & ~items
                self._misses[position.get((lacked & -lacked).bit_length() - 1, -1)] += 1
        for index in reversed(range(len(self.items))):
            self._misses[index] += self._misses[index + 1]
        weights = [
            prior * likelihood(self._failures, misses)
            for prior, misses in zip(self._priors, self._misses, strict=True)
        ]
        total = sum(weights)
        self.chances = [weight / total for weight in weights]

    def ranked(self) -> list[tuple[int, float]]:
        return sorted(zip(self.items, self.chances[1:], strict=True), key=lambda pair: -pair[1])

    def _prefix(self, length: int) -> int:
        below = (1 << self.items[length - 1] + 1) - 1 if length else 0
        return self._held | self._failing & below

    def choose(self) -> int:
        never_missed = [length for length, misses in enumerate(self._misses) if not misses]
        if len(never_missed) > 1:  # so far it has always failed when it could: plain halving
            return self._prefix(self._halfway(never_missed))
        likeliest = max(range(len(self.chances)), key=self.chances.__getitem__)
        if never_missed or self.chances[likeliest] > _TRY_ALONE:
            length = (never_missed or [max(likeliest, 1)])[0]
            alone, prefix = self._held | 1 << self.items[length - 1], self._prefix(length)
            # One failure of the item on its own would settle at once what takes many clean runs.
            tried = sum(not alone & ~items and prefix & ~items != 0 for items in self._clean)
            worthwhile = not tried or (
                not never_missed and self._search.chance_to_miss(tried) > _KEEP_TRYING
            )
            if alone != self._failing and worthwhile:
                return alone
        return self._prefix(self._most_informative())

    def _halfway(self, lengths: list[int]) -> int:
        half, mass = sum(self._priors[length] for length in lengths) / 2, 0.0
        gaps = []
        for length in lengths[:-1]:
            mass += self._priors[length]
            gaps.append((abs(mass - half), length))
        return min(gaps)[1]

    def _most_informative(self) -> int:
        """The prefix whose outcome says most about which hypothesis holds."""
        fails = noise = 0.0
        gains = []
        for chance, misses in zip(self.chances, self._misses, strict=True):
            rate = likelihood(self._failures + 1, misses) / likelihood(self._failures, misses)
            fails += chance * rate
            noise += chance * _entropy(rate)
            gains.append(_entropy(min(fails, 1.0)) - noise)
        return max(range(len(gains)), key=gains.__getitem__)
