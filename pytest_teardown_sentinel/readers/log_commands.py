"""Tells the commands that a shell has traced from the lines of diffs and tracebacks.

Under `set -x` a shell prints "+ " before each command, and a diff does before each added line:

    + git diff                  a command
    @@ -1 +1 @@                 a unified diff says how long it is, so `HunkEraser` takes it out
    -total 10
    + total 12
    + python check.py           a command
    AssertionError: 10 != 12    other diffs do not, so `CommandReader` looks at the line before
    - total 10
    + total 12
    + exit 1                    next to a diff, only a program that we know is a command
"""

from __future__ import annotations

import re

from .log_text import Chunk

_HUNK_HEADER = re.compile(r"@@ -\d+(?:,(?P<old>\d{1,9}))? \+\d+(?:,(?P<new>\d{1,9}))? @@")
#: A shell prints one space and then a word, in which it has quoted any bracket or comma.
_TRACED_COMMAND = re.compile(
    r"\++ (?:"
    r"[\w.]+(?:\[\S*\])?\+?=(?!=)"  # an assignment
    r"|(?:\[\[?|\(\() "  # a condition
    r"|(?:\$?[\w./~:@%\\][\w./~:@%\\+-]*|'[^']*'|\[\[?)(?: (?![-+*/]?= )|$)"  # a program
    r")"
)
#: What has that shape, and is a traceback's heading or pytest-timeout's.
_HEADING = re.compile(r"\++ Exception Group Traceback|\+{3,} .* \+{3,}$")
#: A traceback's frame, which its line of source follows, or a line inside an exception group.
_FRAME = re.compile(r' *File ".*", line \d+| +\| ')
#: difflib's line under another, which points at what has changed in it.
_POINTER = re.compile(r"\? [-+^ \t]+$")
#: A line that a diff has marked. Not pytest's "- generated xml file: a.xml -", nor one of `ls -l`.
_CHANGED_LINE = re.compile(
    r"-(?:$| (?!.* -$)|(?![r-][w-])[^- ])|\+[^-+= ]|! |--- \d+(?:,\d+)? ----$"
)
#: unittest follows this with a diff, which ends at an empty line.
_UNEQUAL_TEXTS = re.compile(r"""AssertionError: ['"].* != ['"]""")
_WELL_KNOWN_COMMAND = re.compile(
    r"\++ (?:[A-Za-z_]\w*=|\.{0,2}/\w|'?\[\[?'? |(?:"
    r"bash|cat|cd|coverage|cp|curl|docker|echo|exit|export|git|make|mkdir|mv|nox|pip[\d.]*|poetry"
    r"|pytest|python[\d.]*|rm|set|sh|source|tar|teardown-sentinel|tox|trap|true|uv)(?: |$))"
)


class HunkEraser:
    """Blanks the hunks of unified diffs in a log's chunks, since their text may be anything."""

    def __init__(self) -> None:
        # How many lines of each file the current hunk has yet to show.
        self._old_lines = 0
        self._new_lines = 0

    def erase(self, chunk: Chunk) -> bytes:
        """Return the next chunk's data, with line breaks in place of each byte of a hunk."""
        spans = [(0, self._end_of_hunk(chunk, 0))]
        for start, text in reversed(list(chunk.lines_backwards(b"@@ -"))):
            if header := _HUNK_HEADER.match(text):
                self._old_lines = int(header["old"] or 1)
                self._new_lines = int(header["new"] or 1)
                spans.append((start, self._end_of_hunk(chunk, chunk.next_start(start))))
        data = bytearray(chunk.data)
        for start, end in spans:
            data[start:end] = b"\n" * (end - start)
        return bytes(data)

    def _end_of_hunk(self, chunk: Chunk, start: int) -> int:
        """Read on in the current hunk, and return where it or the chunk ends."""
        while start < len(chunk.data) and (self._old_lines > 0 or self._new_lines > 0):
            mark = chunk.text_at(start)[:1]
            if mark not in ("", " ", "-", "+", "\\"):  # the diff was cut short
                self._old_lines = 0
                self._new_lines = 0
                break
            if mark in ("", " ", "-"):
                self._old_lines -= 1
            if mark in ("", " ", "+"):
                self._new_lines -= 1
            start = chunk.next_start(start)
        return start


class CommandReader:
    """Judges the lines that begin with "+ " or "$ ". It has to be shown each, in order."""

    def __init__(self) -> None:
        self._exception: str | None = None
        """The last line that named an exception, whose message may still be going on."""
        self._last_refused: str | None = None

    def see_exception(self, text: str) -> None:
        """Note a line such as "AssertionError: 1 != 2"."""
        self._exception = text

    def end_message(self) -> None:
        """Note that something else has begun, so that no exception's message is going on."""
        self._exception = None

    def is_command(self, text: str, previous: str) -> bool:
        """Return True if a line is a command. `previous` is the line before it."""
        if self._is_quoted(text, previous):
            self._last_refused = text
            return False
        self._last_refused = None
        self.end_message()
        return True

    def _is_quoted(self, text: str, previous: str) -> bool:
        if self._exception is not None and previous.endswith(":"):  # as in "Install it with:"
            return True
        if text.startswith("$ "):
            return previous == self._last_refused and previous.startswith("$ ")
        if not _TRACED_COMMAND.match(text) or _HEADING.match(text):
            return True
        if text.startswith("+++ ") and previous.startswith("--- "):  # a diff's two files
            return True
        if not text.startswith("+ "):
            return False
        if previous.startswith("- ") and previous.split()[1] == text.split()[1]:
            return True
        if not self._may_continue_diff(previous):
            return False
        if self._exception is not None and _UNEQUAL_TEXTS.match(self._exception):
            return True
        return not _WELL_KNOWN_COMMAND.match(text)

    def _may_continue_diff(self, previous: str) -> bool:
        """Return True if a diff's added line could follow this one."""
        if previous == self._last_refused:
            return True
        if _CHANGED_LINE.match(previous) or _POINTER.match(previous) or _FRAME.match(previous):
            return True
        if self._exception is None:
            return False
        if "Assertion" not in self._exception:
            return False
        return previous == self._exception or previous[:2] in ("  ", "+")
