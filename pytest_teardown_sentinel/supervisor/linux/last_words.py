"""What the runtime said as it died, found without ever standing between pytest and its output."""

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
_FATAL = (
    r"(?m)^.*(?:Fatal Python error|terminate called|  what\(\):|Assertion .* failed|FATAL"
    r"|Sanitizer:|double free|free\(\): |malloc\(\): |corrupted |panicked at|pure virtual"
    r"|Destroyed while).*$"
)


def open_file(pid: int, descriptor: int) -> int | None:
    """Our own descriptor for a regular file that the process has open. Pipes are left alone."""
    path = f"/proc/{pid}/fd/{descriptor}"
    with contextlib.suppress(OSError):
        if stat.S_ISREG(os.stat(path).st_mode):
            return os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    return None


def tail(descriptor: int) -> str:
    try:
        start = max(os.fstat(descriptor).st_size - _TAIL_BYTES, 0)
        return os.pread(descriptor, _TAIL_BYTES, start).decode(errors="replace")
    except OSError:
        return ""


def fatal_lines(descriptor: int, start: int) -> list[str]:
    try:
        size = os.fstat(descriptor).st_size
        text = os.pread(descriptor, _TAIL_BYTES, max(start, size - _TAIL_BYTES))
    except OSError:  # a test closed the descriptor, and its number went to something else
        return []
    lines = re.findall(_FATAL, text.decode(errors="replace")) if text else []
    return [scrub(line)[:500] for line in lines[-8:]]


def abort_message(pid: int) -> list[str]:
    """glibc leaves its reason for aborting in a variable, at the same offset as in our own copy."""
    import ctypes

    try:
        own = ctypes.addressof(ctypes.c_void_p.in_dll(ctypes.CDLL(None), "__abort_msg"))
    except ValueError:
        return []
    ours, theirs = (
        next((one for one in procfs.mappings(who) if re.search(r"/libc[.-]", one.path)), None)
        for who in ("self", pid)
    )
    if ours is None or theirs is None or ours.path != theirs.path:
        return []
    pointer = procfs.read_memory(
        pid, theirs.start + own - ours.start, ctypes.sizeof(ctypes.c_void_p)
    )
    address = int.from_bytes(pointer, sys.byteorder)
    text = procfs.read_memory(pid, address + 4, 500) if address else b""  # after its length
    return text.partition(b"\0")[0].decode(errors="replace").splitlines()
