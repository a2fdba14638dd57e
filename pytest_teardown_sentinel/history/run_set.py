"""Sets of runs, for counting millions of passes without a loop over them."""

from __future__ import annotations

from collections.abc import Iterable

from .test_sets import StoredSet


class RunSet(int):
    """An immutable set of runs, each known by its position in one ordered list.

    Bit N is set if the run at position N is a member, so `RunSet.of([0, 2, 3])` is 0b1101.
    `&` and `|` mean what they do for a `set`, and an empty one is false.
    """

    @classmethod
    def of(cls, positions: Iterable[int]) -> RunSet:
        """Return the set of the runs at these positions."""
        bits = 0
        for position in positions:
            bits |= 1 << position
        return cls(bits)

    def __and__(self, other: int) -> RunSet:
        return RunSet(int.__and__(self, other))

    def __or__(self, other: int) -> RunSet:
        return RunSet(int.__or__(self, other))

    def __contains__(self, position: int) -> bool:
        return bool((self >> position) & 1)

    def count(self) -> int:
        """Return how many runs it has."""
        return self.bit_count()

    def without(self, other: RunSet) -> RunSet:
        """Return its runs that are not in the other set."""
        return RunSet(int.__and__(self, ~other))

    def before(self, position: int) -> RunSet:
        """Return its runs that are earlier than a position."""
        return self & ((1 << position) - 1)

    def count_after(self, position: int) -> int:
        """Return how many of its runs are later than a position."""
        return (self >> (position + 1)).bit_count()

    def any_between(self, start: int, end: int) -> bool:
        """Return True if it has a run that is later than `start` and earlier than `end`."""
        return self.count_after(start) > self.count_after(end - 1)

    def last(self) -> int | None:
        """Return the position of its last run, or None if it is empty."""
        return self.bit_length() - 1 if self else None

    def latest(self, most: int) -> list[int]:
        """Return the positions of its last few runs, oldest first."""
        positions: list[int] = []
        remaining = int(self)
        while remaining and len(positions) < most:
            last = remaining.bit_length() - 1
            positions.append(last)
            remaining ^= 1 << last
        return positions[::-1]


NO_RUNS = RunSet()


def runs_of_each(
    wanted: set[int], test_sets: Iterable[tuple[RunSet, StoredSet]]
) -> dict[int, RunSet]:
    """Return, for the id of each wanted test, the runs that had it.

    `test_sets` pairs each set of tests with the runs that had it. No run is in two pairs.
    It is quickest if sets that are alike follow each other.

    Adding those runs to each of a set's tests would be slow. But the sets are much alike, so a
    test is touched only when it comes or goes. It was in just those runs that were added to
    `so_far` between the two moments, and `^` with `so_far` at both moments leaves exactly those.
    """
    ran = dict.fromkeys(wanted, 0)
    so_far = 0
    no_tests = StoredSet(b"")
    previous = no_tests
    for runs, tests in [*test_sets, (NO_RUNS, no_tests)]:  # in the end, every test goes
        for test in wanted & tests.changed_ids(previous):
            ran[test] ^= so_far
        previous = tests
        so_far |= int(runs)
    return {test: RunSet(bits) for test, bits in ran.items()}
