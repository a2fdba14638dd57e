"""The pure parts of `diagnose` and of `stress --shuffle`."""

import itertools
import random
from datetime import date

import pytest

from pytest_teardown_sentinel.experiments.diagnose.examples import advice_on, falsifying_example
from pytest_teardown_sentinel.experiments.diagnose.moments import moments
from pytest_teardown_sentinel.experiments.diagnose.state import fewest_needed
from pytest_teardown_sentinel.experiments.stress.shuffling import orders_of
from pytest_teardown_sentinel.model.report import Execution
from pytest_teardown_sentinel.probe.trials.state.objects import ObjectWalk, Root


def test_exactly_the_needed_items_are_left():
    chance = random.Random(1)
    for _ in range(200):
        items = range(chance.randrange(1, 300))
        needed = set(chance.sample(items, min(chance.randrange(1, 6), len(items))))
        assert fewest_needed(items, needed.issubset) == sorted(needed)


def test_too_many_needed_items_are_no_answer():
    assert fewest_needed(range(50), set(range(20)).issubset) == []


def test_every_order_has_each_test_once_and_keeps_files_and_classes_together():
    tests = [
        f"{file}::{scope}test_{number}[a::b]"
        for file in ("a.py", "b.py", "sub/a.py")
        for scope in ("", "TestX::", "TestY::")
        for number in range(3)
    ]
    usual, reverse, *others = orders_of(tests, 30, random.Random(0))
    assert usual == reverse[::-1] == tuple(tests)
    assert len(set(others)) == 29
    for order in others:
        assert sorted(order) == sorted(tests)
        files = [file for file, _ in itertools.groupby(test.split("::")[0] for test in order)]
        assert len(files) == 3
        places = [place for place, test in enumerate(order) if test.startswith("b.py::TestX")]
        assert places[-1] - places[0] == 2


@pytest.mark.parametrize("today", [date(2027, 12, 31), date(2028, 2, 29), date(2099, 6, 1)])
def test_no_moment_is_tried_twice_and_every_hour_is(today):
    chosen = moments(today)
    assert len(set(chosen)) == len(chosen) == 600
    assert len({moment[11:13] for moment in chosen}) == 24
    assert any("-02-29" in moment for moment in chosen[:3])


@pytest.mark.parametrize(
    "text",
    [
        "E   Falsifying example: test_a(\nE       n=7,  # or any other\nE       s='',\nE   )",
        "    | Failing test case: test_a(\n    |     n=7,\n    |     s='',\n    | )\n",
        # pytest indents the message as deeply as the line that raised it.
        "E{0}Failing test case: test_a(\nE{0}    n=7,\nE{0}    s='',\nE{0})".format(" " * 15),
        # With --tb=no or --tb=line, only the first line is marked.
        "E   assert 0\n    Failing test case: test_a(\n        n=7,\n        s='',\n    )",
    ],
)
def test_hypothesis_example(text):
    failures = [Execution("failed", text="E   assert 0"), Execution("failed", text=text)]
    assert falsifying_example(failures) == "test_a(n=7, s='')"


@pytest.mark.parametrize(
    ("exception", "words"),
    [
        ("AssertionError", "a real bug"),
        ("DeadlineExceeded", "raise the limit"),
        ("FlakyFailure", "another result"),
    ],
)
def test_a_slow_or_unsteady_input_is_not_called_a_bug(exception, words):
    text = "E   Failing test case: test_a(\nE       n=7,\nE   )"
    assert words in advice_on([Execution("failed", exception=exception, text=text)])


def test_looking_for_state_runs_no_code_of_the_projects():
    calls = []

    class Touchy(dict):
        def __getattribute__(self, name):
            calls.append(name)

        def __eq__(self, other):
            calls.append("==")

        def __iter__(self):
            calls.append("iter")

        def __repr__(self):
            calls.append("repr")

        __hash__ = object.__hash__

    held = {"proxy": Touchy(a=[1]), Touchy(): 1}
    holders = list(ObjectWalk().holders_from([Root("app", held)]))
    for holder in holders:
        holder.save()
    held["proxy"] = Touchy()
    names = [item.name for holder in holders for item in holder.changed_items()]
    assert "app['proxy']" in names
    assert calls == []
