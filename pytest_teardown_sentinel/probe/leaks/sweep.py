"""Finds the threads and processes that started without passing through Python."""

from __future__ import annotations

import itertools
import sys
import threading
from collections.abc import Callable, Iterable

from ...system import processes, procfs
from ...system.real import real
from ..context import Context
from ..owners import Origin, Owners
from .children import ChildWatcher
from .native import NativeThread
from .tracked import Tracked

#: Up to this many new ids, trying each is cheaper than listing /proc.
_FEW = 8


class Sweeper:
    """Linux numbers threads and processes in one sequence. While that stands still, so can we."""

    def __init__(
        self,
        context: Context,
        owners: Owners,
        children: ChildWatcher,
        found: Callable[[Tracked], None],
        *,
        in_worker: bool,
    ) -> None:
        self._context = context
        self._owners = owners
        self._children = children
        self._found = found
        self._in_worker = in_worker
        self.gauge = procfs.Gauge("/proc/sys/kernel/ns_last_pid")
        self._last = self.gauge.read()
        self._first_threads = set(procfs.thread_ids())
        self._threads = set(self._first_threads)
        self._pids = set() if self._last else set(_all_pids())
        self.explained: set[int | None] = set()
        """Ids that the other watchers have seen start since the last sweep."""
        self.finds_processes = sys.platform == "linux"

    def sweep(self) -> None:
        if not self.gauge.moved():
            return
        last = self.gauge.read()
        if (last == self._last and last is not None) or sys.platform != "linux":
            return
        before, self._last = self._last, last
        explained, self.explained = self.explained, set()
        pids = self._new_pids(before, last, explained)
        if pids is None:
            return
        threads = set(procfs.thread_ids())
        self._find_threads(threads, explained)
        if self.finds_processes:
            for pid in pids:
                is_process = pid not in threads and procfs.status(pid, "Tgid") == str(pid)
                if is_process and pid not in self._children.known:
                    self._children.consider(pid, in_worker=self._in_worker)
        self._children.forked = None

    def _new_pids(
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

    def _find_threads(self, threads: set[int], explained: set[int | None]) -> None:
        new = threads - self._threads - explained
        # Any other thread may have started the new ones, whoever's turn it is.
        alone = threads - new <= self._first_threads
        self._threads = threads
        if new:
            new -= {thread.native_id for thread in threading.enumerate() if _is_pythons(thread)}
        for tid in sorted(new):
            origin = Origin(self._owners.current, [], certain=alone)
            self._found(NativeThread(tid, origin, self._context.journal.now()))


def _is_pythons(thread: threading.Thread) -> bool:
    """A native thread that has called into Python gets a dummy Thread object."""
    return type(thread).__name__ != "_DummyThread"


def _all_pids() -> Iterable[int]:
    try:
        return sorted(int(name) for name in real.listdir("/proc") if name.isdigit())
    except OSError:
        return []
