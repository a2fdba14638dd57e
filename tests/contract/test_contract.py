"""What every back end must do. This file needs no conftest, so that it runs on any system.

On Linux each test runs a second time, on the macOS that the folder `macos` simulates.
"""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
import venv
from pathlib import Path

import psutil
import pytest

from pytest_teardown_sentinel import load_report
from pytest_teardown_sentinel.experiments.diagnose.chance import ZONES

WINDOWS = sys.platform == "win32"
ON = ("-p", "teardown_sentinel")
PYTEST = ("-m", "pytest", *ON)
HOST = ("-c", f"import sys, pytest; sys.exit(pytest.main([*{ON}, *sys.argv[1:]]))")
FAULT = "STATUS_ACCESS_VIOLATION" if WINDOWS else "SIGSEGV"
PRELUDE = """\
import atexit, ctypes, faulthandler, os, pathlib, shutil, subprocess, sys, threading, time, pytest
def crash():  # on Windows ctypes would catch it
    faulthandler._raise_exception(0xC0000005, 1) if os.name == "nt" else ctypes.string_at(0)
def forever():
    while True: time.sleep(0.05)
def tell(name, pid): pathlib.Path("draft").write_text(str(pid)); os.replace("draft", name)
SLEEPER = [sys.executable, "-c", "import time; time.sleep(120)"]
"""
#: Every exit that is given this limit hangs, a moment after pytest has returned.
SOON = "--sentinel-exit-timeout=2"
HANG = "def test_a(): threading.Thread(target=forever).start()\ndef test_b(): pass"


def wait_until(condition):
    """Return the condition's value once it is true."""
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(0.02)
    return value


def is_running(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


class System:
    """A project in which to run Python, on this operating system or a simulated one."""

    def __init__(self, path, name):
        self.path = path
        self.name = name
        self.python = sys.executable
        skipped = ("PYTEST_", "GITHUB_", "TEARDOWN_", "TOX_", "CI")
        self.env = {key: value for key, value in os.environ.items() if not key.startswith(skipped)}
        self.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        if name == "simulated-macos":
            tools = Path(__file__).parent / "macos"
            self.env |= {"PYTHONPATH": str(tools), "PATH": f"{tools}:{self.env['PATH']}"}
            self.env |= {"REAL_PYTHON": sys.executable, "SIMULATED_PYTHON": str(tools / "python")}
        self.started = []
        (path / "pytest.ini").write_text("[pytest]\n")

    def suite(self, source):
        (self.path / "test_it.py").write_text(PRELUDE + textwrap.dedent(source))

    def start(self, *args, **options):
        """Start Python. A file takes its output, since a leaked process would keep a pipe open."""
        with tempfile.NamedTemporaryFile(dir=self.path.parent, delete=False) as file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            command = [self.python, *args]
            process = subprocess.Popen(command, cwd=self.path, env=self.env, **streams, **options)
        self._output = Path(file.name)
        self.started.append(process)
        return process

    def run(self, *args):
        """Run Python to its end, and return its status."""
        status = self.start(*args).wait(240)
        print(self.output)
        assert "internal error" not in self.output
        return status

    @property
    def output(self):
        return self._output.read_text(errors="replace")

    @property
    def report(self):
        return load_report(self.path / "sentinel-reports")

    @property
    def error(self):
        (finding,) = self.report.errors
        return finding

    def told(self, name):
        """Wait for the number that the suite passes to `tell`, and return it."""
        path = self.path / name
        wait_until(path.exists)
        return int(path.read_text())


SYSTEMS = ["linux", "simulated-macos"] if sys.platform == "linux" else [sys.platform]


@pytest.fixture(params=SYSTEMS)
def system(request, tmp_path):
    (tmp_path / "my project").mkdir()
    made = System(tmp_path / "my project", request.param)
    yield made
    for process in made.started:
        process.kill()
        process.wait()


def functions(finding, kind="python"):
    """Return the names on the stacks that a finding is about."""
    stacks = (stack for stack in finding.stacks if stack.kind == kind and stack.focus)
    return [frame.function for stack in stacks for frame in stack.frames]


def test_a_healthy_run(system):
    system.suite("""
        def test_a():
            thread = threading.Thread(target=subprocess.run, args=[[sys.executable, "-V"]])
            thread.start(); thread.join()
        def test_b(): pytest.skip()
    """)
    assert system.run(*PYTEST) == 0
    report = system.report
    assert report.verdict == "passed"
    assert report.supervised
    assert report.findings == []


def test_a_crash_at_exit(system):
    system.suite("def test_a(): atexit.register(crash)\ndef test_b(): pass")
    plain_status = system.run("-m", "pytest")
    assert plain_status != 0
    assert system.run(*PYTEST) == plain_status
    assert system.report.verdict == "teardown-failure"
    assert system.error.signal == FAULT
    assert system.error.culprit.nodeid == "test_it.py::test_a"
    assert "crash" in functions(system.error)


def test_a_crash_after_python_has_finished(system):
    system.suite("def test_a(): ctypes.pythonapi.Py_AtExit(ctypes.c_void_p(8))")
    assert system.run(*PYTEST) != 0
    assert system.report.verdict == "teardown-failure"
    assert system.error.signal == FAULT


def test_abort_keeps_its_status(system):
    system.suite("def test_a(): os.abort()")
    assert system.run("-m", "pytest") == system.run(*PYTEST)
    assert system.error.kind == "crash"
    assert system.error.victim == "test_it.py::test_a"


def test_abort_at_exit_keeps_its_status(system):
    system.suite("def test_a(): atexit.register(os.abort)")
    assert system.run("-m", "pytest") == system.run(*PYTEST)
    assert system.report.verdict == "teardown-failure"
    assert system.error.signal == "SIGABRT"


def test_run_resumes_after_a_crash(system):
    system.suite("def test_a(): crash()\ndef test_b(): pass")
    assert system.run("-m", "pytest_teardown_sentinel", "run", "--retries=0") != 0
    assert [test.outcome for test in system.report.tests] == ["failed", "passed"]
    assert system.report.verdict == "aborted"
    assert "crash" in functions(system.error)


def test_a_clean_exit_in_mid_run(system):
    system.suite("def test_a(): os._exit(0)\ndef test_b(): pass")
    assert system.run(*PYTEST) == 70
    assert system.report.verdict == "aborted"


def test_a_hang_at_exit(system):
    system.suite(HANG)
    assert system.run(*PYTEST, SOON) == 70
    culprit = system.error.culprit
    assert culprit.nodeid == "test_it.py::test_a"
    assert culprit.basis == "observed"
    assert "forever" in functions(system.error)


def test_a_hang_that_holds_the_gil(system):
    system.suite("""
        @pytest.mark.sentinel_timeout(2)
        def test_a():
            while True:
                ctypes.PyDLL("kernel32").Sleep(10**6) if os.name == "nt" else sum(range(10**12))
    """)
    assert system.run(*PYTEST) == 70
    assert system.error.victim == "test_it.py::test_a"
    assert "test_a" in functions(system.error)
    if system.name == "simulated-macos":
        expected = ["__psynch_cvwait", "pool::drain(int)", "Py_BytesMain", "start"]
        assert functions(system.error, "native") == expected
    elif system.name != "linux":  # which needs pystack or gdb
        assert functions(system.error, "native")


def test_a_hang_names_its_lock(system):
    system.suite("""
        LOCK = threading.Lock()
        @pytest.mark.sentinel_timeout(2)
        def test_a():
            LOCK.acquire()
            LOCK.acquire()
    """)
    assert system.run(*PYTEST, "--sentinel-native-stacks=off") == 70
    assert "the lock LOCK" in system.error.summary
    assert "test_a" in functions(system.error)


def test_a_workers_crash_at_exit(system):
    system.suite("def test_a(): atexit.register(crash)")
    assert system.run(*PYTEST, "-p", "xdist", "-n1") == 70
    assert system.error.process == "gw0"
    assert system.error.signal == FAULT


def test_a_childs_crash_is_a_warning(system):
    system.suite("""
        def test_a(): subprocess.run([sys.executable, "-c", "import test_it; test_it.crash()"])
    """)
    assert system.run(*PYTEST) == 0
    (finding,) = system.report.findings
    assert finding.kind == "crash"
    assert finding.signal == FAULT


def test_reap_ends_a_child_and_an_orphan(system):
    system.suite("""
        def test_a(): tell("child", subprocess.Popen(SLEEPER).pid)
        def test_b():
            code = "from test_it import *; tell('orphan', subprocess.Popen(SLEEPER).pid)"
            subprocess.run([sys.executable, "-c", code])
    """)
    assert system.run(*PYTEST, "--sentinel-reap") == 0
    assert not is_running(system.told("child"))
    assert not is_running(system.told("orphan"))
    assert {finding.kind for finding in system.report.findings} == {"process-leak"}


def test_without_reap_a_child_lives_on(system):
    system.suite("def test_a(): tell('child', subprocess.Popen(SLEEPER).pid)")
    assert system.run(*PYTEST) == 0
    child = psutil.Process(system.told("child"))
    assert is_running(child.pid)
    child.kill()


def test_pytest_dies_with_its_supervisor(system):
    system.suite("def test_a(): tell('parent', os.getppid()); tell('pid', os.getpid()); forever()")
    system.start(*PYTEST)
    pid = system.told("pid")
    psutil.Process(system.told("parent")).kill()
    wait_until(lambda: not is_running(pid))
    assert wait_until(lambda: system.report.verdict == "aborted")


def restore_sigint():
    """Undo the ignoring of SIGINT that a background job inherits."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_ctrl_c(system):
    system.suite("""
        @pytest.fixture
        def engine(): yield; tell("stopped", 1)
        def test_a(engine): tell("pid", os.getpid()); forever()
    """)
    if WINDOWS:  # another process has to join that console, and press the keys there
        running = system.start(*PYTEST, creationflags=subprocess.CREATE_NEW_CONSOLE)
        press = f"k.FreeConsole(); k.AttachConsole({system.told('pid')}); "
        press += "k.SetConsoleCtrlHandler(None, 1); k.GenerateConsoleCtrlEvent(0, 0)"
        system.run("-c", f"import ctypes; k = ctypes.windll.kernel32; {press}")
    else:
        running = system.start(*PYTEST, start_new_session=True, preexec_fn=restore_sigint)
        system.told("pid")
        os.killpg(running.pid, signal.SIGINT)
    assert running.wait(60) == 2
    assert system.report.verdict == "interrupted"
    assert system.told("stopped")


def test_the_deadline(system):
    system.suite("def test_a(): forever()")
    assert system.run(*PYTEST, "--sentinel-deadline=3") == 70
    assert system.report.verdict == "interrupted"


def test_a_test_may_delete_the_reports(system):
    system.suite("def test_a(): shutil.rmtree('sentinel-reports', True)\ndef test_b(): pass")
    assert system.run(*PYTEST) == 0
    assert system.report.counts.passed == 2


def test_a_hosts_crash_at_exit(system):
    system.suite("def test_a(): atexit.register(crash)")
    assert system.run(*HOST) != 0
    wait_until(lambda: system.report.verdict == "teardown-failure")
    assert system.error.culprit.nodeid == "test_it.py::test_a"


def test_a_hosts_hang_at_exit(system):
    system.suite(HANG)
    assert system.run(*HOST, SOON) != 0
    wait_until(lambda: system.report.verdict == "teardown-failure")
    assert system.error.culprit.nodeid == "test_it.py::test_a"


windows_only = pytest.mark.skipif(not WINDOWS, reason="it is about Windows")


@windows_only
def test_a_handled_exception_is_shown_and_blames_nobody(system):
    system.suite("""
        def test_a():
            with pytest.raises(OSError): ctypes.string_at(8)
        def test_b(): ctypes.pythonapi.Py_AtExit(ctypes.c_void_p(8))
    """)
    system.run(*PYTEST)
    assert system.output.count("Windows fatal exception") == 1
    assert "test_a" not in functions(system.error)
    assert "test_a" not in repr(system.error.culprit)


@windows_only
def test_the_native_stack_of_a_crash_at_exit(system):
    system.suite("def test_a(): atexit.register(crash)")
    system.run(*PYTEST)
    (stack,) = [stack for stack in system.error.stacks if stack.kind == "native" and stack.focus]
    # Wine's dbghelp names the system's functions, but none of Python's.
    assert "RaiseException" in functions(system.error, "native")
    assert any(f"python3{sys.version_info.minor}" in str(frame.library) for frame in stack.frames)


def use_a_virtual_environment(system):
    venv.create(system.path / "env", system_site_packages=True)
    site = system.path / "env/Lib/site-packages"
    (site / "outer.pth").write_text("\n".join(sys.path))
    system.python = system.path / "env/Scripts/python.exe"


@windows_only
def test_a_virtual_environment(system):
    use_a_virtual_environment(system)
    system.suite("def test_a(): assert sys.prefix.endswith('env'); atexit.register(crash)")
    assert system.run(*PYTEST) == 0xC0000005
    assert system.report.verdict == "teardown-failure"
    assert system.report.counts.passed == 1


@windows_only
def test_under_tox_a_green_invocation_does_not_hide_a_red_one(system):
    use_a_virtual_environment(system)
    system.env["TOX_ENV_NAME"] = "py"
    system.suite("def test_a(): assert 0\ndef test_b(): pass")
    assert system.run(*PYTEST, "-k", "test_a") == 1
    assert system.run(*PYTEST, "-k", "test_b") == 0
    summary = (system.path / "sentinel-reports/summary.md").read_text(encoding="utf-8")
    assert "test-failure" in summary


@windows_only
def test_reap_ends_an_orphan_that_has_broken_away_from_its_job(system):
    system.suite("""
        def break_away():
            flags = subprocess.CREATE_BREAKAWAY_FROM_JOB
            tell("orphan", subprocess.Popen(SLEEPER, creationflags=flags).pid)
        def test_a():
            subprocess.check_call([sys.executable, "-c", "import test_it; test_it.break_away()"])
    """)
    assert system.run(*PYTEST, "--sentinel-reap") == 0
    assert not is_running(system.told("orphan"))


@windows_only
def test_the_zones_that_diagnose_tries_are_understood(system):
    offsets = []
    for zone in ZONES:
        system.env["TZ"] = zone
        system.run("-c", "import time; print(time.localtime(86400).tm_gmtoff)")
        offsets.append(int(system.output) / 3600)
    assert offsets == [-8, 0, 14, 5.5, 1]
