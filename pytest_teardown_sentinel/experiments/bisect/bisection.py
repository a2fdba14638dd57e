"""Takes the search for polluters to an `Answer`. It starts no process itself: see `running`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...model import stats
from ..budget import OutOfBudget
from ..polluters.accusation import Culprits, Scope
from ..polluters.search import PolluterSearch
from ..polluters.trials import Selection, Trials
from .answer import Answer

#: A test's failure that stays away for this many runs is better left to `diagnose`.
_PATIENCE_FOR_A_TEST = 10
_MOST_CANDIDATES = 10


class Bisection:
    """One bisection. With `checks_the_rest`, it ends by looking for a second culprit."""

    def __init__(
        self, trials: Trials, scope: Scope, suspects: Sequence[str], *, checks_the_rest: bool = True
    ) -> None:
        self.failing: Selection | None = None
        """The selection for the answer's command. It has been run, and has shown the failure."""
        self._trials = trials
        self._scope = scope
        self._suspects = suspects
        self._checks_the_rest = checks_the_rest
        self._search = PolluterSearch(trials, scope)
        self._patience = _PATIENCE_FOR_A_TEST if scope.victim else stats.RUNS_FOR_A_RARE_FAILURE

    def run(self) -> Answer:
        """Search until there is an answer, or the budget is spent."""
        try:
            culprits = self._search.run(self._suspects, self._patience)
            if culprits and self._is_another_crash(culprits):
                others = [test for test in self._scope.tests if test not in culprits.tests]
                scope = replace(self._scope, tests=others)
                self._search = PolluterSearch(self._trials, scope, accepts_moved=False)
                culprits = self._search.run(self._suspects, self._patience)
            if culprits is None:
                return self._no_answer(complete=True)
            return self._answer(culprits)
        except OutOfBudget:
            return self._no_answer(complete=False)

    def _is_another_crash(self, culprits: Culprits) -> bool:
        """Return True if the culprits crash with one stack, and other tests with the recorded one.

        A memory fault moves between stacks, but follows one set of tests.
        """
        observer = self._search.observer
        if not culprits.tests or "shown" in observer.sightings_of(culprits.failing):
            return False
        others = tuple(test for test in self._scope.tests if test not in culprits.tests)
        self._trials.announce("checking that this is the recorded crash", others)
        rest = Selection(others, imports=None)
        observer.fresh(rest)
        return "shown" in observer.sightings_of(rest)

    def _rest_fails(self, culprits: Culprits) -> bool | None:
        """Say whether other tests cause it too. Return None if that has not been asked."""
        if not culprits.tests or not self._checks_the_rest:
            return None
        if culprits.any_will_do:
            return False
        if culprits.has_rival:
            return True
        observer = self._search.observer
        rest = self._search.rest(culprits)
        if not rest.tests:
            return False
        self._trials.announce("looking for a second culprit", rest.tests)
        may_fork = self._trials.can_fork and observer.has_shown_in_a_fork
        if may_fork and observer.forked(rest) != "shown":
            return False
        if observer.fresh(rest) != "shown":
            return False
        stacks_move = "moved" in observer.sightings_of(culprits.failing)
        return stacks_move or "shown" in observer.sightings_of(rest)

    def _answer(self, culprits: Culprits) -> Answer:
        observer = self._search.observer
        answer = self._no_answer(complete=True)
        answer.grows = culprits.any_will_do or culprits.takes_many
        answer.candidates = []
        if answer.grows and not culprits.tests:
            if culprits.takes_many and culprits.others_are_harmless:
                answer.candidates = list(culprits.failing.tests[:_MOST_CANDIDATES])
            return answer
        if self._scope.victim and culprits.needs_nothing and self._has_begun_to_fail():
            answer.began_to_fail = True
            return answer
        answer.tests = culprits.tests
        answer.files = culprits.imports
        if self._scope.victim and culprits.needs_nothing:
            answer.tests = [self._scope.victim]
        answer.result = "tests" if answer.tests else "import"
        answer.confidence = round(min(culprits.confidence, 1 - 1 / stats.PROOF_EVIDENCE), 4)
        answer.rate = round(observer.fresh_rate(culprits.failing), 3)
        answer.moved = "moved" in observer.sightings_of(culprits.failing)
        answer.rest_fails = self._rest_fails(culprits)
        self.failing = culprits.failing
        if self.failing == Selection() and not self._scope.victim:
            # No command line collects nothing, so ours imports every file.
            self.failing = self._shown_fresh(Selection(imports=None))
        return answer

    def _has_begun_to_fail(self) -> bool:
        """Return True if the victim once passed alone, and no longer does."""
        observer = self._search.observer
        if not observer.was_clean_alone:
            return False
        return all(observer.quick(Selection()) == "shown" for _ in range(stats.STREAK_OF_A_CHANGE))

    def _shown_fresh(self, selection: Selection) -> Selection | None:
        """Return the selection once a fresh trial of it has shown the failure."""
        observer = self._search.observer
        for _ in range(self._patience):
            if observer.fresh_rate(selection) or observer.fresh(selection) == "shown":
                return selection
        return None

    def _no_answer(self, *, complete: bool) -> Answer:
        observer = self._search.observer
        answer = Answer(
            victim=self._scope.victim,
            complete=complete,
            reproduced=observer.has_shown_fresh or observer.has_shown_in_a_fork,
            other_failures=observer.fresh_void_runs,
            candidates=self._search.likeliest()[:_MOST_CANDIDATES],
        )
        stayed_away = not observer.has_shown_fresh and not observer.fresh_void_runs
        if complete and stayed_away:
            answer.result = "not-reproduced"
            answer.reproduced = False
            answer.candidates = []
        return answer
