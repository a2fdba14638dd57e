"""Reads Linux's /proc and /sys. Elsewhere, and for a process that has gone, answers are empty."""

from __future__ import annotations

import contextlib
import re
import sys

from ..model.structs import Struct
from .real import exists, open_high, read_file, real

PRESENT = sys.platform == "linux" and exists("/proc/self/stat")
_SANITIZERS = (b"libasan", b"liblsan", b"libtsan", b"libhwasan", b"libclang_rt.")


def stat_fields(pid: int) -> list[bytes]:
    """Those after its name, so the first is its state."""
    return read_file(f"/proc/{pid}/stat").rpartition(b")")[2].split() if PRESENT else []


def status(pid: int | str, field: str) -> str:
    _, _, rest = read_file(f"/proc/{pid}/status").partition(f"\n{field}:".encode())
    return rest.partition(b"\n")[0].strip().decode(errors="replace")


def thread_ids(pid: int | str = "self") -> list[int]:
    try:
        return [int(name) for name in real.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def is_busy(pid: int) -> bool:
    """Whether any of its threads is running, or is waiting for a core or the disk."""
    return any(status(f"{pid}/task/{tid}", "State")[:1] in ("R", "D") for tid in thread_ids(pid))


def tracer(pid: int | str = "self") -> int:
    return int(status(pid, "TracerPid") or 0)


def has_sanitizer(pid: int | str = "self") -> bool:
    maps = read_file(f"/proc/{pid}/maps")
    return any(name in maps for name in _SANITIZERS)


def catches(pid: int | str, number: int) -> bool:
    """Whether the process has a handler for the signal, or ignores it."""
    masks = (int(status(pid, field) or "0", 16) for field in ("SigCgt", "SigIgn"))
    return any(mask >> (number - 1) & 1 for mask in masks)


def has_undelivered_signal(pid: int) -> bool:
    """One that was sent to the whole process, and that its main thread does not block."""
    pending, blocked = (int(status(pid, field) or "0", 16) for field in ("ShdPnd", "SigBlk"))
    return bool(pending & ~blocked)


def thread_name(pid: int | str, tid: int) -> str:
    return read_file(f"/proc/{pid}/task/{tid}/comm").strip().decode(errors="replace")


class Mapping(Struct):
    start: int
    end: int
    is_code_file: bool
    path: str


def _map_lines(pid: int | str) -> list[str]:
    return read_file(f"/proc/{pid}/maps").decode(errors="replace").splitlines()


def _mapping(line: str) -> Mapping:
    span, permissions, *rest = line.split(None, 5)
    start, _, end = span.partition("-")
    path = rest[3] if len(rest) > 3 else ""
    return Mapping(int(start, 16), int(end, 16), "x" in permissions and path.startswith("/"), path)


def mappings(pid: int | str = "self") -> list[Mapping]:
    return [_mapping(line) for line in _map_lines(pid)]


def code_files(pid: int | str = "self") -> list[Mapping]:
    likely = (_mapping(line) for line in _map_lines(pid) if "xp " in line or "xs " in line)
    return [one for one in likely if one.is_code_file]


def code_paths() -> set[str]:
    """Those of our own `code_files`, in a third of the time."""
    lines = (line.partition(" /") for line in _map_lines("self") if "xp " in line or "xs " in line)
    return {f"/{path}" for _, found, path in lines if found}


def read_memory(pid: int | str, address: int, length: int) -> bytes:
    with contextlib.suppress(OSError, OverflowError):
        descriptor = real.open(f"/proc/{pid}/mem", 0)
        try:
            return real.pread(descriptor, length, address)
        finally:
            real.close(descriptor)
    return b""


class Gauge:
    """The first number in a small file of /proc, read in one system call.

    A test may close the descriptor and reuse its number. Reading at an offset harms no file.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self._descriptor = -1
        self._usable = PRESENT and exists(path)
        self._last = b""
        """The number that was last read, and the character that ended it."""

    def moved(self) -> bool:
        """Since `read`. True where that is not known. This runs after every test."""
        last = self._last
        try:
            return not last or real.pread(self._descriptor, len(last), 0) != last
        except OSError:
            return True

    def read(self) -> int | None:
        self._last = b""
        if self._usable and not self._read_number():
            with contextlib.suppress(OSError):
                self._descriptor = open_high(self._path)
                self._usable = self._read_number()
        return int(self._last) if self._last else None

    def second(self) -> int:
        """The number after the first, or 0."""
        try:
            return int(real.pread(self._descriptor, 60, 0).split()[1])
        except (OSError, IndexError, ValueError):
            return 0

    def _read_number(self) -> bool:
        try:
            text = real.pread(self._descriptor, 20, 0)
        except OSError:
            return False
        digits = len(text) - len(text.lstrip(b"0123456789"))
        if digits and text[digits : digits + 1].isspace():
            self._last = text[: digits + 1]
        return bool(self._last)

    def close(self) -> None:
        self._usable, self._last = False, b""
        with contextlib.suppress(OSError):
            if real.fstat(self._descriptor).st_ino == real.stat(self._path).st_ino:
                real.close(self._descriptor)


def oom_kills(membership: str = "/proc/self/cgroup", root: str = "/sys/fs/cgroup") -> int:
    """How many processes of our cgroup were killed for memory. 0 where that cannot be read."""
    candidates = []
    for line in read_file(membership).decode(errors="replace").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        # In a container the cgroup is often mounted as the root, so its path is not found.
        if "memory" in controllers.split(","):
            candidates += [f"{root}/memory{where}/memory.oom_control" for where in (path, "")]
        elif not controllers:
            candidates += [f"{root}{where}/memory.events" for where in (path, "")]
    for candidate in candidates:
        if found := re.search(rb"^oom_kill (\d+)$", read_file(candidate), re.MULTILINE):
            return int(found[1])
    return 0
