"""A stretch at the end of a file, mapped into memory, so that appending takes no system call.

What is copied there is in the kernel's page cache at once, and survives any death of the process.
Only the `writer` uses this. `benchmarks/shortcuts.py` times a test's lines with and without it.
"""

from __future__ import annotations

import _thread
import os
import sys
from collections.abc import Callable
from mmap import mmap

from ..system.real import read_file, real

#: Windows begin and end at multiples of this, which is a multiple of every page size.
_BLOCK = 256 * 1024
#: These write in place. On a copy-on-write filesystem, a full disk would end us with SIGBUS.
_SAFE_FILESYSTEMS = (b"ext4", b"xfs", b"tmpfs", b"overlay")
_READ_AND_WRITE = 0x3  # PROT_READ | PROT_WRITE
_SHARED_AND_FIXED = 0x11  # MAP_SHARED | MAP_FIXED
_OPEN_FLAGS = os.O_RDWR | os.O_CREAT | os.O_APPEND
_HAS_GIL = "t" not in getattr(sys, "abiflags", "")

#: Maps part of a file, given a descriptor, an offset and a length.
Mapper = Callable[[int, int, int], mmap]


def find_mapper(path: str) -> Mapper | None:
    """Return a function that can map this file, or None where that is not known to be safe."""
    is_64_bit_linux = sys.platform == "linux" and sys.maxsize >= 2**32
    if not is_64_bit_linux or "ctypes" not in sys.modules:
        return None
    if not _is_on_safe_filesystem(path):
        return None
    return _make_mapper()


def _is_on_safe_filesystem(path: str) -> bool:
    if sys.platform == "linux":
        device = real.stat(path).st_dev
        wanted = b"%d:%d" % (real.major(device), real.minor(device))
        for line in read_file("/proc/self/mountinfo").splitlines():
            # ID PARENT MAJOR:MINOR ... FILESYSTEM SOURCE OPTIONS
            columns = line.split()
            if columns[2] == wanted and columns[-3] in _SAFE_FILESYSTEMS:
                return True
    return False


def _make_mapper() -> Mapper:
    """Return a function that maps a file without keeping a descriptor for it.

    The mmap module would keep one, and later close it even if a test had reused its number. So we
    ask that module for anonymous memory, and have libc map our file over the same addresses.
    """
    import ctypes  # optional: we use it only if it is loaded already

    libc_mmap = ctypes.CDLL(None).mmap
    libc_mmap.restype = ctypes.c_size_t
    libc_mmap.argtypes = [
        ctypes.c_void_p,  # address
        ctypes.c_size_t,  # length
        ctypes.c_int,  # protection
        ctypes.c_int,  # flags
        ctypes.c_int,  # descriptor
        ctypes.c_long,  # offset
    ]
    # Looked up here, since the mapper runs while tests may have mocked ctypes.
    c_char = ctypes.c_char
    address_of = ctypes.addressof

    def mapper(descriptor: int, offset: int, length: int) -> mmap:
        memory = mmap(-1, length)
        address = address_of(c_char.from_buffer(memory))
        result = libc_mmap(address, length, _READ_AND_WRITE, _SHARED_AND_FIXED, descriptor, offset)
        if result != address:
            raise OSError("mmap failed")
        return memory

    return mapper


class Window:
    """Room for more lines at the end of a file. Making one raises OSError if the disk is full.

    Until it is closed, the file ends in zero bytes, which readers take for its end. Any thread
    may write to it, even while another closes it.
    """

    def __init__(self, path: str, mapper: Mapper) -> None:
        self._path = path
        self._lock = _thread.RLock()
        descriptor = real.open(path, _OPEN_FLAGS, 0o666)
        try:
            status = real.fstat(descriptor)
            self._inode = status.st_ino
            # The window begins with the last block of the file, which is partly used.
            used = status.st_size % _BLOCK
            start = status.st_size - used
            size = _BLOCK if used < _BLOCK // 2 else 2 * _BLOCK
            self._end = start + size
            try:
                _append_zeros(descriptor, size - used)
                self._memory = mapper(descriptor, start, size)
                self._memory.seek(used)
            except BaseException:
                real.ftruncate(descriptor, status.st_size)
                raise
        finally:
            real.close(descriptor)
        # The GIL makes a call of the C method atomic, so then it needs no lock.
        self.write: Callable[[bytes], int] = self._memory.write if _HAS_GIL else self._locked_write
        """Appends all of the bytes, or none and raises ValueError if there is no room."""

    def _locked_write(self, data: bytes) -> int:
        with self._lock:
            return self._memory.write(data)

    def close(self) -> None:
        """Cut off the padding. If this raises, it can be tried again."""
        # Reading measures the room that is left and uses it up, so that no line can come between.
        with self._lock:
            self._end -= len(self._memory.read())
        try:
            if real.stat(self._path).st_ino == self._inode:
                real.truncate(self._path, self._end)
        except FileNotFoundError:
            pass


def _append_zeros(descriptor: int, count: int) -> None:
    """Make a file longer by really writing, so that a full disk fails here and not with SIGBUS."""
    if real.write(descriptor, bytes(count)) < count:
        raise OSError("the disk is full")
