"""Windows has neither fork nor exec, so this process stays as the supervisor of a new pytest."""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import contextlib
import json
import os
import signal
import subprocess
from collections.abc import Iterator
from typing import NoReturn

from ...folder.opening import OpenAttempt
from ...journal import doorbell
from ...model import layout
from .. import helpers

_READY = layout.SUPERVISOR + layout.ANSWERS


def can_fork() -> bool:
    return False


@contextlib.contextmanager
def _stop_requests() -> Iterator[list[str]]:
    """Fills with Ctrl-C and Ctrl-Break, which then do not end us."""
    received: list[str] = []
    numbers = (signal.SIGINT, signal.SIGBREAK)
    earlier = [signal.signal(number, lambda *_: received.append("SIGINT")) for number in numbers]
    try:
        yield received
    finally:
        for number, handler in zip(numbers, earlier, strict=True):
            signal.signal(number, handler)


def _interpreter(environment: dict[str, str]) -> str:
    """A virtual environment's python.exe would stand between us and the real one."""
    base = str(getattr(sys, "_base_executable", sys.executable))
    if base != sys.executable:
        environment["__PYVENV_LAUNCHER__"] = sys.executable
    return base


def split(run: OpenAttempt, *, may_fork: bool, pristine: bool = False) -> OpenAttempt:
    """Returns only by raising. The child starts over, and finds `inherited_attempt`."""
    from ..main import leave_pytest, supervise
    from .job import Job

    handover = json.dumps([run.folder, run.clock, os.getpid()])
    environment = {**os.environ, layout.HANDOVER_VARIABLE: handover}
    environment.pop(layout.WATCHED_VARIABLE, None)
    command = [_interpreter(environment), *sys.orig_argv[1:]]
    with _stop_requests() as received:
        child = subprocess.Popen(command, env=environment, close_fds=False)
        job = Job(child.pid)
        leave_pytest()
        from .backend import Windows

        supervise(Windows(child.pid, job, received), run.folder)


def inherited_attempt() -> OpenAttempt | None:
    if (handover := os.environ.get(layout.HANDOVER_VARIABLE)) is None:
        return None
    folder, clock, supervisor = json.loads(handover)
    return OpenAttempt(folder, clock, supervisor=supervisor) if os.getppid() == supervisor else None


def start_beside(run: OpenAttempt) -> int:
    """Returns the pid of a supervisor for this process, which goes on as it is."""
    environment = dict(os.environ)
    command = helpers.python_command("windows.launch", "beside", os.getpid(), run.folder)
    command[0] = _interpreter(environment)
    # A working directory cannot be deleted, so it must not share the host's.
    watcher = subprocess.Popen(
        command, env=environment, cwd=os.path.dirname(command[0]), stdin=subprocess.DEVNULL
    )
    watcher.returncode = 0  # it outlives us, and that is no leak to warn of
    doorbell.await_answer(os.path.join(run.folder, _READY), 0)
    return watcher.pid


def beside(host: str, run_folder: str) -> NoReturn:
    from ..main import supervise
    from .backend import Windows

    with _stop_requests() as received:
        backend = Windows(int(host), None, received)
        doorbell.answer(os.path.join(run_folder, _READY), 0)
        supervise(backend, run_folder)


def call(command: list[str], environment: dict[str, str], quiet: bool) -> tuple[int, int | None]:
    """Its return code, and SIGINT if we were asked to stop meanwhile."""
    with _stop_requests() as received:
        code = subprocess.call(command, env=environment, stdout=sys.stderr if quiet else None)
    return code, signal.SIGINT if received else None
