"""Runs the trials that `bayes` chooses, until few items are left or it is clear that many are."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from ...model.nodeids import file_of
from ..proof import Sign
from .bayes import PrefixSearch, members, set_of

#: Each further item costs a whole search, so past this many we only say that it takes many.
MOST_TOGETHER = 4
#: Unless so few are left that their trials cost next to nothing.
_FEW_ITEMS = 12
#: A failure that comes and goes makes items look needed too. So before we look for a further one,
#: it has to come this many more times in a row.
_REPEATS_FOR_EACH_HELD = 2
#: A search that drags on may be one for a failure that any items bring about. So now and then each
#: quarter of the items is run. One or two culprits cannot make three quarters fail.
_TRIALS_BETWEEN_CHECKS = 25
_PARTS = 4
_PARTS_THAT_SHOW_A_SPREAD = 3
#: A set is run until the failure would have shown in it, but for this chance.
_DOUBT_TO_GIVE_UP = 0.02
_FEWEST_TRIES = 2
_MOST_TRIES = 30
#: A candidate that needs more tries than this has shown the failure suspiciously seldom.
_TRIES_OF_A_RARE_FAILURE = 12

Items = tuple[str, ...]
#: Runs some lists of items, and says what each showed.
RunAll = Callable[[list[Items]], list[Sign]]


@dataclass(frozen=True)
class Candidate:
    """Items that have shown the failure together, and are not yet proved to cause it."""

    items: Items
    tries: int = _FEWEST_TRIES
    """How many clean runs of a set show that it does not cause the failure."""
    is_fewest: bool = True
    """False if the search gave up on making it smaller."""


class Narrowing:
    """One Bayesian search among `items`. Some trial in `so_far` must have shown the failure."""

    def __init__(
        self,
        items: Sequence[str],
        suspects: Collection[str],
        run_all: RunAll,
        so_far: Iterable[tuple[Items, Sign]],
    ) -> None:
        self._items = items
        self._ranked = sorted(items, key=lambda item: item not in suspects)
        self._rank_of = {item: rank for rank, item in enumerate(self._ranked)}
        self._run_all = run_all
        self._search = PrefixSearch(len(items), len(set(suspects).intersection(items)))
        for tried, sign in so_far:
            if all(item in self._rank_of for item in tried):
                self._record(self._set_of(tried), sign)

    def likeliest(self) -> list[str]:
        """Return the items that may be needed as things stand, the likeliest first."""
        step = self._search.step()
        return [self._ranked[item] for item in (*step.held, *step.likeliest)]

    def run(self, jobs: int) -> Candidate:
        """Return the smallest set of items that could be brought to show the failure."""
        search = self._search
        trials_since_check = 0
        held_so_far = 0
        while search.smallest_failed.bit_count() > 1:
            step = search.step()
            if step.next_trial is None:
                break
            if len(step.held) > held_so_far and search.is_steady:
                held_so_far = len(step.held)
                self._try_files_of(step.held)
                self._repeat_smallest()
                continue
            is_large = search.smallest_failed.bit_count() > _FEW_ITEMS
            if len(step.held) >= MOST_TOGETHER and is_large and search.is_steady:
                return self._candidate(search.smallest_failed, is_fewest=False)
            if trials_since_check >= _TRIALS_BETWEEN_CHECKS:
                trials_since_check = 0
                if part := self._part_of_a_spread():
                    return self._candidate(part, is_fewest=False)
            batch = self._batch(step.next_trial, jobs)
            self._run(batch)
            trials_since_check += len(batch)

        candidate = self._candidate(search.smallest_failed, is_fewest=True)
        is_rare = bool(candidate.items) and candidate.tries > _TRIES_OF_A_RARE_FAILURE
        if is_rare and (part := self._part_of_a_spread()):
            return self._candidate(part, is_fewest=False)
        return candidate

    def _batch(self, first: int, jobs: int) -> list[int]:
        """Return a trial, and those to run beside it in case it is clean."""
        batch = [first]
        while len(batch) < jobs:
            further = self._search.step(pending=batch).next_trial
            if further is None:
                break
            batch.append(further)
        return batch

    def _run(self, batch: list[int]) -> None:
        signs = self._run_all([self._in_order(items) for items in batch])
        for items, sign in zip(batch, signs, strict=True):
            self._record(items, sign)

    def _record(self, items: int, sign: Sign) -> None:
        if sign == "shown":
            self._search.failed.append(items)
        else:
            # A void trial too: a set that lacks a test which others need would else be chosen for
            # ever. That can only spoil the candidate, since its proof counts none.
            self._search.clean.append(items)

    def _try_files_of(self, held: list[int]) -> None:
        """Try the held items with only their neighbours, since tests of a kind share a file."""
        smallest = self._search.smallest_failed
        files = {file_of(self._ranked[item]) for item in held}
        nearby = set_of(item for item in members(smallest) if file_of(self._ranked[item]) in files)
        if nearby != smallest:
            self._run([nearby])

    def _repeat_smallest(self) -> None:
        """Run the smallest set that has failed again, to learn whether it always does."""
        for _ in range(_REPEATS_FOR_EACH_HELD):
            if self._search.is_steady:
                self._run([self._search.smallest_failed])

    def _part_of_a_spread(self) -> int | None:
        """Run each part of the items. If most have shown the failure, return one of those."""
        size = len(self._items) // _PARTS
        if size == 0:
            return None
        shown = []
        for start in range(0, size * _PARTS, size):
            part = self._set_of(self._items[start : start + size])
            if part not in self._search.failed:
                self._run([part])
            if part in self._search.failed:
                shown.append(part)
        return shown[0] if len(shown) >= _PARTS_THAT_SHOW_A_SPREAD else None

    def _set_of(self, items: Iterable[str]) -> int:
        return set_of(self._rank_of[item] for item in items)

    def _in_order(self, items: int) -> Items:
        chosen = {self._ranked[item] for item in members(items)}
        return tuple(item for item in self._items if item in chosen)

    def _candidate(self, items: int, *, is_fewest: bool) -> Candidate:
        tries = _FEWEST_TRIES + 1  # we are here because a shortcut has failed
        while tries < _MOST_TRIES and self._search.chance_to_miss(tries) > _DOUBT_TO_GIVE_UP:
            tries += 1
        return Candidate(self._in_order(items), tries, is_fewest)
