"""The real clock and file calls, out of reach of any test that replaces them.

unittest.mock patches `os` and `time`. pyfakefs and freezegun go further and patch the globals of
every module that imported from those. None of them looks inside a class.

No wait of ours may depend on a clock that a test can stop. So take every deadline from
`real.clock`, and wait with `wait_while`. The timeouts of `subprocess` and `queue` will not do:
they read `time.monotonic`.
"""

from __future__ import annotations

import _thread
import contextlib
import importlib.machinery
import importlib.util
import os
import sys
import time
from collections.abc import Callable
from types import ModuleType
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
#: Without this flag, Windows translates line ends.
BINARY = getattr(os, "O_BINARY", 0)
_FIRST_PAUSE = 0.0002
_CLOCK_MONOTONIC = 1  # Linux's number for it


def _unpatched_time_module() -> ModuleType:
    """Return a second copy of `time`, since the first may have been patched before our import."""
    spec = importlib.machinery.BuiltinImporter.find_spec("time")
    if spec is None:
        return time
    module = importlib.util.module_from_spec(spec)
    importlib.machinery.BuiltinImporter.exec_module(module)
    return module


_time = _unpatched_time_module()


class real:
    """The system's own functions, as they were before any test could replace them."""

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
    # Not `monotonic`, whose C code time-machine 2 replaces in every copy of the module. Since
    # Python 3.10 this clock too is the same for all processes, on all three systems.
    clock: Callable[[], float] = staticmethod(_time.perf_counter)
    sleep: Callable[[float], None] = staticmethod(_time.sleep)
    ident = staticmethod(_thread.get_ident)
    pread: Callable[[int, int, int], bytes] = staticmethod(getattr(_os, "pread", lambda *_: b""))
    if sys.platform != "win32":
        getpgid = staticmethod(_os.getpgid)
        major = staticmethod(_os.major)
        minor = staticmethod(_os.minor)
        fcntl = staticmethod(fcntl.fcntl)


def read_file(path: str) -> bytes:
    """Return a file's content, or nothing if it cannot be read."""
    chunks = []
    with contextlib.suppress(OSError):
        descriptor = real.open(path, BINARY)
        try:
            while chunk := real.read(descriptor, 65536):
                chunks.append(chunk)
        finally:
            real.close(descriptor)
    return b"".join(chunks)


def _bypass_libfaketime() -> None:
    """Take the clock and the sleep from glibc itself, since libfaketime fakes all of Python's."""
    try:
        import ctypes

        libc = ctypes.CDLL("libc.so.6")
    except (ImportError, OSError):
        return
    timespec = ctypes.c_long * 2

    def clock() -> float:
        now = timespec()
        libc.clock_gettime(_CLOCK_MONOTONIC, now)
        return float(now[0] + now[1] / 1e9)

    def sleep(seconds: float) -> None:
        deadline = clock() + seconds
        while (left := deadline - clock()) > 0:  # a signal may cut a sleep short
            libc.nanosleep(timespec(int(left), int(left % 1 * 1e9)), None)

    real.clock = staticmethod(clock)
    real.sleep = staticmethod(sleep)


HAS_LIBFAKETIME = sys.platform == "linux" and b"/libfaketime" in read_file("/proc/self/maps")
if HAS_LIBFAKETIME:
    _bypass_libfaketime()


def time_may_be_faked() -> bool:
    """Return whether the standard library's own timeouts may never end in this process."""
    if HAS_LIBFAKETIME or "time_machine" in sys.modules:
        return True
    return type(time.monotonic) is not type(_time.monotonic)


def wait_while(
    still: Callable[[], object],
    deadline: float,
    *,
    longest_pause: float = 0.005,
    sleep: Callable[[float], object] = real.sleep,
) -> None:
    """Poll until `still()` is false, or `real.clock()` reaches `deadline`.

    The pauses count too, so this ends even if something unknown to us has stopped that clock.
    """
    pause = _FIRST_PAUSE
    left = deadline - real.clock()
    while left > 0 and still():
        pause = min(pause, longest_pause, left)
        sleep(pause)
        left = min(left - pause, deadline - real.clock())
        pause *= 2


def exists(path: str) -> bool:
    """Return True if a path exists, as `os.path.exists` does where no test has mocked it."""
    try:
        real.stat(path)
    except OSError:
        return False
    return True


def duplicate_high(descriptor: int) -> int:
    """Return a copy of a descriptor, with a number that tests are unlikely to collide with."""
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            return real.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _HIGH_DESCRIPTOR)
    return os.dup(descriptor)


def open_high(path: str, flags: int = 0) -> int:
    """Open a file that is to stay open while tests run, with a descriptor out of their way."""
    if sys.platform == "win32":
        return win32.open_shared(path, flags)
    low = real.open(path, flags, 0o666)
    try:
        return duplicate_high(low)
    finally:
        real.close(low)
