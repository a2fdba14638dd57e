"""Says what an exit status means, whether a shell, Windows, a wrapper or pytest gave it.

One segmentation fault may be seen as -11 by Python, 139 by a shell, 245 through a wrapper's
`sys.exit(-11)`, and 0xC0000005 on Windows. `decode_status` makes a "crash" of each.
"""

from __future__ import annotations

from typing import Literal

from .signals import FAIL_FAST, FAULTS, STOP_REQUESTS, signal_name, signal_number
from .structs import Struct

#: Our own status for a run that is red although pytest's status would be 0.
HIDDEN_FAILURE = 70

StatusKind = Literal[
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
#: Linux's signals from 1 on. A status may come from another machine, so this one's do not count.
_LINUX_SIGNALS = (
    "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT "
    "STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"
)
_SIGNAL_NAMES = dict(enumerate(_LINUX_SIGNALS.split(), 1))
_MACOS_SIGNALS = (
    "HUP INT QUIT ILL TRAP ABRT EMT FPE KILL BUS SEGV SYS PIPE ALRM TERM URG STOP TSTP CONT "
    "CHLD TTIN TTOU IO XCPU XFSZ VTALRM PROF WINCH INFO USR1 USR2"
)
_MACOS_SIGNAL_NAMES = dict(enumerate(_MACOS_SIGNALS.split(), 1))
#: The signals that we recognise behind a wrapper's `sys.exit(-N)`. Not HUP and INT, since
#: programs choose 255 and 254 for their own ends.
_PASSED_ON = ("ILL", "ABRT", "BUS", "FPE", "KILL", "SEGV", "TERM")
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
    0xC0000409: (FAIL_FAST, 6),
    0xC000041D: ("STATUS_FATAL_USER_CALLBACK_EXCEPTION", 6),
    0x40000015: ("STATUS_FATAL_APP_EXIT", 6),
    0x80000003: ("STATUS_BREAKPOINT", 5),
    0xE06D7363: ("an unhandled C++ exception", 6),
}
#: pytest's own statuses, with the name of the gate where there is one.
_PYTEST: dict[int, tuple[StatusKind, str]] = {
    1: ("tests-failed", ""),
    2: ("stopped", ""),
    3: ("internal-error", ""),
    4: ("usage-error", ""),
    5: ("no-tests", ""),
    6: ("gate", "pytest's limit on warnings"),
    7: ("gate", "--fail-on-flaky"),
}
#: What the command `timeout` exits with.
_TIMEOUT = 124


class Status(Struct):
    """What a number says of how a process ended."""

    kind: StatusKind
    shell: int
    """The status as a POSIX shell would show it: from 0 to 255, and 0 only for a success."""
    name: str = ""
    """The name of the signal, the NTSTATUS or the gate."""

    @property
    def is_death(self) -> bool:
        """Whether something other than the program's own decision ended it."""
        if self.kind == "stopped":
            return bool(self.name)  # by a signal, and not pytest's own status 2
        return self.kind in ("crash", "killed")


def decode_status(number: int, *, pytest: bool = True, macos: bool = False) -> Status:
    """Return the meaning of an exit status. Unless it is `pytest`'s, a small number has none.

    `macos` says that it comes from that system, where SIGBUS for one is 10 and not 7.
    """
    names = _MACOS_SIGNAL_NAMES if macos else _SIGNAL_NAMES
    unsigned = number % 2**32
    if unsigned in _WINDOWS:
        name, nearest_signal = _WINDOWS[unsigned]
        return _ended_by_signal(nearest_signal, _SIGNAL_NAMES, name)
    if _is_ntstatus_error(unsigned):
        return Status("crash", 134, f"NTSTATUS 0x{unsigned:08X}")
    if -64 <= number < 0:
        return _ended_by_signal(-number, names)
    if 128 < number < 160:
        return _ended_by_signal(number - 128, names)
    for passed_on in (256 - number, 2**32 - number):  # on POSIX, and on Windows
        if names.get(passed_on) in _PASSED_ON:
            return _ended_by_signal(passed_on, names)
    if number == _TIMEOUT:
        return Status("timeout", number)
    if pytest and number in _PYTEST:
        kind, gate = _PYTEST[number]
        return Status(kind, number, gate)
    if number == 0:
        return Status("success", 0)
    return Status("other", number if 0 < number <= 255 else 255)


def _is_ntstatus_error(unsigned: int) -> bool:
    return 0xC0000000 <= unsigned < 0xD0000000


def _ended_by_signal(number: int, names: dict[int, str], ntstatus: str = "") -> Status:
    """Return the status for a signal, or for an NTSTATUS that is like it."""
    signal = f"SIG{names.get(number, number)}"
    kind: StatusKind
    if signal in FAULTS:
        kind = "crash"
    elif signal in STOP_REQUESTS:
        kind = "stopped"
    else:
        kind = "killed"
    return Status(kind, 128 + number, ntstatus or signal)


def code_and_signal(returncode: int) -> tuple[int | None, str | None]:
    """Split the `returncode` of a process on this machine into its exit code and its signal.

    One of them is None, except for an NTSTATUS, which is both.
    """
    if returncode < 0:
        return None, signal_name(-returncode)
    if returncode not in _WINDOWS and not _is_ntstatus_error(returncode):
        return returncode, None
    status = decode_status(returncode)
    if status.kind == "stopped":
        return returncode, "SIGINT"
    return returncode, status.name


def status_for_signal(signal: str) -> int:
    """Return the status that a process exits with when this signal or NTSTATUS ends it."""
    if signal.startswith("NTSTATUS "):
        return int(signal.rpartition(" ")[2], 16)
    for code, (name, _) in _WINDOWS.items():
        if name == signal:
            return code
    return 128 + signal_number(signal)


def parse_status(text: str) -> int:
    """Read a status in decimal, or in hexadecimal as Windows shows it. Raise ValueError if not."""
    if text.strip().lower().startswith("0x"):
        return int(text, 16)
    return int(text)
