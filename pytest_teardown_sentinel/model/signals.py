"""Signals: their names, what each kind means, and how to recognise a handler on a stack."""

from __future__ import annotations

import signal
from types import FrameType

#: With these the program has done something wrong.
FAULTS = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGTRAP", "SIGSYS")
#: Windows ends a process with this status for any fault that it declares itself, as `abort()` does.
FAIL_FAST = "STATUS_STACK_BUFFER_OVERRUN"
#: With these someone has asked it to stop.
STOP_REQUESTS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")
#: These cannot be caught, or are job control, which must stop the supervisor like any program.
_UNWATCHED = ("SIGKILL", "SIGSTOP", "SIGTSTP", "SIGTTIN", "SIGTTOU")
_PACKAGE = __name__.partition(".")[0]


def signal_name(number: int) -> str:
    """Return a signal's name. One that has none, such as a real-time signal, is like "SIG40"."""
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"SIG{number}"


def signal_number(name: str) -> int:
    """Return the number for a name from `signal_name`, or 0 if this platform lacks that signal."""
    if name in signal.Signals.__members__:
        return int(signal.Signals[name])
    digits = name[3:6]
    return int(digits) if digits.isdecimal() else 0


def is_fault(name: str | None) -> bool:
    """Return True if a signal means a crash. So does each NTSTATUS that Windows has instead."""
    if name is None:
        return False
    return name in FAULTS or not name.startswith("SIG")


def stop_requests() -> set[int]:
    """Return the numbers of those of `STOP_REQUESTS` that this platform has."""
    return {signal_number(name) for name in STOP_REQUESTS} - {0}


def watched_signals() -> set[int]:
    """Return the numbers of the signals that a supervisor waits for, which are nearly all."""
    every_signal = {int(number) for number in signal.valid_signals()}
    return every_signal - {signal_number(name) for name in _UNWATCHED}


def is_handler(frame: FrameType) -> bool:
    """Return True if a frame is that of a signal handler, and not one of ours.

    A handler is the only kind of function that is handed its caller's frame.
    """
    if str(frame.f_globals.get("__name__")).startswith(_PACKAGE):
        return False
    code = frame.f_code
    variables = frame.f_locals
    for name in code.co_varnames[: code.co_argcount + 1]:  # one more, for *args
        value = variables.get(name)
        arguments = value if type(value) is tuple else (value,)
        for argument in arguments:
            if type(argument) is FrameType and argument is frame.f_back:
                return True
    return False


def raised_by_handler(error: BaseException) -> bool:
    """Return True if a signal handler raised this exception.

    Python may run a test's handler in the middle of our code, and what that raises is the test's.
    """
    entry = error.__traceback__
    while entry is not None:
        if is_handler(entry.tb_frame):
            return True
        entry = entry.tb_next
    return False
