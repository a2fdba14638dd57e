"""The real clock and file calls, bound before any test can replace them.

unittest.mock patches `os` and `time`. pyfakefs and freezegun go further and patch the globals of
every module that imported from those. None of them looks inside a class.
"""

from __future__ import annotations

import _thread
import contextlib
import os
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    _os = os
else:
    _os = sys.modules[os.name]  # posix or nt: gevent patches only the os module on top of them

if sys.platform == "win32":
    from . import win32
else:
    import fcntl

#: Tests that close every descriptor then reuse the lowest numbers, so ours sit above those.
_HIGH_DESCRIPTOR = 200
BINARY = getattr(os, "O_BINARY", 0)


class real:
    open = staticmethod(_os.open)
    read = staticmethod(_os.read)
    write = staticmethod(_os.write)
    close = staticmethod(_os.close)
    stat = staticmethod(_os.stat)
    fstat = staticmethod(_os.fstat)
    access = staticmethod(_os.access)
    mkdir = staticmethod(_os.mkdir)
    truncate = staticmethod(_os.truncate)
    ftruncate = staticmethod(_os.ftruncate)
    listdir = staticmethod(_os.listdir)
    readlink = staticmethod(_os.readlink)
    getcwd = staticmethod(_os.getcwd)
    getpid = staticmethod(_os.getpid)
    kill = staticmethod(_os.kill)
    clock = staticmethod(time.monotonic)
    sleep = staticmethod(time.sleep)
    ident = staticmethod(_thread.get_ident)
    pread: Callable[[int, int, int], bytes] = staticmethod(getattr(_os, "pread", lambda *_: b""))
    if sys.platform != "win32":
        getpgid = staticmethod(_os.getpgid)
        major = staticmethod(_os.major)
        minor = staticmethod(_os.minor)
        fcntl = staticmethod(fcntl.fcntl)


def read_file(path: str) -> bytes:
    """The whole file, or nothing if it cannot be read."""
    chunks = []
    with contextlib.suppress(OSError):
        descriptor = real.open(path, BINARY)
        try:
            while chunk := real.read(descriptor, 65536):
                chunks.append(chunk)
        finally:
            real.close(descriptor)
    return b"".join(chunks)


def exists(path: str) -> bool:
    try:
        real.stat(path)
    except OSError:
        return False
    return True


def duplicate_high(descriptor: int) -> int:
    """A copy of the descriptor that tests are unlikely to collide with."""
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            return real.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _HIGH_DESCRIPTOR)
    return os.dup(descriptor)


def open_high(path: str, flags: int = 0) -> int:
    """For a file that stays open while tests run."""
    if sys.platform == "win32":
        return win32.open_shared(path, flags)
    low = real.open(path, flags, 0o666)
    try:
        return duplicate_high(low)
    finally:
        real.close(low)
