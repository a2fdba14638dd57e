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
    """Return the fields of /proc/PID/stat that follow the name, so that the first is the state."""
    if not PRESENT:
        return []
    return read_file(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def status(pid: int | str, field: str) -> str:
    """Return one field of /proc/PID/status. For one thread's, `pid` may be "PID/task/TID"."""
    _, _, rest = read_file(f"/proc/{pid}/status").partition(f"\n{field}:".encode())
    return rest.partition(b"\n")[0].strip().decode(errors="replace")


def thread_ids(pid: int | str = "self") -> list[int]:
    """Return the kernel's id of each of a process's threads."""
    try:
        return [int(name) for name in real.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def is_busy(pid: int) -> bool:
    """Return True if any thread of a process is running, or is waiting for a core or the disk."""
    states = (status(f"{pid}/task/{tid}", "State") for tid in thread_ids(pid))
    return any(state.startswith(("R", "D")) for state in states)


def tracer(pid: int | str = "self") -> int:
    """Return the pid of the debugger that is attached to a process, or 0."""
    return int(status(pid, "TracerPid") or 0)


def has_sanitizer(pid: int | str = "self") -> bool:
    """Return True if a process has loaded AddressSanitizer or one of its kind."""
    maps = read_file(f"/proc/{pid}/maps")
    return any(name in maps for name in _SANITIZERS)


def _signal_mask(pid: int | str, field: str) -> int:
    """Return a set of signals from /proc/PID/status. Signal 1 is its lowest bit."""
    return int(status(pid, field) or "0", 16)


def catches(pid: int | str, number: int) -> bool:
    """Return True if a process has a handler for the signal, or ignores it."""
    caught_or_ignored = _signal_mask(pid, "SigCgt") | _signal_mask(pid, "SigIgn")
    return bool(caught_or_ignored & (1 << (number - 1)))


def has_undelivered_signal(pid: int) -> bool:
    """Return True if a signal waits for the process, and its main thread does not block it."""
    pending = _signal_mask(pid, "ShdPnd")
    blocked = _signal_mask(pid, "SigBlk")
    return bool(pending & ~blocked)


def thread_name(pid: int | str, tid: int) -> str:
    """Return the name that the kernel has for a thread."""
    return read_file(f"/proc/{pid}/task/{tid}/comm").strip().decode(errors="replace")


class Mapping(Struct):
    """One stretch of a process's address space."""

    start: int
    end: int
    is_code_file: bool
    """It is executable and comes from a file, as a shared library's code does."""
    path: str


def _map_lines(pid: int | str) -> list[str]:
    return read_file(f"/proc/{pid}/maps").decode(errors="replace").splitlines()


def _executable_map_lines(pid: int | str) -> list[str]:
    """Pick the lines that look executable, which spares parsing thousands of others."""
    return [line for line in _map_lines(pid) if "xp " in line or "xs " in line]


def _parse_mapping(line: str) -> Mapping:
    """Parse "START-END PERMISSIONS OFFSET DEVICE INODE PATH", whose path may be missing."""
    span, permissions, *rest = line.split(None, 5)
    start, _, end = span.partition("-")
    path = rest[3] if len(rest) > 3 else ""
    is_code_file = "x" in permissions and path.startswith("/")
    return Mapping(int(start, 16), int(end, 16), is_code_file, path)


def mappings(pid: int | str = "self") -> list[Mapping]:
    """Return all of a process's mappings."""
    return [_parse_mapping(line) for line in _map_lines(pid)]


def code_files(pid: int | str = "self") -> list[Mapping]:
    """Return the mappings that hold the code of a process's program and shared libraries."""
    candidates = map(_parse_mapping, _executable_map_lines(pid))
    return [mapping for mapping in candidates if mapping.is_code_file]


def code_paths() -> set[str]:
    """Return the paths of our own `code_files`, in a third of the time that those take."""
    paths = set()
    for line in _executable_map_lines("self"):
        _, found, path = line.partition(" /")
        if found:
            paths.add(f"/{path}")
    return paths


def read_memory(pid: int | str, address: int, length: int) -> bytes:
    """Return bytes from a process's memory, or nothing if they cannot be read."""
    with contextlib.suppress(OSError, OverflowError):
        descriptor = real.open(f"/proc/{pid}/mem", 0)
        try:
            return real.pread(descriptor, length, address)
        finally:
            real.close(descriptor)
    return b""


class Gauge:
    """Watches the first number in a small file of /proc, at the cost of one system call.

    A test may close the descriptor and reuse its number. Reading at an offset harms no file.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self._descriptor = -1
        self._usable = PRESENT and exists(path)
        self._last = b""
        """The number that was last read, and the character that ended it."""

    def moved(self) -> bool:
        """Return True if the number may have changed since `read`. This runs after every test."""
        last = self._last
        try:
            return not last or real.pread(self._descriptor, len(last), 0) != last
        except OSError:
            return True

    def read(self) -> int | None:
        """Return the number, or None if it cannot be read. The file is reopened if need be."""
        self._last = b""
        if self._usable and not self._read_number():
            with contextlib.suppress(OSError):
                self._descriptor = open_high(self._path)
                self._usable = self._read_number()
        return int(self._last) if self._last else None

    def second(self) -> int:
        """Return the number after the first, or 0."""
        try:
            return int(real.pread(self._descriptor, 60, 0).split()[1])
        except (OSError, IndexError, ValueError):
            return 0

    def _read_number(self) -> bool:
        """Read the number into `_last`. Return False if the descriptor does not give one."""
        try:
            text = real.pread(self._descriptor, 20, 0)
        except OSError:
            return False
        digits = len(text) - len(text.lstrip(b"0123456789"))
        if digits and text[digits : digits + 1].isspace():
            self._last = text[: digits + 1]
        return bool(self._last)

    def close(self) -> None:
        """Close the file, unless a test has closed it and reused its descriptor."""
        self._usable = False
        self._last = b""
        with contextlib.suppress(OSError):
            if real.fstat(self._descriptor).st_ino == real.stat(self._path).st_ino:
                real.close(self._descriptor)


def oom_kills(membership: str = "/proc/self/cgroup", root: str = "/sys/fs/cgroup") -> int:
    """Return how many processes of our cgroup were killed for memory, or 0 if that is unknown."""
    candidates = []
    for line in read_file(membership).decode(errors="replace").splitlines():
        # Each is "ID:CONTROLLERS:PATH". That of cgroups v2 has no controllers.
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
