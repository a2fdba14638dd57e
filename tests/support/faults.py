"""One run that is killed at a seeded random moment, and what must hold afterwards."""

import contextlib
import json
import random
import re
import time

import psutil
from formats import valid_junit
from harness import XDIST, is_running, wait_until

TESTS = 300  # enough for the journal to switch to its mapped window
VICTIMS = ("child", "worker", "supervisor")


def kill_at_random(project, seed):
    """Returns the verdict that was left."""
    chance, victim = random.Random(seed), VICTIMS[seed % len(VICTIMS)]
    project.suite(f"@pytest.mark.parametrize('n', range({TESTS}))\ndef test_a(n): pass")
    parallel = victim == "worker" or chance.random() < 0.1
    with open(project.scratch / "output", "wb") as output:
        running = project.start("-v", "--junitxml=out.xml", *XDIST * parallel, stdout=output)
    sidecar = project.path / "out.sentinel.xml"
    wait_until(sidecar.exists)
    time.sleep(chance.uniform(0, 2.0 if parallel else 0.8))  # the moment is the experiment
    family = psutil.Process(running.pid).children(recursive=True)
    with contextlib.suppress(psutil.NoSuchProcess):
        if victim == "supervisor":
            running.process.kill()
        elif candidates := [one for one in family if _role(one, running.pid) == victim]:
            chance.choice(candidates).kill()
    status = running.finish().status
    wait_until(lambda: not any(is_running(one.pid) for one in family))

    json.loads((project.reports / "report.json").read_text())
    green = valid_junit(sidecar).find("testcase/failure") is None
    report = project.cli("report").report
    passed = {test["nodeid"] for test in report["tests"] if test["outcome"] == "passed"}
    shown = (project.scratch / "output").read_text()
    reported = set(
        re.findall(r"(test_it\.py::\S+) PASSED", shown)
        + re.findall(r"PASSED (test_it\.py::\S+\])", shown)
    )
    # A test that passed its call and died in its own teardown is kept, as failed.
    kept = passed | {test["nodeid"] for test in report["tests"] if test["outcome"] == "failed"}
    assert reported <= kept
    assert len(kept - passed) <= 1
    if green:
        assert len(passed) == TESTS
        assert status == 0 or victim == "supervisor"
        assert not any(process["signal"] for process in report["attempts"][0]["processes"])
    else:
        assert status != 0
    return report["verdict"]


def _role(process, supervisor):
    if process.ppid() != supervisor:
        return "worker"
    return "witness" if process.num_fds() <= 2 else "child"
