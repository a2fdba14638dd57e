"""No innocent test is named, every printed command works, and a healthy run stays as it was."""

import json

import pytest
from harness import ON, blamed, paste

WORKER = """
import queue
jobs = queue.{}()
def serve():
    while threading.main_thread().is_alive() or not jobs.empty():
        try: jobs.get(timeout=0.05)()
        except queue.Empty: pass
def test_starts(): threading.Thread(target=serve).start()
def test_hands_over(): jobs.put(forever)
def test_last(): pass
"""


@pytest.mark.parametrize(
    ("kind", "culprit"),
    [("Queue", ("test_hands_over", "observed")), ("SimpleQueue", ("test_starts", "suspected"))],
)
def test_work_is_followed_to_the_test_that_handed_it_over(project, kind, culprit):
    project.suite(WORKER.format(kind))
    assert blamed(project.run("--sentinel-exit-timeout=2").finding) == culprit


def test_the_running_test_is_only_the_victim_of_an_earlier_tests_child(project):
    project.suite("""
        def test_a():
            global child
            script = "read x; kill -ABRT $PPID"
            child = subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE)
        def test_b():
            child.stdin.close()
            forever()
    """)
    result = project.run("--sentinel-native-stacks=off")
    assert (result.finding["victim"], blamed(result.finding)) == (
        "test_it.py::test_b",
        ("test_a", "suspected"),
    )
    assert "victim: test_it.py::test_b" in result.said


def test_the_next_command_repeats_the_crash_and_overwrites_nothing(project):
    project.ini("addopts = --junitxml=out.xml")
    project.conftest("def pytest_addoption(parser): parser.addoption('--backend')")
    project.suite("def test_a(): os.environ['ARMED'] = '1'", "test_a.py")
    project.suite("""
        def test_b(pytestconfig):
            if pytestconfig.option.backend == "test_a.py" and "ARMED" in os.environ: segfault()
    """)
    command = project.run("--backend", "test_a.py", "--log-file", "log").finding["command"]
    kept = [project.path / name for name in ("out.xml", "log", "sentinel-reports/report.json")]
    before = [path.stat().st_mtime_ns for path in kept]
    assert paste(project, command).status in (139, -11)
    assert [path.stat().st_mtime_ns for path in kept] == before


def test_a_trial_does_not_see_the_files_of_the_one_before(project):
    project.write("settings.txt", "good")
    project.conftest("""
        def pytest_unconfigure():
            if pathlib.Path("settings.txt").read_text() != "good": atexit.register(os._exit, 9)
    """)
    project.suite("def test_a(): pass\ndef test_b(): pathlib.Path('settings.txt').write_text('')")
    project.run()
    project.write("settings.txt", "good")
    result = project.cli("bisect", "--json", env={"TMPDIR": str(project.scratch)})
    assert json.loads(result.out)["tests"] == ["test_it.py::test_b"]
    assert (project.path / "settings.txt").read_text() == "good"


@pytest.mark.parametrize("folder", ["pytest", "site-packages"])
def test_a_folders_name_does_not_make_its_code_a_librarys(project, folder):
    project.suite("def free(): os.abort()\ndef test_a(): free()", f"{folder}/unit/test_it.py")
    summary = project.run("--sentinel-native-stacks=off").finding["summary"]
    assert f"free ({folder}/unit/test_it.py:2)" in summary


def test_a_library_that_wraps_thread_start_owns_no_thread(project):
    (project.scratch / "tracing.py").write_text(
        "import threading\nstart = threading.Thread.start\n"
        "threading.Thread.start = lambda thread: start(thread)\n"
    )
    project.suite("""
        import concurrent.futures, tracing
        pool = concurrent.futures.ThreadPoolExecutor()
        def test_a(): pool.submit(int).result()
    """)
    result = project.run("--threadleak")
    assert (result.ending, result.findings) == (("passed", 0), [])


def test_a_fault_in_the_probe_is_reported_and_the_gate_stays_on(project):
    project.conftest("def pytest_sentinel_resources(): raise OSError('no driver')")
    project.suite("def test_a(): threading.Thread(target=forever, daemon=True).start()")
    result = project.run("--threadleak")
    assert (result.status, "internal error" in result.said) == (1, True)


def test_an_expected_failure_is_not_called_skipped(project):
    project.suite("@pytest.mark.xfail\ndef test_a(): assert False")
    assert project.run().ending == ("passed", 0)
    assert "(1 xfailed;" in (project.reports / "summary.md").read_text()


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="it has no [tool.pytest]")
def test_a_toml_number(project):
    (project.path / "pytest.ini").unlink()
    project.write("pyproject.toml", "[tool.pytest]\nsentinel_exit_code = 9\n")
    project.suite("def test_a(): atexit.register(os.abort)")
    assert project.run().status == 9


def test_a_script_that_calls_pytest_runs_once_and_keeps_its_status(project):
    project.suite("def test_a(): pass")
    project.write(
        "script.py",
        f"""
        import runpy, sys
        print("read", sys.stdin.read())
        sys.argv[1:] = ["-p", "colorsys", *{ON!r}]
        try: runpy.run_module("pytest", run_name="__main__")
        except SystemExit: sys.exit(42)
        """,
    )
    result = project.python("script.py")
    assert (result.ending, result.out.count("read")) == (("passed", 42), 1)


def test_the_first_user_of_a_singleton_is_only_suspected(project):
    project.suite("""
        import functools
        @functools.cache
        def state():
            made = {}
            atexit.register(lambda: made and segfault())
            return made
        def test_first(): state()
        def test_guilty(): state()["bad"] = True
    """)
    assert blamed(project.run("--sentinel-native-stacks=off").finding)[1] == "suspected"
