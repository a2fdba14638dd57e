"""The terminal tells a fault once, shows the user's frames, and ends on a step that helps."""

import pytest

from pytest_teardown_sentinel.model.report import (
    Case,
    Culprit,
    Diagnosis,
    Execution,
    Finding,
    Report,
    Stack,
)
from pytest_teardown_sentinel.model.sources import Frame
from pytest_teardown_sentinel.render import stacks, terminal
from pytest_teardown_sentinel.render.merging import told_once
from pytest_teardown_sentinel.render.next_step import next_step
from pytest_teardown_sentinel.render.style import Style

POLLUTER = "t.py::test_patches"
VICTIMS = ["t.py::test_a", "t.py::test_b"]


def failed(nodeid, outcome="failed", phase="call"):
    return Case(nodeid, outcome, attempts=[Execution("failed", phase=phase, message="No.")])


def red(**fields):
    return Report(run_id="r", verdict="test-failure", **fields)


def text_of(report, **options):
    return terminal.section(report, Style(), None, **options)


def order_dependence(victim, polluter=None):
    culprit = Culprit(polluter, basis="bisected") if polluter else None
    summary = f"{victim} passes alone"
    return Finding("order-dependence", "error", summary, victim=victim, culprit=culprit)


def leaked_patch():
    culprit = Culprit(POLLUTER, location="t.py:3", reason="it left a patch")
    return Finding("state-leak", "warning", "A patch leaked", culprit=culprit, victims=VICTIMS)


def test_one_leak_with_several_victims_is_one_finding():
    findings = [*map(order_dependence, VICTIMS), leaked_patch()]
    report = red(findings=findings, tests=[*map(failed, VICTIMS)])
    (finding,) = told_once(report)
    assert (finding.victims, finding.culprit.nodeid) == (VICTIMS, POLLUTER)
    assert text_of(report, everything=True).count(VICTIMS[1]) == 1


def test_the_victims_of_two_polluters_stay_apart():
    findings = [order_dependence(VICTIMS[0], POLLUTER), order_dependence(VICTIMS[1], "t.py::other")]
    assert told_once(red(findings=findings)) == findings


def test_a_leak_does_not_take_the_blame_from_a_proved_polluter():
    findings = [order_dependence(VICTIMS[0], "t.py::other"), leaked_patch()]
    assert told_once(red(findings=findings)) == findings


def crash_in(victim, culprit=None):
    fields = {"victim": victim, "culprit": culprit, "mid_run": True, "command": "pytest t.py"}
    return Finding("crash", "error", "It crashed", **fields)


def test_a_crash_that_an_earlier_test_causes_is_told_once():
    dependence = order_dependence(VICTIMS[0], POLLUTER)
    dependence.command = "pytest both"
    report = red(findings=[crash_in(VICTIMS[0]), dependence])
    (crash,) = told_once(report)
    assert crash.kind == "crash"
    assert crash.culprit.nodeid == POLLUTER
    assert next_step(report).command == "pytest both"


def test_a_crash_that_only_suspects_the_running_test_is_bisected():
    crash = crash_in(VICTIMS[0], Culprit(VICTIMS[0]))
    report = red(findings=[crash], tests=[Case(POLLUTER, "passed"), failed(VICTIMS[0])])
    assert next_step(report).command == "teardown-sentinel bisect"


def test_a_hang_that_the_deadline_came_upon_is_one_error():
    hang = Finding("hang", "error", "It hung")
    deadline = Finding("timeout", "error", "The run reached its limit", deliberate=True)
    (finding,) = told_once(red(findings=[hang, deadline]))
    assert finding.summary == "It hung. The run reached its limit."


def test_diagnoses_do_not_hide_which_test_failed_for_good():
    tests = [failed(VICTIMS[0]), failed(VICTIMS[1], "flaky")]
    report = red(tests=tests, diagnoses=[Diagnosis(victim) for victim in VICTIMS])
    assert f"Failed (1):\n  {VICTIMS[0]}" in text_of(report, everything=True)


def test_a_list_that_is_cut_says_so():
    report = red(notes=[f"Note {number}." for number in range(12)])
    assert "Note 9.\n... and 2 more" in text_of(report)
    assert "Note 11." in text_of(report, everything=True)


def test_a_plain_failure_points_to_diagnose():
    step = next_step(red(tests=[failed("t.py::test_a[x y]")]))
    assert step.command == "teardown-sentinel diagnose 't.py::test_a[x y]'"


def test_a_file_that_does_not_import_has_nothing_to_diagnose():
    assert next_step(red(tests=[failed("t.py", phase="collect")])).command is None


def test_a_named_polluter_is_not_searched_for_again():
    step = next_step(red(findings=[order_dependence(VICTIMS[0], POLLUTER)]))
    assert step.command == f"teardown-sentinel diagnose --fix {VICTIMS[0]}"


@pytest.mark.parametrize("verdict", ["passed", "quarantined"])
def test_a_run_that_needs_nothing_has_no_next_step(verdict):
    assert next_step(Report(run_id="r", verdict=verdict)) is None


def test_library_frames_do_not_crowd_out_the_users():
    library = [
        Frame(f"step_{depth}", "/env/site-packages/http/pool.py", depth + 1, whose="library")
        for depth in range(20)
    ]
    test = Frame("test_a", "t.py", 7, whose="user")
    assert stacks.folded([Stack("MainThread", "python", [*library, test], focus=True)]) == [
        "MainThread (Python):",
        "  step_0 (http/pool.py:1)",
        "  [18 library frames]",
        "  step_19 (http/pool.py:20)",
        "  test_a (t.py:7)",
    ]
