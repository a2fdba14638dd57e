"""Finds what the runtime said as it died, such as "free(): invalid pointer".

We never stand between pytest and its output. Instead we read the files that it writes to through
/proc, and glibc's last message from its memory.
"""

from __future__ import annotations

import sys

assert sys.platform == "linux"

import contextlib
import os
import re
import stat

from ...system import procfs
from ...system.secrets import scrub

_TAIL_BYTES = 16_384
_MAX_LINES = 8
_MAX_LINE_LENGTH = 500
#: What Python, C++, glibc, the sanitizers, Rust and Qt print before they abort.
_FATAL_LINE = (
    r"(?m)^.*(?:Fatal Python error|terminate called|  what\(\):|Assertion .* failed|FATAL"
    r"|Sanitizer:|double free|free\(\): |malloc\(\): |corrupted |panicked at|pure virtual"
    r"|Destroyed while).*$"
)
#: glibc's `struct abort_msg_s` has an unsigned int, its size, before the text.
_ABORT_TEXT_OFFSET = 4


class OutputFile:
    """Our own handle on a file that a tested process writes to. It outlasts that process."""

    def __init__(self, descriptor: int, *, is_capture: bool) -> None:
        self.is_capture = is_capture
        self._descriptor = descriptor
        # Any other file may be a log, whose earlier text has nothing to do with this exit.
        self._start = 0 if is_capture else os.fstat(descriptor).st_size

    def tail(self) -> str:
        """Return the end of the text that concerns us."""
        try:
            size = os.fstat(self._descriptor).st_size
            data = os.pread(self._descriptor, _TAIL_BYTES, max(self._start, size - _TAIL_BYTES))
        except OSError:  # a test closed the descriptor, and its number went to something else
            return ""
        return data.decode(errors="replace")

    def fatal_lines(self) -> list[str]:
        """Return the last few lines that look like the reason for an abort, without secrets."""
        lines = re.findall(_FATAL_LINE, self.tail())
        return [scrub(line)[:_MAX_LINE_LENGTH] for line in lines[-_MAX_LINES:]]

    def close(self) -> None:
        """Close our descriptor. The process's own is not affected."""
        os.close(self._descriptor)


def open_output_file(pid: int, descriptor: int, *, is_capture: bool) -> OutputFile | None:
    """Open what a process's descriptor refers to, if that is a regular file.

    Reading a pipe or a terminal would take text away from whoever it is meant for.
    """
    path = f"/proc/{pid}/fd/{descriptor}"
    with contextlib.suppress(OSError):
        if stat.S_ISREG(os.stat(path).st_mode):
            return OutputFile(os.open(path, os.O_RDONLY | os.O_NONBLOCK), is_capture=is_capture)
    return None


def abort_message(pid: int) -> list[str]:
    """Return the lines of glibc's reason for aborting a stopped process, if it has given one.

    glibc leaves a pointer to it in `__abort_msg`. If we have loaded the same glibc, that variable
    lies as far from the library's start in the process as it does here.
    """
    import ctypes  # optional: Python can be built without it

    try:
        our_variable = ctypes.c_void_p.in_dll(ctypes.CDLL(None), "__abort_msg")
    except ValueError:  # another C library, such as musl
        return []
    our_libc = _find_libc("self")
    their_libc = _find_libc(pid)
    if our_libc is None or their_libc is None or our_libc.path != their_libc.path:
        return []
    offset = ctypes.addressof(our_variable) - our_libc.start
    pointer = procfs.read_memory(pid, their_libc.start + offset, ctypes.sizeof(ctypes.c_void_p))
    address = int.from_bytes(pointer, sys.byteorder)
    if not address:
        return []
    memory = procfs.read_memory(pid, address + _ABORT_TEXT_OFFSET, _MAX_LINE_LENGTH)
    text = memory.partition(b"\0")[0]
    return text.decode(errors="replace").splitlines()


def _find_libc(pid: int | str) -> procfs.Mapping | None:
    """Return the first mapping of the C library in a process."""
    for mapping in procfs.mappings(pid):
        if re.search(r"/libc[.-]", mapping.path):
            return mapping
    return None
