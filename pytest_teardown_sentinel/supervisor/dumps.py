"""Parses the stack dumps of other programs, and finds who shipped the libraries in them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable

from ..journal.events import Shipped, ThreadDump
from ..model.codec import decode, parse_json
from ..model.errors import InputError
from ..model.sources import Frame
from ..model.text import clip
from ..system.real import read_file

MAX_FRAMES = 128
_THREAD = r"(Current thread|Thread) 0x([0-9a-f]+)\b|Stack \(most recent"
_PYTHON_FRAME = r'  File "(.*)", line (\d{1,9}|\?\?\?) in (.*)'
_ESCAPE = r"\\x([0189a-f][0-9a-f]|7f)|\\u([0-9a-f]{4})|\\U(000[0-9a-f]{5})"
_GDB_THREAD = r"Thread \d+ .*\b(?:LWP|process) (\d+)"
_GDB_FRAME = r"#\d+ +(?:0x([0-9a-f]+) in )?(.+?) \((?:\.\.\.)?\)(?: at (.+):(\d+))?(?: from .*)?$"
_SAMPLE_THREAD = r" +\d+ Thread_(\d{1,19})\b"
_SAMPLE_FRAME = r"([ +!:|]+)\d+ (.+?)  \(in (.+?)\)(?:.*\]  (.+):(\d{1,9})$)?"
_SAMPLE_IMAGE = r"(?m)^ +0x\w+ - +0x\w+ .*> +(/.*)$"
_DEBUGGER = r"([/\\](python3\.\d+t?|[Ll]ib)[/\\][bp]db|[/\\]pydevd\w*)\.py$"
FATAL_ERROR, WINDOWS_EXCEPTION = "Fatal Python error", "Windows fatal exception: "
#: Those that faulthandler names. Of any other it gives the code.
_EXCEPTIONS = {
    "access violation": 0xC0000005,
    "page error": 0xC0000006,
    "float divide by zero": 0xC000008E,
    "float overflow": 0xC0000091,
    "int divide by zero": 0xC0000094,
    "integer overflow": 0xC0000095,
    "stack overflow": 0xC00000FD,
}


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
            # Without the GIL it names no thread, and does not say that a collection is under way.
            threads[-1].collecting |= threads[-1].ident is None and frame[3] == "__del__"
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


def parse_sample(text: str) -> list[ThreadDump]:
    """It gives a tree for each thread, with the busiest branch first. We follow that one."""
    paths = {path.rpartition("/")[2]: path for path in re.findall(_SAMPLE_IMAGE, text)}
    threads: list[ThreadDump] = []
    depth = 0.0
    for line in text.partition("Call graph:")[2].lstrip("\n").partition("\n\n")[0].splitlines():
        if header := re.match(_SAMPLE_THREAD, line):
            threads.append(ThreadDump(os_id=int(header[1])))
            depth = 0
        elif threads and (found := re.match(_SAMPLE_FRAME, line)):
            depth = len(found[1]) if len(found[1]) > depth else float("inf")
            if depth == len(found[1]):
                number, library = int(found[5]) if found[5] else None, paths.get(found[3], found[3])
                threads[-1].native.append(Frame(clip(found[2], 300), found[4], number, library))
    for thread in threads:
        thread.native = thread.native[::-1][:MAX_FRAMES]
    return threads


def parse_helper(output: bytes) -> list[ThreadDump]:
    """The JSON of one of our own helpers, which may have crashed half-way."""
    try:
        return decode(list[ThreadDump], parse_json(output))
    except InputError:
        return []


def fatal_part(dump: str, exit_code: int | None) -> str:
    """What faulthandler wrote as the process died. On Windows it also lists handled exceptions."""
    _, found, last = dump.rpartition(WINDOWS_EXCEPTION)
    name = last.partition("\n")[0].strip()
    if found and exit_code and (_EXCEPTIONS.get(name) == exit_code or f"{exit_code:08x}" in name):
        return found + last
    return "".join(dump.partition(FATAL_ERROR)[1:])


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
