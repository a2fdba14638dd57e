"""The causes `order` and `needs-earlier-test`: other tests turn this one's outcome round.

Both are the same search. If the test passes alone, it looks for the tests that make it fail, and if
it fails alone, for those that make it pass. The steps differ only in which tests they search.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from ...model import nodeids
from ..polluters.accusation import Culprits, Scope
from ..polluters.search import PolluterSearch
from ..polluters.shortcuts import in_file_of
from ..selecting import collect_files_of
from .study import Proof, Study

#: A fork for each of so many tests takes a few seconds.
_MOST_TRIED_SINGLY = 100
_MOST_TRIED_SINGLY_WITHOUT_FORKS = 12
_MOST_NAMED = 3
_SECONDS_FOR_A_CLOSE_SCAN = 120.0


class _OrderStep(ABC):
    """Searches some of the other tests."""

    def names(self, study: Study) -> list[str]:
        return ["needs-earlier-test" if study.fails_alone else "order"]

    def investigate(self, study: Study) -> Proof | None:
        study.pursuit.seeks_a_pass = study.fails_alone
        try:
            culprits = self.find_culprits(study)
        finally:
            study.pursuit.seeks_a_pass = False
        if culprits is None:
            return None
        if culprits.needs_nothing:  # it has now done alone what it did not at first
            study.is_noisy = True
            return None
        return _proof(study, culprits)

    @abstractmethod
    def find_culprits(self, study: Study) -> Culprits | None:
        """Run the search."""


class LikelyPolluters(_OrderStep):
    """Searches the suspects, and the tests of its own file, that ran before it when it failed."""

    def names(self, study: Study) -> list[str]:
        return ["order"] if study.target.order and not study.fails_alone else []

    def find_culprits(self, study: Study) -> Culprits | None:
        target = study.target
        search = _new_search(study, target.order, target.files)
        return (
            search.try_suspects(study.known_polluters)
            or search.try_suspects(target.suspects)
            or search.try_own_file(target.order)
        )


class RecordedOrder(_OrderStep):
    """Searches all the tests that ran before it when it failed, and all the imported files."""

    def names(self, study: Study) -> list[str]:
        had_others = bool(study.target.order) or len(study.target.files) > 1
        return ["order"] if had_others and not study.fails_alone else []

    def find_culprits(self, study: Study) -> Culprits | None:
        target = study.target
        if target.files == [nodeids.file_of(study.test)]:  # the step before has done them all
            return None
        search = _new_search(study, target.order, target.files)
        return search.try_no_test(imports=None) or search.try_order(target.order)


class RecordedOrderAfresh(RecordedOrder):
    """Searches that order in fresh processes, for what forks hide or what comes and goes."""

    def find_culprits(self, study: Study) -> Culprits | None:
        search = _new_search(study, study.target.order, study.target.files)
        return None if study.is_noisy else search.try_by_chance(study.target.order, patience=2)


class OwnFile(_OrderStep):
    """Searches the other tests of its file, wherever they stand."""

    def find_culprits(self, study: Study) -> Culprits | None:
        tests = _others_in_its_file(study)
        return _new_search(study, tests, files=[]).try_own_file(tests)


class OwnFileSingly(_OrderStep):
    """Tries each other test of its file alone, since one may undo what another has done."""

    def find_culprits(self, study: Study) -> Culprits | None:
        tests = _others_in_its_file(study)
        most = _MOST_TRIED_SINGLY if study.pursuit.can_fork else _MOST_TRIED_SINGLY_WITHOUT_FORKS
        return _new_search(study, tests, files=[]).try_each(tests[:most])


class WholeSuite(_OrderStep):
    """Searches every other test that the command selects, in their order or in reverse."""

    def __init__(self, *, in_reverse: bool = False) -> None:
        self._in_reverse = in_reverse

    def find_culprits(self, study: Study) -> Culprits | None:
        if study.fails_alone and _has_failed_in_its_place(study):
            study.not_tried.append("whether it needs a test of a later file")
            return None
        study.announce("collecting all of the tests")
        tests = [test for test in study.runner.collect(None).tests if test != study.test]
        files = list(dict.fromkeys(map(nodeids.file_of, tests)))
        if self._in_reverse:
            tests.reverse()
        elif files == [nodeids.file_of(study.test)]:  # `OwnFile` has done them all
            return None
        search = _new_search(study, tests, files)
        return search.try_no_test(imports=None) or search.try_order(tests, after_each=True)


class WholeSuiteClosely(WholeSuite):
    """Searches them with more time for the victim, since a test may undo what the last has done."""

    def names(self, study: Study) -> list[str]:
        return super().names(study) if study.pursuit.has_skipped_stops else []

    def find_culprits(self, study: Study) -> Culprits | None:
        study.pursuit.seconds_for_victim = _SECONDS_FOR_A_CLOSE_SCAN
        return super().find_culprits(study)


def _has_failed_in_its_place(study: Study) -> bool:
    """Return True if the recorded failure came after all the tests that usually precede it."""
    attempt = study.target.attempt
    if attempt is None:
        return False
    return attempt.whole and not attempt.distribution and attempt.random_seed is None


def _others_in_its_file(study: Study) -> list[str]:
    tests = collect_files_of(study.runner, [study.test]).tests
    return [test for test in in_file_of(study.test, tests) if test != study.test]


def _new_search(study: Study, tests: Sequence[str], files: Sequence[str]) -> PolluterSearch:
    scope = Scope(tests, files, study.test, known_polluters=study.known_polluters)
    return PolluterSearch(study.pursuit, scope)


def _proof(study: Study, culprits: Culprits) -> Proof:
    turning = study.pursuit.spec_of(culprits.failing)
    who = _in_words(culprits)
    if study.fails_alone:
        proof = Proof(
            "needs-earlier-test",
            failing=study.failing_alone or study.alone,
            summary=f"It fails alone, and passes after {who}.",
            advice="Move the set-up that it needs into a fixture, and use that in both.",
        )
    else:
        proof = Proof(
            "order",
            failing=turning,
            summary=f"It passes alone, and fails after {who}.",
            advice="Make that test put back what it changes, with a fixture or monkeypatch.",
        )
        if study.sign_alone == "void":
            proof.summary = f"It fails in this way only after {who}."
        if culprits.takes_many or not (culprits.tests or culprits.imports):
            proof.advice = "Look for what each of them uses up, such as a pool of connections."
        study.known_polluters += culprits.tests
    if culprits.has_rival:
        proof.has_rival = True
        proof.summary += " Other tests do the same, so look first at the fixtures that they share."
    if culprits.tests:
        proof.culprit = culprits.tests[0]
    if culprits.failing.tests:
        proof.turning = turning
    return proof


def _in_words(culprits: Culprits) -> str:
    """Say what turns the test's outcome round."""
    count = len(culprits.failing.tests)
    if culprits.others_are_harmless:
        named = ", ".join(culprits.failing.tests[:_MOST_NAMED])
        return f"{count:,} particular tests together: {named} and others"
    if culprits.takes_many:
        return f"many tests together ({count:,} are enough)"
    parts = list(culprits.tests)
    if culprits.any_will_do:
        others = count - len(culprits.tests)
        parts.append("any other test" if others == 1 else f"any {others} other tests")
    if culprits.imports:
        parts.append(f"the import of {', '.join(culprits.imports)}")
    return " and ".join(parts)
