"""The figures that `stress` and `diagnose` print."""

import pytest

from pytest_teardown_sentinel.model.stats import runs_to_rule_out, upper_bound


@pytest.mark.parametrize(("rate", "runs"), [(0.05, 59), (0.01, 299)])
def test_runs_to_rule_out_a_rate(rate, runs):
    assert runs_to_rule_out(rate) == runs


@pytest.mark.parametrize(
    ("failures", "runs", "bound"), [(0, 59, 0.0495), (1, 10, 0.3942), (3, 3, 1)]
)
def test_upper_bound_of_a_rate(failures, runs, bound):
    assert upper_bound(failures, runs) == bound
