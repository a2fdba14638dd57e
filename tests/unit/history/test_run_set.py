"""Sets of runs."""

import pytest

from pytest_teardown_sentinel.history.run_set import NO_RUNS, RunSet, runs_of_each

RUNS = RunSet.of([0, 2, 3, 70])


def test_membership():
    assert [position for position in range(80) if position in RUNS] == [0, 2, 3, 70]


def test_count():
    assert RUNS.count() == 4


def test_before_leaves_out_the_position_itself():
    assert RUNS.before(3) == RunSet.of([0, 2])


def test_after_leaves_out_the_position_itself():
    assert RUNS.after(2) == RunSet.of([3, 70])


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


def test_a_test_that_goes_and_comes_back_has_only_its_own_runs():
    test_sets = [(RunSet.of([0]), [7, 8]), (RunSet.of([1, 3]), [8]), (RunSet.of([2]), [7])]
    assert runs_of_each({7, 8, 9}, test_sets) == {
        7: RunSet.of([0, 2]),
        8: RunSet.of([0, 1, 3]),
        9: NO_RUNS,
    }
