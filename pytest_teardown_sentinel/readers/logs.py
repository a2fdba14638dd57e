"""Says why a CI job failed from its raw log, which may be of any size, in constant memory.

The log is read in chunks of whole lines. Trying each rule's regex on each line would be slow, so
a rule has *hints*: plain bytes, one of which is in every line that it matches. Only the lines in
which a hint is found are decoded and tried.

Two things are kept while reading: the last line that each rule matched, and a `LogState`, which
follows the job's course. `_decide` makes the verdict from those when the log has ended.
"""

from __future__ import annotations

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from ..model.statuses import decode_status, parse_status
from ..model.text import clip
from ..system.decoding import encoding_of
from . import log_rules
from .log_course import LogState, MatchedLine
from .log_rules import Rule

#: We read only so many bytes of a line.
_LONGEST_LINE = 4_000
_CHUNK_BYTES = 2**18
_GZIP_HEADER = b"\x1f\x8b"
#: `encoding_of` needs so many bytes.
_ENCODING_BYTES = 4
_NO_BREAK_SPACE = "\xa0".encode()
_TERMINAL_ESCAPE = re.compile(rb"\x1b\[[0-9;?]{0,40}[A-Za-z]")
#: What a CI service puts before each line.
_LINE_PREFIX = re.compile(
    r"\ufeff?(?:[^\t]{0,200}\t[^\t]{0,200}\t\ufeff?)?"  # gh run view --log: the job and the step
    r"\[?\d{4}-\d\d-\d\d[T ][\d:.,]+Z?\]? (?:[0-9a-f]{2}[OE][ +])?"  # GitHub, Jenkins, GitLab
    r"|\[\d\d:\d\d:\d\d(?:\.\d+)?\] |\d\d:\d\d:\d\d(?:\.\d+)?  ?"  # only the time of day
    r"|\ufeff"
)
_VERDICT_BY_STATUS_KIND = {"timeout": "timeout", "crash": "aborted", "stopped": "interrupted"}
_FAILED_AFTER_GREEN_RUN = (
    "The last pytest run was green, yet its step failed. If no earlier failure or later command "
    "explains that, pytest failed as it ended: `pytest -p teardown_sentinel` will say why."
)


@dataclass
class Explanation:
    """Why a job failed. The fields have the names that Dr. CI's job records use."""

    verdict: str
    failure_lines: list[str] = field(default_factory=list)
    """The line that decided the verdict, if one did."""
    failure_captures: list[str] = field(default_factory=list)
    failure_context: list[str] = field(default_factory=list)
    """The shell commands before it, newest first."""
    notes: list[str] = field(default_factory=list)


def explain(stream: BinaryIO, own_rules: Sequence[Rule] = ()) -> Explanation:
    """Read a log, plain or gzip, and say why its job failed. `own_rules` come before ours."""
    verdict_rules = [*own_rules, *log_rules.RULES]
    last_matches: dict[Rule, MatchedLine] = {}
    course = LogState()
    notes: list[str] = []
    offset = 0
    for data in _whole_lines(_utf8_blocks(stream, notes)):
        for rule, match in _matches_in(_Chunk(data, offset), verdict_rules):
            line = match._replace(commands=course.commands)
            last_matches[rule] = line
            if rule not in verdict_rules:
                course.see(rule.verdict, line)
        offset += len(data)

    verdict, deciding = _decide(own_rules, last_matches, course)
    if offset == 0:
        return Explanation(verdict, notes=["The log is empty."])
    if course.is_unfinished and course.running_test:
        notes.append(f"pytest has no summary. The last test to begin was {course.running_test}.")
    elif verdict == "incomplete":
        notes.append("The log ends before the job does.")
    if deciding is None:
        return Explanation(verdict, notes=notes)
    if verdict in ("test-failure", "unknown") and course.is_green and course.failed_after_green:
        notes.append(_FAILED_AFTER_GREEN_RUN)
    return Explanation(
        verdict=verdict,
        failure_lines=[deciding.text],
        failure_captures=deciding.captures,
        failure_context=list(deciding.commands),
        notes=notes,
    )


# Deciding


def _decide(
    own_rules: Sequence[Rule], last_matches: dict[Rule, MatchedLine], course: LogState
) -> tuple[str, MatchedLine | None]:
    """Return the verdict for a whole log, and the line that decides it if there is one."""
    for rule in own_rules:
        if rule in last_matches:
            return rule.verdict, last_matches[rule]

    matched = [rule for rule in log_rules.RULES if rule in last_matches]
    failed_tests = [last_matches[rule] for rule in matched if rule.verdict == "test-failure"]
    # Tests that failed before that green session have been retried since.
    if course.bad_exit and all(line.offset < course.bad_exit.offset for line in failed_tests):
        return "teardown-failure", course.bad_exit
    if course.succeeded and course.is_green and not failed_tests:
        return "passed", None
    if matched:
        return matched[0].verdict, last_matches[matched[0]]

    if course.status:
        kind = decode_status(parse_status(course.status.captures[0]), pytest=False).kind
        if kind == "killed" and course.is_unfinished:
            return "aborted", course.status
        return _VERDICT_BY_STATUS_KIND.get(kind, "unknown"), course.status
    if course.failure:
        return "unknown", course.failure
    if course.is_unfinished or (course.is_cut_off and course.is_green):
        return "incomplete", None
    if course.is_green:
        return "passed", None
    return "unknown", None


# Matching


class _Chunk:
    """Some whole lines of a log, each with its line break, and where in the log they begin."""

    def __init__(self, data: bytes, offset: int) -> None:
        self._data = data
        self._offset = offset
        self._absent_hints: set[bytes] = set()
        """Rules share hints, and each search for one that is absent reads the whole chunk."""

    def matches(self, rule: Rule, *, only_last: bool) -> list[MatchedLine]:
        """Return the lines that a rule matches, or only the last for each of its hints."""
        by_start = {}
        for hint in rule.hints or (b"\n",):  # a user's rule has none, and is tried on every line
            for start, text in self._lines_backwards(hint):
                found = rule.pattern.search(text)
                if found is None:
                    continue
                groups = found.groups() or [found[0]]
                captures = [clip(group) for group in groups if group]
                by_start[start] = MatchedLine(self._offset + start, text, captures)
                if only_last:
                    break
        return list(by_start.values())

    def _lines_backwards(self, hint: bytes) -> Iterator[tuple[int, str]]:
        """Yield the position and the text of each line that holds a hint, the last first."""
        if hint in self._absent_hints:
            return
        data = self._data
        if hint not in data:
            self._absent_hints.add(hint)
            return
        start = len(data)
        while (position := data.rfind(hint, 0, start)) >= 0:
            start = data.rfind(b"\n", 0, position) + 1
            end = min(data.find(b"\n", position), start + _LONGEST_LINE)
            text = data[start:end].decode(errors="replace")
            if prefix := _LINE_PREFIX.match(text):
                text = text[prefix.end() :]
            yield start, text.rstrip()


def _matches_in(chunk: _Chunk, verdict_rules: Sequence[Rule]) -> list[tuple[Rule, MatchedLine]]:
    """Return the matches that matter in a chunk, in the log's order.

    The job's course needs every event. Of a verdict's lines, and of the many tests that begin,
    only the last counts.
    """
    matches = []
    for rule in (*log_rules.COURSE, log_rules.CRASH):
        matches += [(rule, line) for line in chunk.matches(rule, only_last=False)]
    for rule in (*verdict_rules, log_rules.TEST):
        matches += [(rule, line) for line in chunk.matches(rule, only_last=True)]
    return sorted(matches, key=lambda match: match[1].offset)


# Reading


def _utf8_blocks(stream: BinaryIO, notes: list[str]) -> Iterator[bytes]:
    """Yield a log in blocks of UTF-8, unpacking it if need be. Add a note if that fails."""
    source: Any = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
    if source.peek(len(_GZIP_HEADER)).startswith(_GZIP_HEADER):
        source = gzip.GzipFile(fileobj=source)
    try:
        block = source.read(_ENCODING_BYTES)
        decoder = codecs.getincrementaldecoder(encoding_of(block))("replace")
        while block:
            yield decoder.decode(block).encode()
            block = source.read1(_CHUNK_BYTES)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        notes.append("The gzip data is cut off or damaged, so only its start was read.")


def _whole_lines(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Regroup blocks into chunks of plain text that end at the end of a line."""
    unfinished = b""
    for block in blocks:
        # A CRLF then leaves an empty line, which no rule matches.
        data = unfinished + block.replace(b"\r", b"\n")
        lines, line_break, unfinished = data.rpartition(b"\n")
        unfinished = unfinished[:_LONGEST_LINE]
        if line_break:
            yield _plain(lines + line_break)
    if unfinished:
        yield _plain(unfinished + b"\n")


def _plain(lines: bytes) -> bytes:
    """Take out colours, and the no-break spaces of a log that was copied from a web page."""
    # Looking for one byte is much faster than a replacement that finds nothing.
    if _NO_BREAK_SPACE[0] in lines:
        lines = lines.replace(_NO_BREAK_SPACE, b" ")
    if b"\x1b" in lines:
        lines = _TERMINAL_ESCAPE.sub(b"", lines)
    return lines
