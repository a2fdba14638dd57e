"""The two files to which a tested process's faulthandler writes, from the reader's side.

Stacks that we ask for, and those of a crash at exit, go to a plain file. Those of a crash in
mid-run go to a pipe, which `journal.trap` describes.
"""

from __future__ import annotations

import contextlib
import math
import os

from ..journal.events import ThreadDump
from ..journal.trap import Trap
from ..system.real import open_high, real
from .backend import Inspector
from .dumps import parse_faulthandler

#: A dump that has not grown for this long may be complete.
_QUIET_SECONDS = 0.03
_MAX_DUMP_BYTES = 4 * 2**20


class DumpFile:
    """The plain file. The process appends to it, and each part is read only once."""

    def __init__(self, path: str, inspector: Inspector) -> None:
        self._path = path
        self._inspector = inspector
        self._descriptor: int | None = None

    def read_new_text(self) -> str:
        """Return what has been written since the last call."""
        try:
            if self._descriptor is None:
                self._descriptor = open_high(self._path)
            data = os.read(self._descriptor, _MAX_DUMP_BYTES)
        except OSError:
            return ""
        return data.decode(errors="replace")

    def request_stacks(self, patience: float, *, hurry_from: float = math.inf) -> list[ThreadDump]:
        """Ask the process for its Python stacks, and wait about `patience` seconds for them.

        A dump has no end mark. We take it to be complete once it has stopped growing and no thread
        wants to run. In a busy hang some thread always does, so from the time `hurry_from` on, it
        is enough that the dump has stopped growing.
        """
        inspector = self._inspector
        if not inspector.ask_for_dump() and not inspector.force_dump():
            return []
        deadline = real.clock() + patience
        force_at = deadline - patience / 2
        has_tried_force = False
        text = ""
        while real.clock() < deadline:
            if not text and not has_tried_force and real.clock() > force_at:
                has_tried_force = True
                if inspector.force_dump():
                    deadline += patience
            real.sleep(_QUIET_SECONDS)
            may_continue = inspector.may_be_dumping() and real.clock() < hurry_from
            new_text = self.read_new_text()
            if text and not new_text and not may_continue:
                break
            text += new_text
        return parse_faulthandler(text)


class CrashPipe:
    """The pipe. It is so full that a crashing process blocks on it until we `release` it.

    The process creates it while it starts, or never, so each call first looks whether it is there.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self._trap: Trap | None = None
        self._received = b""

    def holds_a_crash(self) -> bool:
        """Return True if the process has begun to crash, and has not been released yet."""
        trap = self._open()
        return trap is not None and trap.is_sprung()

    def was_released(self) -> bool:
        """Return True if the pipe no longer blocks the process."""
        return self._trap is not None and self._trap.released

    def release(self) -> None:
        """Let the process write freely, and keep what it has written so far."""
        if trap := self._open():
            self._received += trap.release()

    def text(self) -> str:
        """Return all that the calls of `release` have read."""
        return self._received.decode(errors="replace")

    def _open(self) -> Trap | None:
        if self._trap is None:
            with contextlib.suppress(OSError):
                self._trap = Trap(self._path)
        return self._trap
