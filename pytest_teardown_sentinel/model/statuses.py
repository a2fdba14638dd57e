"""The one decoder of exit statuses, from shells, Windows, wrappers, `timeout` and pytest."""

from __future__ import annotations

from typing import Literal

from .signals import FAULTS, STOP_REQUESTS, signal_name, signal_number
from .structs import Struct

Kind = Literal[
    "success",
    "tests-failed",
    "stopped",
    "internal-error",
    "usage-error",
    "no-tests",
    "gate",
    "timeout",
    "crash",
    "killed",
    "other",
]
#: Linux's numbers, wherever the status is read.
_SIGNALS = dict(
    enumerate(
        "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT "  # noqa: SIM905
        "STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS".split(),
        1,
    )
)
#: What a wrapper's `sys.exit(-N)` is taken for. Programs choose 255 and 254 for their own ends.
_PASSED_ON = (4, 6, 7, 8, 9, 11, 15)
#: Each NTSTATUS, with the signal that is nearest to it.
_WINDOWS = {
    0xC0000005: ("STATUS_ACCESS_VIOLATION", 11),
    0xC0000006: ("STATUS_IN_PAGE_ERROR", 7),
    0xC000001D: ("STATUS_ILLEGAL_INSTRUCTION", 4),
    0xC000008E: ("STATUS_FLOAT_DIVIDE_BY_ZERO", 8),
    0xC0000094: ("STATUS_INTEGER_DIVIDE_BY_ZERO", 8),
    0xC0000096: ("STATUS_PRIVILEGED_INSTRUCTION", 4),
    0xC00000FD: ("STATUS_STACK_OVERFLOW", 11),
    0xC000013A: ("STATUS_CONTROL_C_EXIT", 2),
    0xC0000374: ("STATUS_HEAP_CORRUPTION", 6),
    0xC0000409: ("STATUS_STACK_BUFFER_OVERRUN", 6),
    0xC000041D: ("STATUS_FATAL_USER_CALLBACK_EXCEPTION", 6),
    0x40000015: ("STATUS_FATAL_APP_EXIT", 6),
    0x80000003: ("STATUS_BREAKPOINT", 5),
    0xE06D7363: ("an unhandled C++ exception", 6),
}
_PYTEST: dict[int, tuple[Kind, str]] = {
    1: ("tests-failed", ""),
    2: ("stopped", ""),
    3: ("internal-error", ""),
    4: ("usage-error", ""),
    5: ("no-tests", ""),
    6: ("gate", "pytest's limit on warnings"),
    7: ("gate", "--fail-on-flaky"),
}
_TIMEOUT = 124


class Status(Struct):
    """What a number says of how a process ended."""

    kind: Kind
    shell: int
    """The same as a POSIX shell would show it: from 0 to 255, and 0 only for a success."""
    name: str = ""
    """Of the signal, the NTSTATUS or the gate."""

    @property
    def is_death(self) -> bool:
        """Something other than the program's own decision ended it."""
        return self.kind in ("crash", "killed") or (self.kind == "stopped" and bool(self.name))


def decode_status(number: int, *, pytest: bool = True) -> Status:
    """Without `pytest`, small numbers mean nothing in particular."""
    unsigned = number % 2**32
    if unsigned in _WINDOWS:
        return _by_signal(_WINDOWS[unsigned][1], _WINDOWS[unsigned][0])
    if 0xC0000000 <= unsigned < 0xD0000000:
        return Status("crash", 134, f"NTSTATUS 0x{unsigned:08X}")
    if -64 <= number < 0 or 128 < number < 160:
        return _by_signal(-number if number < 0 else number - 128)
    for passed_on in (256 - number, 2**32 - number):
        if passed_on in _PASSED_ON:
            return _by_signal(passed_on)
    if number == _TIMEOUT:
        return Status("timeout", number)
    if pytest and number in _PYTEST:
        return Status(_PYTEST[number][0], number, _PYTEST[number][1])
    return Status("other" if number else "success", number if 0 <= number <= 255 else 255)


def _by_signal(number: int, name: str = "") -> Status:
    signal = f"SIG{_SIGNALS.get(number, number)}"
    kind: Kind = "crash" if signal in FAULTS else "stopped" if signal in STOP_REQUESTS else "killed"
    return Status(kind, 128 + number, name or signal)


def ending(returncode: int) -> tuple[int | None, str | None]:
    """The exit code and the signal of one of this machine's processes. An NTSTATUS is both."""
    if returncode < 0:
        return None, signal_name(-returncode)
    status = decode_status(returncode)
    if returncode not in _WINDOWS and not status.name.startswith("NTSTATUS"):
        return returncode, None
    return returncode, "SIGINT" if status.kind == "stopped" else status.name


def status_of(signal: str) -> int:
    """What a process that dies of this signal or NTSTATUS is seen to exit with."""
    if signal.startswith("NTSTATUS "):
        return int(signal.rpartition(" ")[2], 16)
    named = (code for code, (name, _) in _WINDOWS.items() if name == signal)
    return next(named, None) or 128 + signal_number(signal)


def parse_status(text: str) -> int:
    """Decimal, or hexadecimal as Windows shows it. Raises ValueError."""
    return int(text, 16) if text.strip().lower().startswith("0x") else int(text)
