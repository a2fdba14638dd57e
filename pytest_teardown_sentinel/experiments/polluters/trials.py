"""What the search asks of whoever runs its trials, and what it remembers of the answers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from ..proof import Sign

#: "moved" is a crash of the same family with another stack. Only a fresh trial can tell that.
Sighting = Sign | Literal["moved"]


@dataclass(frozen=True)
class Selection:
    """What one trial runs. If there is a victim, it comes after these tests."""

    tests: tuple[str, ...] = ()
    imports: tuple[str, ...] | None = ()
    """The test files to import besides those of the tests. None for all that the run did."""
    stand_ins: tuple[str, ...] = ()
    """Those of `tests` that are there in place of the accused. If one is skipped, it is void."""
    as_long_as: tuple[str, ...] = ()
    """Tests whose time it has to last, since a failure may come with time alone."""


@dataclass(frozen=True)
class ScanResult:
    """How far a replay got before the victim, run now and then in between, showed the failure."""

    clean: int
    """After this many of the tests it was last seen without the failure."""
    shown: int | None
    """After this many it showed the failure. None if it never did."""


class Trials(Protocol):
    """Runs selections, and says whether each showed the failure in question.

    Any method may raise an exception to end the search, as when a budget is spent.
    """

    @property
    def jobs(self) -> int:
        """How many fresh trials may run side by side."""

    @property
    def can_fork(self) -> bool:
        """Whether `forked` may be called."""

    def fresh(self, selections: Sequence[Selection]) -> list[Sighting]:
        """Run each selection in a process of its own, as the user would."""

    def forked(self, selection: Selection) -> Sign:
        """Run a selection in a fork of a process that has already collected the tests."""

    def victim_is_repeatable(self) -> bool:
        """Return True if there is a victim, and it does not show the failure if it runs twice."""

    def scan(self, selection: Selection, *, after_each: bool) -> ScanResult | None:
        """Run the tests once, and the victim after each file, or else `after_each` test.

        Return None if that cannot be done, since there is no victim or it cannot be repeated.
        """

    def announce(self, step: str, tests: Sequence[str] = ()) -> None:
        """Tell the user what is tried next, and which tests that will run at most."""


class Observer:
    """Runs the search's trials, and keeps what they have shown."""

    def __init__(self, trials: Trials, *, accepts_moved: bool = True) -> None:
        self.trials = trials
        self.cleared: set[str] = set()
        """The tests that have been in a clean trial."""
        self.history: list[tuple[tuple[str, ...], Sign]] = []
        """The tests of each trial since the last `forget`, and what they showed."""
        self.has_shown_in_a_fork = False
        self.has_shown_fresh = False
        self.was_clean_alone = False
        """A trial with no other test has been clean."""
        self.fresh_void_runs = 0
        self._accepts_moved = accepts_moved
        self._sightings: dict[Selection, list[Sighting]] = {}

    def quick(self, selection: Selection) -> Sign:
        """Run a selection in the cheapest way that there is."""
        if self.trials.can_fork:
            return self.forked(selection)
        return self.fresh(selection)

    def forked(self, selection: Selection) -> Sign:
        """Run a selection in a fork."""
        sign = self.trials.forked(selection)
        if sign == "shown":
            self.has_shown_in_a_fork = True
        self._note(selection, sign)
        return sign

    def fresh(self, selection: Selection) -> Sign:
        """Run a selection in a fresh process."""
        return self.all_fresh([selection])[0]

    def all_fresh(self, selections: Sequence[Selection]) -> list[Sign]:
        """Run selections in fresh processes, side by side if the user has allowed that."""
        signs = []
        for selection, sighting in zip(selections, self.trials.fresh(selections), strict=True):
            self._sightings.setdefault(selection, []).append(sighting)
            sign = self._sign_of(sighting)
            if sign == "shown":
                self.has_shown_fresh = True
            elif sign == "void":
                self.fresh_void_runs += 1
            self._note(selection, sign)
            signs.append(sign)
        return signs

    @property
    def has_lead(self) -> bool:
        """Whether a trial in `history` has shown the failure."""
        return any(sign == "shown" for _, sign in self.history)

    def forget(self) -> None:
        """Empty `history`, so that the next step starts from what it sees itself."""
        self.history = []

    def sightings_of(self, selection: Selection) -> list[Sighting]:
        """Return what each fresh trial of a selection has shown."""
        return self._sightings.get(selection, [])

    def fresh_rate(self, selection: Selection) -> float:
        """Return the share of a selection's fresh trials that have shown the failure."""
        signs = [self._sign_of(sighting) for sighting in self.sightings_of(selection)]
        if "shown" not in signs:
            return 0.0
        return signs.count("shown") / (len(signs) - signs.count("void"))

    def _sign_of(self, sighting: Sighting) -> Sign:
        if sighting != "moved":
            return sighting
        return "shown" if self._accepts_moved else "void"

    def _note(self, selection: Selection, sign: Sign) -> None:
        if sign == "clean":
            self.cleared.update(selection.tests)
            if selection == Selection():
                self.was_clean_alone = True
        self.history.append((selection.tests, sign))
