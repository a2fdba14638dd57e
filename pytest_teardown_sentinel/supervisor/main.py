"""The supervisor's entry point. Whatever goes wrong in here, pytest's status is passed on."""

from __future__ import annotations

import contextlib
import os
import resource
import signal
import sys
from typing import NoReturn

from .relay import Relay


def main(child: str, run_folder: str) -> NoReturn:
    relay = Relay(int(child))  # first, so that it witnesses as much as possible
    sys.modules.setdefault("lxml", None)  # type: ignore[arg-type]  # junitparser would import it
    supervisor = status = code = None
    try:
        from .loop import Supervisor

        supervisor = Supervisor(int(child), run_folder, relay)
        status = supervisor.watch()
        code = supervisor.conclude()
    except Exception as error:
        with contextlib.suppress(OSError):
            os.write(2, f"teardown-sentinel: warning: internal error: {error!r}\n".encode())
        status = supervisor.abandon() if supervisor else None
    if status is None:
        status = relay.wait()
    relay.close()
    _exit_like(status, code)


def _exit_like(status: int, code: int | None) -> NoReturn:
    """Exit with `code`, or else as the child did. A fatal signal is passed on as that signal."""
    if os.WIFSIGNALED(status) and code in (None, 128 + os.WTERMSIG(status)):
        number = os.WTERMSIG(status)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # keep the child's core file
        with contextlib.suppress(OSError):
            signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
        code = 128 + number  # as PID 1, we are immune to our own signals
    os._exit(os.WEXITSTATUS(status) if code is None else code)
