"""Appends events to a journal file so that they survive any death of the process."""

from __future__ import annotations

import _thread
import contextlib
import os
import sys
from collections.abc import Callable
from json import JSONEncoder

from ..model.signals import raised_by_handler
from ..model.structs import fields_of
from ..system.real import BINARY, real
from . import mapped
from .events import TAGS, Event, Leave

_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | BINARY
_MAX_BACKLOG = 16 * 2**20
_WRITES_BEFORE_MAPPING = 100
_HAS_GIL = "t" not in getattr(sys, "abiflags", "")
_encode = JSONEncoder(separators=(",", ":"), default=fields_of).encode


def encode(event: Event) -> bytes:
    """Its line. One that is written again and again is cheaper to encode once, and `append`."""
    return f"{_encode({'e': TAGS[type(event)], **fields_of(event)})}\n".encode()


LEAVE = encode(Leave())


class Journal:
    """Holds no descriptor between writes, since tests may close it and reuse its number.

    With no path it only collects lines, for `take`. Lines that could not be written, as when a
    test has used up all descriptors, go out with the next one.
    """

    def __init__(self, path: str | None, clock: float, on_failure: Callable[[], None]) -> None:
        self.path = path
        self.pid = real.getpid()
        self.failure: Exception | None = None
        """Why the journal is behind, if it is."""
        self._clock = clock
        self._on_failure = on_failure
        self._held = b""
        self._abandoned = False
        self._lock = _thread.RLock()
        self._writes = 0
        self._mapper: mapped.Mapper | None = None
        self._window: mapped.Window | None = None
        self.quick: Callable[[bytes], object] = self.append
        """`append` without a line of Python, for a caller that knows itself to be in our process.

        If it raises ValueError, nothing was written, and `append` has to be called.
        """

    def now(self) -> float:
        return int((real.clock() - self._clock) * 1e4) / 1e4  # round() is slow

    def write(self, event: Event) -> None:
        self.append(encode(event))

    def take(self) -> bytes:
        held, self._held = self._held, b""
        return held

    def append(self, lines: bytes) -> None:
        if real.getpid() != self.pid:
            return
        with self._lock:
            if self._window and not self._held:
                try:
                    self._window.write(lines)
                except ValueError:
                    pass
                else:
                    return
            if self.path is None:
                self._held += lines
            elif not self._abandoned:
                self._write_out(self.path, self.take() + lines)

    def _write_out(self, path: str, data: bytes) -> None:
        try:
            if self._window:
                self._window.close()
                self._window = None
            try:
                descriptor = real.open(path, _APPEND, 0o666)
            except FileNotFoundError:  # a test cleaned the working tree
                _make_parents(path)
                descriptor = real.open(path, _APPEND, 0o666)
            try:
                while data:
                    data = data[real.write(descriptor, data) :]
            finally:
                real.close(descriptor)
        except Exception as error:  # not only OSError: an audit hook may refuse the open
            self._fall_behind(data, error)
            if raised_by_handler(error):
                raise
            return
        self.failure = None
        self._writes += 1
        if self._mapper and self._writes > _WRITES_BEFORE_MAPPING:
            try:
                self._window = mapped.Window(path, self._mapper)
                self.quick = self._window.write if _HAS_GIL else self.append
            except OSError:
                self._mapper = None

    def abandon(self) -> None:
        self._abandoned = True

    def allow_mapping(self) -> None:
        """Let a long run switch to a mapped window."""
        with contextlib.suppress(OSError):
            self._mapper = mapped.find_mapper(self.path) if self.path else None

    def stop_mapping(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            self._mapper = None
            if self._window:
                self._window.close()
                self._window = None

    def _fall_behind(self, unwritten: bytes, error: Exception) -> None:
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
