"""Nobody may notice the supervisor or the probe: not the user, the shell or a test."""

import json
import os
import pty
import resource
import signal
import sys
from pathlib import Path

import psutil
import pytest
from harness import ON, PATIENCE, PYTEST, becomes_readable, both_ways, is_running, only, wait_until

to_the_supervisor_or_its_group = pytest.mark.parametrize("send", [os.kill, os.killpg])
#: A suite that waits for a line of input. It needs `-s`.
WAITS_FOR_INPUT = """
    def test_a():
        ready()
        sys.stdin.readline()
"""


def start_pytest_after(project, preparation, *args, **options):
    """Start a Python that runs this code and then replaces itself with pytest, as a shell would."""
    become_pytest = "os.execv(sys.executable, [sys.executable, '-m', 'pytest', *sys.argv[1:]])"
    program = "\n".join(["import fcntl, os, signal, sys, termios", *preparation, become_pytest])
    return project.launch(sys.executable, "-c", program, *args, **options)


class Terminal:
    """A pseudo-terminal with pytest in its foreground."""

    def __init__(self, project, *args):
        self._master, slave = pty.openpty()
        self._unread = b""
        take_the_terminal = ["fcntl.ioctl(0, termios.TIOCSCTTY, 0)"]
        self.running = start_pytest_after(
            project, take_the_terminal, *args, stdin=slave, stdout=slave, stderr=slave
        )
        os.close(slave)

    def type(self, keys):
        os.write(self._master, keys)

    def press_ctrl_c(self):
        self.type(b"\x03")

    def expect(self, text):
        """Wait until the screen shows this text, after the one that was last expected."""
        while text not in self._unread:
            assert becomes_readable(self._master), f"never showed {text}: {self._unread}"
            self._unread += os.read(self._master, 4096)
        self._unread = self._unread.partition(text)[2]

    def finish(self):
        """Wait for our section and for the end of the run, and return the result."""
        self.expect(b"teardown-sentinel:")
        result = self.running.finish()
        os.close(self._master)
        return result


def write_signal_counter(project, name):
    """Write a test that passes if it gets the named signal exactly once before SIGUSR2.

    It calls `ready()` at its start and after each such signal. Send SIGUSR2 last and to the
    supervisor alone, so that it arrives after any duplicate that the supervisor passes on.
    """
    project.suite(f"""
        def test_a():
            wanted = {{signal.{name}, signal.SIGUSR2}}
            signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
            ready()
            count = 0
            while signal.sigwait(wanted) != signal.SIGUSR2:
                count += 1
                ready()
            assert count == 1
    """)


# The terminal and signals


@both_ways
def test_ctrl_c_interrupts_and_fixtures_are_torn_down(project, way):
    project.suite("""
        @pytest.fixture(scope="session")
        def engine():
            yield
            pathlib.Path("stopped").touch()
        def test_a(engine):
            ready()
            while True:
                time.sleep(0.05)  # a signal just before a sleep does not cut it short
    """)
    terminal = Terminal(project, *way)
    terminal.running.wait_ready()
    terminal.press_ctrl_c()
    result = terminal.finish()
    assert result.ending == ("interrupted", 2)
    assert result.outcomes == {"test_a": "not_run"}
    assert (project.path / "stopped").exists()


@both_ways
def test_ctrl_c_arrives_once(project, way):
    write_signal_counter(project, "SIGINT")
    terminal = Terminal(project, *way)
    terminal.running.wait_ready()
    terminal.press_ctrl_c()
    terminal.running.wait_ready()
    os.kill(terminal.running.pid, signal.SIGUSR2)
    assert terminal.finish().ending == ("passed", 0)


@both_ways
@to_the_supervisor_or_its_group
def test_a_signal_arrives_once_however_it_is_sent(project, way, send):
    write_signal_counter(project, "SIGHUP")
    running = project.start(way=way)
    running.wait_ready()
    send(running.pid, signal.SIGHUP)
    running.wait_ready()
    os.kill(running.pid, signal.SIGUSR2)
    assert running.finish().ending == ("passed", 0)


@both_ways
def test_pdb_has_the_terminal(project, way):
    project.suite("""
        def test_a():
            answer = 41
            assert False
    """)
    terminal = Terminal(project, *way, "--pdb")
    terminal.expect(b"(Pdb)")
    terminal.type(b"p answer + 1\n")
    terminal.expect(b"42")
    terminal.type(b"c\n")
    assert terminal.finish().ending == ("test-failure", 1)


@both_ways
@to_the_supervisor_or_its_group
def test_sigterm_is_passed_on_as_sigterm(project, way, send):
    project.suite("""
        def test_a():
            pass
        def test_b():
            ready()
            forever()
    """)
    running = project.start(way=way)
    running.wait_ready()
    send(running.pid, signal.SIGTERM)
    result = running.finish()
    assert result.ending == ("interrupted", -signal.SIGTERM)
    assert result.outcomes == {"test_a": "passed", "test_b": "not_run"}
    assert "test_b" in result.failure().text


@both_ways
def test_killing_the_supervisor_kills_pytest_and_report_recovers_the_results(project, way):
    project.suite("""
        def test_a():
            pass
        def test_b():
            ready()
            forever()
    """)
    running = project.start("--junitxml=out.xml", way=way)
    running.wait_ready()
    family = psutil.Process(running.pid).children(recursive=True)
    assert json.loads(project.cli("report", "--json").out)["verdict"] == "incomplete"

    os.kill(running.pid, signal.SIGKILL)
    result = running.finish()
    wait_until(lambda: not any(is_running(process.pid) for process in family))
    assert result.failure(project.path / "out.sentinel.xml").get("type") == "incomplete"

    recovered = project.cli("report")
    assert recovered.ending == ("aborted", 0)
    assert recovered.outcomes["test_a"] == "passed"
    assert "test_a" in (project.path / "out.xml").read_text()


@both_ways
def test_stop_and_continue(project, way):
    project.suite(WAITS_FOR_INPUT)
    running = project.start("-s", way=way)
    child = psutil.Process(running.wait_ready())
    os.killpg(running.pid, signal.SIGSTOP)
    wait_until(lambda: child.status() == psutil.STATUS_STOPPED)
    os.killpg(running.pid, signal.SIGCONT)
    assert running.finish(b"\n").ending == ("passed", 0)


@both_ways
def test_an_ignored_sigchld_and_a_signal_mask_are_inherited(project, way):
    """With SIGCHLD ignored, a careless supervisor would also lose its child's status."""
    project.suite("""
        def test_a():
            assert signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN
            assert signal.pthread_sigmask(signal.SIG_BLOCK, []) == {signal.SIGUSR1}
            os._exit(17)
    """)
    preparation = [
        "signal.signal(signal.SIGCHLD, signal.SIG_IGN)",
        "signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGUSR1])",
    ]
    result = start_pytest_after(project, preparation, *way).finish()
    assert result.ending == ("aborted", 17)


# What the shell sees


def test_the_core_file_is_the_childs(project):
    if Path("/proc/sys/kernel/core_pattern").read_text().strip() != "core":
        pytest.skip("core files do not go to the working directory here")
    _, hard_limit = resource.getrlimit(resource.RLIMIT_CORE)
    if hard_limit != resource.RLIM_INFINITY:
        pytest.skip("the size of core files is limited here")
    project.suite("""
        def test_a():
            only_in_this_process = b"crashed" + b"-here"[:9] * 3
            segfault()
    """)
    with_core_files = ("sh", "-c", 'ulimit -c unlimited; exec "$@"', "sh")
    result = project.launch(*with_core_files, *PYTEST, *ON).finish()
    assert result.status == -signal.SIGSEGV
    core = only(list(project.path.glob("core*")))
    mentions = core.read_bytes().count(b"crashed-here-here-here")
    core.unlink()  # it is large
    assert mentions > 0


def run_into_a_closed_pipe(project, way):
    """Run pytest as `pytest | head -1` would, and return its status and its standard error."""
    running = project.start("-s", way=way)
    running.wait_ready()
    running.process.stdout.close()
    running.process.stdin.close()
    status = running.process.wait(PATIENCE)
    return status, running.process.stderr.read()


def test_a_closed_pipe_adds_no_traceback(project):
    project.suite(WAITS_FOR_INPUT)
    plain_status, plain_errors = run_into_a_closed_pipe(project, way=())
    status, errors = run_into_a_closed_pipe(project, way=ON)
    assert errors == plain_errors
    assert status == plain_status


# What a test may do


def test_a_test_that_forks_is_recorded_once(project):
    project.suite("""
        def test_a():
            child = os.fork()
            if child:
                os.waitpid(child, 0)
            else:  # it carries on as a second pytest, in which test_b fails
                os.environ["CHILD"] = "1"
        def test_b():
            assert "CHILD" not in os.environ
    """)
    result = project.run("-Wignore")
    assert result.ending == ("passed", 0)
    assert result.out.count("teardown-sentinel:") == 1


def test_a_test_that_closes_descriptors_gets_none_of_our_text(project):
    project.suite("""
        kept = []
        def test_a():
            os.closerange(3, 1024)
            for number in range(20):
                kept.append(open(f"own{number}", "w"))
        def test_b():
            pass
    """)
    result = project.run("-s", "-p", "no:faulthandler", "-p", "no:logging")
    assert result.ending == ("passed", 0)
    assert {path.read_text() for path in project.path.glob("own*")} == {""}


def test_a_test_that_uses_up_descriptors_loses_no_result(project):
    project.suite("""
        import resource
        @pytest.fixture
        def none_left():
            soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (0, hard))
            yield
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
        def test_a(none_left): pass
        def test_b(): pass
    """)
    result = project.run("-s")
    assert result.ending == ("passed", 0)
    assert result.counts == {"passed": 2}


def test_tests_that_mock_the_world(project):
    project.suite("""
        from unittest import mock
        import freezegun

        @pytest.fixture
        def mocked():
            names = "os.open os.write os.kill os.listdir builtins.open json.dumps"
            mocks = [mock.patch(name).start() for name in names.split()]
            mock.patch("os.getpid").start()  # this one may be called
            yield
            mock.patch.stopall()
            for function in mocks:
                function.assert_not_called()

        @pytest.fixture
        def frozen():
            with freezegun.freeze_time("1999-01-01"):
                yield

        def test_mock(mocked): pass
        def test_time(frozen): pass
        def test_files(fs): os.chdir("/")
        def test_dies(fs, frozen):
            os.environ.clear()
            segfault()
    """)
    result = project.run("-p", "fakefs")
    assert result.outcomes == {
        "test_mock": "passed",
        "test_time": "passed",
        "test_files": "passed",
        "test_dies": "failed",
    }
    assert result.finding["phase"] == "call"


def test_our_stand_in_for_os_exit_acts_like_the_real_one(project):
    """Unlike a Python function, a builtin does not become a method. It can also be pickled."""
    project.suite("""
        import multiprocessing
        class Holder:
            leave = os._exit
        def test_a():
            child = multiprocessing.get_context("spawn").Process(target=Holder().leave, args=(7,))
            child.start()
            child.join()
            assert child.exitcode == 7
    """)
    assert project.run().ending == ("passed", 0)


def test_our_stand_in_for_atexit_acts_like_the_real_one(project):
    project.suite("""
        def test_a():
            assert atexit.register(segfault) is segfault
            atexit.unregister(segfault)
            atexit.register(print, "bye", end="!")
            with pytest.raises(TypeError):
                atexit.register(None)
    """)
    result = project.run()
    assert result.ending == ("passed", 0)
    assert "bye!" in result.out


def test_orphans_are_reaped_as_init_would(project):
    project.suite("""
        def test_a():
            pid = int(subprocess.check_output("true & echo $!", shell=True))
            while os.path.exists(f"/proc/{pid}"):
                time.sleep(0.01)
    """)
    assert project.run().ending == ("passed", 0)


@both_ways
def test_a_conftest_that_execs_pytest_again(project, way):
    project.suite("def test_a(): pass")
    project.conftest("""
        if first_time():
            os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
    """)
    result = project.run("-s", way=way)
    assert result.ending == ("passed", 0)
    assert result.outcomes == {"test_a": "passed"}


def test_what_a_signal_handler_raises_is_never_swallowed(project):
    """The probe wraps `Future()`, so the alarm often strikes inside our code."""
    project.suite("""
        from concurrent.futures import Future
        def expire(*_):
            raise TimeoutError
        def alarm_is_armed():
            return signal.getitimer(signal.ITIMER_REAL)[0] > 0
        def make_futures():  # on Python 3.13, a `with` misses what is raised as its loop turns
            while alarm_is_armed():
                Future()
        @pytest.mark.parametrize("n", range(30))
        def test_a(n):
            signal.signal(signal.SIGALRM, expire)
            with pytest.raises(TimeoutError):
                signal.setitimer(signal.ITIMER_REAL, 0.002)
                make_futures()
                signal.pthread_sigmask(signal.SIG_BLOCK, [])  # runs any handler that is due
    """)
    assert project.run().ending == ("passed", 0)


def test_an_audit_hook_that_forbids_opening_files(project):
    project.suite("""
        forbidden = threading.Event()
        def audit(event, args):
            if event == "open" and forbidden.is_set():
                raise RuntimeError("no files")
        sys.addaudithook(audit)
        @pytest.fixture
        def sandbox():
            forbidden.set()
            yield
            forbidden.clear()
        def test_a(sandbox): pass
    """)
    result = project.run()
    assert result.status == 0
    assert "teardown-sentinel: passed" in result.out


def test_the_session_is_destroyed_at_the_same_point_of_the_exit(project):
    """If the probe kept pytest's objects alive, they would outlast the modules that they use."""
    project.suite("""
        from concurrent.futures import ThreadPoolExecutor
        class Witness:
            def __del__(self, write=os.write, module=threading):
                write(2, b"early" if module.Thread else b"late")
        @pytest.fixture(scope="module")
        def wide(request):
            request.config.witness = Witness()
            yield subprocess.run("true")
        kept = []
        def test_a(wide, tmp_path):
            threading.Thread(target=threading.Event().wait, daemon=True).start()
            kept.append(ThreadPoolExecutor().submit(int))
            atexit.register(int)
    """)
    assert project.run(way=()).err == "early"
    assert project.run().err == "early"
