"""How a tested process and its supervisor get each other's attention, holding no descriptor."""

from __future__ import annotations

import contextlib
import os
import signal

from ..system.real import real

#: "Read my journal now."
RING = getattr(signal, "SIGURG", 0)
#: "My journal cannot be written, so do not trust it to be whole."
JOURNAL_FAILED = getattr(signal, "SIGXFSZ", 0)
#: The other way: "faulthandler, write out every thread's stack."
DUMP_STACKS = getattr(signal, "SIGRTMAX", 2) - 2

#: "If you can still run Python, say what you wait for."
LOOK_INSIDE = getattr(signal, "SIGRTMAX", 3) - 3

_PATIENCE_SECONDS = 5.0


def send(supervisor: int | None, number: int) -> bool:
    if supervisor is not None:
        with contextlib.suppress(OSError):
            real.kill(supervisor, number)
            return True
    return False


def answer(path: str, requests: int) -> None:
    """The size of a file says how many requests are answered. A signal could break into a test."""
    with contextlib.suppress(OSError):
        descriptor = real.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
        try:
            real.ftruncate(descriptor, requests)
        finally:
            real.close(descriptor)


def await_answer(path: str, requests: int) -> None:
    deadline = real.clock() + _PATIENCE_SECONDS
    while real.clock() < deadline:
        with contextlib.suppress(OSError):
            if real.stat(path).st_size >= requests:
                return
        real.sleep(0.0003)
