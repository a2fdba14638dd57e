"""The items of a process's state that a test can change: how each is read, shown and weighed."""

from __future__ import annotations

import signal
import sys
from typing import Any

from ...model.text import clip
from ...system.real import real
from ...system.stored_text import prose
from . import private

if sys.platform != "win32":
    import resource

#: The value of a standard stream that has been closed. That of any other is the stream itself.
CLOSED = object()

_SIGNALS = ("SIGINT", "SIGTERM", "SIGPIPE", "SIGALRM", "SIGHUP", "SIGCHLD", "SIGUSR1", "SIGUSR2")
_LIMITS = ("RLIMIT_NOFILE", "RLIMIT_AS", "RLIMIT_CPU", "RLIMIT_FSIZE")
_ITIMER_REAL = 0  # the timer behind `signal.alarm`
_SIG_DFL = 0
_SIG_IGN = 1
_MAX_VALUE_LENGTH = 300
_MAX_HANDLER_NAME_LENGTH = 100
_get_recursion_limit = sys.getrecursionlimit  # before any test can mock it


class ProcessItem:
    """One item of state. Its `name` is stored in the journal, and the analysis knows it by that."""

    def __init__(self, name: str) -> None:
        self.name = name

    def show(self, value: Any) -> str:
        """Return the words for one of its values."""
        return prose(str(value), _MAX_VALUE_LENGTH)

    def is_risky(self, old: Any, new: Any) -> bool:
        """Return True if this change is likely to harm the tests that come after it."""
        return True


class RecursionLimit(ProcessItem):
    """Python's recursion limit. Raising it does no harm."""

    def is_risky(self, old: int, new: int) -> bool:
        return new < old


class Alarm(ProcessItem):
    """Whether an alarm is armed."""

    def show(self, value: bool) -> str:
        return "armed" if value else "off"

    def is_risky(self, old: bool, new: bool) -> bool:
        return new


class StandardStream(ProcessItem):
    """`sys.stdout` or `sys.stderr`. Replacing it does no harm, but closing it does."""

    def __init__(self, attribute: str, descriptor: int) -> None:
        super().__init__(f"sys.{attribute}")
        self._attribute = attribute
        self._descriptor = descriptor

    def show(self, value: object) -> str:
        return "closed" if value is CLOSED else f"a {type(value).__name__}"

    def is_risky(self, old: object, new: object) -> bool:
        return new is CLOSED

    def is_closed(self) -> bool:
        """Return True if the stream has been closed, or the descriptor beneath it."""
        stream = getattr(sys, self._attribute)
        if getattr(stream, "closed", False) is True:
            return True
        try:
            real.fstat(self._descriptor)
        except OSError:
            return True
        return False


class SignalHandler(ProcessItem):
    """What happens at one signal: a function, or the number of SIG_DFL or SIG_IGN."""

    def show(self, value: object) -> str:
        if type(value) is int and value == _SIG_DFL:
            return "SIG_DFL"
        if type(value) is int and value == _SIG_IGN:
            return "SIG_IGN"
        name = getattr(value, "__qualname__", type(value).__name__)
        return clip(str(name), _MAX_HANDLER_NAME_LENGTH)

    def is_risky(self, old: object, new: object) -> bool:
        """Return True for only two changes, since libraries install their handlers for good."""
        if self.name == "SIGPIPE":  # a write to a closed pipe will end the process
            return new == _SIG_DFL
        if self.name == "SIGCHLD":  # the statuses of children will be lost
            return new == _SIG_IGN
        return False


class ResourceLimit(ProcessItem):
    """One of the kernel's limits, as its soft and its hard value. A negative one is no limit."""

    def show(self, value: tuple[int, int]) -> str:
        soft, _ = value
        return "unlimited" if soft < 0 else str(soft)

    def is_risky(self, old: tuple[int, int], new: tuple[int, int]) -> bool:
        old_soft, _ = old
        new_soft, _ = new
        if new_soft < 0:
            return False
        return old_soft < 0 or new_soft < old_soft


class StateReader:
    """Reads all of the `items` at once. It keeps the system's functions, which tests may mock."""

    def __init__(self) -> None:
        self.items = [
            ProcessItem("cwd"),
            RecursionLimit("recursion limit"),
            Alarm("alarm"),
            StandardStream("stdout", descriptor=1),
            StandardStream("stderr", descriptor=2),
        ]
        self.handler_of = private.signal_handler_reader()
        self._signals: list[int] = []
        for name in _SIGNALS:
            if hasattr(signal, name):
                self.items.append(SignalHandler(name))
                self._signals.append(int(getattr(signal, name)))

        # Windows has neither alarms nor limits.
        self._get_timer = getattr(signal, "getitimer", lambda which: (0.0, 0.0))
        self._get_limit: Any = lambda which: None
        self._limits: list[int] = []
        if sys.platform != "win32":
            self._get_limit = resource.getrlimit
            for name in _LIMITS:
                self.items.append(ResourceLimit(name))
                self._limits.append(getattr(resource, name))

    def read(self) -> list[object]:
        """Return the value of each of the `items`, in the same order.

        This runs after every test, which is why the items do not each have a method for it.
        """
        try:
            cwd = real.getcwd()
        except OSError:
            cwd = "a folder that has been deleted"
        seconds_to_alarm, _ = self._get_timer(_ITIMER_REAL)
        # `is True`, since every attribute of a mock is truthy.
        is_stdout_closed = getattr(sys.stdout, "closed", False) is True
        is_stderr_closed = getattr(sys.stderr, "closed", False) is True
        values = [
            cwd,
            _get_recursion_limit(),
            seconds_to_alarm > 0.0,
            CLOSED if is_stdout_closed else sys.stdout,
            CLOSED if is_stderr_closed else sys.stderr,
        ]
        handler_of = self.handler_of
        for number in self._signals:
            values.append(handler_of(number))
        get_limit = self._get_limit
        for limit in self._limits:
            values.append(get_limit(limit))
        return values

    def seconds_to_alarm(self) -> float:
        """Return how soon the alarm will go off, or 0 if none is armed."""
        seconds, _ = self._get_timer(_ITIMER_REAL)
        return float(seconds)
