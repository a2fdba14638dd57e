"""The detector of what a test changes in the process and does not put back.

All of it is read after each test, which takes a few microseconds and patches nothing.
"""

from __future__ import annotations

import contextlib
import signal
import sys
from collections.abc import Callable
from typing import Any

from ...journal.events import Growth, StateLeft
from ...model.signals import signal_number
from ...model.text import clip
from ...system.real import real
from ...system.stored_text import prose
from .. import private
from ..context import Context
from ..owners import Owner, Owners
from .detector import Detector, Tracked

resource: Any = None if sys.platform == "win32" else __import__("resource")

_SIGNALS = ("SIGINT", "SIGTERM", "SIGPIPE", "SIGALRM", "SIGHUP", "SIGCHLD", "SIGUSR1", "SIGUSR2")
_LIMITS = ("RLIMIT_NOFILE", "RLIMIT_AS", "RLIMIT_CPU", "RLIMIT_FSIZE")
#: Open files are counted this seldom, until they have been seen to grow by this many.
_TESTS_PER_COUNT, _MANY_FILES = 8, 16


class State(Detector):
    def __init__(self, context: Context, owners: Owners, found: Callable[[Tracked], None]) -> None:
        super().__init__(context, owners, found)
        signals = [name for name in _SIGNALS if hasattr(signal, name)]
        limits = _LIMITS if resource else ()
        self._names = ["cwd", "recursion limit", "alarm", "sys.stdout", "sys.stderr"]
        self._names += [*signals, *limits]
        self._signals = [int(getattr(signal, name)) for name in signals]
        self._limits = [getattr(resource, name) for name in limits]
        self._handler_of = private.signal_handler_reader()
        self._timer = getattr(signal, "getitimer", lambda _: (0,))
        self._limit_of = resource.getrlimit if limits else int
        self._known: list[object] = []
        self._first: list[object] = []
        self._before_fixture: list[list[object]] = []
        self._tests = self._files = self._fewest_files = 0
        context.on_error = self._look_at_streams

    def _read(self) -> list[object]:
        try:
            cwd = real.getcwd()
        except OSError:
            cwd = "a folder that has been deleted"
        out, err = sys.stdout, sys.stderr
        return [
            cwd,
            _recursion_limit(),
            self._timer(0)[0] > 0,
            getattr(out, "closed", False) is True or out,
            getattr(err, "closed", False) is True or err,
            *map(self._handler_of, self._signals),
            *map(self._limit_of, self._limits),
        ]

    def begin_tests(self) -> None:
        self._known, self._first = self._read(), self._read()
        self._files = self._fewest_files = _open_files()

    def enter_wide_fixture(self) -> None:
        self._before_fixture.append(self._read())
        self._files -= _open_files()

    def leave_wide_fixture(self) -> None:
        """What its setup or teardown has changed is meant to last."""
        before, now = self._before_fixture.pop(), self._read()
        self._files += _open_files()
        for index in range(len(self._known)):
            if before[index] != now[index] and index not in _STREAMS:
                self._known[index] = self._first[index] = now[index]

    def end_test(self, owner: Owner) -> None:
        if (now := self._read()) != self._known and self._known:
            for index, (old, new) in enumerate(zip(self._known, now, strict=True)):
                if old != new and not self._is_pytest_timeouts(self._names[index]):
                    self._record(index, new, owner)
        self._tests += 1
        if self._files - self._fewest_files >= _MANY_FILES or not self._tests % _TESTS_PER_COUNT:
            self._count_files(owner)

    def release(self) -> None:
        self._known, self._first = [], []

    def _is_pytest_timeouts(self, name: str) -> bool:
        """Its alarm is still armed when a test's turn ends."""
        alarm = signal_number("SIGALRM")
        handler = self._handler_of(alarm) if name in ("alarm", "SIGALRM") else None
        return getattr(handler, "__module__", "") == "pytest_timeout"

    def _record(self, index: int, new: object, owner: Owner) -> None:
        name, old = self._names[index], self._known[index]
        self._known[index] = new
        event = StateLeft(name, _shown(name, old), _shown(name, new), owner.data())
        event.in_force, event.risky = new != self._first[index], _is_risky(name, old, new)
        if name == "alarm" and new:
            event.due = self._context.journal.now() + self._timer(0)[0]
        self._context.journal.write(event)

    def _look_at_streams(self) -> None:
        """pytest itself fails on a closed stream, before the test's turn has ended."""
        for index, descriptor in zip(_STREAMS, (1, 2), strict=True):
            closed = getattr(getattr(sys, self._names[index][4:]), "closed", False) is True
            with contextlib.suppress(OSError):
                closed = closed or not real.fstat(descriptor)
                if not closed:
                    continue
            if self._known and self._known[index] is not True and self._owners.stack[-1].item:
                self._record(index, True, self._owners.stack[-1])
                return

    def _count_files(self, owner: Owner) -> None:
        exact = self._files - self._fewest_files >= _MANY_FILES
        before, self._files = self._files, _open_files()
        self._fewest_files = min(self._fewest_files, self._files)
        if exact and self._files != before:
            growth = Growth("files", self._files - before, owner.data().test or "")
            self._context.journal.write(growth)


_STREAMS = (3, 4)
_recursion_limit = sys.getrecursionlimit


def _open_files() -> int:
    """Linux gives the count as the folder's size since 6.2."""
    try:
        return real.stat("/proc/self/fd").st_size or len(real.listdir("/proc/self/fd"))
    except OSError:
        return 0


def _shown(name: str, value: object) -> str:
    if name == "alarm":
        return "armed" if value else "off"
    if name.startswith("sys."):
        return "closed" if value is True else f"a {type(value).__name__}"
    if name.startswith("SIG"):
        named = {0: "SIG_DFL", 1: "SIG_IGN"}.get(value) if type(value) is int else None
        return named or clip(str(getattr(value, "__qualname__", type(value).__name__)), 100)
    if isinstance(value, tuple):
        return "unlimited" if value[0] < 0 else str(value[0])
    return prose(str(value), 300)


def _is_risky(name: str, old: object, new: object) -> bool:
    if isinstance(old, tuple) and isinstance(new, tuple):
        return bool(new[0] >= 0 and (old[0] < 0 or new[0] < old[0]))
    if name == "recursion limit":
        return isinstance(old, int) and isinstance(new, int) and new < old
    if name.startswith("sys."):
        return new is True
    if name.startswith("SIG"):  # libraries install handlers for good when they are first used
        return (name, new) in (("SIGPIPE", 0), ("SIGCHLD", 1))
    return bool(new)
