"""The search, by seeded simulation."""

import random
import statistics

import pytest

from pytest_teardown_sentinel.experiments.bisect.stages import Bisection

TESTS = [f"test_{n // 50}.py::test_{n}" for n in range(950)]
FILES = list(dict.fromkeys(test.partition("::")[0] for test in TESTS))


def solve(fails, *, tests=TESTS, suspects=(), victim=None, budget=300, jobs=1):
    bisection, pending = Bisection(tests, suspects, FILES, victim), []
    while len(bisection.log) < budget and bisection.next_selection():
        while len(pending) < jobs and (selection := bisection.next_selection(pending)):
            pending.append(selection)
        selection = pending.pop(0)
        bisection.record(selection.stage, selection.items, fails(selection))
    return bisection.answer()


def needs(*guilty, rate=1.0, seed=0):
    chance = random.Random(seed)
    return lambda selection: set(guilty) <= set(selection.tests) and chance.random() < rate


@pytest.mark.parametrize("index", [0, 1, 300, 474, 948, 949])
def test_one_test(index):
    answer = solve(needs(TESTS[index]))
    assert (answer.result, answer.tests, answer.rest_fails) == ("tests", [TESTS[index]], False)
    assert answer.runs <= 20


@pytest.mark.parametrize("indices", [(0, 1), (0, 949), (948, 949), (77, 601)])
def test_a_pair(indices):
    guilty = [TESTS[index] for index in indices]
    answer = solve(needs(*guilty))
    assert answer.tests == guilty
    assert answer.runs <= 60


def test_three_together_with_trials_side_by_side():
    guilty = [TESTS[5], TESTS[400], TESTS[900]]
    assert solve(needs(*guilty), jobs=3).tests == guilty


def test_four_runs_in_ten():
    guilty = random.Random(0).sample(TESTS, 15)
    answers = [solve(needs(test, rate=0.4, seed=seed)) for seed, test in enumerate(guilty)]
    assert sum(answer.tests == [test] for answer, test in zip(answers, guilty, strict=True)) >= 14
    assert statistics.median(answer.runs for answer in answers) <= 120


def test_a_right_suspect_helps_and_a_wrong_one_is_not_believed():
    assert solve(needs(TESTS[700]), suspects=[TESTS[700]]).runs <= 11
    assert solve(needs(TESTS[700]), suspects=[TESTS[3]]).tests == [TESTS[700]]


def test_two_independent_culprits():
    answer = solve(lambda selection: bool({TESTS[100], TESTS[800]} & set(selection.tests)))
    assert (answer.tests, answer.rest_fails) == ([TESTS[100]], True)


@pytest.mark.parametrize("seed", range(5))
def test_an_intermittent_import_accuses_no_test(seed):
    answer = solve(needs(rate=0.4, seed=seed))
    assert (answer.result, answer.tests) == ("import", [])


def test_the_module_whose_import_it_takes():
    answer = solve(lambda selection: selection.files is None or FILES[7] in selection.files)
    assert (answer.result, answer.files) == ("import", [FILES[7]])


def test_nothing_reproduces():
    answer = solve(lambda selection: False)
    assert (answer.result, answer.complete, answer.candidates) == ("not-reproduced", True, [])


def test_a_spent_budget_gives_candidates_and_no_answer():
    answer = solve(needs(TESTS[9]), budget=11)
    assert (answer.result, answer.tests, answer.complete) == ("inconclusive", [], False)
    assert TESTS[9] in answer.candidates


@pytest.mark.parametrize("few", [1, 2, 3, 40])
def test_any_few_tests_name_nobody(few):
    answer = solve(lambda selection: len(selection.tests) >= few)
    assert (answer.result, answer.tests, answer.grows) == ("inconclusive", [], True)


def test_one_test_and_any_two_others():
    answer = solve(lambda selection: TESTS[600] in selection.tests and len(selection.tests) > 2)
    assert (answer.tests, answer.grows) == ([TESTS[600]], True)


@pytest.mark.parametrize("seed", range(4))
def test_a_chance_that_grows_names_nobody(seed):
    chance = random.Random(seed)
    answer = solve(lambda selection: chance.random() < 1 - 0.98 ** len(selection.tests))
    assert answer.tests == []


def crashes(variant_of):
    bisection = Bisection(TESTS, [], FILES, None)
    while selection := bisection.next_selection():
        variant = variant_of(selection.tests)
        bisection.record(selection.stage, selection.items, variant is not None, variant or "")
    return bisection.answer()


def test_a_crash_that_moves_is_followed():
    answer = crashes(lambda tests: f"stack {len(tests) % 3}" if TESTS[77] in tests else None)
    assert (answer.tests, answer.moved) == ([TESTS[77]], True)


@pytest.mark.parametrize(("ours", "other"), [(900, 3), (3, 900)])
def test_two_separate_crashes_are_told_apart(ours, other):
    def variant_of(tests):
        return "" if TESTS[ours] in tests else "other" if TESTS[other] in tests else None

    answer = crashes(variant_of)
    assert (answer.tests, answer.moved, answer.rest_fails) == ([TESTS[ours]], False, False)
