"""Holds a process at a crash in mid-run until its supervisor has attached, at no cost before.

faulthandler writes to a FIFO that is all but full. Its first words fit, and ring the doorbell.
The next ones block, until the supervisor makes room.
"""

from __future__ import annotations

import contextlib
import os
import sys

from ..system.real import open_high, real
from . import doorbell

#: "Fatal Python error: " fits, and a thread's first line does not.
_ROOM = 32
_LARGE = 2**20

if sys.platform != "win32":
    import fcntl


def make(path: str, supervisor: int) -> int | None:
    """In the tested process. Returns the descriptor for faulthandler."""
    if sys.platform == "linux":
        try:
            os.mkfifo(path, 0o600)
            descriptor = open_high(path, os.O_RDWR)
            real.write(descriptor, bytes(fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, 1) - _ROOM))
            fcntl.fcntl(descriptor, fcntl.F_SETOWN, supervisor)
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, doorbell.RING)
            fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_ASYNC)
        except OSError:
            with contextlib.suppress(OSError):
                os.unlink(path)
        else:
            return descriptor
    return None


class Trap:
    """The supervisor's end. Raises OSError if the process has set none."""

    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0))
        self._released = False
        os.unlink(path)  # an upload of the folder would block on it

    def is_sprung(self) -> bool:
        if sys.platform == "linux" and not self._released:
            import termios

            waiting = fcntl.ioctl(self._descriptor, termios.FIONREAD, bytes(4))
            size = fcntl.fcntl(self._descriptor, fcntl.F_GETPIPE_SZ)
            return int.from_bytes(waiting, sys.byteorder) > size - _ROOM
        return False

    def release(self) -> bytes:
        """Lets the process go on. Returns what it has written since the last call."""
        data = b""
        with contextlib.suppress(OSError):
            if sys.platform == "linux" and not self._released:
                self._released = True
                fcntl.fcntl(self._descriptor, fcntl.F_SETPIPE_SZ, _LARGE)
        with contextlib.suppress(OSError):
            while chunk := os.read(self._descriptor, _LARGE):
                data += chunk
        return data.lstrip(b"\0")

    @property
    def released(self) -> bool:
        return self._released
