"""One run that is killed at a seeded random moment, and what must hold afterwards."""

import contextlib
import json
import random
import re
import time

import psutil
from formats import valid_junit
from harness import XDIST, is_running, wait_until

#: Enough for the journal to switch to its mapped window.
TESTS = 300
VICTIMS = ("child", "worker", "supervisor")
#: About how long the suite takes, so that most kills find it running.
SERIAL_SECONDS = 0.8
PARALLEL_SECONDS = 2.0


def kill_at_random(project, seed):
    """Kill one process of a run, check what is left, and return the verdict.

    The moment of the kill is the experiment. The checks hold for any, even one after the end.
    """
    chance = random.Random(seed)
    victim = VICTIMS[seed % len(VICTIMS)]
    args = ["-v", "--junitxml=out.xml"]
    duration = SERIAL_SECONDS
    if victim == "worker" or chance.random() < 0.1:
        args += XDIST
        duration = PARALLEL_SECONDS
    project.suite(f"""
        @pytest.mark.parametrize("n", range({TESTS}))
        def test_a(n): pass
    """)
    output_file = project.scratch / "output"
    sidecar = project.path / "out.sentinel.xml"

    with output_file.open("wb") as output:
        running = project.start(*args, stdout=output)
    wait_until(sidecar.exists)
    time.sleep(chance.uniform(0, duration))
    family = psutil.Process(running.pid).children(recursive=True)
    _kill(victim, running, family, chance)
    status = running.finish().status
    wait_until(lambda: not any(is_running(process.pid) for process in family))

    json.loads((project.reports / "report.json").read_text())  # it is never half written
    is_green = valid_junit(sidecar).find("testcase/failure") is None
    report = project.cli("report").report
    _check_no_result_is_lost(report, output_file.read_text())
    if is_green:
        assert len(_tests_with("passed", report)) == TESTS
        for process in report["attempts"][0]["processes"]:
            assert process["signal"] is None
        if victim != "supervisor":
            assert status == 0
    else:
        assert status != 0
    return report["verdict"]


def _kill(victim, running, family, chance):
    """Kill one of the run's processes that has the victim's role, if there is one by now."""
    if victim == "supervisor":
        running.process.kill()
        return
    with contextlib.suppress(psutil.NoSuchProcess):
        candidates = [process for process in family if _role(process, running.pid) == victim]
        if candidates:
            chance.choice(candidates).kill()


def _role(process, supervisor):
    if process.ppid() != supervisor:
        return "worker"
    # The supervisor's other child only witnesses signals, and has closed nearly every file.
    if process.num_fds() <= 2:
        return "witness"
    return "child"


def _check_no_result_is_lost(report, output):
    """Check that the report has every test that `pytest -v` showed as passed."""
    shown_serially = re.findall(r"(test_it\.py::\S+) PASSED", output)
    shown_by_xdist = re.findall(r"PASSED (test_it\.py::\S+\])", output)
    # A test that passed its call and died in its own teardown is kept, as failed.
    failed = _tests_with("failed", report)
    assert len(failed) <= 1
    assert {*shown_serially, *shown_by_xdist} <= _tests_with("passed", report) | failed


def _tests_with(outcome, report):
    return {test["nodeid"] for test in report["tests"] if test["outcome"] == outcome}
