"""Appends events to a journal file so that they survive any death of the process.

Nothing is buffered: a line is with the kernel by the time that `append` returns. This code runs
inside tests, so it reaches the system only through `real`.
"""

from __future__ import annotations

import _thread
import contextlib
import os
from collections.abc import Callable
from json import JSONEncoder

from ..model.signals import raised_by_handler
from ..model.structs import fields_of
from ..system.real import BINARY, real
from . import mapped
from .events import TAGS, Event, Leave

_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | BINARY
#: With more bytes than this that could not be written, we give the journal up.
_MAX_BACKLOG = 16 * 2**20
#: A short run would lose more by setting up a mapped window than it would gain.
_WRITES_BEFORE_MAPPING = 100
_to_json = JSONEncoder(separators=(",", ":"), default=fields_of).encode


def encode(event: Event) -> bytes:
    """Return an event's line, for `Journal.append`. A frequent one need be encoded only once."""
    data = {"e": TAGS[type(event)], **fields_of(event)}
    return f"{_to_json(data)}\n".encode()


#: The line that ends a step.
LEAVE = encode(Leave())


class Journal:
    """The writing end of one process's journal. Any thread or signal handler may use it.

    It holds no descriptor between writes, since a test may close that and reuse its number. Lines
    that could not be written, as when a test has used up all descriptors, go out with the next
    one; `on_failure` is called when it first falls behind. In a forked child it writes nothing.

    With no `path` it only collects lines, for `take`. `clock` is `real.clock()` at the run's start.
    """

    def __init__(self, path: str | None, clock: float, on_failure: Callable[[], None]) -> None:
        self.path = path
        self.pid = real.getpid()
        self.failure: Exception | None = None
        """Why the journal is behind, if it is."""
        self._clock = clock
        self._on_failure = on_failure
        self._backlog = b""
        self._abandoned = False
        self._lock = _thread.RLock()
        self._writes = 0
        self._mapper: mapped.Mapper | None = None
        self._window: mapped.Window | None = None

    def now(self) -> float:
        """Return the seconds since the start of the run, to four decimals."""
        return int((real.clock() - self._clock) * 1e4) / 1e4  # round() is slow

    def write(self, event: Event) -> None:
        """Add one event."""
        self.append(encode(event))

    def append(self, lines: bytes) -> None:
        """Add whole lines that `encode` has made.

        This runs four times for each test. So a long run copies them into a mapped window, which
        takes neither a write nor our lock.
        """
        if real.getpid() != self.pid:
            return
        window = self._window
        if window is not None and not self._backlog:
            try:
                window.write(lines)
                return
            except ValueError as error:  # the window is full, or another thread has closed it
                if raised_by_handler(error):
                    raise
        with self._lock:
            if self.path is None:
                self._backlog += lines
            elif not self._abandoned:
                self._write_to_file(self.path, self.take() + lines)

    def take(self) -> bytes:
        """Remove and return the lines that are not in a file."""
        backlog = self._backlog
        self._backlog = b""
        return backlog

    def abandon(self) -> None:
        """Stop writing to the file, for good."""
        self._abandoned = True

    def allow_mapping(self) -> None:
        """Let a long run switch to a mapped window, where that is safe."""
        if self.path:
            with contextlib.suppress(OSError):
                self._mapper = mapped.find_mapper(self.path)

    def stop_mapping(self) -> None:
        """Go back to plain writes, so that the file does not end in a window's padding."""
        with self._lock, contextlib.suppress(OSError):
            self._mapper = None
            self._close_window()

    def _write_to_file(self, path: str, data: bytes) -> None:
        """Append with system calls, and keep in the backlog whatever cannot be written."""
        try:
            self._close_window()
            descriptor = _open_for_appending(path)
            try:
                while data:
                    written = real.write(descriptor, data)
                    data = data[written:]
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
            except OSError:
                self._mapper = None

    def _close_window(self) -> None:
        if self._window:
            self._window.close()
            self._window = None

    def _fall_behind(self, unwritten: bytes, error: Exception) -> None:
        """Keep these lines for the next write, unless there are too many, and say why."""
        self._abandoned = len(unwritten) > _MAX_BACKLOG
        if self._abandoned:
            self._backlog = b""
        else:
            self._backlog = unwritten + self._backlog
        if self.failure is None:
            self._on_failure()
        self.failure = error.with_traceback(None)  # its frames would keep a test's objects alive


def _open_for_appending(path: str) -> int:
    try:
        return real.open(path, _APPEND, 0o666)
    except FileNotFoundError:  # a test cleaned the working tree
        _make_parents(path)
        return real.open(path, _APPEND, 0o666)


def _make_parents(path: str) -> None:
    """Make the folders above a file without `os.makedirs`, which a test may have mocked."""
    for index, character in enumerate(path):
        if index > 0 and character in "/\\":
            with contextlib.suppress(OSError):
                real.mkdir(path[:index])
