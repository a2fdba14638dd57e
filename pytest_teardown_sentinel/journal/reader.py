"""Reads a run's journals into facts, while they grow or afterwards.

A journal may be cut short or damaged. A last line without its newline is ignored, and a line that
makes no sense is counted in `Facts.unreadable`.

Most of a long journal is a few routine lines over and over, which are far cheaper to match than to
parse. Two regexes deal with those, and tests check that they give the same facts as the parser.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import sys
from typing import Any

from ..model import layout
from ..model.attempt import AttemptInfo
from ..model.codec import ShapeError, decode, parse_json
from ..model.errors import InputError
from ..model.upgrade import upgrade_attempt_info
from ..system.files import StrPath
from ..system.real import open_high
from .events import BY_TAG
from .facts import Facts
from .process_facts import ProcessFacts

#: We drop the middle of a longer line, which makes it unreadable.
_MAX_LINE = 64 * 2**20
_CHUNK = 2**16

#: The four lines of a test that passed, if its node id is printable ASCII that needs no escapes.
_PLAIN_PASS = re.compile(
    r'(?m)^{"e":"test","id":"([ !#-\[\]-~]*)"}\n'
    r'{"e":"call"}\n'
    r'{"e":"pass","us":(0|[1-9][0-9]{0,14})}\n'
    r'{"e":"end"}\n'
)
#: The setup or teardown of a function-scoped fixture in which nothing happened. It leaves no fact,
#: and without it the lines of a test that has fixtures match `_PLAIN_PASS` too.
_PLAIN_FIXTURE = re.compile(
    r'\n{"e":"enter",[^\n]{0,2000}"scope":"function"[^\n]{0,2000}'
    r'\n{"e":"leave"}(?=\n)'
)


def read_info(run_folder: StrPath) -> AttemptInfo:
    """Return what an attempt was given, from its run.json, or raise `InputError`."""
    path = os.path.join(run_folder, layout.RUN_INFO)
    try:
        with open(path, "rb") as file:
            data = parse_json(file.read())
        if isinstance(data, dict):
            _refuse_later_version(data.get("journal_version"))
            data = upgrade_attempt_info(data)
        return decode(AttemptInfo, data)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"cannot read {path}: {error}") from None


def _refuse_later_version(version: object) -> None:
    if isinstance(version, int) and version > layout.JOURNAL_VERSION:
        raise InputError(
            f"it has journal version {version} and this release reads up to "
            f"{layout.JOURNAL_VERSION}; upgrade pytest-teardown-sentinel"
        )


def read_facts(run_folder: StrPath) -> Facts:
    """Return all that an attempt's journals say so far, or raise `InputError`."""
    follower = Follower(run_folder, Facts(read_info(run_folder)))
    try:
        follower.catch_up()
    finally:
        follower.close()
    return follower.facts


class Follower:
    """Keeps `facts` up to date with the journals in a folder, except the one named by `skip`.

    It keeps each journal open, so that it loses nothing when a test deletes the folder.
    """

    def __init__(self, run_folder: StrPath, facts: Facts, *, skip: str | None = None) -> None:
        self.facts = facts
        self._folder = run_folder
        self._skip = skip
        self._tails: dict[str, _JournalTail] = {}

    def catch_up(self) -> None:
        """Fold in every line that has been added since the last call."""
        for tail in self._tails.values():
            tail.read()
        for writer in self._writers():
            with contextlib.suppress(OSError):
                self._open_if_new(writer)

    def close(self) -> None:
        """Close the journals. The facts stay usable."""
        while self._tails:
            _, tail = self._tails.popitem()
            os.close(tail.descriptor)

    def _writers(self) -> list[str]:
        """Return the name of each process that has a journal, with the main process first."""
        try:
            file_names = sorted(os.listdir(self._folder))
        except OSError:
            return []
        writers: list[str] = []
        for file_name in file_names:
            writer = file_name.removesuffix(layout.JOURNAL)
            if not file_name.endswith(layout.JOURNAL) or writer == self._skip:
                continue
            if writer == layout.MAIN:
                writers.insert(0, writer)
            else:
                writers.append(writer)
        return writers

    def _open_if_new(self, writer: str) -> None:
        """Begin to read a journal that is new, or that was made again after a test deleted it."""
        path = os.path.join(self._folder, writer + layout.JOURNAL)
        old_tail = self._tails.get(writer)
        if old_tail and os.path.samestat(os.fstat(old_tail.descriptor), os.stat(path)):
            return
        descriptor = open_high(path)
        if old_tail:
            old_tail.read()
            os.close(old_tail.descriptor)
        if writer in (layout.SUPERVISOR, layout.FORKS):
            process = self.facts.main
        else:
            process = self.facts.process(writer)
        tail = _JournalTail(descriptor, self.facts, process)
        self._tails[writer] = tail
        tail.read()


class _JournalTail:
    """One open journal, whose events are about `process`, and how far it has been read."""

    def __init__(self, descriptor: int, facts: Facts, process: ProcessFacts) -> None:
        self.descriptor = descriptor
        self._facts = facts
        self._process = process
        self._offset = 0
        self._partial_line = bytearray()

    def read(self) -> None:
        """Fold in the complete lines that are new."""
        while chunk := self._next_chunk():
            lines, newline, rest = chunk.rpartition(b"\n")
            if newline:
                self._apply_with_shortcuts(bytes(self._partial_line) + lines + newline)
                self._partial_line.clear()
            if len(self._partial_line) < _MAX_LINE:
                self._partial_line += rest

    def _next_chunk(self) -> bytes:
        os.lseek(self.descriptor, self._offset, os.SEEK_SET)
        data = os.read(self.descriptor, _CHUNK)
        chunk, _, _ = data.partition(b"\0")  # zero bytes are the unused part of a mapped window
        self._offset += len(chunk)
        return chunk

    def _apply_with_shortcuts(self, lines: bytes) -> None:
        """Fold in whole lines, and parse only those that the two regexes do not match."""
        text = lines.decode("latin-1")  # which keeps every byte as it is
        # In a debugger even an empty step counts, since it shows that the debugger has been left.
        if not self._process.debugging and '"enter-debugger"' not in text:
            text = _PLAIN_FIXTURE.sub("", text)
        # For each pass this gives the text before it and its two groups. The rest comes last.
        parts = _PLAIN_PASS.split(text)
        rest = parts.pop()
        passes = zip(parts[0::3], parts[1::3], parts[2::3], strict=True)
        for before, nodeid, microseconds in passes:
            if before:
                self._apply_parsed(before.encode("latin-1"))
            self._process.add_pass(sys.intern(nodeid), int(microseconds) / 1e6)
        self._apply_parsed(rest.encode("latin-1"))

    def _apply_parsed(self, lines: bytes) -> None:
        """Parse whole lines and fold in their events."""
        for data in _parse_lines(lines):
            try:
                event_type = BY_TAG.get(data["e"])
                if event_type is not None:  # else it comes from a later release
                    self._facts.apply(self._process, decode(event_type, data))
            except (LookupError, TypeError, ShapeError):
                self._facts.unreadable += 1


def _parse_lines(lines: bytes) -> list[Any]:
    """Return the JSON value of each line, or None for a line that is damaged."""
    as_array = b"[" + lines.rstrip().replace(b"\n", b",") + b"]"  # one call is much faster
    try:
        return list(json.loads(as_array))
    except (ValueError, RecursionError):
        return [_parse_line(line) for line in lines.split(b"\n") if line.strip()]


def _parse_line(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None
