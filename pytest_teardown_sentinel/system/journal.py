"""Appends events to a journal file so that they survive any death of the process."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from json import JSONEncoder

from .real import real

_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
_MAX_BACKLOG = 16 * 2**20
_encode = JSONEncoder(separators=(",", ":")).encode


class Journal:
    """Holds no descriptor between writes, since tests may close it and reuse its number.

    With no path it only collects lines, for `take`. Lines that could not be written, as when a
    test has used up all descriptors, go out with the next one.
    """

    def __init__(self, path: str | None, clock: float, on_failure: Callable[[], None]) -> None:
        self.path = path
        self.pid = real.getpid()
        self.failure: OSError | None = None
        """Why the journal is behind, if it is."""
        self._clock = clock
        self._on_failure = on_failure
        self._held = b""
        self._abandoned = False

    def now(self) -> float:
        return round(real.clock() - self._clock, 4)

    def write(self, kind: str, /, **fields: object) -> None:
        self.append(f"{_encode({'e': kind, **fields})}\n".encode())

    def hold(self, line: bytes) -> None:
        """Save a system call by writing this line with the next one, which must follow soon."""
        self._held += line

    def take(self) -> bytes:
        held, self._held = self._held, b""
        return held

    def append(self, lines: bytes) -> None:
        if real.getpid() != self.pid or self._abandoned:
            return
        if self.path is None:
            self._held += lines
            return
        held, self._held = self._held, b""
        data = held + lines
        try:
            try:
                descriptor = real.open(self.path, _APPEND, 0o666)
            except FileNotFoundError:  # a test cleaned the working tree
                _make_parents(self.path)
                descriptor = real.open(self.path, _APPEND, 0o666)
            try:
                while data:
                    data = data[real.write(descriptor, data) :]
            finally:
                real.close(descriptor)
            self.failure = None
        except OSError as error:
            self._fall_behind(data, error)

    def _fall_behind(self, unwritten: bytes, error: OSError) -> None:
        self._abandoned = len(unwritten) > _MAX_BACKLOG
        self._held = b"" if self._abandoned else unwritten + self._held
        if self.failure is None:
            self._on_failure()
        self.failure = error.with_traceback(None)


def _make_parents(path: str) -> None:
    for end, character in enumerate(path):
        if character in "/\\" and end:
            with contextlib.suppress(OSError):
                real.mkdir(path[:end])
