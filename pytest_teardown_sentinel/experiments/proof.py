"""Proves that one setting brings a failure about and another does not, or finds that it cannot.

Both sides are run in turn. After each pair of runs, `stats.evidence_of_difference` weighs their
outcomes against the best explanation by chance alone. The proof stands once that evidence is
`stats.PROOF_EVIDENCE` to one. It may be weighed after every pair: chance gets that far in at most
one proof of a thousand, however long the proof goes on.

Take a polluter that always breaks its victim. Four pairs of forked runs give 170 to one. A fork is
not quite a real run, so three fresh pairs follow, with 45 to one of their own. Together that is
7,600 to one. Where there is no fork, it takes six fresh pairs.
"""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from ..model import stats

#: What a trial says of the failure in question. "void" is no evidence either way: something else
#: went wrong, or the trial never came to the point.
Sign = Literal["shown", "clean", "void"]
Side = Literal["failing", "passing"]
RunSide = Callable[[Side], Sign]
#: "both-fail" if the passing side shows the failure too. "unproved" for any other lack of proof.
Ruling = Literal["proved", "both-fail", "unproved"]

#: Enough for a failure that comes in one run of ten.
_MOST_PAIRS = 150
_MOST_VOID_RUNS = 3
#: With this one, no rhythm of up to eight calls matches the order of the sides.
_ORDER_SEED = 4
#: A setting that decides the outcome may miss once, since the test may be flaky in other ways too.
_MOST_MISSES_IF_STEADY = 1


@dataclass
class Tally:
    """The outcomes of one side's runs."""

    shown: int = 0
    clean: int = 0
    void: int = 0

    @property
    def runs(self) -> int:
        """How many of them are evidence."""
        return self.shown + self.clean

    def add(self, sign: Sign) -> None:
        """Count one more run."""
        if sign == "shown":
            self.shown += 1
        elif sign == "clean":
            self.clean += 1
        else:
            self.void += 1


@dataclass(frozen=True)
class Comparison:
    """What came of running both sides."""

    ruling: Ruling
    evidence: float = 1.0
    """The odds against chance."""
    rate: float = 0.0
    """The share of the failing side's fresh runs that showed the failure."""


def compare(
    fresh: RunSide,
    forked: RunSide | None = None,
    *,
    so_far: Tally | None = None,
    must_be_steady: bool = False,
    prior: float = 1.0,
) -> Comparison:
    """Run both sides in turn until the difference is proved, or is not to be expected.

    `forked` runs a side more cheaply, if it can show the failure. `so_far` holds all the fresh runs
    of the failing side that were made just before. With `must_be_steady`, that side has to fail
    nearly every time. `prior` is evidence from elsewhere, which takes the place of forked runs.
    """
    other_evidence = prior
    if forked and prior == 1:
        in_forks = _Pairs(forked, Tally(), must_be_steady=must_be_steady)
        if in_forks.run_until(stats.FORKED_EVIDENCE) == "both-fail":
            return Comparison("both-fail")
        other_evidence = in_forks.evidence()
    wanted = max(stats.PROOF_EVIDENCE / other_evidence, stats.FRESH_EVIDENCE)
    pairs = _Pairs(fresh, so_far or Tally(), must_be_steady=must_be_steady)
    ruling = pairs.run_until(wanted)
    if ruling != "proved":
        return Comparison(ruling)
    return Comparison(ruling, other_evidence * pairs.evidence(), pairs.rate())


class _Pairs:
    """Runs of both sides in one kind of process."""

    def __init__(self, run: RunSide, failing: Tally, *, must_be_steady: bool) -> None:
        self._run = run
        self._tallies: dict[Side, Tally] = {"failing": failing, "passing": Tally()}
        self._failing = failing
        self._passing = self._tallies["passing"]
        self._must_be_steady = must_be_steady

    def evidence(self) -> float:
        return stats.evidence_of_difference(
            self._failing.shown, self._failing.runs, self._passing.shown, self._passing.runs
        )

    def rate(self) -> float:
        return self._failing.shown / self._failing.runs

    def run_until(self, wanted: float) -> Ruling:
        """Run pairs until the evidence is as strong as `wanted`, or more would be of no use."""
        for number in range(_MOST_PAIRS):
            for side in _order_of_pair(number):
                tally = self._tallies[side]
                if tally.runs + tally.void <= number:  # else it has had this turn already
                    tally.add(self._run(side))
            if self.evidence() >= wanted:
                return "proved"
            if self._both_fail():
                return "both-fail"
            if self._is_hopeless():
                break
        return "unproved"

    def _both_fail(self) -> bool:
        """Return True if the passing side fails too, and at least half as often as the other."""
        return self._passing.shown >= 2 and 2 * self._passing.shown >= self._failing.shown

    def _is_hopeless(self) -> bool:
        """Return True if a side gives no evidence, or the failing one does not fail enough."""
        for tally in self._tallies.values():
            if tally.void >= max(_MOST_VOID_RUNS, tally.runs):
                return True
        if self._must_be_steady:
            return self._failing.clean > _MOST_MISSES_IF_STEADY
        return self._failing.clean >= stats.RUNS_FOR_A_RARE_FAILURE * (self._failing.shown + 1)


def _order_of_pair(number: int) -> tuple[Side, Side]:
    """Return which side goes first. That has no rhythm, but is the same when a search is resumed.

    In strict turns, a service that refuses every second call would always hit the same side.
    """
    if number == 0 or random.Random(number + _ORDER_SEED).random() < 0.5:
        return "failing", "passing"
    return "passing", "failing"
