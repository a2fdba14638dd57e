"""Time limits, and hangs and deaths in the middle of a run."""

import json
import signal

import pytest
from harness import (
    NO_NATIVE_STACKS,
    XDIST,
    blamed,
    live_functions,
    only,
    serial_and_in_a_worker,
)

# A test's own limit. Its clock starts with the test, so a slow start-up does not count.


@serial_and_in_a_worker
def test_a_test_that_holds_the_gil_is_ended(project, args):
    project.suite("""
        def test_a(): pass
        @pytest.mark.sentinel_timeout(1)
        def test_b(): ctypes.PyDLL(None).sleep(999)
    """)
    result = project.run(*args)
    assert result.ending == ("aborted", 70)
    assert result.outcomes == {"test_a": "passed", "test_b": "failed"}
    assert result.finding["victim"] == "test_it.py::test_b"
    assert result.finding["culprit"] is None
    assert "test_b" in live_functions(result.finding)


def test_a_hang_says_who_holds_the_lock(project):
    project.suite("""
        LOCK = threading.RLock()
        held = threading.Event()
        def hold():
            LOCK.acquire()
            held.set()
            forever()
        def test_a():
            threading.Thread(target=hold, name="holder", daemon=True).start()
            held.wait()
        @pytest.mark.sentinel_timeout(1)
        def test_b():
            with LOCK:
                pass
    """)
    hang = project.run().finding
    assert "the lock LOCK, which thread 'holder' holds" in hang["summary"]
    assert blamed(hang) == ("test_a", "suspected")
    assert hang["victim"] == "test_it.py::test_b"


def test_a_hang_has_the_tasks_and_the_children(project):
    project.suite("""
        import asyncio
        async def stalls():
            await asyncio.Event().wait()
        @pytest.mark.sentinel_timeout(1)
        def test_a():
            subprocess.Popen(["sleep", "987"])
            asyncio.run(stalls())
    """)
    hang = only(project.run().findings)
    assert "stalls" in live_functions(hang)
    assert "(sleep 987) waits for" in hang["detail"]


def test_run_resumes_after_a_hang_and_the_history_counts_it(project):
    project.suite("""
        @pytest.mark.sentinel_timeout(1)
        def test_a(): forever()
        def test_b(): pass
    """)
    result = project.cli("run", "--retries=0", "--", NO_NATIVE_STACKS)
    assert result.outcomes == {"test_a": "failed", "test_b": "passed"}

    project.cli("history", "ingest", "sentinel-reports")
    history = json.loads(project.cli("history", "flaky", "--json").out)
    assert only(history["tests"])["nodeid"] == "test_it.py::test_a"


def test_a_slow_test_is_shown_once_and_goes_on(project):
    project.suite("def test_a(): sys.stdin.readline()")
    running = project.start("-s", "--sentinel-slow-after=1")
    running.wait_for_error_output("test_a (test_it.py")
    result = running.finish(b"\n")
    assert result.ending == ("passed", 0)
    assert result.err.count("so far, in test_it.py::test_a") == 1


# Limits that also count the start-up


def test_an_import_that_hangs(project):
    project.suite("""
        arrived()
        forever()
    """)
    result = project.run_into_limit("--sentinel-test-timeout")
    assert result.ending == ("aborted", 70)
    assert "collecting test_it.py" in result.finding["summary"]


def test_the_deadline_stops_the_run_in_good_order(project):
    project.suite("""
        def test_a():
            arrived()
            forever()
        def test_b():
            pass
    """)
    result = project.run_into_limit("--sentinel-deadline", "--junitxml=out.xml")
    assert result.ending == ("interrupted", 70)
    assert result.outcomes["test_b"] == "not_run"
    assert "--sentinel-deadline" in result.said


@pytest.mark.slow
def test_the_deadline_accuses_no_worker_of_how_xdist_stops_it(project):
    project.suite("""
        def test_a():
            pass
        def test_b():
            arrived()
            forever()
    """)
    result = project.run_into_limit("--sentinel-deadline", *XDIST)
    assert result.ending == ("interrupted", 70)
    assert "killed" not in [finding["kind"] for finding in result.findings]
    assert "thread-join" not in [finding["phase"] for finding in result.findings]


# Limits that others enforce


def test_pytest_timeout_keeps_its_result_and_gains_the_stacks(project):
    project.suite("""
        @pytest.mark.timeout(0.5, func_only=True)
        def test_a(): forever()
        def test_b(): pass
    """)
    result = project.run("-p", "timeout")
    assert result.ending == ("test-failure", 1)
    timeout = only(result.findings)
    assert timeout["kind"] == "timeout"
    assert timeout["culprit"] is None
    assert "test_a" in live_functions(timeout)


def test_pytest_timeout_ends_the_process(project):
    project.suite("""
        @pytest.mark.timeout(0.2, method="thread", func_only=True)
        def test_a(): forever()
        def test_b(): pass
    """)
    result = project.run("-p", "timeout")
    assert result.ending == ("aborted", 1)
    assert result.finding["kind"] == "timeout"
    assert result.finding["victim"] == "test_it.py::test_a"


# Deaths


def test_os_exit_with_status_zero(project):
    project.suite("""
        def test_a(): pass
        def test_b(): os._exit(0)
        def test_c(): assert False
    """)
    result = project.run()
    assert result.ending == ("aborted", 70)
    assert result.outcomes == {"test_a": "passed", "test_b": "failed", "test_c": "not_run"}
    assert result.finding["kind"] == "early-exit"
    assert blamed(result.finding) == ("test_b", "observed")
    assert result.finding["culprit"]["location"] == project.line_of("os._exit")
    assert "Never ran (1): test_it.py::test_c" in result.said


def test_sigkill_is_not_called_out_of_memory_without_evidence(project):
    project.suite("def test_a(): os.kill(os.getpid(), signal.SIGKILL)")
    result = project.run()
    assert result.ending == ("aborted", -signal.SIGKILL)
    assert result.finding["kind"] == "killed"
    assert "memory" not in result.said


def test_a_run_that_signals_its_own_group(project):
    project.suite("""
        def test_a():
            os.killpg(0, signal.SIGTERM)
            forever()
    """)
    death = project.run().finding
    assert "own process group" in death["summary"]
    assert blamed(death) == ("test_a", "observed")


def test_a_forked_child_that_runs_on_as_pytest(project):
    project.suite("""
        def test_a():
            child = os.fork()
            if child == 0:
                sys.exit()  # pytest catches this, and goes on to the next test
            os.waitpid(child, 0)
        def test_b():
            pass
    """)
    result = project.run()
    assert result.ending == ("passed", 0)
    leak = only(result.findings)
    assert leak["kind"] == "process-leak"
    assert blamed(leak) == ("test_a", "observed")


def test_a_child_that_crashes_unnoticed(project):
    project.suite("""
        CRASH = [sys.executable, "-c", "import os; os.abort()"]
        def test_notices(): assert subprocess.run(CRASH).returncode
        def test_ignores(): subprocess.run(CRASH)
    """)
    crash = only(project.run().findings)
    assert crash["kind"] == "crash"
    assert blamed(crash) == ("test_ignores", "suspected")
