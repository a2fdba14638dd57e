"""Holds a process at a fatal signal, before the kernel ends it, so that its stacks can be read.

A traced thread stops before it gets any signal, and waits for its tracer to resume it. We attach
only when the last teardown or a crash begins, and pass every harmless signal straight on.

A process can have only one tracer, and pystack and gdb need to be that. So when a thread stops at
SIGSEGV, `stopped_and_untraced` stops the other threads too, sends SIGSTOP, and detaches. The tool
reads the stacks. Then the thread is sent SIGSEGV again and the process SIGCONT, and it dies as it
would have without us.
"""

from __future__ import annotations

import sys

assert sys.platform == "linux"

import contextlib
import os
import resource
import signal
from collections.abc import Iterator
from functools import cache
from typing import Any

from ...system import processes, procfs
from ...system.real import real

#: `__WALL`, which makes waitpid and waitid report threads as well as processes.
WAIT_ALL = 0x40000000

_PTRACE_CONT = 7
_PTRACE_DETACH = 17
_PTRACE_SEIZE = 0x4206
_PTRACE_INTERRUPT = 0x4207
_PTRACE_LISTEN = 0x4208
_PTRACE_O_TRACECLONE = 8
_PTRACE_EVENT_STOP = 128
#: The wait status of a thread that has stopped for a ptrace event has that event in its third byte.
_EVENT_SHIFT = 16
#: Its first byte is this. The bytes above that are what waitid gives as `si_status`.
_STOPPED_BYTE = 0x7F

_STOP_SECONDS = 1.0
_SIGNAL_DELIVERY_SECONDS = 0.5
_POLL_SECONDS = 0.0005

#: The wait status of each thread that has stopped for us, by its id.
HeldThreads = dict[int, int]


@cache
def _libc() -> Any:
    import ctypes  # optional: Python can be built without it

    libc = ctypes.CDLL(None)
    libc.ptrace.argtypes = [ctypes.c_long] * 4
    return libc


def _ptrace(request: int, thread_id: int, data: int = 0) -> bool:
    """Make one ptrace request, and return whether it succeeded."""
    return bool(_libc().ptrace(request, thread_id, 0, data) == 0)


@cache
def kills_its_caller() -> bool:
    """Return True if a seccomp filter kills any process that calls ptrace.

    Only trying it tells, so a child of ours does.
    """
    if procfs.status("self", "Seccomp") in ("", "0"):
        return False
    try:
        child = os.fork()
        if child == 0:
            try:
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                # There is no process 0, so this attaches to nothing.
                _ptrace(_PTRACE_SEIZE, 0, _PTRACE_O_TRACECLONE)
            finally:
                os._exit(0)
        _, status = os.waitpid(child, 0)
    except OSError:
        return True
    return status != 0


def attach(pid: int) -> bool:
    """Trace all of a process's threads, present and future. Return False if that is refused."""
    if not _ptrace(_PTRACE_SEIZE, pid, _PTRACE_O_TRACECLONE):
        return False
    # A thread that is not traced yet may start another, so look until there is no new one.
    tried = {pid}
    while new_threads := set(procfs.thread_ids(pid)) - tried:
        for thread_id in new_threads:
            _ptrace(_PTRACE_SEIZE, thread_id, _PTRACE_O_TRACECLONE)
        tried.update(new_threads)
    return True


def pending_signal(status: int) -> int | None:
    """Return the signal that a stopped thread is about to get, or None for a ptrace event."""
    if status >> _EVENT_SHIFT:
        return None
    return os.WSTOPSIG(status)


def is_job_control(status: int) -> bool:
    """Return True if a thread has stopped along with its whole process, as for Ctrl-Z."""
    event = status >> _EVENT_SHIFT
    return event == _PTRACE_EVENT_STOP and os.WSTOPSIG(status) != signal.SIGTRAP


def resume(thread_id: int, status: int) -> None:
    """Let a stopped thread do what it would have done if it were not traced."""
    if is_job_control(status):
        _ptrace(_PTRACE_LISTEN, thread_id)  # it stays stopped until SIGCONT
    else:
        _ptrace(_PTRACE_CONT, thread_id, pending_signal(status) or 0)


def let_signal_through(pid: int, number: int) -> None:
    """Resume any thread that has stopped at this one signal, and leave all other stops waiting.

    This is for a caller that waits for the signal's effect, and so keeps the loop from running.
    """
    flags = os.WNOHANG | WAIT_ALL | os.WSTOPPED | os.WNOWAIT
    for thread_id in procfs.thread_ids(pid):
        with contextlib.suppress(ChildProcessError):
            stop = os.waitid(os.P_PID, thread_id, flags)
            if stop is None or stop.si_status != number:
                continue
            if status := _take_stop(pid, thread_id):
                resume(thread_id, status)


def detach(pid: int, held: HeldThreads) -> None:
    """Stop tracing a process, and let it go on with the signals that it was about to get."""
    with stopped_and_untraced(pid, held):
        pass


@contextlib.contextmanager
def stopped_and_untraced(pid: int, held: HeldThreads) -> Iterator[None]:
    """Keep a process stopped and free for a debugger, whether or not we were tracing it.

    `held` has the threads that have already stopped for us. Afterwards the process runs on
    untraced, and each thread gets the signal that it was about to get.
    """
    held = dict(held)
    if not held:
        _wait_for_signal_delivery(pid)
    _hold_traced_threads(pid, held)
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGSTOP)
    for thread_id in held:
        _ptrace(_PTRACE_DETACH, thread_id)
    _wait_until_stopped(pid)
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            for thread_id, status in held.items():
                if number := pending_signal(status):
                    _signal_thread(pid, thread_id, number)
            os.kill(pid, signal.SIGCONT)


def _wait_for_signal_delivery(pid: int) -> None:
    """Give a process time to take a signal that it has just been sent.

    After a stop any thread may take it, but Ctrl-C has to wake the main one.
    """
    deadline = real.clock() + _SIGNAL_DELIVERY_SECONDS
    while procfs.has_undelivered_signal(pid) and real.clock() < deadline:
        real.sleep(_POLL_SECONDS)


def _hold_traced_threads(pid: int, held: HeldThreads) -> None:
    """Stop every thread that we trace and add it to `held`, since only then can we detach.

    Threads may start and end meanwhile, so this looks again until none is running.
    """
    deadline = real.clock() + _STOP_SECONDS
    while real.clock() < deadline:
        running = [
            thread_id
            for thread_id in procfs.thread_ids(pid)
            if thread_id not in held and procfs.tracer(thread_id) == os.getpid()
        ]
        if not running or processes.look(pid) is None:
            return
        for thread_id in running:
            _ptrace(_PTRACE_INTERRUPT, thread_id)
        for thread_id in running:
            if status := _take_stop(pid, thread_id):
                held[thread_id] = status
        real.sleep(_POLL_SECONDS)


def _take_stop(pid: int, thread_id: int) -> int | None:
    """Return the wait status of a thread that has stopped, or None if it runs or has ended.

    A thread that has ended is reaped, except the main one: the supervisor's loop must find the end
    of the process. This takes one call that cannot block, since a stopped process may be killed at
    any moment. Its main thread then has no news until we have reaped all the others.
    """
    flags = os.WNOHANG | WAIT_ALL | os.WSTOPPED
    if thread_id != pid:
        flags |= os.WEXITED
    try:
        news = os.waitid(os.P_PID, thread_id, flags)
    except ChildProcessError:
        return None
    if news is None or news.si_code not in (os.CLD_TRAPPED, os.CLD_STOPPED):
        return None
    return news.si_status << 8 | _STOPPED_BYTE


def _wait_until_stopped(pid: int) -> None:
    deadline = real.clock() + _STOP_SECONDS
    while real.clock() < deadline:
        snapshot = processes.look(pid)
        if snapshot is None or snapshot.state in ("T", "Z"):
            return
        real.sleep(_POLL_SECONDS)


def _signal_thread(pid: int, thread_id: int, number: int) -> None:
    """Send a signal to one thread, or failing that to its process."""
    tgkill = getattr(_libc(), "tgkill", None)  # glibc has had it since 2.30
    if tgkill is None or tgkill(pid, thread_id, number) != 0:
        os.kill(pid, number)
