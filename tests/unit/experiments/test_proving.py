"""When two settings count as different."""

import itertools
import random

import pytest

from pytest_teardown_sentinel.experiments.proof import compare


def by_rates(failing, passing, seed):
    chance = random.Random(seed)
    rates = {"failing": failing, "passing": passing}
    return lambda side: "shown" if chance.random() < rates[side] else "clean"


def counted(run):
    sides = []

    def count(side):
        sides.append(side)
        return run(side)

    return count, sides


def test_a_steady_cause_takes_six_fresh_pairs():
    fresh, sides = counted(by_rates(1, 0, seed=0))
    assert compare(fresh).ruling == "proved"
    assert sides.count("failing") == sides.count("passing") == 6


def test_forks_bring_that_down_to_three_and_no_further():
    fresh, sides = counted(by_rates(1, 0, seed=0))
    assert compare(fresh, by_rates(1, 0, seed=0)).ruling == "proved"
    assert sides.count("failing") == sides.count("passing") == 3


def test_forks_alone_prove_nothing():
    assert compare(by_rates(0, 0, seed=0), by_rates(1, 0, seed=0)).ruling == "unproved"


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.5, 0.7])
def test_chance_is_proved_less_often_than_the_confidence_says(rate):
    run = by_rates(rate, rate, seed=0)
    rulings = [compare(run).ruling for _ in range(2_000)]
    assert rulings.count("proved") <= 2


@pytest.mark.parametrize("period", range(2, 9))
def test_a_service_that_refuses_in_a_fixed_rhythm_proves_nothing(period):
    for rhythm in itertools.product(["shown", "clean"], repeat=period):
        calls = itertools.cycle(rhythm)
        assert compare(lambda side, calls=calls: next(calls)).ruling != "proved", rhythm


@pytest.mark.parametrize("quota", range(12))
def test_a_service_that_starts_to_refuse_proves_nothing(quota):
    calls = itertools.chain(["clean"] * quota, itertools.repeat("shown"))
    assert compare(lambda side: next(calls)).ruling == "both-fail"


def test_a_control_that_never_comes_to_the_point_proves_nothing():
    assert compare(lambda side: "shown" if side == "failing" else "void").ruling == "unproved"


def test_a_cause_that_strikes_in_one_run_of_three_is_proved():
    rulings = [compare(by_rates(1 / 3, 0, seed)).ruling for seed in range(50)]
    assert rulings == ["proved"] * 50
