"""Parses the stack dumps of faulthandler and gdb."""

from __future__ import annotations

import re
from collections.abc import Callable

from ..model.events import ThreadDump
from ..model.report import Frame
from ..model.text import clip

MAX_FRAMES = 128
_THREAD = re.compile(r"(Current thread|Thread) 0x([0-9a-f]+)\b|Stack \(most recent")
_PYTHON_FRAME = re.compile(r'  File "(.*)", line (\d{1,9}|\?\?\?) in (.*)')
_ESCAPE = re.compile(r"\\x([0-9a-f]{2})|\\u([0-9a-f]{4})|\\U(000[0-9a-f]{5})")
_GDB_THREAD = re.compile(r"Thread \d+ .*\b(?:LWP|process) (\d+)")
_GDB_FRAME = re.compile(
    r"#\d+ +(?:0x([0-9a-f]+) in )?(.+?) \((?:\.\.\.)?\)(?: at (.+):(\d+))?(?: from .*)?$"
)


def _unescaped(text: str) -> str:
    return clip(_ESCAPE.sub(lambda found: chr(int(found[found.lastindex or 0], 16)), text), 500)


def parse_faulthandler(text: str) -> list[ThreadDump]:
    threads: list[ThreadDump] = []
    for line in text.splitlines():
        if header := _THREAD.match(line):
            ident = int(header[2], 16) if header[2] else None
            threads.append(ThreadDump(ident=ident, current=header[1] != "Thread"))
        elif threads and (frame := _PYTHON_FRAME.match(line)):
            number = int(frame[2]) if frame[2].isdigit() else None
            threads[-1].python.append(Frame(_unescaped(frame[3]), _unescaped(frame[1]), number))
        elif threads and line.strip() == "Garbage-collecting":
            threads[-1].collecting = True
    return threads


def parse_gdb(text: str, library_at: Callable[[int], str | None]) -> list[ThreadDump]:
    threads: list[ThreadDump] = []
    for line in text.splitlines():
        if header := _GDB_THREAD.match(line):
            threads.append(ThreadDump(os_id=int(header[1])))
        elif threads and (frame := _GDB_FRAME.match(line)):
            library = library_at(int(frame[1], 16)) if frame[1] else None
            number = int(frame[4]) if frame[4] else None
            threads[-1].native.append(Frame(clip(frame[2], 300), frame[3], number, library))
    return threads
