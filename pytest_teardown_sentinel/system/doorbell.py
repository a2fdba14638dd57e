"""How a tested process gets the supervisor's attention without holding a descriptor."""

from __future__ import annotations

import contextlib
import signal

from .real import real

#: "Read my journal now."
RING = getattr(signal, "SIGURG", 0)
#: "My journal cannot be written, so do not trust it to be whole."
JOURNAL_FAILED = getattr(signal, "SIGXFSZ", 0)


def send(supervisor: int | None, number: int) -> bool:
    if supervisor is not None:
        with contextlib.suppress(OSError):
            real.kill(supervisor, number)
            return True
    return False
