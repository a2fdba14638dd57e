"""The steps of the search, from the cheapest on. Each gives candidates until one is proved.

1. The victim alone, since most tests that fail need no other.
2. The suspects: those that the report names, and polluters already found for another victim.
3. The tests of the victim's own file.
4. Every file imported, and no test run.
5. All the tests, by a scan and by halving.
6. All the tests, by the Bayesian search, in forks and then in fresh processes.

The first five take about as long as one run of the suite, together.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..proof import Sign
from .accusation import Accusation, Culprits, Scope
from .narrowing import Candidate, Narrowing
from .shortcuts import by_halving, by_scanning, in_file_of
from .trials import Observer, Selection, Trials

#: How many runs in a row may give no evidence before we stop waiting for some.
_MOST_VOID_RUNS = 5


class PolluterSearch:
    """One search. Its state lasts, so that an exception from a trial still leaves `likeliest`."""

    def __init__(self, trials: Trials, scope: Scope, *, accepts_moved: bool = True) -> None:
        self.observer = Observer(trials, accepts_moved=accepts_moved)
        self._trials = trials
        self._scope = scope
        self._suspects: list[str] = []
        self._settled: set[Candidate] = set()
        self._narrowing: Narrowing | None = None
        self._accused: tuple[str, ...] = ()

    def run(self, suspects: Sequence[str], patience: int) -> Culprits | None:
        """Go through all the steps. The last ends after `patience` clean runs of everything."""
        return (
            self.try_no_test(imports=())
            or self.try_suspects(self._scope.known_polluters)
            or self.try_suspects(suspects)
            or self.try_own_file(self._scope.tests)
            or self.try_no_test(imports=None)
            or self.try_order(self._scope.tests)
            or self.try_by_chance(self._scope.tests, patience)
        )

    def likeliest(self) -> list[str]:
        """Return the tests that look guiltiest as things stand. None of them is proved."""
        likeliest = list(self._accused)
        if self._narrowing:
            likeliest += self._narrowing.likeliest()
        return list(dict.fromkeys(likeliest))

    def try_no_test(self, imports: tuple[()] | None) -> Culprits | None:
        """Check whether it happens with no test but the victim, and with all or no imports."""
        if imports == () and self._scope.victim is None:
            return None
        self._trials.announce("running it without the earlier tests")
        if self.observer.quick(Selection((), imports)) == "shown":
            return self._settle(Candidate(()))
        return None

    def try_suspects(self, suspects: Sequence[str]) -> Culprits | None:
        """Check tests against which there is evidence already."""
        wanted = set(suspects)
        tests = tuple(test for test in self._scope.tests if test in wanted)
        self._suspects += tests
        if not tests:
            return None
        self._trials.announce("trying the suspects", tests)
        if len(tests) > 1 and self.observer.quick(Selection(tests)) != "shown":
            return None
        return self._settle_one(by_halving(self.observer, Selection(tests)))

    def try_own_file(self, order: Sequence[str]) -> Culprits | None:
        """Search those of the tests that share the victim's file, which needs no other import."""
        tests = in_file_of(self._scope.victim, order) if self._scope.victim else ()
        if not tests:
            return None
        self._trials.announce("searching the tests of its own file", tests)
        self.observer.forget()
        selection = Selection(tests)
        if culprits := self._settle_one(by_scanning(self.observer, selection, after_each=True)):
            return culprits
        if self.observer.quick(selection) != "shown":
            return None
        culprits = self._settle_one(by_halving(self.observer, selection))
        return culprits or self._narrow_quickly(selection)

    def try_order(self, order: Sequence[str], *, after_each: bool = False) -> Culprits | None:
        """Search tests that run in this order. With `after_each`, scan them one by one."""
        if not order:
            return None
        self.observer.forget()
        selection = Selection(tuple(order), imports=None)
        self._trials.announce(
            "running the earlier tests, and after each file the one that failed", order
        )
        candidate = by_scanning(self.observer, selection, after_each=after_each)
        if culprits := self._settle_one(candidate):
            return culprits
        if self.observer.has_lead:
            return self._narrow_quickly(selection)
        # After a scan that saw nothing, it probably does not happen at all. One run settles that.
        was_scanned = self._trials.victim_is_repeatable()
        if was_scanned and not self._shows(selection):
            return None
        self._trials.announce("halving the tests", order)
        if culprits := self._settle_one(by_halving(self.observer, selection)):
            return culprits
        if self.observer.has_lead or self._shows(selection):
            return self._narrow_quickly(selection)
        return None

    def try_each(self, tests: Sequence[str]) -> Culprits | None:
        """Try tests one at a time."""
        self._trials.announce("trying tests one at a time", tests)
        for test in tests:
            if self.observer.quick(Selection((test,))) == "shown":
                return self._settle_one(test)
        return None

    def try_by_chance(self, order: Sequence[str], patience: int) -> Culprits | None:
        """Search in fresh processes, for a failure that comes and goes or that no fork shows."""
        everything = Selection(tuple(order), imports=None)
        self._trials.announce("waiting for it to happen again, in fresh processes", order)
        self.observer.forget()
        misses = 0
        void_runs = 0
        while (sign := self.observer.fresh(everything)) != "shown":
            if sign == "clean":
                misses += 1
            else:
                void_runs += 1
            if misses >= patience or void_runs >= max(_MOST_VOID_RUNS, misses):
                return None

        def run_all(choices: list[tuple[str, ...]]) -> list[Sign]:
            return self.observer.all_fresh([Selection(tests, imports=None) for tests in choices])

        self._trials.announce("narrowing the tests down, in fresh processes")
        self._narrowing = Narrowing(order, self._suspects, run_all, self.observer.history)
        self._settled.clear()  # this time it has shown in a fresh process
        return self._settle(self._narrowing.run(self._trials.jobs))

    def rest(self, culprits: Culprits) -> Selection:
        """Return the other tests that could cause it too: those not yet seen in a clean trial."""
        is_steady = all(comparison.rate == 1 for comparison in culprits.comparisons)
        left_out = set(culprits.tests)
        if is_steady and len(culprits.tests) == 1:
            left_out |= self.observer.cleared
        return Selection(tuple(test for test in self._scope.tests if test not in left_out), None)

    def _shows(self, selection: Selection) -> bool:
        self._trials.announce("running all of the tests", selection.tests)
        return self.observer.quick(selection) == "shown"

    def _narrow_quickly(self, selection: Selection) -> Culprits | None:
        """Narrow down a selection that has shown it, although no one test of it is proved to."""

        def run_all(choices: list[tuple[str, ...]]) -> list[Sign]:
            return [self.observer.quick(replace(selection, tests=tests)) for tests in choices]

        self._trials.announce("narrowing the tests down: it takes several, or comes and goes")
        self._narrowing = Narrowing(selection.tests, self._suspects, run_all, self.observer.history)
        return self._settle(self._narrowing.run(jobs=1))

    def _settle_one(self, test: str | None) -> Culprits | None:
        if test is None:
            return None
        return self._settle(Candidate((test,)))

    def _settle(self, candidate: Candidate) -> Culprits | None:
        """Try to prove a candidate, unless that has been tried already."""
        if candidate in self._settled:
            return None
        self._settled.add(candidate)
        if candidate.is_fewest:
            self._accused = candidate.items
            self._suspects += candidate.items
        # A proof's trials import less than the search's, so the search must not learn from them.
        history = list(self.observer.history)
        culprits = Accusation(self.observer, self._scope, candidate).settle()
        self.observer.history = history
        self._accused = ()
        return culprits
