"""Holds a process at a crash in mid-run until its supervisor has attached, at no cost before.

faulthandler writes to a FIFO that is all but full. Its first words fit, and ring the doorbell.
The next ones block, until the supervisor makes room. Only Linux can do this.
"""

from __future__ import annotations

import contextlib
import os
import sys

from ..system.real import open_high, real
from . import doorbell

if sys.platform != "win32":
    import fcntl
    import termios

#: How many bytes stay free. "Fatal Python error: " fits, and a thread's first line does not.
_ROOM = 32
#: The size of the FIFO once the process may go on: the most that Linux allows by default.
_RELEASED_SIZE = 2**20


def make(path: str, supervisor: int) -> int | None:
    """Set a trap in the tested process. Return the descriptor for faulthandler, or None."""
    if sys.platform == "linux":
        try:
            os.mkfifo(path, 0o600)
            descriptor = open_high(path, os.O_RDWR)
            size = fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, 1)  # rounded up to one page
            real.write(descriptor, bytes(size - _ROOM))
            # From here on, the kernel rings the supervisor whenever something is written.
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
    """The supervisor's end of a trap. Making one raises OSError if the process has set none."""

    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0))
        self.released = False
        os.unlink(path)  # an upload of the folder would block on it

    def is_sprung(self) -> bool:
        """Return True if faulthandler has begun to write, and is being held."""
        if sys.platform == "linux" and not self.released:
            c_int = fcntl.ioctl(self._descriptor, termios.FIONREAD, bytes(4))
            unread = int.from_bytes(c_int, sys.byteorder)
            size = fcntl.fcntl(self._descriptor, fcntl.F_GETPIPE_SZ)
            return unread > size - _ROOM
        return False

    def release(self) -> bytes:
        """Let the process go on, and return what it has written since the last call."""
        if sys.platform == "linux" and not self.released:
            self.released = True
            with contextlib.suppress(OSError):
                fcntl.fcntl(self._descriptor, fcntl.F_SETPIPE_SZ, _RELEASED_SIZE)
        data = b""
        with contextlib.suppress(OSError):  # the FIFO is empty
            while chunk := os.read(self._descriptor, _RELEASED_SIZE):
                data += chunk
        return data.lstrip(b"\0")  # the bytes that filled it
