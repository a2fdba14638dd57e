"""Nobody may notice the supervisor."""

import json
import os
import pstats
import pty
import resource
import select
import shutil
import signal
import subprocess
import sys

import psutil
import pytest
from harness import ON, PATIENCE, both_ways, is_running, wait_until

#: SIGUSR2 is always sent to the supervisor alone, and last, so no duplicate can come after it.
COUNT_SIGNALS = """
    def test_a():
        seen = []
        wanted = {{signal.{name}, signal.SIGUSR2}}
        signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
        ready()
        while (number := signal.sigwait(wanted)) != signal.SIGUSR2:
            seen.append(number)
            ready()
        assert len(seen) == 1
"""


class Terminal:
    def __init__(self, project, *args, way=ON):
        self.master, slave = pty.openpty()
        self.screen = b""
        own_it = (
            "import fcntl, os, sys, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0); "
            "os.execv(sys.executable, [sys.executable, '-m', 'pytest', *sys.argv[1:]])"
        )
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
        self.running = project.launch(sys.executable, "-c", own_it, *way, *args, **streams)
        os.close(slave)

    def type(self, keys):
        os.write(self.master, keys)

    def expect(self, text):
        while text not in self.screen:
            assert select.select([self.master], [], [], PATIENCE)[0], self.screen
            self.screen += os.read(self.master, 4096)
        self.screen = self.screen.partition(text)[2]

    def finish(self):
        self.expect(b"teardown-sentinel:")
        result = self.running.finish()
        os.close(self.master)
        return result


@both_ways
def test_ctrl_c_interrupts_and_fixtures_are_torn_down(project, way):
    project.suite("""
        @pytest.fixture(scope="session")
        def engine(): yield; pathlib.Path("stopped").touch()
        def test_a(engine): ready(); time.sleep(1000)
    """)
    terminal = Terminal(project, way=way)
    terminal.running.wait_ready()
    terminal.type(b"\x03")
    result = terminal.finish()
    assert result.ending == ("interrupted", 2)
    assert result.outcomes == {"test_a": "not_run"}
    assert (project.path / "stopped").exists()


@both_ways
def test_ctrl_c_arrives_once(project, way):
    project.suite(COUNT_SIGNALS.format(name="SIGINT"))
    terminal = Terminal(project, way=way)
    terminal.running.wait_ready()
    terminal.type(b"\x03")
    terminal.running.wait_ready()
    os.kill(terminal.running.pid, signal.SIGUSR2)
    assert terminal.finish().ending == ("passed", 0)


@both_ways
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_once_however_it_is_sent(project, way, send):
    project.suite(COUNT_SIGNALS.format(name="SIGHUP"))
    running = project.start(way=way)
    running.wait_ready()
    send(running.pid, signal.SIGHUP)
    running.wait_ready()
    os.kill(running.pid, signal.SIGUSR2)
    assert running.finish().ending == ("passed", 0)


@both_ways
def test_pdb_has_the_terminal(project, way):
    project.suite("def test_a():\n    answer = 41\n    assert False")
    terminal = Terminal(project, "--pdb", way=way)
    terminal.expect(b"(Pdb)")
    terminal.type(b"p answer + 1\n")
    terminal.expect(b"42")
    terminal.type(b"c\n")
    assert terminal.finish().ending == ("test-failure", 1)


@both_ways
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_sigterm_is_passed_on_as_sigterm(project, way, send):
    project.suite("def test_a(): pass\ndef test_b(): ready(); forever()")
    running = project.start(way=way)
    running.wait_ready()
    send(running.pid, signal.SIGTERM)
    result = running.finish()
    assert result.ending == ("interrupted", -signal.SIGTERM)
    assert result.outcomes == {"test_a": "passed", "test_b": "not_run"}
    assert "test_b" in result.failure().text


def test_the_core_file_is_the_childs(project):
    with open("/proc/sys/kernel/core_pattern") as pattern:
        plain_name = pattern.read().strip() == "core"
    if not plain_name or resource.getrlimit(resource.RLIMIT_CORE)[1] != resource.RLIM_INFINITY:
        pytest.skip("core files do not go to the working directory here")
    project.suite("def test_a():\n    secret = b'crashed' + b'-here'[:9] * 3\n    segfault()")
    command = ("sh", "-c", 'ulimit -c unlimited; exec "$@"', "sh", sys.executable, "-m", "pytest")
    assert project.launch(*command, *ON).finish().status == -signal.SIGSEGV
    (core,) = project.path.glob("core*")
    assert core.read_bytes().count(b"crashed-here-here-here")
    core.unlink()


def test_as_pid_1_a_signal_becomes_128_plus_its_number(project):
    namespace = ("unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc")
    if not shutil.which("unshare") or subprocess.call([*namespace, "true"]):
        pytest.skip("cannot make a pid namespace here")
    project.suite("def test_a(): assert os.getppid() == 1; segfault()")
    result = project.launch(*namespace, sys.executable, "-m", "pytest", *ON).finish()
    assert result.ending == ("aborted", 139)


@both_ways
def test_killing_the_supervisor_kills_pytest_and_report_recovers_the_results(project, way):
    project.suite("def test_a(): pass\ndef test_b(): ready(); forever()")
    running = project.start("--junitxml=out.xml", way=way)
    running.wait_ready()
    family = [child.pid for child in psutil.Process(running.pid).children(recursive=True)]
    assert json.loads(project.cli("report", "--json").out)["verdict"] == "incomplete"
    os.kill(running.pid, signal.SIGKILL)
    result = running.finish()
    wait_until(lambda: not any(map(is_running, family)))
    assert result.failure(project.path / "out.sentinel.xml").get("type") == "incomplete"

    recovered = project.cli("report")
    assert recovered.ending == ("aborted", 0)
    assert recovered.outcomes["test_a"] == "passed"
    assert "test_a" in (project.path / "out.xml").read_text()


@both_ways
def test_stop_and_continue(project, way):
    project.suite("def test_a(): ready(); sys.stdin.readline()")
    running = project.start("-s", way=way)
    child = running.wait_ready()
    os.killpg(running.pid, signal.SIGSTOP)
    wait_until(lambda: psutil.Process(child).status() == psutil.STATUS_STOPPED)
    os.killpg(running.pid, signal.SIGCONT)
    assert running.finish(b"\n").ending == ("passed", 0)


@both_ways
def test_an_ignored_sigchld_and_a_signal_mask_are_inherited(project, way):
    project.suite("""
        def test_a():
            assert signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN
            assert signal.pthread_sigmask(signal.SIG_BLOCK, []) == {signal.SIGUSR1}
            os._exit(17)
    """)
    ignore = (
        "import os, signal, sys; signal.signal(signal.SIGCHLD, signal.SIG_IGN); "
        "signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGUSR1]); "
        "os.execv(sys.executable, [sys.executable, '-m', 'pytest', *sys.argv[1:]])"
    )
    assert project.python("-c", ignore, *way).ending == ("aborted", 17)


@both_ways
def test_coverage_run_keeps_its_data(project, way):
    project.suite("def test_a():\n    pass")
    assert project.python("-m", "coverage", "run", "-m", "pytest", *way).report["supervised"]
    assert project.python("-m", "coverage", "report", "--fail-under=100", "test_it.py").status == 0


def test_cprofile_keeps_its_data(project):
    project.suite("def test_a(): pass")
    assert project.python("-m", "cProfile", "-o", "prof", "-m", "pytest", *ON).status == 0
    assert "test_a" in pstats.Stats(str(project.path / "prof")).get_stats_profile().func_profiles


@both_ways
def test_gevent(project, way):
    project.suite("def test_a():\n    t = threading.Thread(target=int); t.start(); t.join()")
    result = project.python("-m", "gevent.monkey", "--module", "pytest", *way)
    assert result.ending == ("passed", 0)
    assert result.findings == []


def test_a_closed_pipe_adds_no_traceback(project):
    project.suite("def test_a(): ready(); sys.stdin.readline()")
    endings = []
    for way in ((), ON):
        running = project.start("-s", way=way)
        running.wait_ready()
        running.process.stdout.close()
        running.process.stdin.close()
        endings.append((running.process.wait(PATIENCE), running.process.stderr.read()))
    assert endings[1] == endings[0]


def test_a_test_that_forks_is_recorded_once(project):
    project.suite("""
        def test_a():
            if pid := os.fork():
                os.waitpid(pid, 0)
            else:  # the child carries on as a second pytest
                os.environ["CHILD"] = "1"
        def test_b(): assert "CHILD" not in os.environ
    """)
    result = project.run("-Wignore")
    assert result.ending == ("passed", 0)
    assert result.out.count("teardown-sentinel:") == 1


def test_a_test_that_closes_descriptors_gets_none_of_our_text(project):
    project.suite("""
        kept = []
        def test_a():
            os.closerange(3, 1024)
            kept.extend(open(f"own{n}", "w") for n in range(20))
        def test_b(): pass
    """)
    result = project.run("-s", "-p", "no:faulthandler", "-p", "no:logging")
    assert result.ending == ("passed", 0)
    assert {path.read_text() for path in project.path.glob("own*")} == {""}


def test_a_test_that_uses_up_descriptors_loses_no_result(project):
    project.suite("""
        import resource
        @pytest.fixture
        def none_left():
            limits = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
            yield
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        def test_a(none_left): pass
        def test_b(): pass
    """)
    result = project.run("-s")
    assert result.ending == ("passed", 0)
    assert result.report["counts"]["passed"] == 2


def test_tests_that_mock_the_world(project):
    project.suite("""
        from unittest import mock
        import freezegun
        @pytest.fixture
        def mocked():
            names = "os.open os.write os.getpid os.kill os.listdir builtins.open json.dumps"
            patches = [mock.patch(name) for name in names.split()]
            mocks = [patch.start() for patch in patches]
            yield
            mock.patch.stopall()
            assert not any(one.called for one in mocks if one is not mocks[2])
        @pytest.fixture
        def frozen():
            with freezegun.freeze_time("1999-01-01"): yield
        def test_mock(mocked): pass
        def test_time(frozen): pass
        def test_files(fs): os.chdir("/")
        def test_dies(fs, frozen): os.environ.clear(); segfault()
    """)
    result = project.run("-p", "fakefs")
    assert list(result.outcomes.values()) == ["passed", "passed", "passed", "failed"]
    assert result.finding["phase"] == "call"


def test_our_stand_in_for_os_exit_acts_like_the_real_one(project):
    project.suite("""
        import multiprocessing
        class Holder: leave = os._exit
        def test_a():
            child = multiprocessing.get_context("spawn").Process(target=Holder().leave, args=(7,))
            child.start(); child.join()
            assert child.exitcode == 7
    """)
    assert project.run().ending == ("passed", 0)


def test_orphans_are_reaped_as_init_would(project):
    project.suite("""
        def test_a():
            pid = int(subprocess.check_output("true & echo $!", shell=True))
            while os.path.exists(f"/proc/{pid}"): time.sleep(0.01)
    """)
    assert project.run().ending == ("passed", 0)


def test_a_fault_of_the_supervisor_leaves_the_status_alone(project):
    project.suite("def test_a(): os._exit(1)")
    (project.scratch / "junitparser.py").write_text("raise ImportError('broken install')")
    result = project.run()
    assert result.status == 1
    assert result.err.count("\n") == 1
    assert "broken install" in result.err


@both_ways
def test_a_conftest_that_execs_pytest_again(project, way):
    project.suite("def test_a(): pass")
    project.conftest(
        "first_time() and os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])"
    )
    result = project.run("-s", way=way)
    assert (result.ending, result.outcomes) == (("passed", 0), {"test_a": "passed"})


def test_what_a_signal_handler_raises_is_never_swallowed(project):
    project.suite("""
        from concurrent.futures import Future
        def expire(*_): raise TimeoutError
        @pytest.mark.parametrize("n", range(30))
        def test_a(n):
            signal.signal(signal.SIGALRM, expire)
            with pytest.raises(TimeoutError):
                signal.setitimer(signal.ITIMER_REAL, 0.002)
                while signal.getitimer(signal.ITIMER_REAL)[0]: Future()
                signal.pthread_sigmask(signal.SIG_BLOCK, [])
    """)
    assert project.run().ending == ("passed", 0)


def test_an_audit_hook_that_forbids_writing(project):
    project.suite("""
        forbidden = []
        def audit(event, args):
            if forbidden and event == "open": raise RuntimeError("no files")
        sys.addaudithook(audit)
        @pytest.fixture
        def sandbox(): forbidden.append(1); yield; forbidden.clear()
        def test_a(sandbox): pass
    """)
    result = project.run()
    assert (result.status, "teardown-sentinel: passed" in result.out) == (0, True)


def test_the_session_is_destroyed_at_the_same_point_of_the_exit(project):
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
    assert project.run(way=()).err == project.run().err == "early"
