"""Hangs and deaths in the middle of a run, and what earlier tests leave for later ones."""

import json
import sys

import pytest
from harness import ON, XDIST, blamed
from test_hangs import stacks_show

LIMIT = "@pytest.mark.sentinel_timeout(1)\n"
linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def kinds(result):
    return [(finding["kind"], blamed(finding)) for finding in result.findings]


@pytest.mark.parametrize("args", [(), XDIST], ids=["serial", "xdist"])
def test_a_test_that_holds_the_gil_is_ended(project, args):
    project.suite(f"def test_a(): pass\n{LIMIT}def test_b(): ctypes.PyDLL(None).sleep(999)")
    result = project.run(*args)
    assert (result.ending, result.outcomes["test_b"]) == (("aborted", 70), "failed")
    assert (result.finding["victim"], result.finding["culprit"]) == ("test_it.py::test_b", None)
    assert stacks_show(result.finding, "test_b")


@linux
def test_a_hang_says_who_holds_the_lock(project):
    project.suite(f"""
LOCK, held = threading.RLock(), threading.Event()
def hold(): LOCK.acquire(); held.set(); forever()
def test_a(): threading.Thread(target=hold, name="holder", daemon=True).start(); held.wait()
{LIMIT}def test_b():
    with LOCK: pass
""")
    finding = project.run().finding
    assert "the lock LOCK, which thread 'holder' holds" in finding["summary"]
    assert (blamed(finding), finding["victim"]) == (("test_a", "suspected"), "test_it.py::test_b")


@linux
def test_a_hang_has_the_tasks_and_the_children(project):
    project.suite(f"""
import asyncio
async def stalls(): await asyncio.Event().wait()
{LIMIT}def test_a():
    subprocess.Popen(["sleep", "987"])
    asyncio.run(stalls())
""")
    result = project.run()
    assert stacks_show(result.finding, "stalls")
    assert "(sleep 987) waits for" in result.finding["detail"]
    assert len(result.findings) == 1


def test_an_import_that_hangs(project):
    project.suite("forever()")
    assert "collecting test_it.py" in project.run("--sentinel-test-timeout=4").finding["summary"]


def test_a_slow_test_is_shown_once_and_goes_on(project):
    project.suite("def test_a(): sys.stdin.readline()")
    running = project.start("-s", "--sentinel-slow-after=2")
    running.wait_for_error_output("test_a (test_it.py")
    result = running.finish(b"\n")
    assert (result.ending, result.err.count("so far, in test_it.py::test_a")) == (("passed", 0), 1)


def test_the_deadline_stops_the_run_in_good_order(project):
    project.suite("def test_a(): forever()\ndef test_b(): pass")
    result = project.run("--sentinel-deadline=3", "--junitxml=out.xml")
    assert (result.ending, result.outcomes["test_b"]) == (("interrupted", 70), "not_run")
    assert "--sentinel-deadline" in result.said


def test_the_deadline_accuses_no_worker_of_how_xdist_stops_it(project):
    project.suite("def test_a(): pass\ndef test_b(): forever()")
    result = project.run("--sentinel-deadline=6", *XDIST)
    assert result.ending == ("interrupted", 70)
    assert all(one["kind"] != "killed" and one["phase"] != "thread-join" for one in result.findings)


def test_pytest_timeout_keeps_its_result_and_gains_the_stacks(project):
    project.suite("def test_a(): forever()\ndef test_b(): pass")
    result = project.run("-p", "timeout", "--timeout=1")
    assert (result.ending, kinds(result)) == (("test-failure", 1), [("timeout", None)])
    assert stacks_show(result.findings[0], "test_a")


def test_run_resumes_after_a_hang_and_the_history_counts_it(project):
    project.suite(f"{LIMIT}def test_a(): forever()\ndef test_b(): pass")
    assert project.cli("run", "--retries=0").outcomes == {"test_a": "failed", "test_b": "passed"}
    project.cli("history", "ingest", "sentinel-reports")
    (flaky,) = json.loads(project.cli("history", "flaky", "--json").out)["tests"]
    assert flaky["nodeid"] == "test_it.py::test_a"


@linux
@pytest.mark.parametrize("args", [(), XDIST], ids=["serial", "xdist"])
def test_a_crash_in_a_test_has_its_native_stack_and_its_output(project, args):
    project.suite("def test_a(): print('about to', file=sys.stderr, flush=True); segfault()")
    result = project.run(*args)
    assert "native" in {stack["kind"] for stack in result.finding["stacks"]}
    assert "about to" in result.finding["detail"]
    assert result.err.count("Fatal Python error") == 1
    assert not list(project.reports.rglob("*.trap"))


def test_a_run_that_signals_its_own_group(project):
    project.suite("def test_a(): os.killpg(0, signal.SIGTERM); forever()")
    finding = project.run().finding
    assert ("own process group" in finding["summary"], blamed(finding)) == (
        True,
        ("test_a", "observed"),
    )


def test_a_forked_child_that_runs_on(project):
    project.suite("def test_a(): os.waitpid(os.fork() or sys.exit(), 0)\ndef test_b(): pass")
    result = project.run()
    assert (result.ending, kinds(result)) == (
        ("passed", 0),
        [("process-leak", ("test_a", "observed"))],
    )


@pytest.mark.parametrize(
    ("leave", "suffer", "kind"),
    [
        ("signal.signal(signal.SIGPIPE, signal.SIG_DFL)", "os.write(broken(), b'x')", "killed"),
        ("sys.setrecursionlimit(150)", "deep(200)", "state-leak"),
        ("os.chdir(os.environ['SCRATCH'])", "open('pytest.ini').close()", "state-leak"),
    ],
)
def test_state_that_a_later_test_dies_of(project, leave, suffer, kind):
    project.suite(f"""
        def deep(n): return n and deep(n - 1)
        def broken(): reader, writer = os.pipe(); os.close(reader); return writer
        def test_a(): {leave}
        def test_b(): pass
        def test_c(): {suffer}
    """)
    first = project.run().findings[0]
    assert (first["kind"], blamed(first)[0], first["victim"]) == (
        kind,
        "test_a",
        "test_it.py::test_c",
    )


def test_state_that_is_restored_is_no_finding(project):
    project.suite("""
        @pytest.fixture(scope="module")
        def elsewhere():
            before = os.getcwd(); os.chdir("/"); yield; os.chdir(before)
        def test_a(monkeypatch, tmp_path, capsys): monkeypatch.chdir(tmp_path)
        def test_b(elsewhere): signal.alarm(99); signal.alarm(0)
        def test_c(elsewhere): pass
    """)
    assert project.run("-p", "timeout", "--timeout=99").report["findings"] == []


@linux
def test_open_files_that_keep_growing(project):
    project.suite("@pytest.mark.parametrize('n', range(80))\ndef test_a(n): os.dup(0)")
    assert "Open files keep growing" in project.run().findings[0]["summary"]


@pytest.mark.skipif(sys.version_info < (3, 11), reason="asyncio has no Runner")
@pytest.mark.parametrize("scope", ["function", "session"])
def test_a_task_that_is_left_running(project, scope):
    project.ini("asyncio_mode = auto", f"asyncio_default_test_loop_scope = {scope}")
    project.suite("""
        import asyncio
        async def test_a(): await asyncio.gather(asyncio.sleep(0), asyncio.sleep(0))
        async def test_b(): asyncio.create_task(asyncio.sleep(999))
        async def test_c(): asyncio.create_task(asyncio.sleep(999)).cancel()
    """)
    result = project.run("-p", "asyncio")
    assert (result.ending, kinds(result)) == (
        ("passed", 0),
        [("task-leak", ("test_b", "observed"))],
    )
    assert result.findings[0]["culprit"]["location"] == project.line_of("test_b")


def test_a_child_that_crashes_unnoticed(project):
    project.suite("""
        CRASH = [sys.executable, "-c", "import os; os.abort()"]
        def test_a(): assert subprocess.run(CRASH).returncode
        def test_b(): subprocess.run(CRASH)
    """)
    assert kinds(project.run()) == [("crash", ("test_b", "suspected"))]


def test_a_projects_own_resources(project):
    project.conftest("""
        import builtins
        builtins.HELD = set()
        def pytest_sentinel_resources(): return HELD
        @pytest.fixture(scope="session")
        def database(): HELD.add("db"); yield; HELD.remove("db")
    """)
    project.suite("def test_a(database): pass\ndef test_b(): HELD.add('gpu')\ndef test_c(): pass")
    assert kinds(project.run()) == [("resource-leak", ("test_b", "observed"))]


@pytest.mark.parametrize("check", ["== 0", "!= 0"])
@pytest.mark.parametrize("way", [(), ON], ids=["not named", "named"])
def test_a_nested_run_speaks_only_if_its_test_fails(project, check, way):
    project.suite("def test_inner(): segfault()", "inner/check.py")
    project.suite(f"""
        def test_outer():
            del os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]
            command = [sys.executable, "-m", "pytest", *{way}, "inner/check.py"]
            inner = subprocess.run(command, capture_output=True, text=True)
            assert ("teardown-sentinel:" in inner.stdout) == {bool(way)}
            assert inner.returncode {check}
    """)
    result = project.run()
    assert kinds(result) == [("crash", ("test_inner", "observed"))] * (check == "== 0")
    assert result.status == (check == "== 0")


def test_the_only_test_that_uses_the_library_is_suspected(project):
    project.write(
        "test_it.py",
        """
        import ctypes
        HOOK = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p)(lambda *_: None)
        def arm(): ctypes.CDLL(None).on_exit(HOOK, None)
        def test_a(): pass
        def test_b(): arm()
        """,
    )
    assert blamed(project.run().finding) == ("test_b", "suspected")


def test_an_alarm_that_was_not_due_is_not_blamed(project):
    project.suite("""
        def test_a(): signal.alarm(3600)
        def test_b(): signal.setitimer(signal.ITIMER_REAL, 0.01); forever()
    """)
    assert blamed(project.run().finding) is None


def test_the_resources_hook_is_not_called_among_a_tests_mocks(project):
    project.conftest("def pytest_sentinel_resources(): return os.listdir('.')[:0]")
    project.suite("""
        @pytest.fixture
        def calls(monkeypatch):
            monkeypatch.setattr(os, "listdir", lambda path: seen.append(path) or [])
            yield (seen := [])
        def test_a(calls): assert not calls
    """)
    assert project.run().ending == ("passed", 0)
