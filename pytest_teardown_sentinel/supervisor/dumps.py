"""Parses the stack dumps that every system has: faulthandler's text, and our helpers' JSON.

faulthandler writes a crash like this, and a dump on request without the first line::

    Fatal Python error: Segmentation fault

    Current thread 0x00007f3a5c1b8740 (most recent call first):
      File "test_it.py", line 7 in test_a
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..journal.events import ThreadDump
from ..model.codec import decode, parse_json
from ..model.errors import InputError
from ..model.sources import Frame
from ..model.text import clip

#: How much of a native stack is kept.
MAX_FRAMES = 128
MAX_SYMBOL_LENGTH = 300
_MAX_NAME_LENGTH = 500

_FATAL_ERROR = "Fatal Python error"
_WINDOWS_EXCEPTION = "Windows fatal exception: "
#: A free-threaded Python dumps only the current thread, under the heading "Stack".
_THREAD_HEADING = r"(?P<kind>Current thread|Thread) 0x(?P<ident>[0-9a-f]+)\b|Stack \(most recent"
_PYTHON_FRAME = r'  File "(?P<file>.*)", line (?P<line>\d{1,9}|\?\?\?) in (?P<function>.*)'
#: faulthandler escapes only what is not printable ASCII, so the `\x64` of a Windows path is text.
_ESCAPE = r"\\x(?:[0189a-f][0-9a-f]|7f)|\\u[0-9a-f]{4}|\\U000[0-9a-f]{5}"
#: The standard library's pdb.py and bdb.py, and the debugger of PyCharm and VS Code.
_DEBUGGER_FILE = r"([/\\](python3\.\d+t?|[Ll]ib)[/\\][bp]db|[/\\]pydevd\w*)\.py$"

#: The Windows exceptions that faulthandler has a name for. Of any other it prints the code.
_WINDOWS_EXCEPTION_CODES = {
    "access violation": 0xC0000005,
    "page error": 0xC0000006,
    "float divide by zero": 0xC000008E,
    "float overflow": 0xC0000091,
    "int divide by zero": 0xC0000094,
    "integer overflow": 0xC0000095,
    "stack overflow": 0xC00000FD,
}
_SIGNALS_BY_DESCRIPTION = {
    "Segmentation fault": "SIGSEGV",
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Illegal instruction": "SIGILL",
    "Floating": "SIGFPE",  # "Floating point" or "Floating-point", by Python's version
}


def parse_faulthandler(text: str) -> list[ThreadDump]:
    """Return the threads of a faulthandler dump, each with its innermost frame first."""
    threads: list[ThreadDump] = []
    for line in text.splitlines():
        if heading := re.match(_THREAD_HEADING, line):
            ident = int(heading["ident"], 16) if heading["ident"] else None
            threads.append(ThreadDump(ident=ident, current=heading["kind"] != "Thread"))
        elif threads:
            _add_line(threads[-1], line)
    return threads


def _add_line(thread: ThreadDump, line: str) -> None:
    """Add what one line under a thread's heading says about it."""
    if match := re.match(_PYTHON_FRAME, line):
        number = int(match["line"]) if match["line"].isdigit() else None
        thread.python.append(Frame(_unescape(match["function"]), _unescape(match["file"]), number))
        # A free-threaded Python gives no ident, and does not say that it is collecting garbage.
        if thread.ident is None and match["function"] == "__del__":
            thread.collecting = True
    elif line.strip() == "Garbage-collecting":
        thread.collecting = True


def _unescape(name: str) -> str:
    """Return a function's or a file's name with its non-ASCII characters restored."""

    def character(escape: re.Match[str]) -> str:
        digits = escape[0][2:]
        return chr(int(digits, 16))

    return clip(re.sub(_ESCAPE, character, name), _MAX_NAME_LENGTH)


def fatal_part(dump: str, exit_code: int | None) -> str:
    """Return the part of a dump file that was written as the process died, or "".

    On Windows faulthandler also writes the exceptions that were then handled. There the last one
    was fatal only if the process has exited with its code.
    """
    _, heading, rest = dump.rpartition(_WINDOWS_EXCEPTION)
    if heading and exit_code:
        name = rest.partition("\n")[0].strip()
        if _WINDOWS_EXCEPTION_CODES.get(name) == exit_code or f"{exit_code:08x}" in name:
            return heading + rest
    return _text_from(_FATAL_ERROR, dump)


def windows_exceptions(dump: str) -> str:
    """Return a dump file from its first Windows exception on, or "" if it has none."""
    return _text_from(_WINDOWS_EXCEPTION, dump)


def _text_from(heading: str, text: str) -> str:
    _, found, rest = text.partition(heading)
    return found + rest


def fatal_signal(dump: str) -> str | None:
    """Return the name of the signal that the first line of a dump describes, if any."""
    first_line = dump.partition("\n")[0]
    for description, name in _SIGNALS_BY_DESCRIPTION.items():
        if description in first_line:
            return name
    return None


def parse_helper_output(output: bytes) -> list[ThreadDump]:
    """Return the threads that one of our helper programs printed, or none if it died half-way."""
    try:
        return decode(list[ThreadDump], parse_json(output))
    except InputError:
        return []


def is_in_debugger(threads: Iterable[ThreadDump]) -> bool:
    """Return True if any thread is in a Python debugger, where it may wait as long as it likes."""
    for thread in threads:
        for frame in thread.python:
            if re.search(_DEBUGGER_FILE, frame.file or ""):
                return True
    return False
