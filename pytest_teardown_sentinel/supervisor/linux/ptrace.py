"""Holds a process at a fatal signal, before the kernel ends it, so that its stacks can be read.

We attach only when its last teardown begins, and pass every other signal straight on.
"""

from __future__ import annotations

import sys

assert sys.platform == "linux"

import contextlib
import os
import resource
import signal
from functools import cache
from typing import Any

from ...system import processes, procfs
from ...system.real import real

#: For waitpid: threads as well as processes.
WAIT_ALL = 0x40000000
_CONT, _DETACH, _SEIZE, _INTERRUPT, _LISTEN = 7, 17, 0x4206, 0x4207, 0x4208
_TRACE_CLONE = 8
_EVENT_STOP = 128
_STOPPING_SECONDS = 1.0
_ARRIVAL_SECONDS = 0.5


@cache
def _libc() -> Any:
    import ctypes

    libc = ctypes.CDLL(None)
    libc.ptrace.argtypes = [ctypes.c_long] * 4
    return libc


def prepare() -> None:
    _libc()


@cache
def is_fatal() -> bool:
    """A seccomp filter may kill whoever calls it. Only trying tells, so a child does."""
    if procfs.status("self", "Seccomp") in ("", "0"):
        return False
    prepare()
    try:
        if (child := os.fork()) == 0:
            try:
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                _request(_SEIZE, 0, _TRACE_CLONE)  # there is no such process
            finally:
                os._exit(0)
        return os.waitpid(child, 0)[1] != 0
    except OSError:
        return True


def _request(request: int, tid: int, data: int = 0) -> bool:
    return bool(_libc().ptrace(request, tid, 0, data) == 0)


def delivered_signal(status: int) -> int | None:
    """The signal that a stopped thread is about to get, unless it stopped for ptrace's sake."""
    return None if status >> 16 else os.WSTOPSIG(status)


def is_job_control(status: int) -> bool:
    return status >> 16 == _EVENT_STOP and os.WSTOPSIG(status) != signal.SIGTRAP


def resume(tid: int, status: int) -> None:
    if is_job_control(status):
        _request(_LISTEN, tid)  # it stays stopped until SIGCONT
    else:
        _request(_CONT, tid, delivered_signal(status) or 0)


def pass_on_waiting(pid: int, number: int) -> None:
    """Let this one signal through, for a caller that cannot return to the supervisor's loop."""
    for tid in procfs.thread_ids(pid):
        with contextlib.suppress(ChildProcessError):
            seen = os.waitid(os.P_PID, tid, os.WNOHANG | WAIT_ALL | os.WSTOPPED | os.WNOWAIT)
            if seen and seen.si_status == number:
                resume(*os.waitpid(tid, WAIT_ALL))


def attach(pid: int) -> bool:
    if not _request(_SEIZE, pid, _TRACE_CLONE):
        return False
    tried = {pid}
    while new := set(procfs.thread_ids(pid)) - tried:  # until each new thread's parent is traced
        for tid in new:
            _request(_SEIZE, tid, _TRACE_CLONE)
        tried |= new
    return True


class Frozen:
    """A context in which the process is stopped and not traced, so that a debugger can attach.

    `held` has the wait status of its threads that are already stopped for us. The signals that
    any thread was about to get are sent again afterwards.
    """

    def __init__(self, pid: int, held: dict[int, int]) -> None:
        self._pid = pid
        self._held = dict(held)

    def __enter__(self) -> None:
        if not self._held:
            self._let_signals_arrive()
        self._stop_traced_threads()
        with contextlib.suppress(ProcessLookupError):
            os.kill(self._pid, signal.SIGSTOP)
        for tid in self._held:
            _request(_DETACH, tid)
        deadline = real.clock() + _STOPPING_SECONDS
        while real.clock() < deadline:
            snapshot = processes.look(self._pid)
            if snapshot is None or snapshot.state in "TZ":
                break
            real.sleep(0.001)

    def _let_signals_arrive(self) -> None:
        """After a stop any thread may take a waiting signal, but Ctrl-C must wake the main one."""
        deadline = real.clock() + _ARRIVAL_SECONDS
        while procfs.has_undelivered_signal(self._pid) and real.clock() < deadline:
            real.sleep(0.0005)

    def _stop_traced_threads(self) -> None:
        """Threads may start and end meanwhile, so look again until all are accounted for."""
        own, deadline = os.getpid(), real.clock() + _STOPPING_SECONDS
        while real.clock() < deadline:
            tids = (tid for tid in procfs.thread_ids(self._pid) if tid not in self._held)
            running = [tid for tid in tids if procfs.tracer(tid) == own]
            if not running or processes.look(self._pid) is None:
                return
            for tid in running:
                _request(_INTERRUPT, tid)
            for tid in running:
                self._collect(tid)
            real.sleep(0.0005)

    def _collect(self, tid: int) -> None:
        with contextlib.suppress(ChildProcessError):
            # The end of the process itself is left for the supervisor's loop to find.
            flags = os.WNOHANG | WAIT_ALL | os.WSTOPPED | os.WEXITED | os.WNOWAIT
            seen = os.waitid(os.P_PID, tid, flags)
            if seen and (tid != self._pid or seen.si_code in (os.CLD_TRAPPED, os.CLD_STOPPED)):
                status = os.waitpid(tid, WAIT_ALL)[1]
                if os.WIFSTOPPED(status):
                    self._held[tid] = status

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            for tid, status in self._held.items():
                if number := delivered_signal(status):
                    tgkill = getattr(_libc(), "tgkill", None)
                    if tgkill is None or tgkill(self._pid, tid, number):
                        os.kill(self._pid, number)
            os.kill(self._pid, signal.SIGCONT)
