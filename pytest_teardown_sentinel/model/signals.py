"""Signals: their names, what each kind means, and how to recognise a handler on a stack."""

from __future__ import annotations

import signal
from types import FrameType

#: The program did something wrong.
FAULTS = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGTRAP", "SIGSYS")
#: Someone asked it to stop.
STOP_REQUESTS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")
_PACKAGE = __name__.partition(".")[0]


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"SIG{number}"


def is_fault(name: str | None) -> bool:
    """Of a signal, or of the NTSTATUS that stands in its place on Windows."""
    return name is not None and (name in FAULTS or not name.startswith("SIG"))


def signal_number(name: str) -> int:
    """0 for a signal that this platform does not have."""
    if name in signal.Signals.__members__:
        return int(signal.Signals[name])
    return int(name[3:6]) if name[3:6].isdecimal() else 0


def stop_requests() -> set[int]:
    return {signal_number(name) for name in STOP_REQUESTS} - {0}


def watched_signals() -> set[int]:
    """Those that a supervisor waits for. Job control is left to stop and continue it."""
    unwatched = ("SIGKILL", "SIGSTOP", "SIGTSTP", "SIGTTIN", "SIGTTOU")
    return {int(number) for number in signal.valid_signals()} - set(map(signal_number, unwatched))


def is_handler(frame: FrameType) -> bool:
    """A handler is the only kind of function that is handed its caller's frame."""
    if str(frame.f_globals.get("__name__")).startswith(_PACKAGE):
        return False
    code, values = frame.f_code, frame.f_locals
    for name in code.co_varnames[: code.co_argcount + 1]:
        value = values.get(name)
        given = value if type(value) is tuple else (value,)
        if any(type(one) is FrameType and one is frame.f_back for one in given):
            return True
    return False


def raised_by_handler(error: BaseException) -> bool:
    """Python runs a test's handler in the middle of our code. What it raises is the test's."""
    entry = error.__traceback__  # by hand, so that the supervisor need not import `traceback`
    while entry and not is_handler(entry.tb_frame):
        entry = entry.tb_next
    return entry is not None
