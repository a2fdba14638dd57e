"""`diagnose`, `stress` and `run --investigate`, on real processes."""

import json
import os
import signal
import sys

import pytest
from harness import XDIST, paste

from pytest_teardown_sentinel.experiments.lab import Lab
from pytest_teardown_sentinel.finish.latest import worst_report
from pytest_teardown_sentinel.model.stats import runs_to_rule_out, upper_bound

#: cause: (the suite, the culprit, a part of the state)
PLANTED = {
    "order": (
        "RATES = {}\ndef test_it(): assert not RATES\ndef test_b(): RATES['tea'] = 5\n"
        "def test_c(): pass",
        "test_b",
        "RATES['tea']: unset -> 5",
    ),
    "needs-earlier-test": (
        "def test_a(): os.environ['API_TOKEN'] = 'hunter2'\n"
        "def test_it(): assert 'API_TOKEN' in os.environ",
        "test_a",
        "API_TOKEN: unset -> (hidden)",
    ),
    "not-repeatable": ("def test_it(): os.mkdir('out')", None, "file out"),
    "hash-seed": ("def test_it(): assert list({'a', 'b'}) == ['a', 'b']", None, ""),
    "random-seed": (
        "import random\ndef test_it(): assert random.Random().random() < 0.6",
        None,
        "",
    ),
    "clock": (
        "def test_it(): assert time.gmtime().tm_mday != 29 or time.gmtime().tm_mon != 2",
        None,
        "",
    ),
    "timezone": ("def test_it(): assert time.localtime(0).tm_year == 1970", None, ""),
    "file-order": ("def test_it(): assert os.listdir('/') == sorted(os.listdir('/'))", None, ""),
}


def diagnose(project, *args, **options):
    result = project.cli(
        "diagnose", "--json", *args, env={"TMPDIR": str(project.scratch)}, **options
    )
    return json.loads(result.out), result


def tree(project):
    return sorted(project.path.rglob("*"))


@pytest.mark.parametrize("cause", PLANTED)
def test_each_cause_with_a_command_that_fails(project, cause):
    source, culprit, state = PLANTED[cause]
    project.suite(source)
    before = tree(project)
    answer, _ = diagnose(project, "test_it.py::test_it")
    assert (answer["cause"], answer["culprit"]) == (cause, culprit and f"test_it.py::{culprit}")
    assert state in "".join(answer["state"][:1])
    assert tree(project) == before
    assert "FAILED test_it.py::test_it" in paste(project, answer["command"]).out


def test_the_dial_for_races_delays_one_line(project):
    project.suite("""
        def work(stamps):
            stamps.append(time.monotonic())
            stamps.append(time.monotonic())
        def test_it():
            thread = threading.Thread(target=work, args=(stamps := [],))
            thread.start(); thread.join()
            assert stamps[1] - stamps[0] >= 0.02
    """)
    assert project.run("--sentinel-vary=timing=workers,test_it.py:4").status == 0


def test_the_dial_for_a_shared_file_makes_two_tests_overlap(project):
    project.suite("""
        def locked():
            open("lock", "x").close()
            os.remove("lock")
        def test_a(): locked()
        def test_b(): locked()
    """)
    result = project.run(*XDIST, "--sentinel-vary=shared-resource=first,file lock")
    assert result.outcomes == {"test_a": "passed", "test_b": "failed"}


def test_investigate_puts_the_answer_in_the_report_and_keeps_the_status(project):
    project.suite("DIRT = []\ndef test_a(): DIRT.append(1)\ndef test_it(): assert not DIRT")
    result = project.cli("run", "--investigate=55")
    assert result.ending == ("test-failure", 1)
    assert [(d["cause"], d["culprit"]) for d in result.report["diagnoses"]] == [
        ("order", "test_it.py::test_a")
    ]
    assert all(
        "DIRT" in (project.reports / name).read_text() for name in ("summary.md", "report.html")
    )


def test_a_file_that_the_failed_run_left_is_named(project, monkeypatch):
    project.suite("def test_a(): open('stale.lock', 'w').close()", "test_a.py")
    project.suite("def test_it(): assert not os.path.exists('stale.lock')")
    project.run()
    report = worst_report(project.reports)
    attempt = report.attempts[0]
    monkeypatch.chdir(project.path)
    monkeypatch.setenv("PYTHONPATH", str(project.scratch))
    with Lab(None, [], project.reports) as lab:
        assert lab.left_by(attempt) == ["stale.lock"]


def test_ctrl_c_gives_what_it_has(project):
    project.suite("def test_it(): pass")
    command = (sys.executable, "-m", "pytest_teardown_sentinel", "diagnose", "test_it.py::test_it")
    running = project.launch(*command)
    running.wait_for_error_output("not-repeatable")
    os.killpg(running.pid, signal.SIGINT)
    result = running.finish()
    assert (result.status, "could have been missed" in result.said) == (130, True)


@pytest.mark.parametrize("command", ["diagnose", "stress"])
def test_an_unknown_test(project, command):
    project.suite("def test_it(): pass")
    result = project.cli(command, "test_it.py::test_is")
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert "is it test_it.py::test_it?" in result.err


def test_rates():
    assert (runs_to_rule_out(0.05), runs_to_rule_out(0.01)) == (59, 299)
    assert (upper_bound(0, 59), upper_bound(1, 10), upper_bound(3, 3)) == (0.0495, 0.3942, 1)


def test_stress_counts_a_crash_at_exit(project):
    project.suite("def test_a(): pass\ndef test_b(): atexit.register(os.abort)")
    result = project.cli("stress", "test_it.py", "--runs=2", "--json")
    good, bad = json.loads(result.out)["tests"]
    assert (result.status, good["failures"], bad["failures"], bad["runs"]) == (1, 0, 2, 2)
    assert paste(project, bad["distinct"][0]["command"]).status in (134, -6)


def test_stress_takes_the_tests_that_changed(project):
    def git(*args):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        assert project.launch("git", *identity, *args).finish().status == 0

    project.suite("def test_same(): pass\ndef test_edited(): pass")
    for args in (["init", "-q"], ["add", "."], ["commit", "-qmone"]):
        git(*args)
    project.suite("def test_new(): pass\ndef test_same(): pass\ndef test_edited(): assert 1")
    tests = json.loads(project.cli("stress", "--changed=HEAD", "--runs=1", "--json").out)["tests"]
    assert [test["nodeid"][12:] for test in tests] == ["test_new", "test_edited"]
    assert "shallow clone" in project.cli("stress", "--changed=nowhere").err
