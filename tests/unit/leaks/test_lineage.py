"""Tracing a stray process back to a test, by the PYTEST_CURRENT_TEST that it has inherited."""

from __future__ import annotations

from types import SimpleNamespace

import pytest

from pytest_teardown_sentinel.model.sources import Sources
from pytest_teardown_sentinel.probe.leaks.lineage import ChildStart, Lineage
from pytest_teardown_sentinel.probe.owners import LiveOrigin, Owner, Owners

EARLIER = Owner("test", SimpleNamespace(nodeid="test_a"))
RUNNING = Owner("test", SimpleNamespace(nodeid="test_b"))
STRAY_PID = 500


@pytest.fixture
def owners():
    owners = Owners(Sources("/project", [], []), hosted=False)
    owners.stack.append(RUNNING)
    return owners


@pytest.fixture
def lineage(owners):
    return Lineage(owners)


def start_child(lineage, owner, current_test, *, pid=100, serves=False):
    start = ChildStart(
        pid=pid, current_test=current_test, origin=LiveOrigin(owner, []), serves=serves
    )
    lineage.add(start)
    return start


def test_without_the_variable_the_running_test_is_only_a_guess(lineage):
    origin, _ = lineage.trace_stray(STRAY_PID, None, [])
    assert origin == LiveOrigin(RUNNING, [], certain=False)


def test_the_running_tests_own_value_is_proof(lineage):
    origin, _ = lineage.trace_stray(STRAY_PID, "test_b (call)", [])
    assert origin == LiveOrigin(RUNNING, [])


def test_an_orphan_gets_the_origin_of_the_shell_that_started_it(lineage):
    shell = start_child(lineage, RUNNING, "test_b (call)")
    origin, start = lineage.trace_stray(STRAY_PID, "test_b (call)", [])
    assert origin is shell.origin
    assert start is shell


def test_a_child_that_is_younger_than_the_stray_is_not_its_ancestor(lineage):
    start_child(lineage, RUNNING, "test_b (call)", pid=STRAY_PID + 1)
    _, start = lineage.trace_stray(STRAY_PID, "test_b (call)", [])
    assert start is None


def test_the_starter_of_an_earlier_child_is_only_suspected(lineage):
    helper = start_child(lineage, EARLIER, "test_a (call)")
    origin, _ = lineage.trace_stray(STRAY_PID, "test_a (call)", [helper])
    assert origin == LiveOrigin(EARLIER, [], shared=True)


def test_whoever_last_gave_a_worker_a_job_is_suspected(lineage, owners):
    worker = start_child(lineage, EARLIER, "test_a (call)", serves=True)
    bystander = start_child(lineage, EARLIER, "test_a (call)", pid=101)
    owners.last_process_job = LiveOrigin(RUNNING, [])
    origin, start = lineage.trace_stray(STRAY_PID, "test_a (call)", [worker, bystander])
    assert origin == LiveOrigin(RUNNING, [], shared=True)
    assert start is worker


def test_a_job_from_before_the_worker_started_is_not_its_job(lineage, owners):
    worker = start_child(lineage, EARLIER, "test_a (call)", serves=True)
    owners.last_process_job = LiveOrigin(RUNNING, [])
    worker.job_before = owners.last_process_job
    assert lineage.job_of(worker) is None


def test_a_child_may_have_been_given_an_earlier_tests_environment(lineage):
    start_child(lineage, EARLIER, "test_a (call)")
    start_child(lineage, RUNNING, "test_b (call)", pid=101)
    origin, _ = lineage.trace_stray(STRAY_PID, "test_a (call)", [])
    assert origin == LiveOrigin(RUNNING, [], shared=True)
