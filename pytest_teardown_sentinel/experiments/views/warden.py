"""The parent of one trial: starts it in its view, and sees that none of its processes stays.

It is a process in a session of its own, so a signal to the command's group does not reach it. Its
standard input is a pipe from the command: first the order, then an end of file when the command
wants the trial ended or has died. It ends only its own descendants.
"""

from __future__ import annotations

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import NamedTuple, NoReturn

from ...model import plan
from ...system import mounting, processes
from ...system.mounting import Mounts

MOUNT_FAILED = "teardown-sentinel: cannot mount the view"
_NOT_STARTED = 125
#: A process that a test started with sudo cannot be ended at all.
_PATIENCE_SECONDS = 5.0


class WardenOrder(NamedTuple):
    """What a warden is to run. It travels by pipe, since the environment holds secrets."""

    command: list[str]
    cwd: str
    environment: dict[str, str]
    mounts: Mounts | None

    def encode(self) -> bytes:
        mounts = self.mounts.encode() if self.mounts else None
        return json.dumps([self.command, self.cwd, self.environment, mounts]).encode() + b"\n"

    @classmethod
    def decode(cls, line: bytes) -> WardenOrder:
        command, cwd, environment, mounts = json.loads(line)
        return cls(command, cwd, environment, Mounts.decode(mounts) if mounts else None)


def main() -> NoReturn:
    """Run the order's command, and exit with its status as a shell shows it."""
    line = sys.stdin.buffer.readline()
    if not line.endswith(b"\n"):
        sys.exit(_NOT_STARTED)
    endings: queue.SimpleQueue[object] = queue.SimpleQueue()
    signal.signal(signal.SIGTERM, lambda number, frame: endings.put(number))
    if sys.platform == "win32":
        from ...supervisor.windows.job import JobObject

        JobObject(os.getpid())  # its handle stays open, and our exit ends every descendant
    processes.adopt_orphans()
    order = WardenOrder.decode(line)
    try:
        trial = _start(order)
    except (OSError, subprocess.SubprocessError) as error:
        print(f"teardown-sentinel: cannot start the trial: {error}", file=sys.stderr)
        sys.exit(_NOT_STARTED)

    def watch(wait: Callable[[], object]) -> None:
        threading.Thread(target=lambda: endings.put(wait()), daemon=True).start()

    watch(trial.wait)
    watch(lambda: os.read(0, 1))
    endings.get()
    _end_descendants(trial)
    if sys.platform == "darwin":  # it does not let us adopt orphans
        _end_orphans(trial, order)
    code = trial.wait()
    os._exit(processes.exit_argument(128 - code if code < 0 else code))


def _start(order: WardenOrder) -> subprocess.Popen[bytes]:
    def prepare() -> None:
        if sys.platform == "linux" and order.mounts:
            try:
                mounting.enter(order.mounts)
                os.chdir(order.cwd)
            except OSError as error:
                os.write(2, os.fsencode(f"{MOUNT_FAILED}: {error}\n"))
                os._exit(_NOT_STARTED)
        processes.die_with_parent()

    return subprocess.Popen(
        order.command,
        cwd=order.cwd,
        env=order.environment,
        stdin=subprocess.DEVNULL,
        stdout=sys.stderr,  # our own standard output is the keeper's pipe
        start_new_session=True,
        preexec_fn=prepare if sys.platform == "linux" else None,
    )


def _end_descendants(trial: subprocess.Popen[bytes]) -> None:
    if sys.platform == "linux" and trial.returncode is not None and not _has_children():
        return  # the usual case, which need not wait for psutil to load
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline and (family := processes.descendants(os.getpid())):
        processes.end(family, gently=False)


if sys.platform != "win32":

    def _has_children() -> bool:
        try:
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return False
        return True

    def _end_orphans(trial: subprocess.Popen[bytes], order: WardenOrder) -> None:
        """End what is in the trial's group, or has inherited the path of this trial's plan."""
        import psutil

        with contextlib.suppress(OSError):
            os.killpg(trial.pid, signal.SIGKILL)
        mark = order.environment[plan.VARIABLE]
        orphans = [
            process
            for process in psutil.process_iter()
            if processes.variable(process.pid, plan.VARIABLE) == mark
        ]
        processes.end(orphans, gently=False)
