"""The search, by seeded simulation."""

import random
import statistics

import pytest

from pytest_teardown_sentinel.rerun.bisect.stages import Bisection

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
    assert answer.runs <= 45


def test_three_together_with_trials_side_by_side():
    guilty = [TESTS[5], TESTS[400], TESTS[900]]
    assert solve(needs(*guilty), jobs=3).tests == guilty


def test_four_runs_in_ten():
    guilty = random.Random(0).sample(TESTS, 15)
    answers = [solve(needs(test, rate=0.4, seed=seed)) for seed, test in enumerate(guilty)]
    assert sum(answer.tests == [test] for answer, test in zip(answers, guilty, strict=True)) >= 14
    assert statistics.median(answer.runs for answer in answers) <= 90


def test_a_right_suspect_helps_and_a_wrong_one_is_not_believed():
    assert solve(needs(TESTS[700]), suspects=[TESTS[700]]).runs <= 8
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
    assert (answer.result, answer.tests, answer.complete) == ("not-reproduced", [], False)
    assert TESTS[9] in answer.candidates
