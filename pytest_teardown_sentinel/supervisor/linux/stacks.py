"""Reads another process's stacks with pystack, and failing that with gdb."""

from __future__ import annotations

import importlib.util
import os
from functools import cache

from ...journal.events import ThreadDump
from ...system import procfs
from ..dumps import parse_helper_output
from ..helpers import output_of, python_command
from . import gdb


def has_tool() -> bool:
    """Return True if pystack or gdb is installed."""
    return _has_pystack() or gdb.find_gdb() is not None


def read_native_stacks(pid: int, deadline: float, faulting_thread: int | None) -> list[ThreadDump]:
    """Return the stacks of a stopped process. Only pystack reads Python frames as well."""
    threads = _run_pystack("print_all_stacks", pid, deadline)
    if not _has_native_stack(threads, faulting_thread):
        gdb_threads = gdb.read_stacks(pid, deadline)
        if gdb_threads:
            _copy_python_frames(threads, gdb_threads)
            threads = gdb_threads
    _complete_library_paths(threads, pid)
    return threads


def peek_at_python_stacks(pid: int, deadline: float) -> list[ThreadDump]:
    """Return the Python stacks, read from memory while the process runs on undisturbed."""
    return _run_pystack("print_python_stacks", pid, deadline)


@cache
def _has_pystack() -> bool:
    return importlib.util.find_spec("pystack") is not None


def _run_pystack(function: str, pid: int, deadline: float) -> list[ThreadDump]:
    """Return what a function of `pystack_helper` prints, or nothing without pystack."""
    if not _has_pystack():
        return []
    command = python_command("linux.pystack_helper", function, pid)
    return parse_helper_output(output_of(command, deadline))


def _has_native_stack(threads: list[ThreadDump], thread_id: int | None) -> bool:
    """Return True if this thread, or any if it is None, was unwound past its first frame."""
    candidates = [thread for thread in threads if thread_id in (None, thread.os_id)]
    return any(len(thread.native) > 1 for thread in candidates)


def _copy_python_frames(sources: list[ThreadDump], targets: list[ThreadDump]) -> None:
    frames_by_thread = {thread.os_id: thread.python for thread in sources}
    for thread in targets:
        thread.python = frames_by_thread.get(thread.os_id, [])


def _complete_library_paths(threads: list[ThreadDump], pid: int) -> None:
    """Give each frame the path at which the process has mapped its library.

    Then pystack and gdb name a library alike.
    """
    paths_by_name = {}
    for mapping in procfs.code_files(pid):
        paths_by_name[os.path.basename(mapping.path)] = mapping.path
    for thread in threads:
        for frame in thread.native:
            if frame.library:
                frame.library = paths_by_name.get(os.path.basename(frame.library), frame.library)
