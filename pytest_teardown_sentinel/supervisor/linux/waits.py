"""Whether a process spins or is blocked, and on what, from its system call."""

from __future__ import annotations

import sys

assert sys.platform == "linux"

import contextlib
import os

from ...system import processes, procfs
from ...system.real import read_file, real
from ..backend import Wait

_SAMPLES, _BETWEEN_SAMPLES = 8, 0.01
#: Each kind of wait, with the numbers of its system calls on x86-64 and on the newer architectures.
_CALLS = {
    "read": ((0, 19, 45, 47), (63, 65, 207, 212)),
    "write": ((1, 20, 44, 46), (64, 66, 206, 211)),
    "a connection to accept": ((43, 288), (202, 242)),
    "a connection to be made": ((42,), (203,)),
    "input or output, in an event loop or with a timeout": (
        (7, 23, 232, 270, 271, 281),
        (22, 72, 73),
    ),
    "a sleep to end": ((35, 230), (101, 115)),
    "a child process to end": ((61, 247), (95, 260)),
    "a lock on a file": ((72, 73), (25, 32)),
    "a signal": ((34, 128, 130), (133, 137)),
    "futex": ((202,), (98,)),
}
_FUTEX_WAIT, _FUTEX_COMMAND, _CONTENDED = 0, 0x7F, 2


def wait_of(pid: int, *, sample: bool = True) -> Wait:
    calls = []
    for _ in range(_SAMPLES if sample else 1):
        calls.append(read_file(f"/proc/{pid}/syscall").split())
        real.sleep(_BETWEEN_SAMPLES * sample)
    blocked = [call for call in calls if len(call) > 3]
    if not any(calls):  # it takes the right to trace
        state = procfs.status(pid, "State")[:1]
        return Wait(state == "R" if state else None)
    if len(blocked) * 2 < len(calls):
        return Wait(spinning=True)
    number, first, second = (int(word, 0) for word in blocked[-1][:3])
    column = os.uname().machine != "x86_64"
    kind = next((name for name, numbers in _CALLS.items() if number in numbers[column]), "")
    if kind == "futex":
        return _on_futex(pid, first, second)
    return Wait(False, _on_file(pid, first, kind) if kind in ("read", "write") else kind)


def _on_futex(pid: int, address: int, operation: int) -> Wait:
    """A pthread mutex keeps its owner beside the word that is waited on."""
    memory = procfs.read_memory(pid, address, 12)
    word, owner = (int.from_bytes(memory[at : at + 4], sys.byteorder) for at in (0, 8))
    is_mutex = operation & _FUTEX_COMMAND == _FUTEX_WAIT and word == _CONTENDED
    if is_mutex and owner in procfs.thread_ids(pid):
        return Wait(False, "a native mutex", owner)
    return Wait(False, "a lock, an event or another thread")


def _on_file(pid: int, descriptor: int, action: str) -> str:
    target = _target(pid, str(descriptor))
    if not target.startswith("pipe:"):
        return f"a {action} on {'a socket' if target.startswith('socket:') else target or 'a file'}"
    what = "input from a pipe" if action == "read" else "room in a full pipe"
    for other in (one.pid for one in processes.descendants(os.getpid()) if one.pid != pid):
        with contextlib.suppress(OSError):
            if any(_target(other, name) == target for name in os.listdir(f"/proc/{other}/fd")):
                return f"{what}, whose other end '{processes.command_line(other)[-70:]}' has"
    return what


def _target(pid: int, descriptor: str) -> str:
    try:
        return os.readlink(f"/proc/{pid}/fd/{descriptor}")
    except OSError:
        return ""
