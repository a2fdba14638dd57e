"""Notices the threads and processes that started without passing through Python."""

from __future__ import annotations

import itertools

from ...model.structs import Struct
from ...system import processes, procfs
from ...system.real import exists, real

#: Up to this many new ids, trying each is cheaper than listing /proc.
_FEW = 64


class NewIds(Struct):
    """What appeared since the last look, and that no detector saw start."""

    threads: list[int]
    processes: list[int]
    """Anywhere on this machine."""
    alone: bool
    """No thread but those that pytest began with could have started the new ones."""


class IdWatcher:
    """Linux numbers threads and processes in one sequence. While that stands still, so can we."""

    def __init__(self) -> None:
        self.gauge = procfs.Gauge("/proc/sys/kernel/ns_last_pid")
        self._last = self.gauge.read()
        self._first_threads = set(procfs.thread_ids())
        self._threads = set(self._first_threads)
        self._pids = set() if self._last else set(_all_pids())
        self.explained: set[int | None] = set()
        """Ids that the detectors have seen start since the last look."""

    def look(self) -> NewIds | None:
        """It is only worth calling if the gauge has moved."""
        last = self.gauge.read()
        if (last == self._last and last is not None) or not procfs.PRESENT:
            return None
        before, self._last = self._last, last
        explained, self.explained = self.explained, set()
        if last in explained and before is not None and last == before + 1:
            self._threads.add(last)
            return None
        if (ids := self._candidates(before, last, explained)) is None:
            return None
        if before and last and 0 < last - before <= _FEW + len(explained):
            own = [one for one in ids if exists(f"/proc/self/task/{one}")]
            if not own:  # so a process with thousands of threads need not list them
                return NewIds(
                    [], [one for one in ids if procfs.status(one, "Tgid") == str(one)], True
                )
        threads = set(procfs.thread_ids())
        new, self._threads = threads - self._threads - explained, threads
        pids = [one for one in ids if one not in threads and procfs.status(one, "Tgid") == str(one)]
        return NewIds(sorted(new), pids, threads - new <= self._first_threads)

    def _candidates(
        self, low: int | None, high: int | None, explained: set[int | None]
    ) -> list[int] | None:
        """Ids that may be new processes. None if each new id is accounted for or has ended."""
        if low is None or high is None:
            earlier, self._pids = self._pids, set(_all_pids())
            return sorted(self._pids - earlier)
        if 0 < high - low <= _FEW + len(explained):
            self._threads.update(filter(None, explained))
            unexplained = set(range(low + 1, high + 1)) - explained
            return sorted(itertools.filterfalse(processes.is_gone, unexplained)) or None
        wrapped = high < low
        return [pid for pid in _all_pids() if (low < pid) + (pid <= high) + wrapped >= 2]


def _all_pids() -> list[int]:
    try:
        return sorted(int(name) for name in real.listdir("/proc") if name.isdigit())
    except OSError:
        return []
