"""Lets a long command stop in good order, whichever signal asks it to."""

from __future__ import annotations

import contextlib
import signal
import sys
from collections.abc import Iterator

#: The exit status after Ctrl-C, as a shell shows a death by SIGINT.
INTERRUPTED = 130


@contextlib.contextmanager
def stoppable() -> Iterator[None]:
    """Make SIGTERM and SIGHUP raise KeyboardInterrupt, so that a command stops as on Ctrl-C."""
    numbers = [signal.SIGTERM]
    # Under nohup SIGHUP is ignored, and must stay so.
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    with contextlib.ExitStack() as handlers:
        for number in numbers:
            previous = signal.signal(number, signal.default_int_handler)
            handlers.callback(signal.signal, number, previous)
        yield
