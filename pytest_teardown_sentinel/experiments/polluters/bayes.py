"""Chooses trials to find the items that a failure needs, even if it shows only now and then.

The items are in order of suspicion. We look for the shortest prefix that can fail, since its last
item is needed. That item is then *held*: it goes into every trial, and we look again among those
before it, until the held items fail on their own.

A failed trial is proof. A clean one is only evidence, since the failure may have stayed away by
chance. So the prefix's length and the failure's rate are estimated together. Say that of eight
items, all eight failed once, and the first four were clean once. If the failure always shows, the
needed item is among the last four. If it shows in half of all runs, it may be among the first four
yet, but that is half as likely. The next trial is the prefix whose outcome would say most.

The only state is the trials so far. A set of items is an int, with bit N for item N, since each
step compares every earlier trial with sets of up to 100,000 tests.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache

#: How sure we must be that an item is needed before we hold it. Its proof comes later.
_SURE_ENOUGH_TO_HOLD = 0.95
#: Once the failure is known to come and go, a wrong item is likelier and costs far more.
_SURE_ENOUGH_IF_UNSTEADY = 0.998
#: An item this likely is tried without the others before it...
_LIKELY_ENOUGH_TO_TRY_ALONE = 0.6
#: ...until it would have failed that way, but for this chance.
_DOUBT_TO_KEEP_TRYING = 0.15
#: The priors. Half of all failures show every time, and the rest at any rate alike.
_RATE_STEPS = 40
_PRIOR_OF_RATE = {1.0: 0.5} | {
    (step + 0.5) / _RATE_STEPS: 0.5 / _RATE_STEPS for step in range(_RATE_STEPS)
}
_PRIOR_OF_A_SUSPECT = 0.7
_PRIOR_OF_NO_ITEM = 0.1
_PRIOR_OF_NO_FURTHER_ITEM = 0.6
#: Keeps a likelihood from underflowing to zero, by which we could not divide.
_LEAST_LIKELIHOOD = 1e-300


def set_of(items: Iterable[int]) -> int:
    """Return the set of these items."""
    return sum(1 << item for item in items)


def members(items: int) -> list[int]:
    """Return the items of a set, in order."""
    bits = reversed(f"{items:b}")
    return [item for item, bit in enumerate(bits) if bit == "1"]


def _first(count: int) -> int:
    """Return the set of the first `count` items."""
    return (1 << count) - 1


def _includes(items: int, part: int) -> bool:
    return part & ~items == 0


def _lowest(items: int) -> int:
    """Return the first item of a set that is not empty."""
    return (items & -items).bit_length() - 1


@cache
def _likelihood(failures: int, misses: int) -> float:
    """Return the chance of so many failures and clean runs of sets that can fail, at any rate."""
    total = 0.0
    for rate, prior in _PRIOR_OF_RATE.items():
        total += prior * rate**failures * (1 - rate) ** misses
    return max(total, _LEAST_LIKELIHOOD)


def _entropy(chance: float) -> float:
    """Return how many bits an outcome with this chance tells."""
    if not 0 < chance < 1:
        return 0.0
    return -chance * math.log2(chance) - (1 - chance) * math.log2(1 - chance)


@dataclass(frozen=True)
class SearchStep:
    """Where the search stands."""

    next_trial: int | None
    """None when the held items are the smallest set that has failed."""
    held: list[int]
    likeliest: list[int]
    """The other items that may be needed, the likeliest first."""


@dataclass
class PrefixSearch:
    """The trials so far among `size` items, of which the first `suspects` are suspected."""

    size: int
    suspects: int = 0
    failed: list[int] = field(default_factory=list)
    clean: list[int] = field(default_factory=list)

    @property
    def everything(self) -> int:
        return _first(self.size)

    @property
    def smallest_failed(self) -> int:
        return min(self.failed, key=int.bit_count)

    @property
    def is_steady(self) -> bool:
        """Whether every trial that is known to have been able to fail has done so."""
        return self._known_misses() == 0

    def _known_misses(self) -> int:
        smallest = self.smallest_failed
        return sum(_includes(items, smallest) for items in self.clean)

    def chance_to_miss(self, runs: int) -> float:
        """Return the chance that the failure stays away for this many runs that could show it."""
        failures = len(self.failed)
        misses = self._known_misses()
        return _likelihood(failures, misses + runs) / _likelihood(failures, misses)

    def step(self, pending: Sequence[int] = ()) -> SearchStep:
        """Return what to try next. Some trial must have failed.

        `pending` trials count as clean, so that another can be chosen to run beside them.
        """
        failing = self.smallest_failed
        sure_enough = _SURE_ENOUGH_TO_HOLD if self.is_steady else _SURE_ENOUGH_IF_UNSTEADY
        held = 0
        while held != failing:
            question = _NextNeededItem(self, [*self.clean, *pending], failing, held)
            if question.chances[-1] < sure_enough:
                return SearchStep(question.best_trial(), members(held), question.likeliest_first())
            held |= set_of(question.items[-1:])
        return SearchStep(None, members(held), [])

    def priors(self, items: Sequence[int], held: int) -> list[float]:
        """Return the prior that no further item is needed, and then that each of these is."""
        none_needed = _PRIOR_OF_NO_FURTHER_ITEM if held else _PRIOR_OF_NO_ITEM
        of_a_suspect = of_another = (1 - none_needed) / self.size
        if not held and 0 < self.suspects < self.size:
            of_a_suspect = (1 - none_needed) * _PRIOR_OF_A_SUSPECT / self.suspects
            of_another = (1 - none_needed) * (1 - _PRIOR_OF_A_SUSPECT) / (self.size - self.suspects)
        priors = [none_needed]
        for item in items:
            priors.append(of_a_suspect if item < self.suspects else of_another)
        return priors


class _NextNeededItem:
    """Weighs the hypotheses on which item is needed next.

    Hypothesis K says that the held items and the first K of `items` are the fewest that can fail.
    """

    def __init__(self, search: PrefixSearch, clean: list[int], failing: int, held: int) -> None:
        self.items = members(failing & ~held)
        self._search = search
        self._clean = clean
        self._failing = failing
        self._held = held
        self._failures = len(search.failed)
        self._priors = search.priors(self.items, held)
        self._misses = self._count_misses()
        weights = []
        for prior, misses in zip(self._priors, self._misses, strict=True):
            weights.append(prior * _likelihood(self._failures, misses))
        total = sum(weights)
        self.chances = [weight / total for weight in weights]

    def _count_misses(self) -> list[int]:
        """Return, for each hypothesis, how many trials were clean but could have failed."""
        position_of = {item: position for position, item in enumerate(self.items)}
        misses = [0] * len(self._priors)
        for items in self._clean:
            if not _includes(items, self._held):
                continue
            lacking = self._failing & ~items
            longest_prefix = position_of[_lowest(lacking)] if lacking else len(self.items)
            misses[longest_prefix] += 1
        # A trial that had a prefix had each shorter one too.
        for length in reversed(range(len(self.items))):
            misses[length] += misses[length + 1]
        return misses

    def likeliest_first(self) -> list[int]:
        chance_of = dict(zip(self.items, self.chances[1:], strict=True))
        return sorted(self.items, key=chance_of.__getitem__, reverse=True)

    def best_trial(self) -> int:
        """Return the set whose outcome would help most."""
        never_missed = [length for length, misses in enumerate(self._misses) if misses == 0]
        if len(never_missed) > 1:  # so far it has failed whenever it could, so just halve
            return self._prefix(self._halfway(never_missed))
        likeliest = self.chances.index(max(self.chances))
        if never_missed:
            alone = self._alone(never_missed[0], is_steady=True)
        elif self.chances[likeliest] > _LIKELY_ENOUGH_TO_TRY_ALONE:
            alone = self._alone(max(likeliest, 1), is_steady=False)
        else:
            alone = None
        if alone is not None:
            return alone
        return self._prefix(self._most_informative())

    def _prefix(self, length: int) -> int:
        """Return the set that a hypothesis says can fail."""
        if length == 0:
            return self._held
        up_to_the_item = _first(self.items[length - 1] + 1)
        return self._held | (self._failing & up_to_the_item)

    def _alone(self, length: int, *, is_steady: bool) -> int | None:
        """Return the held items with only the last of this prefix, if that is still worth a try.

        One failure of that set settles at once what would take many clean runs of others.
        """
        alone = self._held | set_of([self.items[length - 1]])
        if alone == self._failing:
            return None
        prefix = self._prefix(length)
        tries = 0
        for items in self._clean:
            if _includes(items, alone) and not _includes(items, prefix):
                tries += 1
        if tries == 0:
            return alone
        if not is_steady and self._search.chance_to_miss(tries) > _DOUBT_TO_KEEP_TRYING:
            return alone
        return None

    def _halfway(self, lengths: list[int]) -> int:
        """Return the length that splits the priors of these hypotheses most evenly."""
        half = sum(self._priors[length] for length in lengths) / 2
        so_far = 0.0
        gaps = {}
        for length in lengths[:-1]:
            so_far += self._priors[length]
            gaps[length] = abs(so_far - half)
        return min(gaps, key=gaps.__getitem__)

    def _most_informative(self) -> int:
        """Return the length of the prefix whose outcome says most about which hypothesis holds."""
        chance_to_fail = 0.0
        noise = 0.0
        gains = []
        for chance, misses in zip(self.chances, self._misses, strict=True):
            rate = _likelihood(self._failures + 1, misses) / _likelihood(self._failures, misses)
            chance_to_fail += chance * rate
            noise += chance * _entropy(rate)
            gains.append(_entropy(chance_to_fail) - noise)
        return gains.index(max(gains))
