"""How a tested process and its supervisor get each other's attention.

They use signals, or named events on Windows, since a test could close a pipe's descriptor. The
tested process can send:

- `RING`: "Read my journal now."
- `JOURNAL_FAILED`: "My journal cannot be written, so do not trust it to be whole."

The supervisor can send:

- `DUMP_STACKS`: "faulthandler, write out every thread's stack."
- `LOOK_INSIDE`: "If you can still run Python, say what you wait for."
- `INTERRUPT`: "Stop as for Ctrl-C."
"""

from __future__ import annotations

import contextlib
import os
import signal
import sys

from ..system.real import real, wait_while

if sys.platform == "win32":
    from ..system import win32

    RING = 1
    JOURNAL_FAILED = 2
    DUMP_STACKS = 3
    LOOK_INSIDE = 4
    INTERRUPT = 5
else:
    RING = int(signal.SIGURG)
    JOURNAL_FAILED = int(signal.SIGXFSZ)
    INTERRUPT = int(signal.SIGINT)
    _LAST_REAL_TIME_SIGNAL = getattr(signal, "SIGRTMAX", 0)
    if _LAST_REAL_TIME_SIGNAL:
        DUMP_STACKS = _LAST_REAL_TIME_SIGNAL - 2
        LOOK_INSIDE = _LAST_REAL_TIME_SIGNAL - 3
    else:  # these do nothing to a process that has no handler for them
        DUMP_STACKS = signal.SIGURG
        LOOK_INSIDE = getattr(signal, "SIGINFO", signal.SIGWINCH)

#: A supervisor that has not answered by then is taken to have gone.
_PATIENCE_SECONDS = 5.0
#: Every run waits for an answer before its first test, so it polls often.
_POLL_SECONDS = 0.0003


def send(pid: int | None, number: int) -> bool:
    """Send one of the messages above to a process. Return False if there is none to send it to."""
    if pid is None:
        return False
    if sys.platform == "win32":
        return win32.set_event(pid, number)
    try:
        real.kill(pid, number)
    except OSError:
        return False
    return True


def answer(path: str, requests: int) -> None:
    """Tell a waiting process that this many of its requests have been dealt with.

    The count is the size of the file at `path`. A signal could arrive late and break into a test.
    """
    with contextlib.suppress(OSError):
        descriptor = real.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
        try:
            real.ftruncate(descriptor, requests)
        finally:
            real.close(descriptor)


def await_answer(path: str, requests: int) -> None:
    """Wait until the supervisor has answered that many requests, or seems to have gone."""

    def is_unanswered() -> bool:
        try:
            return real.stat(path).st_size < requests
        except OSError:
            return True

    wait_while(is_unanswered, real.clock() + _PATIENCE_SECONDS, longest_pause=_POLL_SECONDS)
