"""The back end for a POSIX system without Linux's /proc. It has psutil, and no native stacks."""

from __future__ import annotations

import sys

assert sys.platform != "win32"

import os

import psutil

from ..journal.facts import Facts
from ..model import layout
from ..system import processes
from .backend import Inspector, MainThreadActivity
from .cpu_use import activity_from_cpu_use
from .posix import PosixBackend


class GenericInspector(Inspector):
    """Looks into a process with nothing but psutil and the doorbell."""

    def activity(self) -> MainThreadActivity:
        """Return whether the process is using the CPU."""
        return activity_from_cpu_use(self.pid)


class GenericBackend(PosixBackend):
    """A back end that cannot adopt orphans, and has to search for them."""

    def inspect(self, pid: int, *, native: bool) -> GenericInspector:
        """Return an inspector for the child or one of its descendants."""
        return GenericInspector(pid, native=native)

    def leftovers(self, facts: Facts) -> list[psutil.Process]:
        """Return the run's processes that are still there, or none beside a host.

        Orphans go to init here, so parents say nothing. A process is ours if a journal names it,
        if it has inherited this attempt's folder in its environment, or if it descends from such.
        """
        if self._relay is None:
            return []
        attempt_folder = os.path.join(facts.info.folder, layout.RUNS, facts.info.run_id)
        journalled = _journalled_processes(facts)
        earliest_birth = processes.birth(os.getpid())
        leftovers_by_pid = {}
        for pid in psutil.pids():
            snapshot = processes.look(pid)
            if snapshot is None or snapshot.birth < earliest_birth:
                continue
            has_our_variable = processes.variable(pid, layout.OUTER_VARIABLE) == attempt_folder
            if has_our_variable or (pid, snapshot.birth) in journalled:
                for process in processes.with_family(pid, snapshot.birth):
                    leftovers_by_pid[process.pid] = process
        return list(leftovers_by_pid.values())


def _journalled_processes(facts: Facts) -> set[tuple[int | None, float | None]]:
    """Return the pid and birth of each process that the probe has seen outlive its owner."""
    journalled = set()
    for process in facts.processes.values():
        for survivor in process.survivors.values():
            if survivor.kind == "process":
                journalled.add((survivor.os_id, survivor.birth))
    return journalled
