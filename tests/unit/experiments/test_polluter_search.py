"""The search for polluters, against simulated suites of 950 tests."""

import random

import pytest
from simulated_trials import FILES, TESTS, VICTIM, SimulatedTrials, bisect

from pytest_teardown_sentinel.experiments.polluters.trials import ScanResult

with_and_without_forks = pytest.mark.parametrize("can_fork", [True, False], ids=["forks", "fresh"])


def needs(*guilty, rate=1.0, seed=0):
    """Return the rule for a failure that takes these tests, and then comes at this rate."""
    chance = random.Random(seed)
    return lambda tests, files: set(guilty) <= set(tests) and chance.random() < rate


@with_and_without_forks
@pytest.mark.parametrize("index", [0, 1, 300, 474, 948, 949])
def test_one_test_costs_at_most_two_runs_of_the_suite(index, can_fork):
    trials = SimulatedTrials(needs(TESTS[index]), can_fork=can_fork)
    answer = bisect(trials)
    assert answer.tests == [TESTS[index]]
    assert answer.rest_fails is False
    assert answer.confidence == 0.999
    assert trials.tests_run <= 2.1 * len(TESTS)


@pytest.mark.parametrize("index", [0, 474, 949])
def test_a_victim_that_can_be_repeated_costs_one_run_and_three_fresh_pairs(index):
    trials = SimulatedTrials(needs(TESTS[index]), repeatable=True)
    assert bisect(trials, victim=VICTIM).tests == [TESTS[index]]
    assert trials.tests_run <= 1.1 * len(TESTS)
    assert trials.fresh_runs == 6


def test_a_polluter_that_a_scan_cannot_see():
    """It acts only if it runs before the victim ever has, as by filling a cache."""
    trials = SimulatedTrials(needs(TESTS[700]), repeatable=True)
    trials.scan = lambda selection, after_each: ScanResult(len(selection.tests), None)
    assert bisect(trials, victim=VICTIM).tests == [TESTS[700]]


@pytest.mark.parametrize("indices", [(0, 1), (0, 949), (948, 949), (77, 601)])
def test_a_pair(indices):
    guilty = [TESTS[index] for index in indices]
    assert bisect(SimulatedTrials(needs(*guilty))).tests == guilty


def test_three_together_with_trials_side_by_side():
    guilty = [TESTS[5], TESTS[400], TESTS[900]]
    assert bisect(SimulatedTrials(needs(*guilty), can_fork=False, jobs=3)).tests == guilty


def test_a_failure_that_comes_in_four_runs_of_ten():
    for seed, guilty in enumerate(random.Random(0).sample(TESTS, 8)):
        trials = SimulatedTrials(needs(guilty, rate=0.4, seed=seed), most_runs=600)
        assert bisect(trials).tests == [guilty]


def test_a_right_suspect_spares_the_search():
    trials = SimulatedTrials(needs(TESTS[700]))
    assert bisect(trials, suspects=[TESTS[700]]).tests == [TESTS[700]]
    assert trials.runs <= 16


def test_a_wrong_suspect_is_not_believed():
    assert bisect(SimulatedTrials(needs(TESTS[700])), suspects=[TESTS[3]]).tests == [TESTS[700]]


def test_a_known_polluter_is_still_checked_in_fresh_processes():
    trials = SimulatedTrials(needs(TESTS[700]))
    answer = bisect(trials, victim=VICTIM, known_polluters=[TESTS[700]])
    assert answer.tests == [TESTS[700]]
    assert trials.fresh_runs == 6


def test_two_independent_culprits():
    trials = SimulatedTrials(lambda tests, files: bool({TESTS[100], TESTS[800]} & set(tests)))
    answer = bisect(trials)
    assert answer.tests == [TESTS[100]]
    assert answer.rest_fails is True


@pytest.mark.parametrize("victim", [None, VICTIM])
def test_a_class_whose_every_test_pollutes(victim):
    polluters = ["test_0.py::TestZone::test_one", "test_0.py::TestZone::test_two"]
    trials = SimulatedTrials(lambda tests, files: bool(tests))
    answer = bisect(trials, tests=polluters, victim=victim)
    assert answer.tests == polluters[:1]
    assert answer.rest_fails is True
    assert not answer.grows


@with_and_without_forks
@pytest.mark.parametrize("seed", range(5))
def test_a_failure_that_needs_no_test_accuses_none(seed, can_fork):
    answer = bisect(SimulatedTrials(needs(rate=0.4, seed=seed), can_fork=can_fork))
    assert answer.result == "import"
    assert answer.tests == []
    assert answer.files == []


def test_the_file_whose_import_it_takes():
    answer = bisect(SimulatedTrials(lambda tests, files: FILES[7] in files))
    assert answer.result == "import"
    assert answer.files == [FILES[7]]


def test_a_test_and_the_import_of_another_file():
    answer = bisect(SimulatedTrials(lambda tests, files: TESTS[3] in tests and FILES[7] in files))
    assert answer.tests == [TESTS[3]]
    assert answer.files == [FILES[7]]


def test_nothing_reproduces():
    answer = bisect(SimulatedTrials(lambda tests, files: False))
    assert answer.result == "not-reproduced"
    assert answer.candidates == []


def test_trials_that_never_come_to_the_point_are_not_clean():
    answer = bisect(SimulatedTrials(lambda tests, files: "void"))
    assert answer.result == "inconclusive"
    assert answer.other_failures > 0


def test_what_only_forks_show_is_not_an_answer():
    trials = SimulatedTrials(lambda tests, files: False)
    trials.forked = lambda selection: "shown" if TESTS[9] in selection.tests else "clean"
    assert bisect(trials).tests == []


def test_a_spent_budget_gives_candidates_and_no_answer():
    answer = bisect(SimulatedTrials(needs(TESTS[9]), most_runs=14))
    assert answer.result == "inconclusive"
    assert not answer.complete
    assert answer.tests == []
    assert TESTS[9] in answer.candidates


@pytest.mark.parametrize("few", [1, 2, 3, 40])
def test_any_few_tests_name_nobody(few):
    answer = bisect(SimulatedTrials(lambda tests, files: len(tests) >= few))
    assert answer.tests == []
    assert answer.grows


def test_a_pool_that_six_tests_drain_together():
    leaking = set(TESTS[100:106])
    answer = bisect(SimulatedTrials(lambda tests, files: leaking <= set(tests)), victim=VICTIM)
    assert answer.tests == []
    assert answer.grows
    assert set(answer.candidates) == leaking


def test_one_test_and_any_two_others():
    answer = bisect(SimulatedTrials(lambda tests, files: TESTS[600] in tests and len(tests) > 2))
    assert answer.tests == [TESTS[600]]
    assert answer.grows


@pytest.mark.parametrize("seed", range(4))
def test_a_chance_that_grows_names_nobody(seed):
    chance = random.Random(seed)
    trials = SimulatedTrials(lambda tests, files: chance.random() < 1 - 0.98 ** len(tests))
    assert bisect(trials).tests == []


def test_a_crash_that_moves_is_followed():
    answer = bisect(SimulatedTrials(lambda tests, files: TESTS[77] in tests and "moved"))
    assert answer.tests == [TESTS[77]]
    assert answer.moved


@pytest.mark.parametrize(("ours", "other"), [(900, 3), (3, 900)])
def test_two_separate_crashes_are_told_apart(ours, other):
    def outcome(tests, files):
        if TESTS[ours] in tests:
            return "shown"
        return "moved" if TESTS[other] in tests else "clean"

    answer = bisect(SimulatedTrials(outcome))
    assert answer.tests == [TESTS[ours]]
    assert not answer.moved
    assert answer.rest_fails is False
