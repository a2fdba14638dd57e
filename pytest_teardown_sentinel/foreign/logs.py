"""Scans a raw CI log of any size, in constant memory."""

from __future__ import annotations

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

from ..model.statuses import decode_status, parse_status
from ..model.text import clip
from . import log_rules
from .log_rules import Rule

MAX_LINE = 4_000
_CHUNK = 2**18
_CONTEXT_LINES = 12
_ESCAPES = re.compile(rb"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_PREFIX = re.compile(
    r"\ufeff?(?:[^\t]{0,200}\t[^\t]{0,200}\t\ufeff?)?"  # gh run view --log
    r"\[?\d{4}-\d\d-\d\d[T ][\d:.,]+Z?\]? (?:[0-9a-f]{2}[OE][ +])?"  # GitHub, Jenkins, GitLab
    r"|\[\d\d:\d\d:\d\d\] |\ufeff"
)
_COMMAND = Rule("", (b"+ ", b"$ ", b"##[group]Run "), re.compile(r"^(?:\++ |\$ |##\[group\]Run )"))
_FLUSH_FAILED = 120
_BY_STATUS = {"timeout": "timeout", "crash": "aborted", "stopped": "interrupted"}
_AFTER_GREEN_RUN = (
    "The last pytest run was green, yet its step failed. If no earlier failure or later command "
    "explains that, pytest failed as it ended: `pytest -p teardown_sentinel` will say why."
)


class Hit(NamedTuple):
    offset: int
    line: str
    captures: list[str]
    context: list[str]


@dataclass
class Explanation:
    verdict: str
    failure_lines: list[str] = field(default_factory=list)
    failure_captures: list[str] = field(default_factory=list)
    failure_context: list[str] = field(default_factory=list)
    """The shell commands before it, newest first."""
    notes: list[str] = field(default_factory=list)


def explain(stream: BinaryIO, own_rules: Sequence[Rule] = ()) -> Explanation:
    endings = (log_rules.SESSION, log_rules.SUMMARY, log_rules.STATUS, log_rules.CRASH)
    rules = [*own_rules, *log_rules.RULES, *endings]
    hints = {hint for rule in rules for hint in rule.hints}
    last: dict[Rule, Hit] = {}
    commands: list[str] = []
    notes: list[str] = []
    offset = 0
    for chunk in _whole_lines(_bytes_of(stream, notes)):
        present = {hint for hint in hints if hint in chunk}
        for rule in rules:
            if not rule.hints or not present.isdisjoint(rule.hints):
                for start, line, found in _matches(rule, chunk, len(chunk), 1):
                    captures = [clip(group) for group in found.groups() or [found[0]] if group]
                    last[rule] = Hit(
                        offset + start, line, captures, _commands(chunk, start, commands)
                    )
        commands = _commands(chunk, len(chunk), commands)
        offset += len(chunk)
    verdict, hit = _decide(own_rules, last)
    if hit is None:
        return Explanation(verdict, notes=notes if offset else ["The log is empty."])
    if verdict in ("test-failure", "unknown") and _fails_after_green_run(last, hit):
        notes.append(_AFTER_GREEN_RUN)
    return Explanation(verdict, [hit.line], hit.captures, hit.context, notes)


def _green_summary(last: dict[Rule, Hit]) -> Hit | None:
    """That of the last pytest run, if it finished and nothing failed."""
    summary, session = last.get(log_rules.SUMMARY), last.get(log_rules.SESSION)
    if summary is None or (session and session.offset > summary.offset):
        return None
    return None if re.search(r"\d (failed|error)", summary.captures[0]) else summary


def _follows(hit: Hit, summary: Hit) -> bool:
    return hit.offset > summary.offset and _step(hit) == _step(summary)


def _fails_after_green_run(last: dict[Rule, Hit], deciding: Hit) -> bool:
    """A log does not show whether that run was a retry, or whether the status is pytest's."""
    green, status = _green_summary(last), last.get(log_rules.STATUS)
    if not green or not status or status.captures[0] == "0":
        return False
    return _follows(status, green) and (deciding is status or deciding.offset < green.offset)


def _decide(own_rules: Sequence[Rule], last: dict[Rule, Hit]) -> tuple[str, Hit | None]:
    for rule in own_rules:
        if rule in last:
            return rule.verdict, last[rule]
    green = _green_summary(last)
    status, crash = last.get(log_rules.STATUS), last.get(log_rules.CRASH)
    code = status.captures[0] if status else "0"
    number = 1 if code == "FAILURE" else parse_status(code)
    kind = decode_status(number, pytest=False).kind  # any command may have given it
    for hit in (crash, status if kind == "crash" or number == _FLUSH_FAILED else None):
        if green and hit and _follows(hit, green):
            return "teardown-failure", hit
    for rule in log_rules.RULES:
        if rule in last:
            return rule.verdict, last[rule]
    if kind == "success":
        return "passed" if green else "unknown", None
    return _BY_STATUS.get(kind, "unknown"), status


def _step(hit: Hit) -> str | None:
    return next((line for line in hit.context if line.startswith("##[group]Run ")), None)


def _commands(chunk: bytes, end: int, earlier: list[str]) -> list[str]:
    found = [line for _, line, _ in _matches(_COMMAND, chunk, end, _CONTEXT_LINES)]
    return [*found, *earlier][:_CONTEXT_LINES]


def _matches(rule: Rule, chunk: bytes, end: int, most: int) -> list[tuple[int, str, re.Match[str]]]:
    """The last lines before `end` that match, last first."""
    matches = {}
    for hint in rule.hints or (b"\n",):
        before, count = end, 0
        while count < most and (at := chunk.rfind(hint, 0, before)) >= 0:
            before = chunk.rfind(b"\n", 0, at) + 1
            line = chunk[before : chunk.find(b"\n", at)][:MAX_LINE].decode(errors="replace")
            prefix = _PREFIX.match(line)
            line = line[prefix.end() if prefix else 0 :].rstrip()
            if found := rule.pattern.search(line):
                matches[before], count = (before, line, found), count + 1
    return [matches[start] for start in sorted(matches, reverse=True)[:most]]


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
        decoder = codecs.getincrementaldecoder(json.detect_encoding(block))("replace")
        while block:
            yield decoder.decode(block).encode()
            block = source.read1(_CHUNK)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        notes.append("The gzip data is cut off or damaged, so only its start was read.")
