"""The search of `bisect`, played against simulated faults with fixed seeds.

A fault is a function that takes a trial's selection and returns whether that trial fails.
"""

import random
import statistics

import pytest

from pytest_teardown_sentinel.experiments.bisect.stages import Bisection

FILES = [f"test_{number}.py" for number in range(19)]
TESTS = [f"{FILES[number // 50]}::test_{number}" for number in range(950)]


def solve(fault, *, suspects=(), budget=300, jobs=1):
    """Return the answer of a search that has up to `jobs` trials under way at a time."""
    bisection = Bisection(TESTS, suspects, FILES, None)
    pending = []
    while len(bisection.log) < budget and bisection.next_selection():
        while len(pending) < jobs:
            selection = bisection.next_selection(pending)
            if not selection:
                break
            pending.append(selection)
        finished = pending.pop(0)
        bisection.record(finished.stage, finished.items, fault(finished))
    return bisection.answer()


def needs(*guilty, rate=1.0, seed=0):
    """Return a fault that strikes at this rate when all the guilty tests run."""
    chance = random.Random(seed)

    def fault(selection):
        return set(guilty) <= set(selection.tests) and chance.random() < rate

    return fault


@pytest.mark.parametrize("index", [0, 1, 300, 474, 948, 949])
def test_one_test(index):
    answer = solve(needs(TESTS[index]))
    assert answer.result == "tests"
    assert answer.tests == [TESTS[index]]
    assert answer.rest_fails is False
    assert answer.runs <= 20


@pytest.mark.parametrize(("first", "second"), [(0, 1), (0, 949), (948, 949), (77, 601)])
def test_a_pair(first, second):
    guilty = [TESTS[first], TESTS[second]]
    answer = solve(needs(*guilty))
    assert answer.tests == guilty
    assert answer.runs <= 60


def test_three_together_with_trials_side_by_side():
    guilty = [TESTS[5], TESTS[400], TESTS[900]]
    assert solve(needs(*guilty), jobs=3).tests == guilty


@pytest.mark.slow
def test_a_fault_that_strikes_in_four_runs_of_ten():
    missed = []
    runs = []
    for seed, guilty in enumerate(random.Random(0).sample(TESTS, 15)):
        answer = solve(needs(guilty, rate=0.4, seed=seed))
        runs.append(answer.runs)
        if answer.tests != [guilty]:
            missed.append(guilty)
    assert len(missed) <= 1
    assert statistics.median(runs) <= 120


def test_a_right_suspect_saves_runs():
    assert solve(needs(TESTS[700]), suspects=[TESTS[700]]).runs <= 11


def test_a_wrong_suspect_is_not_believed():
    assert solve(needs(TESTS[700]), suspects=[TESTS[3]]).tests == [TESTS[700]]


def test_of_two_independent_culprits_one_is_named_and_the_rest_still_fails():
    answer = solve(lambda selection: TESTS[100] in selection.tests or TESTS[800] in selection.tests)
    assert answer.tests == [TESTS[100]]
    assert answer.rest_fails


@pytest.mark.parametrize("seed", range(5))
def test_an_intermittent_import_accuses_no_test(seed):
    answer = solve(needs(rate=0.4, seed=seed))
    assert answer.result == "import"
    assert answer.tests == []


def test_the_module_whose_import_it_takes():
    answer = solve(lambda selection: selection.files is None or FILES[7] in selection.files)
    assert answer.result == "import"
    assert answer.files == [FILES[7]]


def test_nothing_reproduces():
    answer = solve(lambda selection: False)
    assert answer.result == "not-reproduced"
    assert answer.complete
    assert answer.candidates == []


def test_a_spent_budget_gives_candidates_and_no_answer():
    answer = solve(needs(TESTS[9]), budget=11)
    assert answer.result == "inconclusive"
    assert answer.tests == []
    assert not answer.complete
    assert TESTS[9] in answer.candidates


@pytest.mark.parametrize("few", [1, 2, 3, 40])
def test_a_fault_that_any_few_tests_cause_names_nobody(few):
    answer = solve(lambda selection: len(selection.tests) >= few)
    assert answer.result == "inconclusive"
    assert answer.tests == []
    assert answer.grows


def test_one_test_and_any_two_others():
    answer = solve(lambda selection: TESTS[600] in selection.tests and len(selection.tests) > 2)
    assert answer.tests == [TESTS[600]]
    assert answer.grows


@pytest.mark.parametrize("seed", range(4))
def test_a_chance_that_grows_with_every_test_names_nobody(seed):
    chance = random.Random(seed)
    answer = solve(lambda selection: chance.random() < 1 - 0.98 ** len(selection.tests))
    assert answer.tests == []


def solve_crash(stack_of):
    """Return the answer for a crash whose stack depends on the tests.

    `stack_of(tests)` is None for no crash, "" for the recorded stack, or the name of another.
    """
    bisection = Bisection(TESTS, [], FILES, None)
    while selection := bisection.next_selection():
        stack = stack_of(selection.tests)
        has_crashed = stack is not None
        bisection.record(selection.stage, selection.items, has_crashed, stack or "")
    return bisection.answer()


def test_a_crash_that_moves_is_followed():
    def stack_of(tests):
        if TESTS[77] in tests:
            return f"stack {len(tests) % 3}"
        return None

    answer = solve_crash(stack_of)
    assert answer.tests == [TESTS[77]]
    assert answer.moved


@pytest.mark.parametrize(("ours", "other"), [(900, 3), (3, 900)])
def test_two_separate_crashes_are_told_apart(ours, other):
    def stack_of(tests):
        if TESTS[ours] in tests:
            return ""
        if TESTS[other] in tests:
            return "other"
        return None

    answer = solve_crash(stack_of)
    assert answer.tests == [TESTS[ours]]
    assert not answer.moved
    assert answer.rest_fails is False
