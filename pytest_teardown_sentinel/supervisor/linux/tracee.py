"""Linux's inspector of one tested process."""

from __future__ import annotations

import sys

assert sys.platform == "linux"

import os

from ...journal import doorbell
from ...journal.events import ThreadDump
from ...system import procfs
from ..backend import Inspector, Wait
from . import last_words, ptrace, stacks


class Tracee(Inspector):
    """A host's end is seen by tracing it, so that is done even where no tool can read stacks."""

    def __init__(self, pid: int, *, native: bool, is_host: bool = False) -> None:
        super().__init__(pid, native=native)
        self._is_host = is_host
        self.traced = False
        self.suspended = False
        """Job control stopped it while it was traced, which /proc shows like any ptrace stop."""
        self.held: dict[int, int] = {}
        """The wait status of its threads that are stopped for us."""
        self._files: dict[int, tuple[int, int]] = {}
        """By its descriptor: ours for the same file, and where its new text starts."""
        self._whole: list[int] = []
        self._words: list[str] = []

    def take_held(self) -> dict[int, int]:
        held, self.held = self.held, {}
        return held

    def is_paused(self) -> bool:
        debugged = procfs.tracer(self.pid) not in (0, os.getpid())
        return self.suspended or debugged or super().is_paused()

    def thread_ids(self) -> list[int]:
        return procfs.thread_ids(self.pid)

    def _may_trace(self) -> bool:
        if not self.obstacle and procfs.has_sanitizer(self.pid):
            self.obstacle = "sanitizer"  # LeakSanitizer fails any run that is traced
        if not self.obstacle and ptrace.is_fatal():
            self.obstacle = "refused"
        return self.obstacle in (None, "no-tool", "terminal")

    def _may_read(self) -> bool:
        if self._may_trace() and not stacks.available():
            self.obstacle = "no-tool"
        if not self.obstacle and self._is_host and procfs.stat_fields(self.pid)[4:5] != [b"0"]:
            self.obstacle = "terminal"
        return not self.obstacle

    def prepare(self) -> None:
        if stacks.available():
            ptrace.prepare()

    def catch_faults(self) -> None:
        if not self.traced and (self._may_read() or (self._is_host and self._may_trace())):
            self.traced = ptrace.attach(self.pid)
            self.obstacle = "refused" if not self.traced and self.is_alive() else self.obstacle

    def kill(self) -> None:
        if self._is_host:
            self.catch_faults()
        super().kill()

    def native_stacks(self, deadline: float, wanted: int | None = None) -> list[ThreadDump]:
        if self.obstacle or not (self.traced or self._may_read()):
            return []
        with ptrace.Frozen(self.pid, self.take_held()):
            self.traced = False
            self._words += last_words.abort_message(self.pid) if wanted else []
            threads = stacks.native_stacks(self.pid, deadline, wanted)
            if wanted and self._is_host:
                self.catch_faults()
            return threads

    def peek(self, deadline: float) -> list[ThreadDump]:
        return stacks.peek(self.pid, deadline) if self._may_read() else []

    def ask_inside(self) -> bool:
        return not self.traced and self._ask(doorbell.LOOK_INSIDE)

    def _ask(self, number: int) -> bool:
        return procfs.catches(self.pid, number) and super()._ask(number)

    def wait(self) -> Wait:
        from .waits import wait_of

        return wait_of(self.pid)

    def captured(self) -> str:
        return "".join(map(last_words.tail, self._whole))

    def may_be_dumping(self) -> bool:
        if self.traced:
            ptrace.pass_on_waiting(self.pid, doorbell.DUMP_STACKS)
        return procfs.is_busy(self.pid)

    def follow_output(self, descriptor: int, *, whole: bool) -> None:
        if descriptor not in self._files and (own := last_words.open_file(self.pid, descriptor)):
            self._files[descriptor] = own, 0 if whole else os.fstat(own).st_size
            self._whole += [own] * whole

    def last_words(self, *, ended: bool) -> list[str]:
        while ended and self._files:
            descriptor, start = self._files.pop(next(iter(self._files)))
            self._words += last_words.fatal_lines(descriptor, start)
            os.close(descriptor)
        self._whole *= not ended
        return list(dict.fromkeys(self._words))
