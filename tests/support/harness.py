"""Runs real pytest processes on small suites.

A test writes a suite into a `Project`, runs it, and checks the `Result`:

    def test_a_crash_at_exit(project):
        project.suite("def test_a(): atexit.register(segfault)")
        result = project.run()
        assert result.verdict == "teardown-failure"
        assert blamed(result.finding) == ("test_a", "observed")

A failed test shows each command that it ran, with its status and output. Every report that a test
reads is checked against the schema.

No test may depend on how fast the machine is. To act on a run at a certain point, have the suite
call `ready()` and wait for that, or wait for what the run prints. For a limit that also counts
pytest's start-up, use `Project.run_into_limit`.
"""

import contextlib
import os
import select
import shlex
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from functools import cached_property
from typing import NamedTuple

import psutil
import pytest
from formats import valid_junit, valid_report

#: Seconds after which a test gives up waiting. Only a test that fails waits that long. It is more
#: than the default limit for an exit, so that a hang there gets its report.
PATIENCE = 90
#: How many finished runs a report folder keeps, as docs/formats.md says.
KEPT_RUNS = 20

PYTEST = (sys.executable, "-m", "pytest")
ON = ("-p", "teardown_sentinel")
XDIST = ("-p", "xdist", "-n2")
#: Cheaper than XDIST, and the tests run in a known order.
ONE_WORKER = ("-p", "xdist", "-n1")
RERUNS = ("-p", "rerunfailures", "--reruns")
#: Nearly halves the cost of a run that crashes or hangs.
NO_NATIVE_STACKS = "--sentinel-native-stacks=off"
#: For an exit that hangs. A busy machine gets from the last test to the hang well within this.
SHORT_EXIT_LIMIT = "--sentinel-exit-timeout=2"
#: The variables with which pytest loads every installed plugin, as it does for users.
AUTOLOAD = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": ""}
#: The two ways in which the supervisor starts pytest. A plugin before ours rules out the fork.
WAYS = {"fork": ON, "spawn": ("-p", "colorsys", *ON)}

both_ways = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
serial_and_in_a_worker = pytest.mark.parametrize("args", [(), ONE_WORKER], ids=["serial", "xdist"])
needs_gil = pytest.mark.skipif("t" in getattr(sys, "abiflags", ""), reason="this Python has no GIL")

#: The module `kit`, whose names every suite can use.
PRELUDE = '''\
import atexit, ctypes, os, signal, subprocess, sys, threading, time, pathlib, pytest

def segfault():
    ctypes.string_at(0)

def crash_after_python():
    """Crash in C's exit handlers. They get the status, which strlen takes for a pointer."""
    ctypes.CDLL(None).on_exit(ctypes.CDLL(None).strlen, None)

def forever():
    threading.Event().wait()

def ready():
    """Send our pid to `Running.wait_ready`. An xdist worker cannot."""
    os.write(int(os.environ["READY"]), b"%d\\n" % os.getpid())

def arrived():
    """Tell `Project.run_into_limit` that the limit may now run out."""
    pathlib.Path(os.environ["SCRATCH"], "arrived").touch()

def first_time(name="marker"):
    """Return True only for the first call with this name, over all runs of the project."""
    path = pathlib.Path(os.environ["SCRATCH"], name)
    if path.exists():
        return False
    path.touch()
    return True

__all__ = [name for name in dir() if not name.startswith("_")]
'''
_KEPT_VARIABLES = ("PATH", "HOME", "LANG", "LD_LIBRARY_PATH", "TMPDIR")
_POLL_SECONDS = 0.01
#: The limits that `Project.run_into_limit` tries in turn. An idle machine needs only the first.
_GROWING_LIMITS = (2, 8, 32)


class Ending(NamedTuple):
    """How a run ended. A negative status is a signal."""

    verdict: str
    status: int


class Blame(NamedTuple):
    """Whom a finding names, a test without its file or a fixture, and how surely."""

    name: str | None
    basis: str


def needs_program(name):
    """Return a marker that skips a test if this program is not installed."""
    return pytest.mark.skipif(not shutil.which(name), reason=f"needs {name}")


def wait_until(condition):
    """Poll a function until it returns something true, and return that.

    This is for states that nothing announces, such as the end of another process's child.
    """
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(_POLL_SECONDS)
    return value


def is_running(pid):
    """Return whether a process exists and is no zombie."""
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def only(items):
    """Return the one item of a list, which must have exactly one."""
    assert len(items) == 1, f"expected exactly one of: {items}"
    return items[0]


def blamed(finding):
    """Return whom a finding names, or None if it has no culprit."""
    culprit = finding["culprit"]
    if culprit is None:
        return None
    if culprit["nodeid"] and "::" in culprit["nodeid"]:
        return Blame(_without_file(culprit["nodeid"]), culprit["basis"])
    return Blame(culprit["fixture"], culprit["basis"])


def live_functions(finding):
    """Return the functions that a finding's threads and tasks were in, as one text."""
    stacks = [stack for stack in finding["stacks"] if stack["kind"] != "creation"]
    return _functions_of(stacks)


def focused_functions(finding, kind):
    """Return the functions on the "python" or "native" stacks at fault, as one text."""
    stacks = [stack for stack in finding["stacks"] if stack["focus"] and stack["kind"] == kind]
    return _functions_of(stacks)


def _functions_of(stacks):
    names = []
    for stack in stacks:
        names.extend(frame["function"] for frame in stack["frames"])
    return " ".join(names)


def _without_file(nodeid):
    return nodeid.partition("::")[2]


def paste(project, command):
    """Run a command that we printed as a user would, in a shell, and return its result."""
    path = f"{os.path.dirname(sys.executable)}:{project.env['PATH']}"
    return project.launch("sh", "-c", command, env={"PATH": path}).finish()


class Result:
    """A finished command: its status, its output, and the report as it was at that moment."""

    def __init__(self, folder, status, out, err):
        self.folder = folder
        self.status = status
        self.out = out
        self.err = err
        path = folder / "report.json"
        self._stored = path.read_text() if os.path.exists(path) else None
        print(f"{out}{err}[status {status}]")

    def __repr__(self):
        return f"<Result with status {self.status}; its output is under 'Captured stdout'>"

    @cached_property
    def report(self):
        """The content of report.json, which must be valid and tell of no error of ours."""
        assert self._stored is not None, f"there is no report in {self.folder}"
        report = valid_report(self._stored)
        assert "internal error" not in " ".join(report["notes"])
        assert "internal error" not in self.err
        return report

    @property
    def said(self):
        """The output with its line wrapping undone."""
        return " ".join(self.out.split())

    @property
    def verdict(self):
        return self.report["verdict"]

    @property
    def ending(self):
        return Ending(self.verdict, self.status)

    @property
    def findings(self):
        """The errors and warnings."""
        return [finding for finding in self.report["findings"] if finding["severity"] != "note"]

    @property
    def notes(self):
        """The findings that are only notes."""
        return [finding for finding in self.report["findings"] if finding["severity"] == "note"]

    @property
    def finding(self):
        """The one finding that is an error."""
        return only([finding for finding in self.findings if finding["severity"] == "error"])

    def finding_of_kind(self, kind):
        """Return the one finding of this kind, whatever its severity."""
        return only([finding for finding in self.report["findings"] if finding["kind"] == kind])

    @property
    def outcomes(self):
        """Each test's outcome, by its id without the file."""
        return {_without_file(test["nodeid"]): test["outcome"] for test in self.report["tests"]}

    @property
    def counts(self):
        """How many tests had each outcome, without the outcomes that none had."""
        return {outcome: count for outcome, count in self.report["counts"].items() if count}

    def failure(self, path=None):
        """Return the sidecar's failure element, or None if it is green."""
        suite = valid_junit(path or self.folder / "sentinel.xml")
        assert suite.get("name") == "teardown-sentinel"
        case = only(suite.findall("testcase"))
        assert case.get("name") == "session"
        verdict = suite.find("properties/property[@name='verdict']").get("value")
        assert verdict == self.verdict
        return case.find("failure")


class Running:
    """A command that has been started. It leads a process group, whose id is its `pid`."""

    def __init__(self, project, process, announcements):
        self.process = process
        self.pid = process.pid
        self._project = project
        self._announcements = announcements
        self._early_errors = b""

    def wait_ready(self):
        """Wait for the next call of `ready()` in the suite, and return the caller's pid."""
        assert becomes_readable(self._announcements), "it never got ready"
        line = self._announcements.readline()
        assert line, "it ended without getting ready"
        return int(line)

    def wait_for_error_output(self, text):
        """Wait until the command has written this text to its standard error."""
        while text.encode() not in self._early_errors:
            assert becomes_readable(self.process.stderr), f"never said {text}: {self._early_errors}"
            chunk = os.read(self.process.stderr.fileno(), 65536)
            assert chunk, f"ended without saying {text}: {self._early_errors}"
            self._early_errors += chunk

    def finish(self, stdin=None):
        """Send this input, and wait until the command has ended and nothing holds its output."""
        try:
            out, err = self.process.communicate(stdin, timeout=PATIENCE)
        except subprocess.TimeoutExpired as timeout:
            print(f"It has not ended. So far it said:\n{_decode(timeout.stdout)}")
            print(_decode(timeout.stderr))
            for journal in self._project.reports.glob("runs/*/*.jsonl"):
                last_events = journal.read_bytes().rstrip(b"\0")[-1000:]
                print(f"{journal.name} ends with:\n{_decode(last_events)}")
            raise
        return Result(
            folder=self._project.reports,
            status=self.process.returncode,
            out=_decode(out),
            err=_decode(self._early_errors + (err or b"")),
        )


def becomes_readable(file):
    """Wait for a file or a descriptor to have data or to end. Return False if it never does."""
    readable, _, _ = select.select([file], [], [], PATIENCE)
    return bool(readable)


def _decode(output):
    """Return a stream's text, which is empty if the stream was redirected."""
    if output is None:
        return ""
    return output.decode(errors="replace")


class Project:
    """A folder with a pytest.ini, and an environment in which pytest loads no plugin unasked.

    `scratch` is a folder beside it, on the import path, for what must not count as the project's
    own code or files.
    """

    def __init__(self, path):
        self.path = path
        self.reports = path / "sentinel-reports"
        self.scratch = path.parent / f"{path.name}-scratch"
        self.scratch.mkdir(parents=True)
        (self.scratch / "kit.py").write_text(PRELUDE)
        self.env = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
        self.env |= {
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTHONPATH": str(self.scratch),
            "SCRATCH": str(self.scratch),
            "GIT_CEILING_DIRECTORIES": str(path.parent),
        }
        self._cleanup = contextlib.ExitStack()
        self.write("pytest.ini", "[pytest]\n")

    def write(self, name, text):
        """Write a file of the project, without the text's indentation, and return its path."""
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def install(self, name, source):
        """Write a module that the project can import and that is not its own, like a library's."""
        (self.scratch / name).write_text(textwrap.dedent(source))

    def suite(self, source, name="test_it.py"):
        """Write a module that can use the names in PRELUDE. The source starts on its line 2."""
        return self.write(name, "from kit import *\n" + textwrap.dedent(source).lstrip("\n"))

    def conftest(self, source):
        """Write a conftest.py that can use the names in PRELUDE."""
        return self.suite(source, "conftest.py")

    def ini(self, *lines):
        """Replace pytest.ini with these settings."""
        self.write("pytest.ini", "\n".join(["[pytest]", *lines, ""]))

    def line_of(self, text, name="test_it.py"):
        """Return "file:number" for the one line of a file that holds this text."""
        lines = (self.path / name).read_text().splitlines()
        numbers = [number for number, line in enumerate(lines, 1) if text in line]
        return f"{name}:{only(numbers)}"

    def launch(self, *command, env=None, **options):
        """Start any command. `env` adds variables, and other options go to `Popen`."""
        arguments = [str(part) for part in command]
        print("$", shlex.join(arguments))
        defaults = {
            "cwd": self.path,
            "start_new_session": True,
            "stdin": subprocess.PIPE,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        reader, writer = os.pipe()
        environment = self.env | {"READY": str(writer)} | (env or {})
        process = subprocess.Popen(
            arguments, env=environment, pass_fds=[writer], **(defaults | options)
        )
        os.close(writer)
        self._cleanup.enter_context(process)
        self._cleanup.callback(_end_group, process.pid)
        announcements = self._cleanup.enter_context(os.fdopen(reader, "rb", buffering=0))
        return Running(self, process, announcements)

    def start(self, *args, way=ON, **options):
        """Start pytest. `way` has the arguments that switch the plugin on, and may be empty."""
        return self.launch(*PYTEST, *way, *args, **options)

    def run(self, *args, **options):
        """Run pytest to its end."""
        return self.start(*args, **options).finish()

    def run_into_limit(self, option, *args):
        """Run pytest with a time limit that runs out only after the suite has called `arrived()`.

        Some limits count pytest's start-up, which can take any time on a busy machine. A run that
        arrives too late shows nothing, so it is repeated with a longer limit.
        """
        sign = self.scratch / "arrived"
        for seconds in _GROWING_LIMITS:
            sign.unlink(missing_ok=True)
            earliest_expiry = time.monotonic() + seconds
            running = self.start(f"{option}={seconds}", *args)
            in_time = _appears_before(sign, earliest_expiry)
            result = running.finish()
            if in_time:
                return result
        pytest.fail(f"the suite did not call arrived() within {_GROWING_LIMITS[-1]} s")

    def python(self, *args, **options):
        """Run Python to its end."""
        return self.launch(sys.executable, *args, **options).finish()

    def cli(self, *args, stdin=None, **options):
        """Run `teardown-sentinel` to its end."""
        command = (sys.executable, "-m", "pytest_teardown_sentinel", *args)
        return self.launch(*command, **options).finish(stdin)

    def end_processes(self):
        """Kill the process group of each command that was started here."""
        self._cleanup.close()


def _appears_before(path, deadline):
    while not path.exists() and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    return time.monotonic() < deadline


def _end_group(leader):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)
