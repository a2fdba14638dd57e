"""Which fixtures are worth a step in the journal."""

from types import SimpleNamespace

import pytest

from pytest_teardown_sentinel.probe.fixtures import is_setup_worth_a_step


def parameter(request):
    return request.param


def stores(namespace):
    namespace["answer"] = 42


def calls(request):
    return request.param()


def imports():
    import sqlite3

    return sqlite3


def yields(server):
    yield server


def waits(lock):
    with lock:
        return lock


def spins(server):
    while not server.started:
        pass


def consumes(lines):
    return [line.text for line in lines]


def fixture_of(function, scope="function"):
    return SimpleNamespace(func=function, scope=scope, argname=function.__name__)


@pytest.mark.parametrize("function", [parameter, stores])
def test_a_mere_value_gets_none_unless_tests_share_it(function):
    assert not is_setup_worth_a_step(fixture_of(function))
    assert is_setup_worth_a_step(fixture_of(function, "module"))


@pytest.mark.parametrize("function", [calls, imports, yields, waits, spins, consumes])
def test_one_that_can_start_something_or_block_gets_one(function):
    assert is_setup_worth_a_step(fixture_of(function))
