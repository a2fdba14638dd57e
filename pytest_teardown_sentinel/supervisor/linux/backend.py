"""Watches processes on Linux, and turns the stops of traced threads into happenings."""

from __future__ import annotations

import sys

assert sys.platform == "linux"

import os
import signal
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...journal.facts import Facts
from ...model.signals import FAULTS, STOP_REQUESTS, signal_name
from ...system import processes, procfs
from ..backend import Faulted, Happening, StopRequest
from ..posix import PosixBackend, ReceivedSignal
from ..relay import SignalRelay
from . import ptrace
from .exit_status import ExitStatusReader
from .inspector import LinuxInspector

if TYPE_CHECKING:
    import psutil

#: A wait status has an exit code in its second byte, and a fatal signal in its first.
_EXIT_CODE_SHIFT = 8


class LinuxBackend(PosixBackend):
    """The `Backend` for Linux."""

    def __init__(self, child: int, relay: SignalRelay | None) -> None:
        super().__init__(child, relay)
        self._inspectors: dict[int, LinuxInspector] = {}
        self._is_beside_host = relay is None
        self._host_exit = ExitStatusReader(child) if self._is_beside_host else None

    def inspect(self, pid: int, *, native: bool) -> LinuxInspector:
        """Return an inspector for the child or one of its descendants."""
        is_host = self._is_beside_host and pid == self.child
        inspector = LinuxInspector(pid, native=native, is_host=is_host)
        self._inspectors[pid] = inspector
        return inspector

    def oom_kills(self) -> int:
        """Return how many processes of our cgroup have been killed for memory."""
        return procfs.oom_kills()

    def leftovers(self, facts: Facts) -> list[psutil.Process]:
        """Return the orphans that we have adopted from the child, and their descendants."""
        if not self._is_beside_host and not _has_living_children():
            return []
        descendants = processes.descendants(os.getpid())
        return [process for process in descendants if self._comes_from_child(process.pid)]

    def abandon(self) -> None:
        """Stop tracing, and wait for the child."""
        for inspector in self._inspectors.values():
            if inspector.is_traced:
                ptrace.detach(inspector.pid, inspector.take_held_threads())
        super().abandon()

    def _comes_from_child(self, pid: int) -> bool:
        """Return True unless a process, or one between it and us, is older than the child.

        We have such children of our own, like the `cat` of `pytest > >(cat)`.
        """
        for member in [pid, *processes.ancestors(pid)]:
            snapshot = processes.look(member)
            if snapshot is None or snapshot.birth < self._child_birth:
                return False
        return True

    def _command_of_descendant(self, pid: int) -> str | None:
        ancestor = pid
        while ancestor > 1 and ancestor != os.getpid():
            ancestor = int(procfs.status(ancestor, "PPid") or 0)
        if ancestor != os.getpid():
            return None
        return processes.command_line(pid)

    def _host_status(self) -> int | None:
        if self._host_exit is None:
            return None
        return self._host_exit.wait_status()

    def _poll_children(self) -> tuple[int, int]:
        """Return the id and wait status of a child or traced thread that has news, or 0 as the id.

        A traced host that has ended is left unreaped. Its parent then hears of the end only when
        we exit, by which time the report is written.
        """
        flags = os.WNOHANG | ptrace.WAIT_ALL
        if not self._is_beside_host:
            return os.waitpid(-1, flags)
        news = os.waitid(os.P_ALL, 0, flags | os.WEXITED | os.WNOWAIT)
        if news is None:
            return 0, 0
        if news.si_pid != self.child or news.si_code == os.CLD_TRAPPED:
            return os.waitpid(news.si_pid, flags)
        if news.si_code == os.CLD_EXITED:
            return self.child, news.si_status << _EXIT_CODE_SHIFT
        return self.child, news.si_status

    def _wait_for_signal(self, watched: set[int]) -> ReceivedSignal:
        info = signal.sigwaitinfo(watched)
        received = ReceivedSignal(info.si_signo, sender=info.si_pid)
        if info.si_signo == signal.SIGCHLD and info.si_code == os.CLD_TRAPPED:
            received.trapped_by = info.si_status
        return received

    def _handle_signal(self, received: ReceivedSignal) -> Iterator[Happening]:
        if fault := self._announced_fault(received):
            yield fault
        yield from super()._handle_signal(received)

    def _announced_fault(self, received: ReceivedSignal) -> Faulted | None:
        """Return the fatal fault that a SIGCHLD announces, if it does.

        While we hold a faulting thread the others run on, and one of them may exit the process.
        waitpid then never shows the fault, and tracing would have hidden a crash.
        """
        number = received.trapped_by
        # ptrace announces its own stops, such as that for a new thread, as SIGTRAP.
        if not number or number == signal.SIGTRAP or signal_name(number) not in FAULTS:
            return None
        inspector = self._inspector_of_thread(received.sender)
        if inspector is None or not inspector.is_traced or procfs.catches(inspector.pid, number):
            return None
        return Faulted(inspector.pid, signal_name(number), received.sender, held=False)

    def _on_traced_stop(self, thread_id: int, status: int) -> Iterator[Happening]:
        """Resume a stopped thread. At a fatal fault or a request to stop, yield that first."""
        number = ptrace.pending_signal(status)
        if not number:
            if inspector := self._inspector_of_thread(thread_id):
                inspector.is_suspended = ptrace.is_job_control(status)
            ptrace.resume(thread_id, status)
            return

        name = signal_name(number)
        inspector = None
        if name in FAULTS or name in STOP_REQUESTS:
            inspector = self._inspector_of_thread(thread_id)
        if inspector is None:
            ptrace.resume(thread_id, status)
            return

        inspector.hold_thread(thread_id, status)
        if name in STOP_REQUESTS:
            yield StopRequest(name, inspector.pid)
        elif not procfs.catches(inspector.pid, number):
            yield Faulted(inspector.pid, name, thread_id, held=True)
        # If the loop has read the stacks meanwhile, that has detached us and passed the signal on.
        if inspector.take_held_threads():
            ptrace.resume(thread_id, status)

    def _inspector_of_thread(self, thread_id: int) -> LinuxInspector | None:
        pid = int(procfs.status(thread_id, "Tgid") or 0)
        return self._inspectors.get(pid)


def _has_living_children() -> bool:
    """Reap those of our children that have ended, and return True if any is left."""
    try:
        while True:
            pid, _ = os.waitpid(-1, os.WNOHANG)
            if not pid:
                return True
    except ChildProcessError:
        return False
