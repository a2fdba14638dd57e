"""Notices the threads and processes that started without passing through Python. Linux only.

Linux numbers threads and processes in one sequence, and tells us the last number that it gave out.
While that stands still nothing has started, and a boundary costs one system call.

Say that the number has gone from 500 to 503, and that a detector saw thread 501 start. Then only
502 and 503 need a look. Each has ended, or is a thread of ours, or is a process somewhere on this
machine. Where the numbers are many or unknown, we list /proc instead.
"""

from __future__ import annotations

from ...model.structs import Struct
from ...system import processes, procfs
from ...system.real import exists, real

#: Up to this many unexplained ids, trying each is cheaper than listing /proc.
_FEW = 64


class NewIds(Struct):
    """What has appeared since the last look, and that no detector saw start."""

    threads: list[int]
    """The threads of this process, in order."""
    processes: list[int]
    """The processes anywhere on this machine, in order."""
    alone: bool
    """No thread but those that pytest began with could have started the new ones."""


class IdWatcher:
    """Finds the ids that are new at each `look`."""

    def __init__(self) -> None:
        self.gauge = procfs.Gauge("/proc/sys/kernel/ns_last_pid")
        self.explained: set[int] = set()
        """The ids that the detectors have seen start since the last look."""
        self._last_id = self.gauge.read()
        self._first_threads = set(procfs.thread_ids())
        self._known_threads = set(self._first_threads)
        self._listed_pids: set[int] = set()
        """All processes at the last look. It is kept only where the gauge cannot be read."""
        if self._last_id is None:
            self._listed_pids = set(_all_pids())

    def look(self) -> NewIds | None:
        """Return what is new, or None if each new id is explained or has ended.

        This is worth calling only if the gauge has moved.
        """
        if not procfs.PRESENT:
            return None
        previous = self._last_id
        latest = self.gauge.read()
        if latest is not None and latest == previous:
            return None
        self._last_id = latest
        explained = self.explained
        self.explained = set()

        if previous is None or latest is None:
            return self._list_threads(self._newly_listed_pids(), explained)
        if latest == previous + 1 and latest in explained:  # by far the most common case
            self._known_threads.add(latest)
            return None
        if 0 < latest - previous <= _FEW + len(explained):
            return self._try_each(range(previous + 1, latest + 1), explained)
        candidates = [pid for pid in _all_pids() if is_given_between(pid, previous, latest)]
        return self._list_threads(candidates, explained)

    def _newly_listed_pids(self) -> list[int]:
        earlier = self._listed_pids
        self._listed_pids = set(_all_pids())
        return sorted(self._listed_pids - earlier)

    def _try_each(self, new_ids: range, explained: set[int]) -> NewIds | None:
        """Return what is behind a few new ids, and list our threads only if one of them is."""
        self._known_threads.update(explained)
        unexplained = sorted(set(new_ids) - explained)
        alive = [os_id for os_id in unexplained if not processes.is_gone(os_id)]
        if not alive:
            return None
        if any(exists(f"/proc/self/task/{os_id}") for os_id in alive):
            return self._list_threads(alive, explained)
        # This spares a process with thousands of threads the listing.
        return NewIds(threads=[], processes=list(filter(_is_process, alive)), alone=True)

    def _list_threads(self, candidates: list[int], explained: set[int]) -> NewIds:
        """Return our new threads, and the processes among the ids in `candidates`."""
        threads = set(procfs.thread_ids())
        new_threads = threads - self._known_threads - explained
        self._known_threads = threads
        other_threads = threads - new_threads
        return NewIds(
            threads=sorted(new_threads),
            processes=[pid for pid in candidates if pid not in threads and _is_process(pid)],
            alone=other_threads.issubset(self._first_threads),
        )


def is_given_between(os_id: int, previous: int, latest: int) -> bool:
    """Return True if the kernel passed this id on its way from `previous` to `latest`."""
    if latest < previous:  # it has reached its limit and begun again
        return os_id > previous or os_id <= latest
    return previous < os_id <= latest


def _is_process(os_id: int) -> bool:
    """Return True for the id of a process, and False for that of one of its further threads."""
    return procfs.status(os_id, "Tgid") == str(os_id)


def _all_pids() -> list[int]:
    try:
        return sorted(int(name) for name in real.listdir("/proc") if name.isdigit())
    except OSError:
        return []
