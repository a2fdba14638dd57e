"""Starts a supervisor on Windows. `supervisor.launch` has the same public functions for POSIX.

Windows has neither fork nor exec. So `split` always starts pytest's command again, and this
interpreter stays as the supervisor.
"""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import contextlib
import json
import os
import signal
import subprocess
from collections.abc import Iterator
from typing import TYPE_CHECKING, NoReturn

from ...folder.opening import OpenAttempt
from ...journal import doorbell
from ...model import layout
from .. import helpers
from ..main import load_supervisor
from .job import JobObject

if TYPE_CHECKING:
    from ..backend import Backend

#: A supervisor that starts beside a host creates this file when it is ready.
_READY_FILE = layout.SUPERVISOR + layout.ANSWERS


# In pytest's process


def can_fork() -> bool:
    """Return False, since Windows has no fork."""
    return False


def split(run: OpenAttempt, *, may_fork: bool, pristine: bool = False) -> OpenAttempt:
    """Start a child that carries on as pytest, and become its supervisor.

    This never returns, but raises OSError if no child can be started. The keyword arguments
    matter only on POSIX.
    """
    handover = json.dumps([run.folder, run.clock, os.getpid()])
    environment = {**os.environ, layout.HANDOVER_VARIABLE: handover}
    environment.pop(layout.WATCHED_VARIABLE, None)
    interpreter = _bypass_venv_launcher(environment)
    command = [interpreter, *sys.orig_argv[1:]]
    with _collect_stop_requests() as stop_requests:
        child = subprocess.Popen(command, env=environment, close_fds=False)
        job = JobObject(child.pid)
        helpers.clean_interpreter()
        supervise = load_supervisor(_create_backend(child.pid, job, stop_requests), run.folder)
        supervise()


def inherited_attempt() -> OpenAttempt | None:
    """Return the attempt that this process's parent already supervises, if `split` started it."""
    handover = os.environ.get(layout.HANDOVER_VARIABLE)
    if handover is None:
        return None
    folder, clock, supervisor = json.loads(handover)
    if os.getppid() != supervisor:  # the variable was meant for an ancestor of ours
        return None
    return OpenAttempt(folder, clock, supervisor=supervisor)


def start_beside(run: OpenAttempt) -> int:
    """Start a supervisor for this process, which goes on as it is. Return the supervisor's pid."""
    environment = dict(os.environ)
    interpreter = _bypass_venv_launcher(environment)
    command = helpers.python_command("windows.launch", "_main_beside_host", os.getpid(), run.folder)
    command[0] = interpreter
    # A working directory cannot be deleted, so the supervisor must not share the host's.
    supervisor = subprocess.Popen(
        command, env=environment, cwd=os.path.dirname(interpreter), stdin=subprocess.DEVNULL
    )
    supervisor.returncode = 0  # it is meant to outlive us, so Popen must not warn of that
    doorbell.await_answer(os.path.join(run.folder, _READY_FILE), 0)
    return supervisor.pid


def _bypass_venv_launcher(environment: dict[str, str]) -> str:
    """Return the real interpreter, and tell it our virtual environment through `environment`.

    A virtual environment's python.exe only starts the real one as its child, so we would get the
    wrong pid.
    """
    interpreter = str(getattr(sys, "_base_executable", sys.executable))
    if interpreter != sys.executable:
        environment["__PYVENV_LAUNCHER__"] = sys.executable
    return interpreter


# In a command that runs pytest


def call(command: list[str], environment: dict[str, str], quiet: bool) -> tuple[int, int | None]:
    """Run a command to its end. Return its return code, and SIGINT if we were asked to stop.

    `quiet` sends its standard output to standard error.
    """
    stdout = sys.stderr if quiet else None
    with _collect_stop_requests() as stop_requests:
        return_code = subprocess.call(command, env=environment, stdout=stdout)
    if stop_requests:
        return return_code, signal.SIGINT
    return return_code, None


@contextlib.contextmanager
def _collect_stop_requests() -> Iterator[list[str]]:
    """Yield a list that gets "SIGINT" for each Ctrl-C or Ctrl-Break, which then does not end us."""
    stop_requests: list[str] = []

    def collect(number: int, frame: object) -> None:
        stop_requests.append("SIGINT")

    earlier_handlers = {}
    for number in (signal.SIGINT, signal.SIGBREAK):
        earlier_handlers[number] = signal.signal(number, collect)
    try:
        yield stop_requests
    finally:
        for number, handler in earlier_handlers.items():
            signal.signal(number, handler)


# In the supervisor's process


def _main_beside_host(host: str, attempt_folder: str) -> NoReturn:
    """Supervise a host. The process that `start_beside` creates starts here."""
    with _collect_stop_requests() as stop_requests:
        backend = _create_backend(int(host), None, stop_requests)
        doorbell.answer(os.path.join(attempt_folder, _READY_FILE), 0)
        supervise = load_supervisor(backend, attempt_folder)
        supervise()


def _create_backend(child: int, job: JobObject | None, stop_requests: list[str]) -> Backend:
    """Return the back end. It is imported here because pytest's process must not load it."""
    from .backend import WindowsBackend

    return WindowsBackend(child, job, stop_requests)
