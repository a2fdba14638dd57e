"""Reads a run's journals into facts, while they grow or afterwards."""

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
from .facts import Facts, ProcessFacts

MAX_LINE = 64 * 2**20
_CHUNK = 2**16
#: Most of a journal is these four lines, which are far cheaper to match than to parse.
_PLAIN_PASS = re.compile(
    r'(?m)^{"e":"test","id":"([ !#-\[\]-~]*)"}\n{"e":"call"}\n'
    r'{"e":"pass","us":(0|[1-9][0-9]{0,14})}\n{"e":"end"}\n'
)


#: The setup or teardown of a test's own fixture in which nothing happened leaves no fact.
_PLAIN_FIXTURE = re.compile(
    r'\n{"e":"enter",[^\n]{0,2000}"scope":"function"[^\n]{0,2000}\n{"e":"leave"}(?=\n)'
)


def read_info(run_folder: StrPath) -> AttemptInfo:
    path = os.path.join(run_folder, layout.RUN_INFO)
    try:
        with open(path, "rb") as file:
            data = parse_json(file.read())
        version = data.get("journal_version") if isinstance(data, dict) else None
        if isinstance(version, int) and version > layout.JOURNAL_VERSION:
            raise InputError(
                f"it has journal version {version} and this release reads up to "
                f"{layout.JOURNAL_VERSION}; upgrade pytest-teardown-sentinel"
            )
        if isinstance(data, dict):
            data = upgrade_attempt_info(data)
        return decode(AttemptInfo, data)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"cannot read {path}: {error}") from None


def read_facts(run_folder: StrPath) -> Facts:
    follower = Follower(run_folder, Facts(read_info(run_folder)))
    try:
        follower.catch_up()
    finally:
        follower.close()
    return follower.facts


class Follower:
    """Keeps each journal open, so that it loses nothing when a test deletes the folder."""

    def __init__(self, run_folder: StrPath, facts: Facts, *, skip: str | None = None) -> None:
        self.facts = facts
        self._folder = run_folder
        self._skip = skip
        self._tails: dict[str, _Tail] = {}

    def catch_up(self) -> None:
        for tail in self._tails.values():
            tail.read()
        try:
            names = os.listdir(self._folder)
        except OSError:
            return
        for name in sorted(names, key=lambda name: (name != layout.MAIN + layout.JOURNAL, name)):
            source = name.removesuffix(layout.JOURNAL)
            if source not in (name, self._skip):
                with contextlib.suppress(OSError):
                    self._open_if_new(source, os.path.join(self._folder, name))

    def _open_if_new(self, source: str, path: str) -> None:
        tail = self._tails.get(source)
        if tail and os.path.samestat(os.fstat(tail.descriptor), os.stat(path)):
            return
        descriptor = open_high(path)
        if tail:
            tail.read()
            os.close(tail.descriptor)
        about = self.facts.process(
            layout.MAIN if source in (layout.SUPERVISOR, layout.FORKS) else source
        )
        self._tails[source] = _Tail(descriptor, self.facts, about)
        self._tails[source].read()

    def close(self) -> None:
        while self._tails:
            os.close(self._tails.popitem()[1].descriptor)


class _Tail:
    def __init__(self, descriptor: int, facts: Facts, source: ProcessFacts) -> None:
        self.descriptor = descriptor
        self._facts = facts
        self._source = source
        self._offset = 0
        self._partial = bytearray()

    def read(self) -> None:
        """Apply the complete lines. A last line that was cut short is never applied."""
        while True:
            os.lseek(self.descriptor, self._offset, os.SEEK_SET)
            # Zero bytes are the unused part of a mapped window.
            chunk = os.read(self.descriptor, _CHUNK).partition(b"\0")[0]
            if not chunk:
                return
            self._offset += len(chunk)
            lines, newline, rest = chunk.rpartition(b"\n")
            if newline:
                self._apply(bytes(self._partial) + lines + newline)
                self._partial.clear()
            if len(self._partial) < MAX_LINE:
                self._partial += rest

    def _apply(self, lines: bytes) -> None:
        text = lines.decode("latin-1")
        # In a debugger even those count: any step shows that it has been left.
        if not self._source.debugging and '"enter-debugger"' not in text:
            text = _PLAIN_FIXTURE.sub("", text)
        parts = _PLAIN_PASS.split(text)
        add_pass = self._source.add_pass
        for before, nodeid, microseconds in zip(parts[::3], parts[1::3], parts[2::3], strict=False):
            if before:
                self._apply_each(before.encode("latin-1"))
            add_pass(sys.intern(nodeid), int(microseconds) / 1e6)
        self._apply_each(parts[-1].encode("latin-1"))

    def _apply_each(self, lines: bytes) -> None:
        for data in _parse(lines):
            try:
                if kind := BY_TAG.get(data["e"]):  # others come from a later release
                    self._facts.apply(self._source, decode(kind, data))
            except (LookupError, TypeError, ShapeError):
                self._facts.unreadable += 1


def _parse(lines: bytes) -> list[Any]:
    try:
        return list(json.loads(b"[" + lines.rstrip().replace(b"\n", b",") + b"]"))
    except (ValueError, RecursionError):
        return [_parse_one(line) for line in lines.split(b"\n") if line.strip()]


def _parse_one(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None
