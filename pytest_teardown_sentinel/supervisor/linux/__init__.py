"""Linux's back end. To POSIX it adds ptrace, which holds a process at a fault, and /proc."""

from __future__ import annotations

import sys

assert sys.platform == "linux"

import os
import signal
from collections.abc import Iterator
from typing import Any

from ...journal.facts import Facts
from ...model.signals import FAULTS, STOP_REQUESTS, signal_name
from ...system import processes, procfs
from ..backend import Faulted, Happening, StopRequest
from ..posix import Arrival, Posix
from ..relay import Relay
from . import ptrace
from .host import Host
from .tracee import Tracee


class Linux(Posix):
    def __init__(self, child: int, relay: Relay | None) -> None:
        super().__init__(child, relay)
        self._tracees: dict[int, Tracee] = {}
        self._host = None if relay else Host(child)

    def inspect(self, pid: int, *, native: bool) -> Tracee:
        is_host = self._host is not None and pid == self.child
        tracee = self._tracees[pid] = Tracee(pid, native=native, is_host=is_host)
        return tracee

    def _host_status(self) -> int | None:
        return self._host.status() if self._host else None

    def _wait_for_any(self) -> tuple[int, int]:
        """A traced host stays unreaped, so its parent hears of its end only after our report."""
        flags = os.WNOHANG | ptrace.WAIT_ALL
        if self._host is None:
            return os.waitpid(-1, flags)
        if (seen := os.waitid(os.P_ALL, 0, flags | os.WEXITED | os.WNOWAIT)) is None:
            return 0, 0
        if seen.si_pid == self.child and seen.si_code != os.CLD_TRAPPED:
            return self.child, seen.si_status << 8 * (seen.si_code == os.CLD_EXITED)
        return os.waitpid(seen.si_pid, flags)

    def leftovers(self, facts: Facts) -> list[Any]:
        """We adopted them. One older than pytest, like the `cat` of `> >(cat)`, is not ours."""
        try:
            while self._host is None and os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return []

        def is_new(pid: int) -> bool:
            snapshot = processes.look(pid)
            return snapshot is not None and snapshot.birth >= self._birth

        adopted = processes.descendants(os.getpid())
        return [
            one for one in adopted if all(map(is_new, [one.pid, *processes.ancestors(one.pid)]))
        ]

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
