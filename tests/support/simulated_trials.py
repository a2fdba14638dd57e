"""A suite that exists only as a rule for when it fails, for the search to play against."""

from pytest_teardown_sentinel.experiments.bisect.bisection import Bisection
from pytest_teardown_sentinel.experiments.budget import OutOfBudget
from pytest_teardown_sentinel.experiments.polluters.accusation import Scope
from pytest_teardown_sentinel.experiments.polluters.trials import ScanResult
from pytest_teardown_sentinel.model.nodeids import file_of

TESTS = [f"test_{number // 50}.py::test_{number}" for number in range(950)]
FILES = list(dict.fromkeys(map(file_of, TESTS)))
VICTIM = "test_victim.py::test_victim"


class SimulatedTrials:
    """`outcome(tests, files)` says what a run of these tests and imports shows.

    It may be a bool, or any `Sighting`. A fork has imported every file.
    """

    def __init__(self, outcome, *, can_fork=True, repeatable=False, jobs=1, most_runs=300):
        self.can_fork = can_fork
        self.jobs = jobs
        self.fresh_runs = 0
        self.runs = 0
        self.tests_run = 0
        self._outcome = outcome
        self._repeatable = repeatable
        self._most_runs = most_runs

    def _count(self):
        if self.runs >= self._most_runs:
            raise OutOfBudget
        self.runs += 1

    def _sighting(self, tests, files):
        outcome = self._outcome(tests, files)
        if isinstance(outcome, str):
            return outcome
        return "shown" if outcome else "clean"

    def fresh(self, selections):
        sightings = []
        for selection in selections:
            self._count()
            self.fresh_runs += 1
            self.tests_run += len(selection.tests)
            files = FILES
            if selection.imports is not None:
                files = [*selection.imports, *map(file_of, selection.tests)]
            sightings.append(self._sighting(selection.tests, files))
        return sightings

    def forked(self, selection):
        self._count()
        self.tests_run += len(selection.tests)
        sighting = self._sighting(selection.tests, FILES)
        return "shown" if sighting == "moved" else sighting

    def victim_is_repeatable(self):
        return self._repeatable

    def scan(self, selection, *, after_each):
        if not self._repeatable:
            return None
        self._count()
        tests = selection.tests
        clean = 0
        for count, test in enumerate(tests, start=1):
            self.tests_run += 1
            ends_a_file = count == len(tests) or file_of(tests[count]) != file_of(test)
            if after_each or ends_a_file:
                if self._sighting(tests[:count], FILES) == "shown":
                    return ScanResult(clean, count)
                clean = count
        return ScanResult(clean, None)

    def announce(self, step, tests=()):
        pass


def bisect(trials, *, tests=TESTS, victim=None, suspects=(), known_polluters=()):
    """Return the answer of a whole bisection."""
    scope = Scope(tests, FILES, victim, known_polluters)
    answer = Bisection(trials, scope, suspects).run()
    answer.runs = trials.runs
    return answer
