"""No real fault ends green, in simulated runs. `benchmarks/ledger.py` plays many more of them."""

import random

import pytest
from ledger_model import Planted, Simulation, Suite, chance_suites, check_simulated, play_run

from pytest_teardown_sentinel.retry.planner import Planner

#: Of 1,000 suites of each kind, how many ended green when no replay of a long suite was made.
GREEN_WITHOUT_REPLAYS = {
    "short, one flaky test": 905,
    "long, a few flaky tests": 938,
    "long, many flaky tests": 979,
}


def test_green_means_that_no_steady_fault_was_planted():
    green_seeds = [seed for seed in range(3_000) if check_simulated(seed)]
    # `check_simulated` has made the real check. This one shows that it saw both endings often.
    assert 500 < len(green_seeds) < 2_500


def test_faults_that_happen_once_end_green():
    for seed in range(500):
        chance = random.Random(seed)
        suite = Suite.random(chance)
        suite.tests = [Planted(test.act, when="once") for test in suite.tests]
        suite.gate = "lenient"
        report = play_run(Simulation(suite, chance), Planner(1))
        assert report.exit_code == 0, f"seed {seed}: {suite} left {report.open_debts}"


@pytest.mark.parametrize("kind", GREEN_WITHOUT_REPLAYS)
def test_replays_do_not_make_a_suite_with_only_chance_red_more_often(kind):
    exit_codes = [report.exit_code for report in chance_suites(kind, 1_000)]
    assert exit_codes.count(0) >= GREEN_WITHOUT_REPLAYS[kind]
