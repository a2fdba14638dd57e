"""`bisect` on real processes."""

import json
import os
import shutil
import signal
import sys

import pytest
from harness import XDIST, blamed, is_running, paste, wait_until


def around(source, count=3):
    tests = [f"def test_{n}(): pass\n" for n in range(2 * count)]
    return "".join([*tests[:count], source, "\n", *tests[count:]])


def bisect(project, *args, **options):
    result = project.cli("bisect", "--json", *args, **options)
    return json.loads(result.out), result


def test_a_workers_exit_crash_from_a_report_made_elsewhere(project, tmp_path):
    project.suite(around("def test_guilty(): crash_after_python()"))
    project.run(*XDIST, "--junitxml=out.xml", project.path / "test_it.py")
    elsewhere = shutil.move(project.path, tmp_path / "another checkout")
    project.path, project.reports = elsewhere, elsewhere / "artifact"
    shutil.move(elsewhere / "sentinel-reports", project.reports)
    untouched = [*elsewhere.glob("*.xml"), *elsewhere.glob(".pytest_cache/v/cache/*")]
    before = [path.stat().st_mtime_ns for path in untouched]

    answer, result = bisect(project, "artifact")
    assert (result.status, answer["result"], answer["tests"]) == (
        0,
        "tests",
        ["test_it.py::test_guilty"],
    )
    assert blamed(result.finding) == ("test_guilty", "bisected")
    assert "bisected" in (project.reports / "summary.md").read_text()
    assert result.err.index("python -m pytest") < result.err.index("trial 1:")
    assert [path.stat().st_mtime_ns for path in untouched] == before
    assert not (elsewhere / "sentinel-reports").exists()
    again = paste(project, answer["command"])
    assert ("1 passed" in again.out, again.status in (139, -11)) == (True, True)


def test_a_pair_beside_a_different_crash(project):
    project.suite(
        "def test_opens(): os.environ['OPEN'] = '1'\n"
        "def test_other(): atexit.register(lambda: 'SAFE' in os.environ or os.abort())\n"
        "def test_safe(): os.environ['SAFE'] = '1'\n"
        "def test_closes(): 'OPEN' in os.environ and atexit.register(os._exit, 9)\n"
    )
    project.run()
    answer, _ = bisect(project, "-j2")
    assert answer["tests"] == ["test_it.py::test_opens", "test_it.py::test_closes"]


def test_a_hang(project):
    project.suite(around("def test_guilty(): atexit.register(forever)", 1))
    project.run("--sentinel-exit-timeout=2")
    assert bisect(project, "--hang-timeout=2")[0]["tests"] == ["test_it.py::test_guilty"]


@pytest.mark.parametrize(("file", "files"), [("conftest.py", []), ("test_b.py", ["test_b.py"])])
def test_an_import(project, file, files):
    for name in "abc":
        project.suite("def test_x(): pass", f"test_{name}.py")
    project.suite("atexit.register(os._exit, 9)\ndef test_x(): pass", file)
    project.run()
    answer, _ = bisect(project)
    assert (answer["result"], answer["tests"], answer["files"]) == ("import", [], files)
    assert paste(project, answer["command"]).status == 9


def test_a_polluter_under_random_order(project):
    project.suite(
        around("def test_polluter(): os.environ['DIRTY'] = '1'")
        + "def test_victim(): assert 'DIRTY' not in os.environ"
    )
    project.conftest("""
        def pytest_collection_modifyitems(items):  # another order in every run but the first
            if not first_time(): items.reverse()
    """)
    project.run()
    result = project.cli("bisect")
    assert "This test makes test_it.py::test_victim fail: test_it.py::test_polluter" in result.said
    assert blamed(result.findings[0]) == ("test_polluter", "bisected")


def test_a_test_that_fails_alone_has_no_polluter(project):
    project.suite(around("def test_bad(): assert False"))
    project.run()
    answer, result = bisect(project)
    assert (answer["tests"], result.findings) == (["test_it.py::test_bad"], [])


def test_a_fault_that_never_returns(project):
    project.suite("def test_once(): assert not first_time()")
    project.run()
    answer, result = bisect(project, "--max-runs=2")
    assert (result.status, answer["result"], answer["runs"], answer["command"]) == (
        1,
        "inconclusive",
        2,
        None,
    )


def test_ctrl_c_leaves_no_process_and_the_search_resumes(project):
    project.suite(around("""
def test_guilty(): atexit.register(os._exit, 9)
if not (first_time("1") or first_time("2")) and first_time("3"):
    os.system("setsid sleep 987 & echo $! > $SCRATCH/pid; mv $SCRATCH/pid $SCRATCH/waiting")
    forever()
"""))  # fmt: skip
    project.run()
    running = project.launch(sys.executable, "-m", "pytest_teardown_sentinel", "bisect")
    wait_until((project.scratch / "waiting").exists)
    os.killpg(running.pid, signal.SIGINT)
    assert running.finish().status == 130
    assert not is_running(int((project.scratch / "waiting").read_text()))
    answer, result = bisect(project)
    assert "Resuming after 1 trial" in result.err
    assert answer["tests"] == ["test_it.py::test_guilty"]


@pytest.mark.parametrize(
    ("body", "afterwards", "message"),
    [
        ("pass", "def test_a(): pass", "nothing to bisect"),
        ("crash_after_python()", "def test_renamed(): pass", "no longer exist"),
        ("crash_after_python()", None, "no longer exist"),
        ("crash_after_python()", "import missing", "cannot run the recorded command"),
    ],
)
def test_clear_refusals(project, body, afterwards, message):
    path = project.suite(f"def test_a(): {body}")
    project.run()
    path.write_text(afterwards) if afterwards else path.unlink()
    result = project.cli("bisect")
    assert result.status == 2
    assert message in result.err.splitlines()[-1]
