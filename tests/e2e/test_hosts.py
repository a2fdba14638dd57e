"""pytest inside a host: a program that calls `pytest.main()`.

tests/contract has the plainest cases.
"""

import json
import os
import pty
import signal
import sys
import textwrap

import pytest
from harness import NO_NATIVE_STACKS, ON, PATIENCE, SHORT_EXIT_LIMIT, blamed

LATE_CRASH = "def test_a(): crash_after_python()"
#: The module `app`, with a pool that both the host and the tests can use.
APP_WITH_A_POOL = """
    from concurrent.futures import ThreadPoolExecutor
    pool = ThreadPoolExecutor(1)
"""


def start_host(project, body, **options):
    """Start a program with this body, in which `main(*args)` runs pytest with the plugin on."""
    opening = f"def main(*args, plugins=()): return pytest.main([*{ON}, *args], list(plugins))\n"
    project.suite(opening + textwrap.dedent(body), "host.py")
    return project.launch(sys.executable, "host.py", **options)


def run_host(project, body):
    """Run such a program until it has ended, and its supervisor too, which shares its output."""
    return start_host(project, body).finish()


# The host stays in charge


def test_the_host_gets_its_process_back_as_it_was(project):
    project.suite("""
        def test_the_supervisor_is_no_child_of_ours():
            with pytest.raises(ChildProcessError):
                os.wait()
    """)
    host = """
        def state():
            status = pathlib.Path("/proc/self/status").read_text().splitlines()
            return {
                "pid": os.getpid(),
                "handlers and tracer": [line for line in status if line.startswith(WATCHED)],
                "wrapped": [os._exit, threading.Thread.start, atexit.register],
                "high descriptors": [fd for fd in os.listdir("/proc/self/fd") if int(fd) >= 200],
                "environment": dict(os.environ),
            }
        WATCHED = ("SigCgt", "TracerPid")

        main()  # pytest itself changes a few things for good
        before = state()
        assert before["high descriptors"] == [], before
        assert main() == 0
        assert main() == 0
        assert state() == before, f"{state()} != {before}"
        print("all as before")
        sys.exit(42)
    """
    result = run_host(project, host)
    assert result.out.count("all as before") == 1
    assert result.ending == ("passed", 42)
    assert result.report["supervised"]


def test_pytest_main_returns_the_verdicts_status(project):
    project.suite("""
        @pytest.fixture(scope="session")
        def engine():
            yield
            raise OSError
        @pytest.mark.xfail
        def test_a(engine): pass
    """)
    result = project.python("-c", f"import pytest; raise SystemExit(pytest.main({list(ON)}))")
    assert result.ending == ("teardown-failure", 70)


def test_a_script_that_runs_pytest_as_a_module_runs_once_and_keeps_its_status(project):
    project.suite("def test_a(): pass")
    script = f"""
        import runpy, sys
        print("read", sys.stdin.read())
        sys.argv[1:] = ["-p", "colorsys", *{ON!r}]  # a plain pytest would now be started again
        try:
            runpy.run_module("pytest", run_name="__main__")
        except SystemExit:
            sys.exit(42)
    """
    project.write("script.py", script)
    result = project.python("script.py")
    assert result.ending == ("passed", 42)
    assert result.out.count("read") == 1


def test_reports_that_the_host_deletes_stay_deleted(project):
    project.suite("def test_a(): atexit.register(int)")
    host = """
        import shutil
        main()
        shutil.rmtree("sentinel-reports")
    """
    assert run_host(project, host).status == 0
    assert not project.reports.exists()


def test_a_host_in_a_terminal_is_never_stopped(project):
    project.suite(LATE_CRASH)
    host = """
        import fcntl, termios
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        main()
    """
    master, slave = pty.openpty()
    try:
        running = start_host(project, host, stdin=slave)
        first_event = os.waitid(os.P_PID, running.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
        assert first_event.si_status == signal.SIGSEGV
        assert running.finish().finding["kind"] == "crash"
    finally:
        os.close(master)
        os.close(slave)


# The run's faults are seen


def test_the_report_is_written_before_the_hosts_parent_hears_of_the_crash(project):
    project.suite(LATE_CRASH)
    running = start_host(project, "main()")
    assert running.process.wait(PATIENCE) == -signal.SIGSEGV
    report = json.loads((project.reports / "report.json").read_text())
    assert report["verdict"] == "teardown-failure"
    assert "native" in {stack["kind"] for stack in report["findings"][0]["stacks"]}
    assert running.finish().failure().get("type") == "teardown-failure"


def test_the_crash_of_a_host_that_is_not_traced(project):
    project.suite("def test_a(): atexit.register(segfault)")
    result = run_host(project, f"main({NO_NATIVE_STACKS!r})")
    assert result.finding["signal"] == "SIGSEGV"


def test_the_exit_belongs_to_the_last_run(project):
    project.suite("def test_b(): pass", "test_first.py")
    project.suite(LATE_CRASH)
    host = """
        main("test_first.py")
        main("test_it.py")
    """
    result = run_host(project, host)
    reports = sorted(project.reports.glob("runs/*/report.json"))
    verdicts = [json.loads(path.read_text())["verdict"] for path in reports]
    assert verdicts == ["passed", "teardown-failure"]
    assert result.outcomes == {"test_a": "passed"}


@pytest.mark.parametrize(
    ("source", "kind", "culprit"),
    [
        ("def test_a(): segfault()", "crash", ("test_a", "observed")),
        ("def test_a(): os._exit(0)", "early-exit", ("test_a", "observed")),
        ("@pytest.mark.sentinel_timeout(1)\ndef test_a(): forever()", "hang", None),
    ],
    ids=["crash", "early-exit", "hang"],
)
def test_the_middle_of_a_hosted_run_is_watched_too(project, source, kind, culprit):
    project.suite(source)
    result = run_host(project, "main()")
    assert result.verdict == "aborted"
    assert result.finding["kind"] == kind
    assert blamed(result.finding) == culprit


def test_a_tests_hang_is_seen_when_pytest_outlives_the_main_thread(project):
    project.suite("def test_a(): threading.Thread(target=forever).start()")
    host = f"""
        finishing = threading.Event()
        class Plugin:
            def pytest_sessionfinish(self):
                finishing.set()
                threading.main_thread().join()
        threading.Thread(target=lambda: main({SHORT_EXIT_LIMIT!r}, plugins=[Plugin()])).start()
        finishing.wait()
    """
    assert run_host(project, host).finding["kind"] == "hang"


def test_a_tests_hang_is_seen_in_a_pool_that_the_host_has_used(project):
    project.write("app.py", APP_WITH_A_POOL)
    project.suite("""
        import app
        def test_a(): app.pool.submit(forever)
    """)
    host = f"""
        import app
        app.pool.submit(int).result()
        main({SHORT_EXIT_LIMIT!r})
    """
    assert run_host(project, host).finding["kind"] == "hang"


# The host's own work is not the run's


@pytest.mark.parametrize(
    "work",
    [
        pytest.param("threading.Thread(target=upload).start()", id="thread"),
        pytest.param(
            "threading.Thread(target=upload_from_a_late_thread).start()",
            id="its thread",
            marks=pytest.mark.skipif(
                sys.version_info[:2] == (3, 12), reason="Python may refuse a new thread this late"
            ),
        ),
        pytest.param("app.pool.submit(upload)", id="a pool that a test used"),
        pytest.param(
            "multiprocessing.get_context('fork').Process(target=upload).start()", id="child"
        ),
    ],
)
def test_the_hosts_own_work_is_never_cut_short(project, work):
    project.write("app.py", APP_WITH_A_POOL)
    project.suite("""
        import app
        def test_a(): app.pool.submit(int).result()
    """)
    host = f"""
        import app, multiprocessing
        def upload():
            time.sleep(2)  # longer than the limit
            print("uploaded")
        def upload_from_a_late_thread():
            threading.main_thread().join()
            threading.Thread(target=upload).start()
        main("--sentinel-exit-timeout=0.8")
        {work}
    """
    assert "uploaded" in run_host(project, host).out


def test_what_the_hosts_threads_start_meanwhile_is_no_leak(project):
    app = """
        go = threading.Event()
        done = threading.Event()
    """
    project.suite(app, "app.py")
    project.suite("""
        import app
        def test_a():
            app.go.set()
            app.done.wait()
    """)
    host = """
        import app
        def work():
            app.go.wait()
            app.child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
            threading.Thread(target=forever, daemon=True).start()
            app.done.set()
        threading.Thread(target=work).start()
        main("--threadleak", "--sentinel-reap")
        app.child.communicate()
        sys.exit(app.child.returncode)  # not 0 if it was reaped
    """
    result = run_host(project, host)
    assert result.ending == ("passed", 0)
    assert result.findings == []


@pytest.mark.parametrize(
    ("work", "status"),
    [
        ("segfault()", -signal.SIGSEGV),
        ("os._exit(3)", 3),
        ("os.kill(os.getpid(), signal.SIGTERM)", -signal.SIGTERM),
        ("threading.Thread(target=crash_late).start()", -signal.SIGSEGV),
    ],
    ids=["crash", "exit", "signal", "crash in its thread"],
)
def test_how_the_hosts_own_work_ends_is_no_news_of_the_run(project, work, status):
    project.suite("def test_a(): pass")
    host = f"""
        def crash_late():
            threading.main_thread().join()
            segfault()
        main()
        {work}
    """
    assert run_host(project, host).ending == ("passed", status)
