"""How a tested process and its supervisor get each other's attention, holding no descriptor."""

from __future__ import annotations

import contextlib
import os
import signal
import sys

from ..system.real import real, wait_while

# RING: "Read my journal now."
# JOURNAL_FAILED: "My journal cannot be written, so do not trust it to be whole."
# The other way, DUMP_STACKS: "faulthandler, write out every thread's stack."
# LOOK_INSIDE: "If you can still run Python, say what you wait for."
# INTERRUPT: "Stop as for Ctrl-C."
if sys.platform == "win32":  # named events
    from ..system import win32

    RING, JOURNAL_FAILED, DUMP_STACKS, LOOK_INSIDE, INTERRUPT = range(1, 6)
else:
    RING, JOURNAL_FAILED, INTERRUPT = int(signal.SIGURG), int(signal.SIGXFSZ), int(signal.SIGINT)
    if _LAST := getattr(signal, "SIGRTMAX", 0):
        DUMP_STACKS, LOOK_INSIDE = _LAST - 2, _LAST - 3
    else:  # these do nothing to a process that has no handler for them
        DUMP_STACKS, LOOK_INSIDE = signal.SIGURG, getattr(signal, "SIGINFO", signal.SIGWINCH)

_PATIENCE_SECONDS = 5.0


def send(pid: int | None, number: int) -> bool:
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
    """The size of a file says how many requests are answered. A signal could break into a test."""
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

    wait_while(is_unanswered, real.clock() + _PATIENCE_SECONDS, longest_pause=0.0003)
