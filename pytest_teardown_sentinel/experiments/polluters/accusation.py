"""Proves which tests of a candidate are to blame, and which imports they need.

A test is to blame only if another test in its place does not cause the failure. Say that the exit
crashes once any three tests have run. The search then ends on some three tests, and each of them is
needed, yet none is to blame: a *stand-in* for any one of them crashes the exit just as well.

One stand-in that fails shows little, since it may be a second polluter. So a few are tried, from
different parts of the suite.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ...model import nodeids, stats
from ..proof import Comparison, Side, Sign, Tally, compare
from .narrowing import MOST_TOGETHER, Candidate, Narrowing
from .shortcuts import halve
from .trials import Observer, Selection

_MOST_STAND_INS = 4


@dataclass
class Culprits:
    """What a failure has been proved to need. With no tests and no imports, it needs nothing."""

    failing: Selection
    """It has shown the failure in a fresh process."""
    tests: list[str] = field(default_factory=list)
    imports: list[str] = field(default_factory=list)
    any_will_do: bool = False
    """It also takes other tests than `tests`, but it does not matter which."""
    takes_many: bool = False
    """It takes more tests than we can prove one by one, so `tests` is empty."""
    others_are_harmless: bool = False
    """It takes many, but as many others do not cause it."""
    has_rival: bool = False
    """Another test, in a culprit's place, causes it too."""
    comparisons: list[Comparison] = field(default_factory=list)
    """Those that were proved."""

    @property
    def confidence(self) -> float:
        """The chance that none of the comparisons is a fluke."""
        return 1 - sum(1 / comparison.evidence for comparison in self.comparisons)

    @property
    def needs_nothing(self) -> bool:
        return not self.failing.tests and not self.imports


@dataclass(frozen=True)
class Scope:
    """What a search may choose from."""

    tests: Sequence[str]
    """In the order in which they run."""
    files: Sequence[str]
    """All the test files that the run imports."""
    victim: str | None
    known_polluters: Sequence[str] = ()
    """Tests that are proved to break other victims. They need a check, not a whole proof."""


class Accusation:
    """The proof for one candidate."""

    def __init__(self, observer: Observer, scope: Scope, candidate: Candidate) -> None:
        self._observer = observer
        self._scope = scope
        self._candidate = candidate
        self._first_runs: dict[Selection, Tally] = {}
        """The fresh runs that first showed a selection's failure. Its first proof counts them."""
        self._has_shown: dict[Selection, bool] = {}

    def settle(self) -> Culprits | None:
        """Return what is proved of the candidate, or None if nothing is."""
        failing = self._reproduce(self._candidate.items)
        if failing is None:
            return None
        if len(failing.tests) > MOST_TOGETHER or not self._candidate.is_fewest:
            return self._prove_many(failing)
        return self._prove_each(failing)

    def _shows(self, selection: Selection) -> bool:
        """Run a selection fresh until it shows the failure, or has had its tries."""
        tally = Tally()
        for _ in range(self._candidate.tries):
            tally.add(self._observer.fresh(selection))
            if tally.shown:
                self._first_runs[selection] = tally
                return True
        return False

    # Imports

    def _reproduce(self, tests: tuple[str, ...]) -> Selection | None:
        """Return the tests with the fewest imports that show the failure in a fresh process."""
        if self._shows(Selection(tests)):
            return Selection(tests)
        own_files = {nodeids.file_of(test) for test in (*tests, self._scope.victim or "")}
        other_files = [file for file in self._scope.files if file not in own_files]
        if not other_files or not self._shows(Selection(tests, imports=None)):
            return None
        self._observer.trials.announce("looking for the file whose import it needs")
        return Selection(tests, self._fewest_imports(tests, other_files))

    def _fewest_imports(self, tests: tuple[str, ...], files: list[str]) -> tuple[str, ...]:
        """Narrow the imports down. These trials are fresh, since a fork has imported everything."""

        def run_all(choices: list[tuple[str, ...]]) -> list[Sign]:
            return self._observer.all_fresh([Selection(tests, imports) for imports in choices])

        if file := halve(files, lambda imports: run_all([tuple(imports)]) == ["shown"]):
            return (file,)
        narrowing = Narrowing(files, (), run_all, so_far=[(tuple(files), "shown")])
        return narrowing.run(self._observer.trials.jobs).items

    # Proofs

    def _compare(self, failing: Selection, passing: Selection) -> Comparison:
        sides: dict[Side, Selection] = {"failing": failing, "passing": passing}
        observer = self._observer

        def fresh(side: Side) -> Sign:
            return observer.fresh(sides[side])

        def forked(side: Side) -> Sign:
            return observer.forked(sides[side])

        differs_in_tests = failing.tests != passing.tests
        may_fork = differs_in_tests and observer.has_shown_in_a_fork and observer.trials.can_fork
        so_far = self._first_runs.pop(failing, None)
        is_known = len(failing.tests) == 1 and failing.tests[0] in self._scope.known_polluters
        prior = stats.KNOWN_POLLUTER_EVIDENCE if is_known else 1.0
        return compare(fresh, forked if may_fork else None, so_far=so_far, prior=prior)

    def _prove_each(self, failing: Selection) -> Culprits | None:
        """Prove each test and each import. Start again without one that turns out to be idle."""
        if len(failing.tests) > 1 and self._observer.fresh_rate(failing) < 1:
            for test in failing.tests:  # chance may have made it look needed
                if self._is_idle(failing, test):
                    return self._prove_each(_without(failing, test))
        culprits = Culprits(failing)
        for test in failing.tests:
            self._observer.trials.announce("checking a suspect, with and without it in turn")
            comparison = self._compare_with_stand_ins(failing, test, culprits)
            if comparison.ruling == "proved":
                culprits.tests.append(test)
                culprits.comparisons.append(comparison)
            elif comparison.ruling == "both-fail":
                if self._is_idle(failing, test):
                    return self._prove_each(_without(failing, test))
                self._weigh_replaceable(test, culprits)
        for file in failing.imports or ():
            others = tuple(other for other in failing.imports or () if other != file)
            comparison = self._compare(failing, replace(failing, imports=others))
            if comparison.ruling == "both-fail":
                return self._prove_each(replace(failing, imports=others))
            if comparison.ruling != "proved":
                return None
            culprits.imports.append(file)
            culprits.comparisons.append(comparison)
        if failing.tests and not culprits.tests:
            return self._prove_together(culprits) if culprits.any_will_do else None
        return culprits

    def _compare_with_stand_ins(
        self, failing: Selection, test: str, culprits: Culprits
    ) -> Comparison:
        """Compare a test with one stand-in after another, until it is proved against one."""
        stand_ins = self._stand_ins(failing, test)
        if not stand_ins:
            return self._compare(failing, _without(failing, test))
        result = Comparison("unproved")
        for stand_in in stand_ins:
            comparison = self._compare(failing, self._in_place_of(failing, test, stand_in))
            if comparison.ruling == "proved":
                culprits.has_rival = culprits.has_rival or result.ruling == "both-fail"
                return comparison
            if comparison.ruling == "both-fail":
                result = comparison
                if self._is_idle(failing, test):  # the other stand-ins would only show that again
                    break
        return result

    def _is_idle(self, failing: Selection, test: str) -> bool:
        """Return True if the failure shows without the test, and with no other in its place."""
        without = _without(failing, test)
        if without not in self._has_shown:
            self._has_shown[without] = self._shows(without)
        return self._has_shown[without]

    def _weigh_replaceable(self, test: str, culprits: Culprits) -> None:
        """Decide on a test that is needed, but that every stand-in could replace."""
        failing = culprits.failing
        if len(failing.tests) == 1 and self._stand_ins_are_polluters_too(test):
            comparison = self._compare(failing, _without(failing, test))
            if comparison.ruling == "proved":
                culprits.tests.append(test)
                culprits.comparisons.append(comparison)
                culprits.has_rival = True
                return
        culprits.any_will_do = True

    def _stand_ins_are_polluters_too(self, test: str) -> bool:
        """Return True if the stand-ins share something with the test that not every test has.

        That is so if they are all of its class, or if the victim, a test too, does no such harm.
        """
        if self._observer.trials.victim_is_repeatable():
            return True
        parent = nodeids.split(nodeids.without_parameters(test))[:-1]
        if len(parent) < 2:  # it is in no class
            return False
        prefix = "::".join(parent) + "::"
        return all(other.startswith(prefix) for other in self._scope.tests)

    def _prove_many(self, failing: Selection) -> Culprits | None:
        """Prove that a large set of tests causes the failure, and accuse none of them."""
        nothing = Selection((), failing.imports)
        if self._shows(nothing):
            return self._prove_each(nothing)
        culprits = Culprits(failing, takes_many=True)
        others = [test for test in self._scope.tests if test not in failing.tests]
        others.sort(key=lambda test: test not in self._observer.cleared)
        stand_ins = tuple(others[: len(failing.tests)])
        if self._candidate.is_fewest and len(stand_ins) == len(failing.tests):
            control = Selection(stand_ins, _all_imports(failing), as_long_as=failing.tests)
            comparison = self._compare(failing, control)
            if comparison.ruling == "proved":
                culprits.others_are_harmless = True
                culprits.comparisons.append(comparison)
                return culprits
        return self._prove_together(culprits)

    def _prove_together(self, culprits: Culprits) -> Culprits | None:
        """Prove that the failing tests, as a whole, make a difference to running none."""
        self._observer.trials.announce("checking that it takes those tests", culprits.failing.tests)
        failing = culprits.failing
        comparison = self._compare(failing, Selection((), _all_imports(failing)))
        if comparison.ruling == "both-fail":
            return self._prove_each(Selection((), _all_imports(failing)))
        if comparison.ruling != "proved":
            return None
        culprits.comparisons.append(comparison)
        return culprits

    # Stand-ins

    def _stand_ins(self, failing: Selection, test: str) -> list[str]:
        """Return the tests to try in one's place, those first that are likeliest to be innocent."""
        pool = [other for other in self._scope.tests if other not in failing.tests]
        return list(dict.fromkeys(self._choices(pool, test)))[:_MOST_STAND_INS]

    def _choices(self, pool: list[str], test: str) -> Iterator[str]:
        """Yield possible stand-ins. One of the same file goes first, since it adds no import."""
        file = nodeids.file_of(test)
        cleared = [other for other in pool if other in self._observer.cleared]
        same_file = [other for other in cleared if nodeids.file_of(other) == file]
        yield from same_file[-1:]
        yield from cleared[-1:]
        if pool:
            yield from (pool[0], pool[-1], pool[len(pool) // 2], pool[len(pool) // 4])

    def _in_place_of(self, failing: Selection, test: str, stand_in: str) -> Selection:
        """Return the control: the same imports and length of time, but another test."""
        tests = tuple(stand_in if other == test else other for other in failing.tests)
        return Selection(tests, _all_imports(failing), (stand_in,), as_long_as=failing.tests)


def _without(selection: Selection, test: str) -> Selection:
    """Return the selection less one test. Its file is still imported."""
    tests = tuple(other for other in selection.tests if other != test)
    own_files = {nodeids.file_of(other) for other in tests}
    imports = [file for file in _all_imports(selection) if file not in own_files]
    return Selection(tests, tuple(imports))


def _all_imports(selection: Selection) -> tuple[str, ...]:
    """Return every file that a selection imports, those of its tests included."""
    files = [nodeids.file_of(test) for test in selection.tests]
    return tuple(dict.fromkeys([*files, *(selection.imports or ())]))
