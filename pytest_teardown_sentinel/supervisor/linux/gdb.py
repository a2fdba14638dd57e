"""Reads native stacks with gdb.

It prints them like this::

    Thread 2 (Thread 0x7f3a5b1ff6c0 (LWP 4712) "python"):
    #0  0x00007f3a5c2a1b2c in Link::drain (...) at link.cc:12
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import cache

from ...journal.events import ThreadDump
from ...model.sources import Frame
from ...model.text import clip
from ...system import procfs
from ..dumps import MAX_FRAMES, MAX_SYMBOL_LENGTH
from ..helpers import output_of

_SETTINGS = (
    "auto-load off",  # run no scripts that come with the libraries
    "debuginfod enabled off",
    "width 0",  # wrap no lines
    "print frame-arguments presence",  # their values may be secrets
    "print frame-info location-and-address",
)
_THREAD_HEADING = r"Thread \d+ .*\b(?:LWP|process) (?P<id>\d+)"
_FRAME = (
    r"#\d+ +(?:0x(?P<address>[0-9a-f]+) in )?(?P<function>.+?) \((?:\.\.\.)?\)"
    r"(?: at (?P<file>.+):(?P<line>\d+))?(?: from .*)?$"
)


@cache
def find_gdb() -> str | None:
    """Return the path of gdb. Relative entries of PATH are skipped, since they mean the project."""
    for folder in os.get_exec_path():
        path = os.path.join(folder, "gdb")
        if os.path.isabs(folder) and os.access(path, os.X_OK):
            return path
    return None


def read_stacks(pid: int, deadline: float) -> list[ThreadDump]:
    """Return the native stack of each thread, or none if gdb is missing or fails."""
    gdb = find_gdb()
    if gdb is None:
        return []
    command = [gdb, "-nx", "-batch"]
    for setting in _SETTINGS:
        command += ["-iex", f"set {setting}"]
    command += ["-p", str(pid), "-ex", f"thread apply all -c bt {MAX_FRAMES}"]
    text = output_of(command, deadline).decode(errors="replace")
    return parse_backtraces(text, procfs.code_files(pid))


def parse_backtraces(text: str, code_files: Sequence[procfs.Mapping]) -> list[ThreadDump]:
    """Return the threads in gdb's output. A frame's library is the file mapped at its address."""
    threads: list[ThreadDump] = []
    for line in text.splitlines():
        if heading := re.match(_THREAD_HEADING, line):
            threads.append(ThreadDump(os_id=int(heading["id"])))
        elif threads and (match := re.match(_FRAME, line)):
            frame = Frame(clip(match["function"], MAX_SYMBOL_LENGTH), match["file"])
            if match["line"]:
                frame.line = int(match["line"])
            if match["address"]:
                frame.library = _library_at(int(match["address"], 16), code_files)
            threads[-1].native.append(frame)
    return threads


def _library_at(address: int, code_files: Sequence[procfs.Mapping]) -> str | None:
    for mapping in code_files:
        if mapping.start <= address < mapping.end:
            return mapping.path
    return None
