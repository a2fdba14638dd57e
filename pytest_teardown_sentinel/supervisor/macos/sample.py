"""Reads native stacks with sample(1), which needs neither root nor a debugger's entitlement.

It is a profiler, and prints a tree of calls for each thread, with the busiest branch first::

    Call graph:
        10 Thread_501
        + 10 main  (in Python) + 40  [0x1006abf00]  main.c:734
        +   7 drain  (in libpool.dylib) + 112  [0x1006abcc8]
        +   3 other  (in libpool.dylib) + 16  [0x10254fa28]

We take that branch for the thread's stack: here `drain`, called by `main`.
"""

from __future__ import annotations

import ctypes
import functools
import os
import re
import tempfile
from collections.abc import Callable

from ...journal.events import ThreadDump
from ...model.sources import Frame
from ...model.text import clip
from ...system.real import read_file
from ..dumps import MAX_FRAMES, MAX_SYMBOL_LENGTH
from ..helpers import output_of

_DURATION_SECONDS = 1
_INTERVAL_MILLISECONDS = 100

_THREAD_HEADING = r" +\d+ Thread_(?P<id>\d{1,19})\b"
_CALL = (
    r"(?P<indent>[ +!:|]+)\d+ (?P<function>.+?)  \(in (?P<library>.+?)\)"
    r"(?:.*\]  (?P<file>.+):(?P<line>\d{1,9})$)?"
)
#: A line of the table "Binary Images": where a library is loaded, and its path.
_LIBRARY = r"(?m)^ +(0x[0-9a-f]+) - +0x\w+ .*> +(/.*)$"
#: For privacy, sample leaves folders out of a path, as in /Users/*/libpool.dylib.
_MASK = "/*/"
#: PROC_PIDPATHINFO_MAXSIZE of <sys/proc_info.h>.
_PATH_BYTES = 4096


def read_stacks(pid: int, deadline: float) -> list[ThreadDump]:
    """Sample a process, and return the native stack of each thread."""
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "sample.txt")
        command = ["sample", str(pid), str(_DURATION_SECONDS), str(_INTERVAL_MILLISECONDS)]
        command += ["-mayDie", "-fullPaths", "-file", path]
        output_of(command, deadline)
        text = read_file(path).decode(errors="replace")
    return parse_sample(text, functools.partial(_file_at, pid))


def _file_at(pid: int, address: int) -> str:
    """Return the path of the file that a process has mapped at an address, or ""."""
    try:
        libproc = ctypes.CDLL("/usr/lib/libproc.dylib")
    except OSError:
        return ""
    path = ctypes.create_string_buffer(_PATH_BYTES)
    libproc.proc_regionfilename(pid, ctypes.c_uint64(address), path, _PATH_BYTES)
    return os.fsdecode(path.value)


def _paths_by_name(text: str, file_at: Callable[[int], str]) -> dict[str, str]:
    """Return each library's whole path, which tells whether it is the project's own."""
    paths = {}
    for address, path in re.findall(_LIBRARY, text):
        name = path.rpartition("/")[2]
        paths[name] = path
        if _MASK in path:
            mapped = file_at(int(address, 16))
            if mapped.endswith(f"/{name}"):
                paths[name] = mapped
    return paths


def parse_sample(text: str, file_at: Callable[[int], str] = lambda _: "") -> list[ThreadDump]:
    """Return the busiest branch of each thread in sample's report, innermost frame first.

    `file_at` gives the path of the library at an address, for those that the report masks.
    """
    paths_by_name = _paths_by_name(text, file_at)
    threads = []
    for thread_id, lines in _trees(text):
        frames = _busiest_branch(lines, paths_by_name)
        frames.reverse()
        threads.append(ThreadDump(os_id=thread_id, native=frames[:MAX_FRAMES]))
    return threads


def _trees(text: str) -> list[tuple[int, list[str]]]:
    """Return each thread's id and the lines of its tree. The call graph ends at an empty line."""
    after_heading = text.partition("Call graph:")[2].lstrip("\n")
    call_graph = after_heading.partition("\n\n")[0]
    trees: list[tuple[int, list[str]]] = []
    lines: list[str] = []
    for line in call_graph.splitlines():
        if heading := re.match(_THREAD_HEADING, line):
            lines = []
            trees.append((int(heading["id"]), lines))
        else:
            lines.append(line)
    return trees


def _busiest_branch(lines: list[str], paths_by_name: dict[str, str]) -> list[Frame]:
    """Return a tree's first branch, outermost call first. Each call is indented further."""
    frames = []
    indent = 0
    for line in lines:
        call = re.match(_CALL, line)
        if call is None:
            continue
        if len(call["indent"]) <= indent:
            break
        indent = len(call["indent"])
        frame = Frame(
            function=clip(call["function"], MAX_SYMBOL_LENGTH),
            file=call["file"],
            line=int(call["line"]) if call["line"] else None,
            library=paths_by_name.get(call["library"], call["library"]),
        )
        frames.append(frame)
    return frames
