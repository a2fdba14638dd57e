"""macOS's back end. To POSIX it adds `sample` for stacks, and kqueue for the status of a host."""

from __future__ import annotations

import sys

assert sys.platform == "darwin"

import contextlib
import select

from ...journal.events import ThreadDump
from ..backend import Inspector
from ..posix import Posix
from ..relay import Relay
from . import sample

#: <sys/event.h> has it, and Python does not. It needs only the right to signal the process.
_NOTE_EXITSTATUS = 0x04000000


class Sampled(Inspector):
    """Nothing holds a process at a fault here, so native stacks are those of hangs."""

    def native_stacks(self, deadline: float, wanted: int | None = None) -> list[ThreadDump]:
        return [] if self.obstacle else sample.stacks(self.pid, deadline)


class MacOS(Posix):
    def __init__(self, child: int, relay: Relay | None) -> None:
        super().__init__(child, relay)
        self._exits = None if relay else select.kqueue()
        if self._exits:
            notes = select.KQ_NOTE_EXIT | _NOTE_EXITSTATUS
            wish = select.kevent(child, select.KQ_FILTER_PROC, select.KQ_EV_ADD, notes)
            with contextlib.suppress(OSError):
                self._exits.control([wish], 0)

    def inspect(self, pid: int, *, native: bool) -> Sampled:
        return Sampled(pid, native=native)

    def _host_status(self) -> int | None:
        events = self._exits.control(None, 1, 1) if self._exits else []
        return next((event.data & 0xFFFF for event in events), None)
