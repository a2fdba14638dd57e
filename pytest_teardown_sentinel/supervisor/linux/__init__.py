"""Linux's back end. To POSIX it adds ptrace, which holds a process at a fault, and /proc."""

from __future__ import annotations

import os
import signal
from collections.abc import Iterator

from ...model.signals import FAULTS, STOP_REQUESTS, signal_name
from ...system import processes, procfs
from ..backend import Faulted, Happening, StopRequest
from ..posix import Arrival, Posix
from ..relay import Relay
from . import ptrace
from .tracee import Tracee


class Linux(Posix):
    _wait_flags = os.WNOHANG | ptrace.WAIT_ALL

    def __init__(self, child: int, relay: Relay) -> None:
        super().__init__(child, relay)
        self._tracees: dict[int, Tracee] = {}

    def inspect(self, pid: int, *, native: bool) -> Tracee:
        tracee = self._tracees[pid] = Tracee(pid, native=native)
        return tracee

    def _owner(self, tid: int) -> Tracee | None:
        return self._tracees.get(int(procfs.status(tid, "Tgid") or 0))

    def _own_command(self, pid: int) -> str | None:
        ancestor = pid
        while ancestor > 1 and ancestor != os.getpid():
            ancestor = int(procfs.status(ancestor, "PPid") or 0)
        return processes.command_line(pid) if pid and ancestor == os.getpid() else None

    def _next_signal(self, watched: set[int]) -> Arrival:
        info = signal.sigwaitinfo(watched)
        trapped = info.si_signo == signal.SIGCHLD and info.si_code == os.CLD_TRAPPED
        return Arrival(info.si_signo, info.si_pid, info.si_status if trapped else None)

    def _handle(self, arrival: Arrival) -> Iterator[Happening]:
        """Holding a faulting thread lets the others run on, and one of them may exit first.

        waitpid then never shows the fault, but the SIGCHLD that announced it does.
        """
        number = arrival.trapped_by
        # ptrace announces its own stops, such as that for a new thread, as SIGTRAP.
        if number and number != signal.SIGTRAP and signal_name(number) in FAULTS:
            tracee = self._owner(arrival.sender)
            if tracee and tracee.traced and not procfs.catches(tracee.pid, number):
                yield Faulted(tracee.pid, signal_name(number), arrival.sender, held=False)
        yield from super()._handle(arrival)

    def _on_traced_stop(self, tid: int, status: int) -> Iterator[Happening]:
        number = ptrace.delivered_signal(status)
        name = signal_name(number) if number else ""
        tracee = self._owner(tid) if name in ("", *FAULTS, *STOP_REQUESTS) else None
        if tracee and number:
            tracee.held = {tid: status}
            if name in STOP_REQUESTS:
                yield StopRequest(name, tracee.pid)
            elif not procfs.catches(tracee.pid, number):
                yield Faulted(tracee.pid, name, tid, held=True)
            if not tracee.take_held():  # reading its stacks has passed the signal on
                return
        elif tracee:
            tracee.suspended = ptrace.is_job_control(status)
        ptrace.resume(tid, status)

    def oom_kills(self) -> int:
        return procfs.oom_kills()

    def abandon(self) -> None:
        for tracee in self._tracees.values():
            if tracee.traced:
                with ptrace.Frozen(tracee.pid, tracee.take_held()):
                    pass
        super().abandon()
