"""Which limit runs out when. The tests supply the seconds, so no real time passes."""

import pytest

from pytest_teardown_sentinel.journal import events
from pytest_teardown_sentinel.journal.facts import Facts
from pytest_teardown_sentinel.journal.process_facts import ExecutionFacts
from pytest_teardown_sentinel.model.attempt import AttemptInfo, Settings
from pytest_teardown_sentinel.supervisor.deadlines import (
    WAITS_VARIABLE,
    FixedWaits,
    ProcessClock,
    SlowNotice,
    TimeLimit,
    read_fixed_waits,
)


def facts_with(**settings):
    info = AttemptInfo(
        journal_version=1,
        run_id="id",
        started=0,
        clock=0,
        folder="",
        rootdir="",
        cwd="",
        args=[],
        settings=Settings(**settings),
    )
    facts = Facts(info)
    facts.main.phase = "tests"
    return facts


def clock_after(seconds, facts, process=None):
    """Return a clock that has watched a process stay where it is for this long."""
    clock = ProcessClock(facts, process or facts.main, FixedWaits())
    clock.advance(0)  # the first tick only finds out where it is
    clock.advance(seconds)
    return clock


def test_each_step_has_its_own_time():
    facts = facts_with(teardown_timeout=5)
    clock = clock_after(0, facts)
    for name in "abc":
        facts.main.steps = [events.Step("fixture", name)]
        clock.advance(0)
        clock.advance(4)
        assert clock.expired_limit() is None
    clock.advance(1)
    assert clock.expired_limit() == TimeLimit("teardown", 5)


def test_equal_limits_are_told_apart():
    facts = facts_with(test_timeout=5, teardown_timeout=5, exit_timeout=5)
    facts.main.running = ExecutionFacts("test_a")
    assert clock_after(5, facts).expired_limit() == TimeLimit("test", 5)
    facts.main.steps = [events.Step("fixture", "engine")]
    assert clock_after(5, facts).expired_limit() == TimeLimit("teardown", 5)
    facts.main.done = events.Done()
    assert clock_after(5, facts).expired_limit() == TimeLimit("exit", 5)


def test_a_limit_of_zero_never_runs_out():
    facts = facts_with(exit_timeout=0)
    facts.main.done = events.Done()
    assert clock_after(10_000, facts).expired_limit() is None


@pytest.mark.parametrize(("marked", "expired"), [(2, TimeLimit("test", 2)), (9, None), (0, None)])
def test_a_marker_replaces_the_test_timeout(marked, expired):
    facts = facts_with(test_timeout=5)
    facts.main.running = ExecutionFacts("test_a")
    facts.limits["test_a"] = marked
    assert clock_after(6, facts).expired_limit() == expired


def test_the_test_timeout_covers_start_up():
    facts = facts_with(test_timeout=5)
    facts.main.phase = "startup"
    assert clock_after(5, facts).expired_limit() == TimeLimit("test", 5)


def test_a_fixtures_setup_is_no_teardown():
    facts = facts_with(teardown_timeout=5)
    facts.main.steps = [events.Step("setup", "engine")]
    assert clock_after(6, facts).expired_limit() is None


def test_the_controller_may_wait_for_its_workers():
    facts = facts_with(teardown_timeout=5)
    facts.main.steps = [events.Step("hook", "pytest_sessionfinish", module="xdist.dsession")]
    assert clock_after(6, facts).expired_limit() is None


def test_a_workers_exit_is_timed_only_once_the_controller_lets_it_go():
    facts = facts_with(exit_timeout=5)
    worker = facts.process("gw0")
    worker.done = events.Done()
    assert clock_after(100, facts, worker).expired_limit() is None
    facts.worker_limit = 10
    assert clock_after(10, facts, worker).expired_limit() == TimeLimit("exit", 10)


def test_a_hosts_own_work_is_not_timed():
    facts = facts_with(exit_timeout=5)
    facts.main.done = events.Done()
    facts.main.phase = "host"
    assert not clock_after(100, facts).is_running()


def test_the_wait_for_leaks_has_time_of_its_own_before_a_limit_counts():
    facts = facts_with(exit_timeout=2, test_timeout=1)
    facts.main.running = ExecutionFacts("test_a")
    facts.main.steps = [events.Step("grace", "")]
    clock = clock_after(FixedWaits().leak_wait + 1, facts)
    assert clock.expired_limit() is None
    clock.advance(1)
    assert clock.expired_limit() == TimeLimit("exit", 2)


def test_a_restart_gives_the_whole_time_again():
    facts = facts_with(exit_timeout=5)
    facts.main.done = events.Done()
    clock = clock_after(4, facts)
    clock.restart()
    clock.advance(4)
    assert clock.expired_limit() is None


def test_a_slow_test_gets_one_notice():
    facts = facts_with(slow_after=2)
    facts.main.running = ExecutionFacts("test_a")
    clock = clock_after(3, facts)
    assert clock.take_due_notice() == SlowNotice("test", 2)
    clock.advance(3)
    assert clock.take_due_notice() is None


def test_a_huge_suite_may_take_longer_to_free_before_we_remark_on_it():
    facts = facts_with()
    facts.main.done = events.Done()
    clock = clock_after(6, facts)
    assert clock.is_slow_to_exit()
    facts.selected += ["test"] * 100_000
    assert not clock.is_slow_to_exit()


@pytest.mark.parametrize(("seconds", "stuck"), [(4, None), (5, 5)])
def test_a_test_is_stuck_after_five_seconds(seconds, stuck):
    facts = facts_with()
    facts.main.running = ExecutionFacts("test_a")
    assert clock_after(seconds, facts).seconds_stuck() == stuck


def test_the_environment_changes_only_the_waits_that_it_names(monkeypatch):
    monkeypatch.setenv(WAITS_VARIABLE, '{"stuck": 1}')
    assert read_fixed_waits() == FixedWaits(stuck=1)
