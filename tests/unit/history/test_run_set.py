"""Sets of runs."""

import random

import pytest

from pytest_teardown_sentinel.history.run_set import NO_RUNS, RunSet, runs_of_each
from pytest_teardown_sentinel.history.test_sets import StoredSet, changes_from, id_of, pack

RUNS = RunSet.of([0, 2, 3, 70])


def test_membership():
    assert [position for position in range(80) if position in RUNS] == [0, 2, 3, 70]


def test_count():
    assert RUNS.count() == 4


def test_before_leaves_out_the_position_itself():
    assert RUNS.before(3) == RunSet.of([0, 2])


def test_count_after_leaves_out_the_position_itself():
    assert RUNS.count_after(2) == 2


def test_without():
    assert RUNS.without(RunSet.of([1, 2])) == RunSet.of([0, 3, 70])


@pytest.mark.parametrize(
    ("start", "end", "expected"), [(0, 2, False), (0, 3, True), (3, 70, False)]
)
def test_any_between_leaves_out_both_ends(start, end, expected):
    assert RUNS.any_between(start, end) is expected


@pytest.mark.parametrize(("most", "expected"), [(2, [3, 70]), (9, [0, 2, 3, 70])])
def test_latest(most, expected):
    assert RUNS.latest(most) == expected


@pytest.mark.parametrize("seed", range(10))
def test_the_runs_of_each_test_are_those_of_the_sets_that_hold_it(seed):
    chance = random.Random(seed)
    keys = [f"test_{number}" for number in range(600)]
    test_sets = []
    expected = dict.fromkeys(keys[:400], NO_RUNS)
    for number in range(12):
        runs = RunSet.of([2 * number, 2 * number + 1])
        tests = chance.sample(keys, chance.choice([0, 5, 300, 598, 600]))
        changes = changes_from(pack(keys), pack(tests))
        stored = StoredSet(pack(tests)) if changes is None else StoredSet(pack(keys), changes)
        assert stored.packed() == pack(tests)
        assert [key for key in keys if stored.has(key)] == sorted(tests, key=keys.index)
        test_sets.append((runs, stored))
        for key in expected.keys() & tests:
            expected[key] |= runs
    found = runs_of_each({id_of(key) for key in expected}, test_sets)
    assert {key: found[id_of(key)] for key in expected} == expected
