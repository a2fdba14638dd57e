"""Tells whether a process's main thread spins or is blocked, and on what, from its system call.

/proc/PID/syscall reads "running", or gives the number and arguments of the call that the thread
is blocked in. On x86-64, "0 0x5 ..." is `read(5, ...)`. If descriptor 5 is a pipe, we look for
another process of the run that has it open, and name that too.
"""

from __future__ import annotations

import sys

assert sys.platform == "linux"

import os

from ...model.structs import Struct
from ...system import processes, procfs
from ...system.real import read_file, real
from ..backend import MainThreadActivity

_SAMPLE_COUNT = 8
_SAMPLE_INTERVAL_SECONDS = 0.01
#: A thread that is blocked outside any system call has this many fields: -1, and two addresses.
_FIELDS_WITHOUT_A_CALL = 3
_MAX_COMMAND_LENGTH = 70


class _SystemCalls(Struct):
    """The numbers of some related system calls."""

    x86_64: tuple[int, ...]
    generic: tuple[int, ...]
    """On the newer architectures, such as ARM64 and RISC-V, which share one table."""

    def include(self, number: int) -> bool:
        """Return True if a number means one of these calls on this machine."""
        if os.uname().machine == "x86_64":
            return number in self.x86_64
        return number in self.generic


#: read, readv, recvfrom, recvmsg
_READS = _SystemCalls(x86_64=(0, 19, 45, 47), generic=(63, 65, 207, 212))
#: write, writev, sendto, sendmsg
_WRITES = _SystemCalls(x86_64=(1, 20, 44, 46), generic=(64, 66, 206, 211))
_FUTEX = _SystemCalls(x86_64=(202,), generic=(98,))
#: fcntl, flock
_FILE_LOCKS = _SystemCalls(x86_64=(72, 73), generic=(25, 32))
#: poll, ppoll
_POLLS = _SystemCalls(x86_64=(7, 271), generic=(73,))
#: The other calls that block, by what they wait for.
_OTHER_WAITS = {
    # accept, accept4
    "a connection to accept": _SystemCalls(x86_64=(43, 288), generic=(202, 242)),
    # connect
    "a connection to be made": _SystemCalls(x86_64=(42,), generic=(203,)),
    # poll, select, epoll_wait, and their variants
    "input or output, in an event loop or with a timeout": _SystemCalls(
        x86_64=(7, 23, 232, 270, 271, 281), generic=(22, 72, 73)
    ),
    # nanosleep, clock_nanosleep
    "a sleep to end": _SystemCalls(x86_64=(35, 230), generic=(101, 115)),
    # wait4, waitid
    "a child process to end": _SystemCalls(x86_64=(61, 247), generic=(95, 260)),
    "a lock on a file": _FILE_LOCKS,
    # pause, rt_sigtimedwait, rt_sigsuspend
    "a signal": _SystemCalls(x86_64=(34, 128, 130), generic=(133, 137)),
}

_FUTEX_WAIT = 0
_FUTEX_COMMAND_MASK = 0x7F
# glibc's pthread_mutex_t begins with three ints: its state, a count, and its owner's thread id.
_INT_BYTES = 4
_MUTEX_OWNER_OFFSET = 2 * _INT_BYTES
_MUTEX_IS_CONTENDED = 2


def main_thread_activity(pid: int) -> MainThreadActivity:
    """Sample the main thread's system call a few times. It spins if most samples show none."""
    samples = []
    for _ in range(_SAMPLE_COUNT):
        samples.append(read_file(f"/proc/{pid}/syscall").split())
        real.sleep(_SAMPLE_INTERVAL_SECONDS)
    if not any(samples):  # reading that file takes the right to trace
        return _activity_from_state(pid)
    calls = [fields for fields in samples if len(fields) > _FIELDS_WITHOUT_A_CALL]
    if len(calls) < len(samples) / 2:
        return MainThreadActivity(spinning=True)
    number, first_argument, second_argument = (int(field, 0) for field in calls[-1][:3])
    if _FUTEX.include(number):
        return _futex_wait(pid, address=first_argument, operation=second_argument)
    activity = MainThreadActivity(spinning=False, waits_for=_awaited(pid, number, first_argument))
    activity.descriptor = _only_descriptor(pid, number, first_argument, second_argument)
    if activity.descriptor is not None:
        peer = processes.peer_of(pid, activity.descriptor)
        activity.place = peer or _descriptor_target(pid, str(activity.descriptor))
    return activity


def _only_descriptor(
    pid: int, number: int, first_argument: int, second_argument: int
) -> int | None:
    """Return the descriptor that a system call waits on, if there is exactly one."""
    if _READS.include(number) or _FILE_LOCKS.include(number):
        return first_argument
    if _POLLS.include(number) and second_argument == 1:
        memory = procfs.read_memory(pid, first_argument, _INT_BYTES)  # a `struct pollfd`
        return int.from_bytes(memory, sys.byteorder) if memory else None
    return None


def _activity_from_state(pid: int) -> MainThreadActivity:
    """Return whether the process is running, which anyone may read."""
    state = procfs.status(pid, "State")
    if not state:
        return MainThreadActivity()
    return MainThreadActivity(spinning=state.startswith("R"))


def _futex_wait(pid: int, address: int, operation: int) -> MainThreadActivity:
    """Describe a wait on a futex, with the holder if the memory there looks like a mutex."""
    memory = procfs.read_memory(pid, address, _MUTEX_OWNER_OFFSET + _INT_BYTES)
    state = int.from_bytes(memory[:_INT_BYTES], sys.byteorder)
    owner = int.from_bytes(memory[_MUTEX_OWNER_OFFSET:], sys.byteorder)
    is_plain_wait = (operation & _FUTEX_COMMAND_MASK) == _FUTEX_WAIT
    if is_plain_wait and state == _MUTEX_IS_CONTENDED and owner in procfs.thread_ids(pid):
        return MainThreadActivity(spinning=False, waits_for="a native mutex", holder=owner)
    return MainThreadActivity(spinning=False, waits_for="a lock, an event or another thread")


def _awaited(pid: int, number: int, first_argument: int) -> str:
    """Return what a system call waits for, in words, or "" if we do not know the call."""
    if _READS.include(number):
        return _awaited_on_descriptor(pid, first_argument, is_read=True)
    if _WRITES.include(number):
        return _awaited_on_descriptor(pid, first_argument, is_read=False)
    for words, calls in _OTHER_WAITS.items():
        if calls.include(number):
            return words
    return ""


def _awaited_on_descriptor(pid: int, descriptor: int, *, is_read: bool) -> str:
    """Return what a blocked read or write waits for, in words."""
    target = _descriptor_target(pid, str(descriptor))
    if target.startswith("pipe:"):
        awaited = "input from a pipe" if is_read else "room in a full pipe"
        other_pid = _other_holder(target, pid)
        if other_pid is None:
            return awaited
        command = processes.command_line(other_pid)[-_MAX_COMMAND_LENGTH:]
        return f"{awaited}, whose other end '{command}' has"
    action = "read" if is_read else "write"
    if target.startswith("socket:"):
        return f"a {action} on a socket"
    return f"a {action} on {target or 'a file'}"


def _other_holder(pipe: str, pid: int) -> int | None:
    """Return a descendant of ours, other than `pid`, that has a pipe open."""
    for process in processes.descendants(os.getpid()):
        if process.pid != pid and _has_open(process.pid, pipe):
            return int(process.pid)
    return None


def _has_open(pid: int, target: str) -> bool:
    try:
        descriptors = os.listdir(f"/proc/{pid}/fd")
    except OSError:
        return False
    return any(_descriptor_target(pid, descriptor) == target for descriptor in descriptors)


def _descriptor_target(pid: int, descriptor: str) -> str:
    """Return a path, or a name such as "pipe:[1234]", or "" if the descriptor cannot be read."""
    try:
        return os.readlink(f"/proc/{pid}/fd/{descriptor}")
    except OSError:
        return ""
