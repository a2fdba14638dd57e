"""What a library keeps waiting for work is no leak, but the work that it was given is."""

import pytest

from pytest_teardown_sentinel.model.leak_rules import Traits, judge_survivor


def ruling(kind, name, functions):
    traits = Traits(kind, name, "/lib/trio/_core/_thread_cache.py", functions)
    return judge_survivor(traits, [])


@pytest.mark.parametrize(
    ("kind", "name", "functions"),
    [
        ("thread", "Trio thread 0", ["wrapper", "_work", "run"]),
        ("task", "_shutdown_process_pool_on_exit", ["sleep"]),
    ],
)
def test_idle_machinery_is_harmless(kind, name, functions):
    assert ruling(kind, name, functions).harmless


@pytest.mark.parametrize(
    ("kind", "name", "functions"),
    [
        ("thread", "Trio thread 0", []),
        ("thread", "Trio thread 0", ["poll", "capture", "_handle_job", "_work", "run"]),
        ("task", "poll", ["sleep"]),
    ],
)
def test_what_is_busy_or_has_no_stack_is_not(kind, name, functions):
    assert not ruling(kind, name, functions).harmless
