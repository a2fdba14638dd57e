"""SIGKILL counts as a lack of memory only if the cgroup counted such a kill at that time."""

import pytest
from journals import Journal, nodeid

from pytest_teardown_sentinel.journal import events

DIED_AT = 100.0
OUT_OF_MEMORY = "out of memory"


def killed(*, counted_at=None, signal="SIGKILL", megabytes=None):
    """Return the finding for a kill in test_last, after tests in which memory grew by so much."""
    journal = Journal()
    for test, amount in (megabytes or {}).items():
        with journal.test(test):
            journal.add(events.Growth("megabytes", amount, nodeid(test)))
    journal.begin_test("test_last")
    if counted_at is not None:
        journal.add(events.OomKill(t=counted_at))
    journal.add(events.Exit(signal=signal, t=DIED_AT))
    return journal.finding("killed")


@pytest.mark.parametrize("counted_at", [DIED_AT - 1, DIED_AT + 1])
def test_a_kill_that_was_counted_just_before_or_after(counted_at):
    finding = killed(counted_at=counted_at)
    assert OUT_OF_MEMORY in finding.summary
    assert "Raise the memory limit" in finding.advice
    assert finding.severity == "error"


@pytest.mark.parametrize("counted_at", [None, DIED_AT - 10, DIED_AT + 10])
def test_a_kill_that_was_not_counted_at_that_time(counted_at):
    assert OUT_OF_MEMORY not in killed(counted_at=counted_at).summary


def test_another_signal_at_the_time_of_a_counted_kill():
    assert OUT_OF_MEMORY not in killed(counted_at=DIED_AT, signal="SIGUSR1").summary


def test_it_is_another_fault_than_a_kill_that_was_not_counted():
    assert killed(counted_at=DIED_AT).signature != killed().signature


def test_the_running_test_is_only_the_victim():
    finding = killed(counted_at=DIED_AT)
    assert finding.victim == nodeid("test_last")
    assert finding.culprit is None


def test_the_test_with_more_than_half_of_the_growth_is_suspected():
    finding = killed(counted_at=DIED_AT, megabytes={"test_a": 100, "test_b": 1500})
    assert finding.culprit.nodeid == nodeid("test_b")
    assert finding.culprit.basis == "suspected"
    assert finding.detail.splitlines() == [
        f"Memory grew by 1,500 MB in {nodeid('test_b')}",
        f"Memory grew by 100 MB in {nodeid('test_a')}",
    ]


def test_nobody_is_named_if_the_growth_is_spread_evenly():
    finding = killed(counted_at=DIED_AT, megabytes={"test_a": 500, "test_b": 500})
    assert finding.culprit is None


def test_without_a_count_the_growth_is_listed_but_nobody_is_named():
    finding = killed(megabytes={"test_a": 500})
    assert finding.detail == f"Memory grew by 500 MB in {nodeid('test_a')}"
    assert finding.culprit is None


def test_a_run_that_was_killed_with_its_supervisor_shows_where_memory_grew():
    journal = Journal()
    with journal.test("test_big"):
        journal.add(events.Growth("megabytes", 900, nodeid("test_big")))
    journal.begin_test("test_last")
    assert "Memory grew by 900 MB in" in journal.finding("killed").detail
