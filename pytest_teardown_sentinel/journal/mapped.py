"""A stretch at the end of a file, mapped into memory, so that appending takes no system call.

What is copied there is in the kernel's page cache at once, and survives any death of the process.
It pays for its ctypes: `benchmarks/shortcuts.py` times a test's lines with and without it.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..system.real import read_file, real

if TYPE_CHECKING:
    from mmap import mmap

SIZE = 256 * 1024
#: These write in place. On a copy-on-write filesystem, a full disk would end us with SIGBUS.
_SAFE_FILESYSTEMS = (b"ext4", b"xfs", b"tmpfs", b"overlay")
_READ_WRITE, _SHARED_AND_FIXED = 3, 0x11
_OPEN_FLAGS = os.O_RDWR | os.O_CREAT | os.O_APPEND

#: Takes a descriptor, an offset and a length.
Mapper = Callable[[int, int, int], "mmap"]


def find_mapper(path: str) -> Mapper | None:
    """None where mapping this file is not known to be safe.

    The mmap module would keep a descriptor, and later close it even if a test had reused it. So it
    maps no file, and libc puts ours in that place.
    """
    if sys.platform != "linux" or sys.maxsize < 2**32 or "ctypes" not in sys.modules:
        return None
    import ctypes

    device = real.stat(path).st_dev
    wanted = b"%d:%d" % (real.major(device), real.minor(device))
    mounts = (line.split() for line in read_file("/proc/self/mountinfo").splitlines())
    if not any(mount[2] == wanted and mount[-3] in _SAFE_FILESYSTEMS for mount in mounts):
        return None
    from mmap import mmap

    map_over = ctypes.CDLL(None).mmap
    map_over.restype = ctypes.c_size_t
    map_over.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
    character, address_of = ctypes.c_char, ctypes.addressof

    def mapper(descriptor: int, offset: int, length: int) -> mmap:
        memory = mmap(-1, length)
        place = address_of(character.from_buffer(memory))
        if map_over(place, length, _READ_WRITE, _SHARED_AND_FIXED, descriptor, offset) != place:
            raise OSError("mmap failed")
        return memory

    return mapper


class Window:
    """Until it is closed, the file ends in zero bytes, which readers take for its end."""

    def __init__(self, path: str, mapper: Mapper) -> None:
        self._path = path
        descriptor = real.open(path, _OPEN_FLAGS, 0o666)
        try:
            status = real.fstat(descriptor)
            self._inode = status.st_ino
            used = status.st_size % SIZE
            size = SIZE if used < SIZE // 2 else 2 * SIZE
            self._end = status.st_size - used + size
            try:  # written for real, so that a full disk fails here and not in a store
                if real.write(descriptor, bytes(size - used)) < size - used:
                    raise OSError("the disk is full")
                self._memory = mapper(descriptor, status.st_size - used, size)
                self._memory.seek(used)
                self.write = self._memory.write
                """All or nothing. It raises ValueError if there is no room."""
            except BaseException:
                real.ftruncate(descriptor, status.st_size)
                raise
        finally:
            real.close(descriptor)

    def close(self) -> None:
        """Cut off the padding. If this raises, it can be tried again."""
        self._end -= len(self._memory.read())  # one call, so no thread's line can come between
        try:
            if real.stat(self._path).st_ino == self._inode:
                real.truncate(self._path, self._end)
        except FileNotFoundError:
            pass
