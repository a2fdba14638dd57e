"""Reads Linux's /proc. Elsewhere, and for a process that has gone, every answer is empty."""

from __future__ import annotations

from .real import read_file, real

_SANITIZERS = (b"libasan", b"liblsan", b"libtsan", b"libhwasan", b"libclang_rt.")


def status(pid: int | str, field: str) -> str:
    _, _, rest = read_file(f"/proc/{pid}/status").partition(f"\n{field}:".encode())
    return rest.partition(b"\n")[0].strip().decode(errors="replace")


def thread_ids(pid: int | str = "self") -> list[int]:
    try:
        return [int(name) for name in real.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def tracer(pid: int | str = "self") -> int:
    return int(status(pid, "TracerPid") or 0)


def has_sanitizer(pid: int | str = "self") -> bool:
    maps = read_file(f"/proc/{pid}/maps")
    return any(name in maps for name in _SANITIZERS)
