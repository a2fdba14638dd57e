"""Printing that cannot fail."""

from __future__ import annotations

import contextlib
import sys


def silence() -> None:
    """Drop all that this process prints, for a run whose output must be as it is without us."""
    sys.stdout = sys.stderr = None


def say(text: str, *, error: bool = False) -> None:
    """Print, unless nobody is listening any more, as in `pytest | head`."""
    stream = sys.stderr if error else sys.stdout
    with contextlib.suppress(OSError, ValueError, AttributeError):
        encoding = stream.encoding or "ascii"
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding) + "\n")
        stream.flush()


def warn(text: str) -> None:
    """Print a warning of our own on standard error."""
    say(f"teardown-sentinel: warning: {text}", error=True)
