"""Folding one process's events into its facts."""

from __future__ import annotations

from pytest_teardown_sentinel.journal import events
from pytest_teardown_sentinel.journal.process_facts import ProcessFacts


def facts_of_test(*journal):
    """Return the facts of a process in which one test has begun, and these events followed."""
    process = ProcessFacts("main")
    for event in (events.Test("a.py::test"), events.Call(), *journal):
        process.apply(event)
    return process


def test_a_journal_that_ends_in_a_call():
    process = facts_of_test()
    assert process.phase == "call"
    assert process.running_test() == "a.py::test"


def test_the_first_failure_counts():
    first = events.Result("call", "failed", message="first")
    process = facts_of_test(first, events.Result("teardown", "failed", message="second"))
    assert process.executions[0].failure is first


def test_a_quarantined_failure_does_not_hide_a_later_one():
    later = events.Result("teardown", "failed")
    process = facts_of_test(events.Result("call", "skipped", quarantined=True), later)
    assert process.executions[0].failure is later


def test_a_failed_subtest_fails_a_test_whose_call_passes():
    process = facts_of_test(events.Result("call", "failed", subtest=True), events.Pass(1))
    assert process.executions[0].outcome == "failed"


def test_the_gates_failure_is_not_the_tests():
    process = facts_of_test(events.Result("call", "failed", blame="gate", message="leaked"))
    assert process.executions[0].outcome == "passed"
    assert process.gate_failures == {"a.py::test": "leaked"}


def test_each_try_of_a_retried_test_is_an_execution():
    process = facts_of_test(events.Result("call", "retried"), events.Pass(1))
    assert [execution.outcome for execution in process.executions] == ["failed", "passed"]


def test_a_test_is_finished_when_a_wide_fixtures_teardown_begins():
    process = facts_of_test(events.Pass(1), events.Step("fixture", "db", scope="module"))
    assert process.executions[0].finished


def test_two_sightings_of_an_exit_are_merged():
    process = ProcessFacts("gw0")
    process.add_exit(events.Exit(signal="SIGKILL", t=5.0))
    process.add_exit(events.Exit(t=3.0, overdue=True))
    assert process.exit == events.Exit(signal="SIGKILL", t=3.0, overdue=True)
