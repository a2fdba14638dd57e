"""Stacks are taken, and what is started is put down to the right owner."""

import functools
import types
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from pytest_teardown_sentinel.model.sources import Sources
from pytest_teardown_sentinel.probe import frames
from pytest_teardown_sentinel.probe.owners import LiveOrigin, Owner, Owners


@pytest.fixture
def owners(request):
    """The owners of a process in which the calling test has the turn."""
    made = Owners(Sources("/project"), hosted=False)
    made.stack.append(Owner("test", request.node))
    return made


def in_a_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def fixture_owner(scope):
    return Owner("fixture", fixture=types.SimpleNamespace(scope=scope))


def test_a_stack_starts_at_the_caller_and_stops_before_pluggy():
    stack = frames.frame_data(frames.take_stack())
    assert stack[0].function == "test_a_stack_starts_at_the_caller_and_stops_before_pluggy"
    assert [frame for frame in stack if "pluggy" in frame.file.split("/")] == []


def test_a_deep_stack_keeps_its_innermost_frames():
    def descend(depth):
        return descend(depth - 1) if depth else frames.take_stack()

    names = [code.co_name for code, _ in descend(frames.MAX_FRAMES + 10)]
    assert names == ["descend"] * frames.MAX_FRAMES


def test_a_coroutines_stack_goes_through_all_that_it_awaits():
    @types.coroutine
    def suspend():
        yield

    async def inner():
        await suspend()

    async def outer():
        await inner()

    coroutine = outer()
    coroutine.send(None)
    names = [code.co_name for code, _ in frames.awaited(coroutine)]
    coroutine.close()
    assert names == ["suspend", "inner", "outer"]


def test_a_definition_is_found_beneath_partials_and_decorators():
    wrapped = functools.partial(functools.cache(in_a_thread))
    assert frames.definition(wrapped) == (__file__, in_a_thread.__code__.co_firstlineno)


def test_a_mock_has_no_definition():
    assert frames.definition(mock.Mock()) == (None, None)


def test_the_main_thread_acts_for_whoever_has_the_turn(owners):
    origin = owners.origin()
    assert origin.owner is owners.stack[-1]
    assert origin.certain


def test_the_turn_is_only_a_guess_for_an_unknown_thread(owners):
    assert not in_a_thread(owners.origin).certain


def test_a_thread_acts_for_whoever_started_it(owners):
    starter = LiveOrigin(Owner("import"), [])
    owners.thread_origin = lambda: starter
    origin = in_a_thread(owners.origin)
    assert origin.owner is starter.owner
    assert origin.parent is starter


def test_a_thread_that_runs_the_tests_own_code_acts_for_the_test(owners):
    owners.thread_origin = lambda: LiveOrigin(Owner("import"), [])
    assert in_a_thread(lambda: owners.origin()).owner is owners.stack[-1]


def test_one_line_gets_one_origin_and_another_line_another(owners):
    def put():
        return owners.repeated_origin(1)

    origins = [put() for _ in range(2)]
    assert origins[0] is origins[1]
    assert put() is not origins[0]


def test_the_session_has_no_turn_during_a_test(owners):
    assert not owners.has_turn(owners.stack[0])


def test_a_function_scoped_fixture_shares_its_tests_turn(owners):
    assert owners.has_turn(fixture_owner("function"))
    assert not owners.has_turn(fixture_owner("module"))


def test_a_released_owner_lets_go_of_its_test_but_still_names_it(owners, request):
    owner = owners.current
    owners.stack.pop()
    owners.release()
    assert owner.item is None
    assert owner.data().test == request.node.nodeid
