"""Watches processes on macOS, with sample(1) for their stacks and kqueue for a host's end."""

from __future__ import annotations

import sys

assert sys.platform == "darwin"

import contextlib
import select

from ...journal.events import ThreadDump
from ..generic import GenericBackend, GenericInspector
from ..relay import SignalRelay
from . import sample

#: <sys/event.h> has it, and Python does not. It needs only the right to signal the process.
_NOTE_EXITSTATUS = 0x04000000
_WAIT_STATUS_MASK = 0xFFFF
_EXIT_EVENT_SECONDS = 1


class MacOSInspector(GenericInspector):
    """Reads the native stacks of a hang. Nothing holds a process at a crash on this system."""

    def native_stacks(
        self, deadline: float, faulting_thread: int | None = None
    ) -> list[ThreadDump]:
        """Return where each thread spends most of the next second."""
        if self.obstacle:
            return []
        return sample.read_stacks(self.pid, deadline)


class MacOSBackend(GenericBackend):
    """The `Backend` for macOS."""

    def __init__(self, child: int, relay: SignalRelay | None) -> None:
        super().__init__(child, relay)
        self._host_exit_queue: select.kqueue | None = None
        if relay is None:
            self._host_exit_queue = _subscribe_to_exit(child)

    def inspect(self, pid: int, *, native: bool) -> MacOSInspector:
        """Return an inspector for the child or one of its descendants."""
        return MacOSInspector(pid, native=native)

    def _host_status(self) -> int | None:
        if self._host_exit_queue is None:
            return None
        exits = self._host_exit_queue.control(None, 1, _EXIT_EVENT_SECONDS)
        if not exits:
            return None
        return int(exits[0].data) & _WAIT_STATUS_MASK


def _subscribe_to_exit(pid: int) -> select.kqueue:
    """Return a queue that gets one event when a process ends, with its wait status."""
    queue = select.kqueue()
    notes = select.KQ_NOTE_EXIT | _NOTE_EXITSTATUS
    subscription = select.kevent(pid, select.KQ_FILTER_PROC, select.KQ_EV_ADD, notes)
    with contextlib.suppress(OSError):
        queue.control([subscription], 0)
    return queue
