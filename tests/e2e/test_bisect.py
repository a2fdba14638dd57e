"""`bisect` on real processes. tests/unit/experiments plays its search against many more faults."""

import json
import os
import shutil
import signal
import textwrap

import pytest
from harness import NO_NATIVE_STACKS, XDIST, blamed, is_running, paste, wait_until
from searches import run_search, start_search

from pytest_teardown_sentinel import load_report
from pytest_teardown_sentinel.experiments.target import target_of_finding


def among_innocents(source, count=3):
    """Return a suite with `count` passing tests before `source`, and as many after it."""
    before = [f"def test_before_{number}(): pass" for number in range(count)]
    after = [f"def test_after_{number}(): pass" for number in range(count)]
    return "\n".join([*before, textwrap.dedent(source), *after, ""])


def bisect(project, *args):
    """Return the answer of `bisect --json`, and the command's result."""
    result = run_search(project, "bisect", "--json", *args)
    return json.loads(result.out), result


def modification_times(paths):
    return {path: path.stat().st_mtime_ns for path in paths}


@pytest.mark.slow
def test_a_workers_exit_crash_from_a_report_made_elsewhere(project, tmp_path):
    project.suite(among_innocents("def test_guilty(): crash_after_python()"))
    project.run(*XDIST, "--junitxml=out.xml", project.path / "test_it.py")
    project.path = shutil.move(project.path, tmp_path / "another checkout")
    project.reports = shutil.move(project.path / "sentinel-reports", project.path / "artifact")
    outputs = [project.path / "out.xml", project.path / "out.sentinel.xml"]
    outputs += project.path.glob(".pytest_cache/v/cache/*")
    times_before = modification_times(outputs)

    answer, result = bisect(project, "artifact")

    assert result.status == 0
    assert answer["result"] == "tests"
    assert answer["tests"] == ["test_it.py::test_guilty"]
    assert blamed(result.finding) == ("test_guilty", "bisected")
    assert "culprit" in (project.reports / "summary.md").read_text().lower()
    assert result.err.index("python -m pytest") < result.err.index("  ... ")
    assert modification_times(outputs) == times_before
    assert not (project.path / "sentinel-reports").exists()

    pasted = paste(project, answer["command"])
    assert "1 passed" in pasted.out
    assert pasted.status in (128 + signal.SIGSEGV, -signal.SIGSEGV)


@pytest.mark.slow
def test_a_pair_beside_a_different_crash(project):
    project.suite("""
        def abort_unless_safe():
            if "SAFE" not in os.environ: os.abort()
        def test_opens(): os.environ["OPEN"] = "1"
        def test_other(): atexit.register(abort_unless_safe)
        def test_safe(): os.environ["SAFE"] = "1"
        def test_closes():
            if "OPEN" in os.environ: atexit.register(os._exit, 9)
    """)
    project.run()
    answer, _ = bisect(project, "-j2")
    assert answer["tests"] == ["test_it.py::test_opens", "test_it.py::test_closes"]


@pytest.mark.slow
def test_a_hang(project):
    project.suite(among_innocents("def test_guilty(): atexit.register(forever)", count=1))
    project.run("--sentinel-exit-timeout=2")
    answer, _ = bisect(project, "--hang-timeout=2")
    assert answer["tests"] == ["test_it.py::test_guilty"]


def test_an_import_that_hangs_is_tried_by_its_test_file_and_not_in_a_fork(project):
    project.suite("arrived()\nforever()", "models.py")
    project.suite("import models")
    result = project.run_into_limit("--sentinel-test-timeout", NO_NATIVE_STACKS)
    report = load_report(result.folder)
    target = target_of_finding(report, report.errors[0])
    assert target.files == ["test_it.py"]
    assert not target.shows_in_a_fork


def test_a_hang_that_was_interrupted_is_searched(project):
    project.suite("def test_a(): forever()")
    waits = {"TEARDOWN_SENTINEL_WAITS": json.dumps({"stuck": 0.5})}
    running = project.start(NO_NATIVE_STACKS, "--sentinel-slow-after=2", env=waits)
    running.wait_for_error_output("Still waiting")
    os.kill(running.pid, signal.SIGTERM)
    assert running.finish().verdict == "interrupted"
    answer, _ = bisect(project, "--hang-timeout=1", "--max-runs=1")
    assert answer["victim"] == "test_it.py::test_a"


@pytest.mark.slow
@pytest.mark.parametrize(("guilty", "files"), [("conftest.py", []), ("test_b.py", ["test_b.py"])])
def test_an_import(project, guilty, files):
    for name in ("test_a.py", "test_b.py", "test_c.py"):
        project.suite("def test_x(): pass", name)
    project.suite("atexit.register(os._exit, 9)\ndef test_x(): pass", guilty)
    project.run()
    answer, _ = bisect(project)
    assert answer["result"] == "import"
    assert answer["tests"] == []
    assert answer["files"] == files
    assert paste(project, answer["command"]).status == 9


@pytest.mark.slow
@pytest.mark.essential
def test_a_polluter_under_random_order(project):
    earlier_tests = among_innocents("def test_polluter(): os.environ['DIRTY'] = '1'")
    project.suite(earlier_tests + "def test_victim(): assert 'DIRTY' not in os.environ")
    project.conftest("""
        def pytest_collection_modifyitems(items):  # another order in every run but the first
            if not first_time(): items.reverse()
    """)
    project.run()
    result = run_search(project, "bisect")
    assert "This test makes test_it.py::test_victim fail: test_it.py::test_polluter" in result.said
    assert blamed(result.finding_of_kind("order-dependence")) == ("test_polluter", "bisected")


def test_a_test_that_fails_alone_has_no_polluter(project):
    project.suite(among_innocents("def test_bad(): assert False"))
    project.run()
    answer, result = bisect(project)
    assert answer["tests"] == ["test_it.py::test_bad"]
    assert result.findings == []


def test_a_fault_that_never_returns(project):
    project.suite("def test_once(): assert not first_time()")
    project.run()
    answer, result = bisect(project, "--max-runs=2")
    assert result.status == 1
    assert answer["result"] == "inconclusive"
    assert answer["runs"] == 2
    assert answer["command"] is None


@pytest.mark.slow
def test_ctrl_c_leaves_no_process_and_the_search_resumes(project):
    project.suite(among_innocents("def test_guilty(): atexit.register(os._exit, 9)"))
    project.conftest("""
        def pytest_collection_finish():
            if first_time("the run") or first_time("trial 1"):
                return
            if first_time("trial 2"):
                os.system("setsid sleep 987 & echo $! > $SCRATCH/new; mv $SCRATCH/new $SCRATCH/pid")
                forever()
    """)
    project.run()
    daemon_pid = project.scratch / "pid"
    running = start_search(project, "bisect")
    wait_until(daemon_pid.exists)

    os.killpg(running.pid, signal.SIGINT)
    assert running.finish().status == 130
    assert not is_running(int(daemon_pid.read_text()))

    answer, result = bisect(project)
    assert "Resuming after 1 trial" in result.err
    assert answer["tests"] == ["test_it.py::test_guilty"]


def refusal(project):
    """Return the message with which `bisect` refuses to search."""
    result = project.cli("bisect")
    assert result.status == 2
    return result.err.splitlines()[-1]


def test_a_green_run_is_refused(project):
    project.suite("def test_a(): pass")
    project.run()
    assert "nothing to bisect" in refusal(project)


@pytest.mark.slow
def test_a_run_that_cannot_be_repeated_is_refused(project):
    path = project.suite("def test_a(): crash_after_python()")
    project.run()

    path.write_text("def test_renamed(): pass")
    assert "no longer exist" in refusal(project)

    path.write_text("import missing")
    assert "cannot run the recorded command" in refusal(project)

    path.unlink()
    assert "no longer exist" in refusal(project)
