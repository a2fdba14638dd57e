"""Runs real pytest processes on small suites."""

import contextlib
import os
import select
import signal
import subprocess
import sys
import textwrap
import time
from functools import cached_property

import psutil
import pytest
from formats import valid_junit, valid_report

PATIENCE = 60
ON = ("-p", "teardown_sentinel")
XDIST = ("-p", "xdist", "-n2")
RERUNS = ("-p", "rerunfailures", "--reruns")
#: A plugin that is loaded before ours rules out the fork.
WAYS = {"fork": ON, "spawn": ("-p", "colorsys", *ON)}
both_ways = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)

PRELUDE = """\
import atexit, ctypes, os, signal, subprocess, sys, threading, time, pathlib, pytest
def segfault(): ctypes.string_at(0)
def ready(): os.write(int(os.environ["READY"]), b"%d\\n" % os.getpid())
def forever(): threading.Event().wait()
def first_time(name="marker"):
    path = pathlib.Path(os.environ["SCRATCH"], name)
    return not path.exists() and not path.touch()
def crash_after_python():  # C's exit handlers get the status, which strlen takes for a pointer
    ctypes.CDLL(None).on_exit(ctypes.CDLL(None).strlen, None)
__all__ = [name for name in dir() if name[0] != "_"]
"""
_KEPT_VARIABLES = ("PATH", "HOME", "LANG", "LD_LIBRARY_PATH", "TMPDIR")


def wait_until(condition):
    """For states that nothing announces, such as the end of another process's child."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(0.01)
    return value


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Result:
    def __init__(self, folder, status, out, err):
        self.folder, self.status, self.out, self.err = folder, status, out, err
        path = folder / "report.json"
        self._stored = path.read_text() if os.path.exists(path) else None
        print(out, err)

    @cached_property
    def report(self):
        report = valid_report(self._stored)
        assert "internal error" not in f"{report['notes']} {self.err}"
        return report

    @property
    def said(self):
        """The output with its line wrapping undone."""
        return " ".join(self.out.split())

    @property
    def ending(self):
        return self.report["verdict"], self.status

    @property
    def findings(self):
        return [finding for finding in self.report["findings"] if finding["severity"] != "note"]

    @property
    def notes(self):
        return [finding for finding in self.report["findings"] if finding["severity"] == "note"]

    @property
    def finding(self):
        (error,) = [finding for finding in self.findings if finding["severity"] == "error"]
        return error

    @property
    def outcomes(self):
        return {test["nodeid"].partition("::")[2]: test["outcome"] for test in self.report["tests"]}

    def failure(self, path=None):
        """The sidecar's failure element, or None if it is green."""
        suite = valid_junit(path or self.folder / "sentinel.xml")
        (case,) = suite.findall("testcase")
        assert (suite.get("name"), case.get("name")) == ("teardown-sentinel", "session")
        verdict = suite.find("properties/property[@name='verdict']").get("value")
        assert verdict == self.report["verdict"]
        return case.find("failure")


def blamed(finding):
    culprit = finding["culprit"]
    if culprit is None:
        return None
    return (culprit["nodeid"] or "").partition("::")[2] or culprit["fixture"], culprit["basis"]


def paste(project, command):
    path = f"{os.path.dirname(sys.executable)}:{project.env['PATH']}"
    return project.launch("sh", "-c", command, env={"PATH": path}).finish()


class Running:
    def __init__(self, project, process, announcements):
        self._project, self.process, self._announcements = project, process, announcements
        self.pid = process.pid
        self._early = b""

    def wait_ready(self):
        """Returns the pid of the process that called ready()."""
        assert select.select([self._announcements], [], [], PATIENCE)[0], "it never got ready"
        return int(self._announcements.readline())

    def wait_for_error_output(self, text):
        while text.encode() not in self._early:
            assert select.select([self.process.stderr], [], [], PATIENCE)[0], f"never said {text}"
            chunk = os.read(self.process.stderr.fileno(), 65536)
            assert chunk, f"ended without saying {text}: {self._early}"
            self._early += chunk

    def finish(self, stdin=None):
        out, err = self.process.communicate(stdin, timeout=PATIENCE)
        texts = (data.decode(errors="replace") for data in (out or b"", self._early + (err or b"")))
        return Result(self._project.reports, self.process.returncode, *texts)


class Project:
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
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def suite(self, source, name="test_it.py"):
        """Write a module that can use the names in PRELUDE."""
        return self.write(name, "from kit import *\n" + textwrap.dedent(source).lstrip("\n"))

    def conftest(self, source):
        return self.suite(source, "conftest.py")

    def ini(self, *lines):
        self.write("pytest.ini", "\n".join(["[pytest]", *lines, ""]))

    def line_of(self, text, name="test_it.py"):
        lines = (self.path / name).read_text().splitlines()
        (number,) = [number for number, line in enumerate(lines, 1) if text in line]
        return f"{name}:{number}"

    def launch(self, *command, env=None, **options):
        reader, writer = os.pipe()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            [str(part) for part in command],
            env=self.env | {"READY": str(writer)} | (env or {}),
            pass_fds=[writer],
            **{"cwd": self.path, "start_new_session": True, **streams, **options},
        )
        os.close(writer)
        self._cleanup.enter_context(process)
        self._cleanup.callback(_end_group, process.pid)
        announcements = self._cleanup.enter_context(os.fdopen(reader, "rb", buffering=0))
        return Running(self, process, announcements)

    def start(self, *args, way=ON, **options):
        return self.launch(sys.executable, "-m", "pytest", *way, *args, **options)

    def run(self, *args, **options):
        return self.start(*args, **options).finish()

    def python(self, *args, **options):
        return self.launch(sys.executable, *args, **options).finish()

    def cli(self, *args, stdin=None, **options):
        command = (sys.executable, "-m", "pytest_teardown_sentinel", *args)
        return self.launch(*command, **options).finish(stdin)

    def end_processes(self):
        self._cleanup.close()


def _end_group(leader):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)
