"""Names of signals, and what each kind means for a process that dies of it."""

from __future__ import annotations

import signal

#: The program did something wrong.
FAULTS = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGTRAP", "SIGSYS")
#: Someone asked it to stop.
STOP_REQUESTS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"SIG{number}"


def signal_number(name: str) -> int:
    """0 for a signal that this platform does not have."""
    if name in signal.Signals.__members__:
        return int(signal.Signals[name])
    return int(name[3:6]) if name[3:6].isdecimal() else 0
