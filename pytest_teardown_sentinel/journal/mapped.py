"""A stretch at the end of a file, mapped into memory, so that appending takes no system call.

What is copied there is in the kernel's page cache at once, and survives any death of the process.
It pays for its ctypes: `benchmarks/shortcuts.py` times a test's lines with and without it.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable

from ..system.real import read_file, real

SIZE = 256 * 1024
#: These write in place. On a copy-on-write filesystem, a full disk would end us with SIGBUS.
_SAFE_FILESYSTEMS = (b"ext4", b"xfs", b"tmpfs", b"overlay")
_READ_WRITE, _SHARED, _DONT_NEED, _FAILED = 3, 1, 4, 2**64 - 1
_OPEN_FLAGS = os.O_RDWR | os.O_CREAT | os.O_APPEND

#: Takes a descriptor, an offset and a length.
Mapper = Callable[[int, int, int], memoryview]


def find_mapper(path: str) -> Mapper | None:
    """None where mapping this file is not known to be safe.

    The mmap module would keep a descriptor, and later close it even if a test had reused it.
    """
    if sys.platform != "linux" or sys.maxsize < 2**32 or "ctypes" not in sys.modules:
        return None
    import ctypes

    device = real.stat(path).st_dev
    wanted = b"%d:%d" % (real.major(device), real.minor(device))
    mounts = (line.split() for line in read_file("/proc/self/mountinfo").splitlines())
    if not any(mount[2] == wanted and mount[-3] in _SAFE_FILESYSTEMS for mount in mounts):
        return None
    mmap = ctypes.CDLL(None).mmap
    mmap.restype = ctypes.c_size_t
    mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    character = ctypes.c_char
    previous: list[tuple[int, int]] = []

    def mapper(descriptor: int, offset: int, length: int) -> memoryview:
        if previous:  # this gives its memory back, and unlike munmap leaves no view dangling
            madvise(*previous.pop(), _DONT_NEED)
        address = mmap(None, length, _READ_WRITE, _SHARED, descriptor, offset)
        if address == _FAILED:
            raise OSError("mmap failed")
        previous.append((address, length))
        return memoryview((character * length).from_address(address)).cast("B")

    return mapper


class Window:
    """Until it is closed, the file ends in zero bytes, which readers take for its end."""

    def __init__(self, path: str, mapper: Mapper) -> None:
        self._path = path
        descriptor = real.open(path, _OPEN_FLAGS, 0o666)
        try:
            status = real.fstat(descriptor)
            self._inode = status.st_ino
            self.used = status.st_size % SIZE
            self._offset = status.st_size - self.used
            self.size = SIZE if self.used < SIZE // 2 else 2 * SIZE
            padding = self.size - self.used
            try:  # written for real, so that a full disk fails here and not in a store
                if real.write(descriptor, bytes(padding)) < padding:
                    raise OSError("the disk is full")
                self.view = mapper(descriptor, self._offset, self.size)
            except BaseException:
                real.ftruncate(descriptor, status.st_size)
                raise
        finally:
            real.close(descriptor)

    def close(self) -> None:
        """Cut off the padding. If this raises, the window is as it was."""
        try:
            if real.stat(self._path).st_ino == self._inode:
                real.truncate(self._path, self._offset + self.used)
        except FileNotFoundError:
            pass
        self.size = 0
