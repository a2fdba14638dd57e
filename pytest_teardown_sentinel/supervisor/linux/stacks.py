"""The programs that can read another process's stacks: pystack, and failing that gdb."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Callable
from functools import cache

from ...journal.events import ThreadDump
from ...system import procfs
from ..dumps import MAX_FRAMES, parse_gdb, parse_helper
from ..helpers import output_of, python_command

_GDB_SETTINGS = (
    "auto-load off",
    "debuginfod enabled off",
    "width 0",
    "print frame-arguments presence",
)


@cache
def has_pystack() -> bool:
    return importlib.util.find_spec("pystack") is not None


@cache
def _gdb() -> str | None:
    paths = (os.path.join(folder, "gdb") for folder in os.get_exec_path() if os.path.isabs(folder))
    return next((path for path in paths if os.access(path, os.X_OK)), None)


def available() -> bool:
    return has_pystack() or _gdb() is not None


def native_stacks(pid: int, deadline: float, wanted: int | None) -> list[ThreadDump]:
    """Of a stopped process. `wanted` is the thread without which the answer is useless."""

    def useful(threads: list[ThreadDump]) -> bool:
        return any(len(one.native) > 1 and wanted in (None, one.os_id) for one in threads)

    threads = _pystack(pid, "native", deadline) if has_pystack() else []
    if not useful(threads) and (from_gdb := _gdb_stacks(pid, deadline)):
        python = {thread.os_id: thread.python for thread in threads}
        threads = from_gdb
        for thread in threads:
            thread.python = python.get(thread.os_id, [])
    code = {os.path.basename(mapping.path): mapping.path for mapping in procfs.code_files(pid)}
    for frame in (frame for thread in threads for frame in thread.native):
        frame.library = code.get(os.path.basename(frame.library or ""), frame.library)
    return threads


def peek(pid: int, deadline: float) -> list[ThreadDump]:
    """Python stacks, read from memory while the process runs on undisturbed."""
    return _pystack(pid, "peek", deadline) if has_pystack() else []


def _pystack(pid: int, mode: str, deadline: float) -> list[ThreadDump]:
    command = python_command("linux.pystack_helper", "main", pid, mode)
    return parse_helper(output_of(command, deadline))


def _gdb_stacks(pid: int, deadline: float) -> list[ThreadDump]:
    if (gdb := _gdb()) is None:
        return []
    settings = (*_GDB_SETTINGS, "print frame-info location-and-address")
    command = [gdb, "-nx", "-batch", *(part for one in settings for part in ("-iex", f"set {one}"))]
    command += ["-p", str(pid), "-ex", f"thread apply all -c bt {MAX_FRAMES}"]
    return parse_gdb(output_of(command, deadline).decode(errors="replace"), _library_finder(pid))


def _library_finder(pid: int) -> Callable[[int], str | None]:
    code = procfs.code_files(pid)
    return lambda address: next((one.path for one in code if one.start <= address < one.end), None)
