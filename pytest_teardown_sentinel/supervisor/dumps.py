"""Parses the stack dumps of faulthandler and gdb, and finds who shipped the libraries in them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable

from ..journal.events import Shipped, ThreadDump
from ..model.sources import Frame
from ..model.text import clip
from ..system.real import read_file

MAX_FRAMES = 128
_THREAD = r"(Current thread|Thread) 0x([0-9a-f]+)\b|Stack \(most recent"
_PYTHON_FRAME = r'  File "(.*)", line (\d{1,9}|\?\?\?) in (.*)'
_ESCAPE = r"\\x([0-9a-f]{2})|\\u([0-9a-f]{4})|\\U(000[0-9a-f]{5})"
_GDB_THREAD = r"Thread \d+ .*\b(?:LWP|process) (\d+)"
_GDB_FRAME = r"#\d+ +(?:0x([0-9a-f]+) in )?(.+?) \((?:\.\.\.)?\)(?: at (.+):(\d+))?(?: from .*)?$"
_DEBUGGER = r"(/python3\.\d+t?/[bp]db|/pydevd\w*)\.py$"


def _unescaped(text: str) -> str:
    return clip(re.sub(_ESCAPE, lambda found: chr(int(found[found.lastindex or 0], 16)), text), 500)


def parse_faulthandler(text: str) -> list[ThreadDump]:
    threads: list[ThreadDump] = []
    for line in text.splitlines():
        if header := re.match(_THREAD, line):
            ident = int(header[2], 16) if header[2] else None
            threads.append(ThreadDump(ident=ident, current=header[1] != "Thread"))
        elif threads and (frame := re.match(_PYTHON_FRAME, line)):
            number = int(frame[2]) if frame[2].isdigit() else None
            threads[-1].python.append(Frame(_unescaped(frame[3]), _unescaped(frame[1]), number))
        elif threads and line.strip() == "Garbage-collecting":
            threads[-1].collecting = True
    return threads


def parse_gdb(text: str, library_at: Callable[[int], str | None]) -> list[ThreadDump]:
    threads: list[ThreadDump] = []
    for line in text.splitlines():
        if header := re.match(_GDB_THREAD, line):
            threads.append(ThreadDump(os_id=int(header[1])))
        elif threads and (frame := re.match(_GDB_FRAME, line)):
            library = library_at(int(frame[1], 16)) if frame[1] else None
            number = int(frame[4]) if frame[4] else None
            threads[-1].native.append(Frame(clip(frame[2], 300), frame[3], number, library))
    return threads


def in_debugger(threads: Iterable[ThreadDump]) -> bool:
    return any(re.search(_DEBUGGER, frame.file or "") for one in threads for frame in one.python)


def signal_in(dump: str) -> str | None:
    """The one that faulthandler names in its first line."""
    names = {
        "Segmentation fault": "SIGSEGV",
        "Aborted": "SIGABRT",
        "Bus error": "SIGBUS",
        "Illegal instruction": "SIGILL",
        "Floating": "SIGFPE",
    }
    first = dump.partition("\n")[0]
    return next((name for words, name in names.items() if words in first), None)


def shipped_by(libraries: Iterable[str]) -> list[Shipped]:
    """The Python distribution that installed each."""
    by_site: dict[str, dict[bytes, str]] = {}
    for library in libraries:
        site, separator, inside = library.rpartition("-packages/")
        if separator:
            by_site.setdefault(site + separator, {})[b"\n" + os.fsencode(inside) + b","] = library
    found = []
    for site, wanted in by_site.items():
        for entry in os.listdir(site) if os.path.isdir(site) else ():
            if entry.endswith(".dist-info"):
                record = b"\n" + read_file(f"{site}{entry}/RECORD")
                name = entry.removesuffix(".dist-info").replace("-", " ")
                found += [Shipped(path, name) for line, path in wanted.items() if line in record]
    return found
