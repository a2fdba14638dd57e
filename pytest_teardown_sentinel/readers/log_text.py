"""Turns a raw log of any size into chunks of plain text, in which lines can be found quickly."""

from __future__ import annotations

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from functools import cached_property
from typing import Any, BinaryIO, NamedTuple

from ..system.decoding import encoding_of

#: We read only so many bytes of a line.
_LONGEST_LINE = 4_000
_CHUNK_BYTES = 2**18
_GZIP_HEADER = b"\x1f\x8b"
#: `encoding_of` needs so many bytes.
_ENCODING_BYTES = 4
_NO_BREAK_SPACE = "\xa0".encode()
#: These make up most of a log, with its timestamps and the names of its tests.
_COMMON_BYTES = b"0123456789 .:-_/etsTZ"
_BUILDKITE_STAMP = b"_bk;t="
_TERMINAL_ESCAPE = re.compile(
    rb"\x1b(?:"
    rb"\[(?:8mha:[^\x1b\n]*|[0-9;:?]{0,40}[A-Za-z])"  # Jenkins' hidden notes; colours and moves
    rb"|[_\]][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # Buildkite's timestamps, even in mid-line; links
    rb"|[()].|[78M])"  # a character set; the cursor's place
)
#: What a CI service puts before each line.
_LINE_PREFIX = re.compile(
    r"\ufeff?(?:[^\t]{0,200}\t[^\t]{0,200}\t\ufeff?)?"  # gh run view --log: the job and the step
    r"\[?\d{4}-\d\d-\d\d[T ][\d:.,]+Z?\]?(?: |$)(?:[0-9a-f]{2}[OE][ +])?"  # GitHub, Jenkins, GitLab
    r"|\[\d\d:\d\d:\d\d(?:\.\d+)?\] |\d\d:\d\d:\d\d(?:\.\d+)?  ?"  # only the time of day
    r"|\ufeff?_bk;t=\d{13}\x07?"  # Buildkite's, once an editor has dropped its escape character
    r"|[\d:.T-]*Z "  # what is left of one where a log was cut
    r"|\ufeff"
)


class MatchedLine(NamedTuple):
    """A line of a log that a rule has matched."""

    offset: int
    """Where it is in the log. It serves to tell which of two lines came first."""
    text: str
    captures: list[str]
    """The groups of the rule's pattern that matched something."""
    commands: tuple[str, ...] = ()
    """The shell commands before it, newest first."""


class Chunk:
    """Some whole lines of a log, each with its line break."""

    def __init__(self, data: bytes, offset: int, line_before: str = "") -> None:
        self.data = data
        self.offset = offset
        """Where in the log they begin."""
        self._line_before = line_before
        self._lines_by_hint: dict[bytes, list[tuple[int, str]]] = {}
        """Rules share hints, and each search for one reads the whole chunk."""

    @cached_property
    def _rare_bytes(self) -> bytes:
        """The chunk without its commonest characters, in which a search is several times faster."""
        return self.data.translate(None, _COMMON_BYTES)

    def lines_with(self, hint: bytes) -> list[tuple[int, str]]:
        """Return all of `lines_backwards`. Most hints are absent, and that is quickly found."""
        if hint not in self._lines_by_hint:
            may_be_there = hint.translate(None, _COMMON_BYTES) in self._rare_bytes
            self._lines_by_hint[hint] = list(self.lines_backwards(hint)) if may_be_there else []
        return self._lines_by_hint[hint]

    def lines_backwards(self, hint: bytes) -> Iterator[tuple[int, str]]:
        """Yield the position and the text of each line that holds a hint, the last first."""
        data = self.data
        start = len(data)
        while (position := data.rfind(hint, 0, start)) >= 0:
            start = data.rfind(b"\n", 0, position) + 1
            yield start, self.text_at(start)

    def text_at(self, start: int) -> str:
        """Return the line that begins at a position, without its timestamp."""
        end = min(self.data.find(b"\n", start), start + _LONGEST_LINE)
        text = self.data[start:end].decode(errors="replace")
        if prefix := _LINE_PREFIX.match(text):
            text = text[prefix.end() :]
        return text.rstrip()

    def text_before(self, start: int) -> str:
        """Return the line that ends at a position, which may be the last of the previous chunk."""
        if start == 0:
            return self._line_before
        return self.text_at(self.data.rfind(b"\n", 0, start - 1) + 1)

    def next_start(self, start: int) -> int:
        """Return the position of the line after the one that begins at `start`."""
        return self.data.find(b"\n", start) + 1


class LogReader:
    """Reads one log, plain or gzip."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.is_damaged = False
        """Its gzip data is cut off or broken."""
        self.has_buildkite_stamps = False

    def chunks(self) -> Iterator[bytes]:
        """Yield the log as whole lines of UTF-8, without escape sequences."""
        unfinished = b""
        for block in self._utf8_blocks():
            data = unfinished + block
            # A carriage return at the end may be the first half of a CRLF.
            complete = data.rstrip(b"\r")
            lines, line_break, unfinished = _with_line_feeds(complete).rpartition(b"\n")
            unfinished = unfinished[:_LONGEST_LINE]
            if data.endswith(b"\r"):
                unfinished += b"\r"
            if line_break:
                if _BUILDKITE_STAMP in lines[:_LONGEST_LINE]:
                    self.has_buildkite_stamps = True
                yield _plain(lines + line_break)
        if unfinished:
            yield _plain(unfinished.rstrip(b"\r") + b"\n")

    def _utf8_blocks(self) -> Iterator[bytes]:
        source: Any = self._stream
        if not hasattr(source, "peek"):
            source = io.BufferedReader(source)
        if source.peek(len(_GZIP_HEADER)).startswith(_GZIP_HEADER):
            source = gzip.GzipFile(fileobj=source)
        try:
            block = source.read(_ENCODING_BYTES)
            decoder = codecs.getincrementaldecoder(encoding_of(block))("replace")
            while block:
                yield decoder.decode(block).encode()
                block = source.read1(_CHUNK_BYTES)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            self.is_damaged = True


def _with_line_feeds(data: bytes) -> bytes:
    """End each line with one line feed. A terminal inside a terminal ends it with CR CR LF."""
    if b"\r" not in data:
        return data
    return re.sub(rb"\r\r*\n?", b"\n", data)


def _plain(lines: bytes) -> bytes:
    """Take out escape sequences, and the no-break spaces of a log copied from a web page."""
    # Looking for one byte is much faster than a replacement that finds nothing.
    if _NO_BREAK_SPACE[0] in lines:
        lines = lines.replace(_NO_BREAK_SPACE, b" ")
    if b"\x1b" in lines:
        lines = _TERMINAL_ESCAPE.sub(b"", lines)
    return lines
