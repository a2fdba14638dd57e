"""Scans a raw CI log of any size, in constant memory."""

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
from .log_course import Hit, LogState
from .log_rules import Rule

MAX_LINE = 4_000
_CHUNK = 2**18
_ESCAPES = re.compile(rb"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_PREFIX = re.compile(
    r"\ufeff?(?:[^\t]{0,200}\t[^\t]{0,200}\t\ufeff?)?"  # gh run view --log
    r"\[?\d{4}-\d\d-\d\d[T ][\d:.,]+Z?\]? (?:[0-9a-f]{2}[OE][ +])?"  # GitHub, Jenkins, GitLab
    r"|\[\d\d:\d\d:\d\d(?:\.\d+)?\] |\d\d:\d\d:\d\d(?:\.\d+)?  ?|\ufeff"
)
_BY_STATUS = {"timeout": "timeout", "crash": "aborted", "stopped": "interrupted"}
_AFTER_GREEN_RUN = (
    "The last pytest run was green, yet its step failed. If no earlier failure or later command "
    "explains that, pytest failed as it ended: `pytest -p teardown_sentinel` will say why."
)


@dataclass
class Explanation:
    verdict: str
    failure_lines: list[str] = field(default_factory=list)
    failure_captures: list[str] = field(default_factory=list)
    failure_context: list[str] = field(default_factory=list)
    """The shell commands before it, newest first."""
    notes: list[str] = field(default_factory=list)


def explain(stream: BinaryIO, own_rules: Sequence[Rule] = ()) -> Explanation:
    rules, followed = [*own_rules, *log_rules.RULES], [*log_rules.COURSE, log_rules.CRASH]
    hints = {hint for rule in (*rules, *followed, log_rules.TEST) for hint in rule.hints}
    last: dict[Rule, Hit] = {}
    course, notes, offset = LogState(), list[str](), 0
    for chunk in _whole_lines(_bytes_of(stream, notes)):
        present = {hint for hint in hints if hint in chunk}
        found = [(r, hit) for r in followed for hit in _hits(r, chunk, offset, present, None)]
        found += [
            (r, h) for r in (*rules, log_rules.TEST) for h in _hits(r, chunk, offset, present)
        ]
        for rule, hit in sorted(found, key=lambda pair: pair[1].offset):
            hit = last[rule] = hit._replace(context=course.commands)
            if rule not in rules:
                course.see(rule.verdict, hit)
        offset += len(chunk)
    verdict, deciding = _decide(own_rules, last, course)
    if course.unfinished and course.test:
        notes.append(f"pytest has no summary. The last test to begin was {course.test}.")
    elif verdict == "incomplete":
        notes.append("The log ends before the job does.")
    if deciding is None:
        return Explanation(verdict, notes=notes if offset else ["The log is empty."])
    if verdict in ("test-failure", "unknown") and course.green and course.failed_after_green:
        notes.append(_AFTER_GREEN_RUN)
    return Explanation(verdict, [deciding.line], deciding.captures, [*deciding.context], notes)


def _decide(
    own_rules: Sequence[Rule], last: dict[Rule, Hit], course: LogState
) -> tuple[str, Hit | None]:
    for rule in own_rules:
        if rule in last:
            return rule.verdict, last[rule]
    ruled = [(rule.verdict, last[rule]) for rule in log_rules.RULES if rule in last]
    tests = [hit.offset for verdict, hit in ruled if verdict == "test-failure"]
    if course.bad_exit and course.bad_exit.offset > max(tests, default=-1):
        return "teardown-failure", course.bad_exit
    if course.succeeded and course.green and not tests:
        return "passed", None
    if ruled:
        return ruled[0]
    if status := course.status:
        kind = decode_status(parse_status(status.captures[0]), pytest=False).kind
        killed = kind == "killed" and course.unfinished
        return "aborted" if killed else _BY_STATUS.get(kind, "unknown"), status
    if course.failure:
        return "unknown", course.failure
    if course.unfinished or (course.cut_off and course.green):
        return "incomplete", None
    return "passed" if course.green else "unknown", None


def _hits(
    rule: Rule, chunk: bytes, offset: int, present: set[bytes], most: int | None = 1
) -> list[Hit]:
    """The last lines that match."""
    hits = {}
    for hint in present.intersection(rule.hints) if rule.hints else (b"\n",):
        before, count = len(chunk), 0
        while count != most and (at := chunk.rfind(hint, 0, before)) >= 0:
            before = chunk.rfind(b"\n", 0, at) + 1
            line = chunk[before : chunk.find(b"\n", at)][:MAX_LINE].decode(errors="replace")
            prefix = _PREFIX.match(line)
            line = line[prefix.end() if prefix else 0 :].rstrip()
            if found := rule.pattern.search(line):
                captures = [clip(group) for group in found.groups() or [found[0]] if group]
                hits[before], count = Hit(offset + before, line, captures), count + 1
    return list(hits.values())


def _whole_lines(blocks: Iterator[bytes]) -> Iterator[bytes]:
    rest = b""
    for block in blocks:
        if b"\r" in block:  # CRLF then leaves an empty line, which no rule matches
            block = block.replace(b"\r", b"\n")
        lines, newline, rest = (rest + block).rpartition(b"\n")
        rest = rest[:MAX_LINE]
        if newline:
            yield _plain(lines + newline)
    if rest:
        yield _plain(rest + b"\n")


def _plain(lines: bytes) -> bytes:
    """Without colours, and without the no-break spaces of a log that was copied from a page."""
    if b"\xc2" in lines:
        lines = lines.replace(b"\xc2\xa0", b" ")
    return _ESCAPES.sub(b"", lines) if b"\x1b" in lines else lines


def _bytes_of(stream: BinaryIO, notes: list[str]) -> Iterator[bytes]:
    """As UTF-8."""
    buffered: Any = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
    source = gzip.GzipFile(fileobj=buffered) if buffered.peek(2)[:2] == b"\x1f\x8b" else buffered
    try:
        block = source.read(4)
        decoder = codecs.getincrementaldecoder(encoding_of(block))("replace")
        while block:
            yield decoder.decode(block).encode()
            block = source.read1(_CHUNK)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        notes.append("The gzip data is cut off or damaged, so only its start was read.")
