"""Exits, teardowns and tests that never end, and signals that find them so.

A test here waits for the supervisor to say what it has seen, and never assumes that a healthy
process is quick. `tests/unit/supervisor` has the arithmetic of the limits.
"""

import json
import os
import signal
import sys

import native
import psutil
import pytest
from harness import PATIENCE, XDIST, blamed, both_ways, is_running, wait_until

from pytest_teardown_sentinel.supervisor.deadlines import WAITS_VARIABLE

#: Every exit that is given this limit hangs, a moment after pytest has returned.
SOON = "--sentinel-exit-timeout=2"
NO_EXIT_LIMIT = "--sentinel-exit-timeout=0"
THREAD = "def test_guilty(): threading.Thread(target=forever, name='listener').start()\n"
AROUND = "def test_before(): pass\n{}\ndef test_after(): pass"


def stacks_show(finding, function):
    """Return True if a function is on a stack that was read from the live process."""
    live_stacks = [stack for stack in finding["stacks"] if stack["kind"] != "creation"]
    return any(function in frame["function"] for stack in live_stacks for frame in stack["frames"])


def fixed_waits(**seconds):
    """Return the environment that changes some of the supervisor's `FixedWaits`."""
    return {WAITS_VARIABLE: json.dumps(seconds)}


#: A process counts as stuck before any notice about it, and a busy machine has time for its stacks.
SOON_STUCK = fixed_waits(stuck=1, stacks_at_signal=PATIENCE / 2)


def start_until_stuck(project, *args):
    """Start pytest, and return when the supervisor's own clock has found its exit stuck."""
    running = project.start(NO_EXIT_LIMIT, *args, env=SOON_STUCK)
    running.wait_for_error_output("has not exited")
    return running


def assert_outlives(pid, seconds):
    with pytest.raises(psutil.TimeoutExpired):
        psutil.Process(pid).wait(seconds)
    assert is_running(pid)


HANGS = {
    "unjoined-thread": (THREAD, "observed", "forever"),
    "atexit-handler": ("def test_guilty(): atexit.register(forever)", "observed", "forever"),
    "stuck-pool-job": (
        "from concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor(1)\n"
        "def test_starts_it(): pool.submit(threading.main_thread().name.upper).result()\n"
        "def test_guilty(): pool.submit(forever)",
        "observed",
        "forever",
    ),
    "unjoined-process": (
        "import multiprocessing\n"
        "def test_guilty(): multiprocessing.Process(target=signal.pause).start()",
        "observed",
        "_exit_function",
    ),
    "queue-feeder": (
        "import multiprocessing\nqueue = multiprocessing.Queue()\n"
        "def test_guilty(): queue.put(bytes(2**20))",
        "suspected",
        "_feed",
    ),
}


@pytest.mark.parametrize("mechanism", HANGS)
def test_each_mechanism(project, mechanism):
    source, basis, function = HANGS[mechanism]
    project.suite(AROUND.format(source))
    result = project.run(SOON)  # it returns, so no descendant still holds the output
    assert result.ending == ("teardown-failure", 70)
    hang = result.finding
    assert hang["kind"] == "hang"
    assert hang["mechanism"] == mechanism
    assert blamed(hang) == ("test_guilty", basis)
    assert stacks_show(hang, function)
    assert all(advice["action"] == "fix" for advice in result.report["markers"])


@both_ways
def test_python_stacks_need_no_tool(project, way):
    project.suite(AROUND.format(THREAD))
    result = project.run(SOON, "--sentinel-native-stacks=off", "--sentinel-exit-code=keep", way=way)
    assert result.status == 70
    assert stacks_show(result.finding, "_shutdown")


def test_a_native_destructor(project, library):
    project.suite(AROUND.format(f"def test_guilty(): ctypes.CDLL('{library}').arm({native.HANG})"))
    hang = project.run(SOON).finding
    assert hang["phase"] == "native-exit"
    assert blamed(hang) == ("test_guilty", "suspected")
    assert "Link::drain()" in hang["summary"]


@pytest.mark.parametrize("tools", ["auto", "off"])
@pytest.mark.skipif("t" in getattr(sys, "abiflags", ""), reason="this Python has no GIL")
def test_a_thread_that_holds_the_gil(project, library, tools):
    project.suite(f"""
        go, hold = threading.Event(), ctypes.PyDLL('{library}').hold
        def grab(): go.wait(); hold(os.pipe()[0])
        def test_guilty(): threading.Thread(target=grab, daemon=True).start()
        def spin():
            go.set()
            while True: time.sleep(0.001)
        atexit.register(spin)
    """)
    hang = project.run(SOON, f"--sentinel-native-stacks={tools}").finding
    assert stacks_show(hang, "grab")
    if tools == "auto":
        assert hang["mechanism"] == "gil-holder"
        assert blamed(hang) == ("test_guilty", "observed")


@pytest.mark.slow
def test_a_worker_is_ended_when_xdist_would_have_killed_it(project):
    project.suite(AROUND.format(THREAD))
    result = project.run(*XDIST)
    assert result.ending == ("teardown-failure", 70)
    assert "hung for 10 s" in result.finding["summary"]
    assert blamed(result.finding) == ("test_guilty", "observed")
    assert stacks_show(result.finding, "_shutdown")


def test_a_worker_that_waits_for_the_others_is_not_hung(project):
    project.suite("""
        import psutil
        told = pathlib.Path(os.environ["SCRATCH"], "pid")
        def test_quick(): told.symlink_to(str(os.getpid()))
        def test_slow():
            while not told.is_symlink(): time.sleep(0.01)
            time.sleep(4)
            assert psutil.Process(int(os.readlink(told))).status() != psutil.STATUS_ZOMBIE
    """)
    result = project.run(*XDIST, SOON)
    assert result.outcomes == {"test_quick": "passed", "test_slow": "passed"}


@pytest.mark.parametrize(
    ("source", "conftest", "verdict", "fixture"),
    [
        ("def test_a(engine): pass", "session", "teardown-failure", "engine"),
        ("def test_a(engine): pass\ndef test_b(): pass", "function", "aborted", "engine"),
        ("def test_a(): pass", "hook", "teardown-failure", None),
    ],
)
def test_the_teardown_timeout(project, source, conftest, verdict, fixture):
    project.suite(source)
    stuck_fixture = f"@pytest.fixture(scope='{conftest}')\ndef engine(): yield; forever()"
    project.conftest(stuck_fixture if fixture else "def pytest_sessionfinish(): forever()")
    result = project.run("--sentinel-teardown-timeout=2")
    assert result.ending == (verdict, 70)
    culprit = result.finding["culprit"]
    assert culprit["nodeid"] is None
    assert culprit["fixture"] == fixture
    assert culprit["location"] == project.line_of("forever", "conftest.py")


@pytest.mark.parametrize(
    ("limit_name", "source"),
    [
        ("test", "@pytest.mark.sentinel_timeout(2)\ndef test_a(): forever()"),
        ("teardown", "@pytest.fixture\ndef f(): yield; forever()\ndef test_a(f): pass"),
        ("exit", "def test_a(): atexit.register(forever)"),
    ],
)
def test_the_journal_names_the_limit_that_ran_out(project, limit_name, source):
    project.suite(source)
    project.run(SOON, "--sentinel-teardown-timeout=2", "--sentinel-native-stacks=off")
    (journal,) = project.reports.glob("runs/*/supervisor.jsonl")
    events = [json.loads(line) for line in journal.read_text().splitlines() if line]
    (hang,) = [event for event in events if event["e"] == "hang"]
    assert hang["limit_name"] == limit_name


def test_the_limits_work_even_if_no_report_can_be_written(project):
    project.suite("@pytest.mark.sentinel_timeout(1)\ndef test_a(): forever()")
    (project.scratch / "junitparser.py").write_text("raise ImportError('broken install')")
    result = project.run("--sentinel-native-stacks=off")
    assert result.status == -signal.SIGKILL
    assert "broken install" in result.err


def test_the_live_line_and_a_slow_exit_that_passes(project):
    project.suite(
        "def test_guilty(): threading.Thread(target=sys.stdin.read, name='reader').start()"
    )
    running = project.start("-s", NO_EXIT_LIMIT)
    running.wait_for_error_output("waiting for thread 'reader', from test_it.py::test_guilty")
    result = running.finish(b"")
    assert result.ending == ("passed", 0)
    assert result.err.count("teardown-sentinel") == 1


@pytest.mark.parametrize(
    ("send", "number", "tools", "status"),
    [
        (os.kill, signal.SIGTERM, "auto", -signal.SIGTERM),
        (os.killpg, signal.SIGTERM, "auto", -signal.SIGTERM),
        (os.killpg, signal.SIGTERM, "off", -signal.SIGTERM),
        (os.killpg, signal.SIGINT, "auto", 70),
    ],
)
def test_a_signal_into_a_hang(project, send, number, tools, status):
    project.suite(THREAD)
    running = start_until_stuck(project, f"--sentinel-native-stacks={tools}")
    send(running.pid, number)
    result = running.finish()
    assert result.ending == ("teardown-failure", status)
    assert blamed(result.finding) == ("test_guilty", "observed")
    assert stacks_show(result.finding, "forever")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_the_group_finds_the_hang(project, number):
    project.suite("def test_a(): ready(); time.sleep(999)")
    running = project.start("--sentinel-slow-after=2", env=SOON_STUCK)
    running.wait_ready()
    # A stack with the test in it proves nothing: a notice about a slow start may show one too.
    running.wait_for_error_output("test_it.py::test_a. Still waiting")
    os.killpg(running.pid, number)
    result = running.finish()
    assert result.report["verdict"] == "interrupted"
    assert result.outcomes == {"test_a": "failed"}
    assert stacks_show(result.finding, "test_a")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("mechanism", ["unjoined-thread", "unjoined-process"])
def test_a_signal_that_ends_the_hang_before_the_supervisor_can_look(project, mechanism, number):
    source, basis, function = HANGS[mechanism]
    project.suite(f"{source}\ndef test_after(): ready()")
    running = start_until_stuck(project, "--sentinel-native-stacks=off")
    child = running.wait_ready()
    os.kill(running.pid, signal.SIGSTOP)
    wait_until(lambda: psutil.Process(running.pid).status() == psutil.STATUS_STOPPED)
    os.killpg(running.pid, number)
    wait_until(lambda: not is_running(child))
    os.kill(running.pid, signal.SIGCONT)
    hang = running.finish().finding
    assert hang["mechanism"] == mechanism
    assert blamed(hang) == ("test_guilty", basis)
    if number == signal.SIGTERM:  # only that makes the process dump its stacks as it dies
        assert stacks_show(hang, function)


@pytest.mark.parametrize("traced", [True, False])
def test_stopping_a_process_for_its_stacks_does_not_swallow_ctrl_c(project, traced):
    project.suite(
        """
        for _ in range(8): threading.Thread(target=forever, daemon=True).start()
        print(flush=True)
        forever()
        """,
        "stuck.py",
    )
    project.suite(
        f"""
        import psutil
        from pytest_teardown_sentinel.supervisor.linux import ptrace
        # On one core and as a batch job, it cannot take its signal before we go on to stop it.
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        stuck = subprocess.Popen([sys.executable, "stuck.py"], stdout=subprocess.PIPE)
        stuck.stdout.readline()
        while psutil.Process(stuck.pid).status() != "sleeping": time.sleep(0.01)
        os.sched_setscheduler(stuck.pid, os.SCHED_BATCH, os.sched_param(0))
        assert not {traced} or ptrace.attach(stuck.pid)
        stuck.send_signal(signal.SIGINT)
        with ptrace.stopped_and_untraced(stuck.pid, {{}}): pass
        print(stuck.wait())
        """,
        "freeze.py",
    )
    assert int(project.python("freeze.py").out) == -signal.SIGINT


def test_a_signal_right_after_the_last_test_only_interrupts(project):
    project.suite("def test_a(): atexit.register(forever); atexit.register(ready)")
    running = project.start(NO_EXIT_LIMIT, env=fixed_waits(stuck=2 * PATIENCE))
    running.wait_ready()
    os.kill(running.pid, signal.SIGTERM)
    assert running.finish().ending == ("interrupted", -signal.SIGTERM)


@pytest.mark.parametrize("whole_group", [True, False])
def test_stopped_time_does_not_count(project, whole_group):
    target = "0" if whole_group else "os.getpid()"
    project.suite(f"""
        def stop(): ready(); os.kill({target}, signal.SIGSTOP); forever()
        def test_a(): atexit.register(stop)
    """)
    running = project.start(SOON)
    child = psutil.Process(running.wait_ready())
    wait_until(lambda: child.status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP))
    assert_outlives(child.pid, 3)
    os.killpg(running.pid, signal.SIGCONT)
    result = running.finish()
    assert result.ending == ("teardown-failure", 70)
    assert stacks_show(result.finding, "forever")  # it was allowed to go on


@pytest.mark.parametrize(
    "source",
    [
        "def test_a(): atexit.register(debug)",
        "@pytest.fixture(scope='session')\ndef f(): yield; debug()\ndef test_a(f): pass",
    ],
    ids=["at exit", "in a teardown"],
)
@pytest.mark.slow
def test_no_deadline_in_a_debugger(project, source):
    project.suite("def debug():\n    ready(); pdb.set_trace(); forever()\nimport pdb\n" + source)
    running = project.start("-s", "--sentinel-exit-timeout=3", "--sentinel-teardown-timeout=3")
    assert_outlives(running.wait_ready(), 5)
    result = running.finish(b"c\n")
    assert result.ending == ("teardown-failure", 70)
    assert stacks_show(result.finding, "forever")  # the limit counts again after the prompt


def test_a_step_with_no_limit_is_shown_and_left_to_run(project):
    project.suite("""
        def wait_here(): sys.stdin.read()
        @pytest.fixture(scope='session')
        def f(): yield; wait_here()
        def test_a(f): pass
    """)
    running = project.start("-s", env=fixed_waits(step_notice=1))
    running.wait_for_error_output("wait_here")
    result = running.finish(b"")
    assert "teardown of session fixture 'f'" in result.err
    assert result.ending == ("passed", 0)


def test_a_busy_hang_is_ended_too(project):
    project.suite("""
        def poll():
            while subprocess.call("false"): pass
        def test_guilty(): atexit.register(poll)
    """)
    assert project.run(SOON).ending == ("teardown-failure", 70)
