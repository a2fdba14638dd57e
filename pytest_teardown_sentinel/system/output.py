"""Printing that cannot fail."""

from __future__ import annotations

import contextlib
import sys


def silence() -> None:
    """For the supervisor of a run whose output must stay as it would be without us."""
    sys.stdout = sys.stderr = None


def say(text: str, *, error: bool = False) -> None:
    """Print, unless nobody is listening any more, as in `pytest | head`."""
    stream = sys.stderr if error else sys.stdout
    with contextlib.suppress(OSError, ValueError, AttributeError):
        encoding = stream.encoding or "ascii"
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding) + "\n")
        stream.flush()


def warn(text: str) -> None:
    say(f"teardown-sentinel: warning: {text}", error=True)
