"""Gathers stacks and last words from one tested process, and records them."""

from __future__ import annotations

import contextlib
import math
import os
import signal
import time

from ..model import layout
from ..model.events import Hang, ThreadDump
from ..model.facts import ProcessFacts
from ..model.signals import signal_name
from ..model.structs import fields_of
from ..readers.dumps import parse_faulthandler
from ..system import doorbell, processes, procfs
from . import dumpers, last_words, ptrace
from .distributions import shipped_by
from .record import Record

DUMP_SECONDS = 20.0
_ANSWER_SECONDS = 2.0
_HURRIED_ANSWER_SECONDS = 0.5
_QUIET_SECONDS = 0.03
_MAX_DUMP_BYTES = 2**22


class Subject:
    def __init__(self, process: ProcessFacts, pid: int, record: Record) -> None:
        self.process = process
        self.pid = pid
        self.traced = False
        self.suspended = False
        """Job control stopped it while it was traced, which /proc shows like any ptrace stop."""
        self._record = record
        self._birth = processes.birth(pid)
        self._dump_path = os.path.join(record.folder, process.name + layout.DUMP)
        self._dump_file: int | None = None
        self._files: dict[int, tuple[int, int]] = {}
        """By its descriptor: ours for the same file, and where its new text starts."""
        self._words: list[str] = []
        self._requests_answered = 0
        self._obstacle: str | None = None
        self._attach_tried = False
        self._buried = False

    def is_alive(self) -> bool:
        snapshot = processes.look(self.pid)
        return snapshot is not None and snapshot.birth == self._birth

    def is_paused(self) -> bool:
        """Stopped by job control, or held by a debugger."""
        snapshot = processes.look(self.pid)
        stopped = self.suspended or (snapshot is not None and snapshot.state == "T")
        return stopped or procfs.tracer(self.pid) not in (0, os.getpid()) or self.process.debugging

    def answer(self) -> None:
        """The process waits for this before its first test, and before its last teardown."""
        if self._requests_answered >= self.process.requests:
            return
        self._requests_answered = self.process.requests
        if self.process.capture is not None:
            self._watch_file(self.process.capture, whole=True)
        if self.process.closing is not None and not self._attach_tried:
            self._attach_tried = True
            self._watch_file(self.process.stderr or 2, whole=False)
            self._obstacle = self._why_not_attach()
            self.traced = not self._obstacle and ptrace.attach(self.pid)
            if not self._obstacle and not self.traced:
                self._obstacle = "refused"
        answers = os.path.join(self._record.folder, self.process.name + layout.ANSWERS)
        doorbell.answer(answers, self._requests_answered)
        if not self._attach_tried and dumpers.available():
            ptrace.prepare()  # now, while nobody waits for it

    def _watch_file(self, descriptor: int, *, whole: bool) -> None:
        if descriptor not in self._files and (own := last_words.open_file(self.pid, descriptor)):
            self._files[descriptor] = own, 0 if whole else os.fstat(own).st_size

    def _why_not_attach(self) -> str | None:
        if self._record.facts.info.settings.native_stacks == "off":
            return "off"
        if procfs.has_sanitizer(self.pid):  # LeakSanitizer fails any run that is traced
            return "sanitizer"
        return None if dumpers.available() else "no-tool"

    def take_crash(self, tid: int, status: int) -> None:
        """The thread is held at a signal that will end the process."""
        self._record.write(
            "fault", process=self.process.name, name=signal_name(os.WSTOPSIG(status)), os_id=tid
        )
        with ptrace.Frozen(self.pid, {tid: status}):
            self.traced = False
            self._words += last_words.abort_message(self.pid)
            threads = dumpers.native_stacks(self.pid, time.monotonic() + DUMP_SECONDS, tid)
        self._write(threads)

    def take_hang(self) -> list[ThreadDump]:
        threads = self._take_native_stacks(time.monotonic() + DUMP_SECONDS, {})
        return threads if _has_python(threads) else threads + self._fresh_python_stacks()

    def take_hang_at_signal(self, deadline: float, held: dict[int, int]) -> list[ThreadDump]:
        """The process may be dying of that signal, and what it has just dumped is then all."""
        threads = self._take_native_stacks(deadline, held)
        if _has_python(threads):
            return threads
        patience = _HURRIED_ANSWER_SECONDS
        return threads + self._python_stacks(patience, hurry_from=deadline - patience)

    def _take_native_stacks(self, deadline: float, held: dict[int, int]) -> list[ThreadDump]:
        """These come first, because the signal for Python's stacks may wake a blocked call."""
        self._obstacle = self._obstacle or self._why_not_attach()
        if self._obstacle and not self.traced:
            return []
        with ptrace.Frozen(self.pid, held):
            self.traced = False
            return dumpers.native_stacks(self.pid, deadline, None)

    def look_inside(self) -> list[ThreadDump]:
        """For a process that is to carry on."""
        may_read = not self._why_not_attach()
        threads = dumpers.peek(self.pid, time.monotonic() + DUMP_SECONDS) if may_read else []
        return threads or self._fresh_python_stacks()

    def _fresh_python_stacks(self) -> list[ThreadDump]:
        if self.is_alive():
            self._new_dump_text()  # a late answer to an earlier request
        return self._python_stacks(_ANSWER_SECONDS)

    def _python_stacks(self, patience: float, hurry_from: float = math.inf) -> list[ThreadDump]:
        """A dump has no end mark. It is whole once it stops growing and no thread wants to run.

        A busy hang never gets there, so from `hurry_from` on, a pause has to do.
        """
        if not self.is_alive() or not procfs.catches(self.pid, doorbell.DUMP_STACKS):
            return []
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, doorbell.DUMP_STACKS)
        text, deadline = "", time.monotonic() + patience
        while time.monotonic() < deadline:
            time.sleep(_QUIET_SECONDS)
            if self.traced:
                ptrace.pass_on_waiting(self.pid, doorbell.DUMP_STACKS)
            busy = time.monotonic() < hurry_from and procfs.is_busy(self.pid)
            more = self._new_dump_text()
            if text and not more and not busy:
                break
            text += more
        return parse_faulthandler(text)

    def _new_dump_text(self) -> str:
        try:
            if self._dump_file is None:
                self._dump_file = os.open(self._dump_path, os.O_RDONLY)
            return os.read(self._dump_file, _MAX_DUMP_BYTES).decode(errors="replace")
        except OSError:
            return ""

    def as_hang(self, seconds: float, *, ended: bool) -> Hang:
        """Where it is at this moment."""
        return Hang(seconds, self.alive_ids(), ended, self.process.phase, list(self.process.steps))

    def record_hang(self, hang: Hang, threads: list[ThreadDump]) -> None:
        self._record.write("hang", process=self.process.name, **fields_of(hang))
        self._write(threads)

    def alive_ids(self) -> list[int]:
        """Of its threads, and of those of its children that the probe follows."""
        children = (one.os_id for one in self.process.survivors.values() if one.kind == "process")
        return procfs.thread_ids(self.pid) + [
            pid for pid in children if pid and processes.look(pid)
        ]

    def kill(self) -> None:
        if self.is_alive():
            family = processes.descendants(self.pid)
            os.kill(self.pid, signal.SIGKILL)
            processes.end(family, gently=False)

    def bury(self) -> None:
        """It has ended. Read what it left."""
        if self._buried:
            return
        self._buried = True
        text = self._new_dump_text()
        crashed = text.startswith("Fatal Python error")
        if crashed and self.process.done is None:  # as pytest's faulthandler would have
            with contextlib.suppress(OSError):
                os.write(2, text.encode())
        if crashed and self.process.fault is None and (name := _signal_in(text)):
            self._record.write("fault", process=self.process.name, name=name)
        for descriptor, start in self._files.values():
            self._words += last_words.fatal_lines(descriptor, start)
            os.close(descriptor)
        self._files.clear()
        end = self.process.exit
        if text or self._words or (end and end.signal):
            self._write(parse_faulthandler(text), at_crash=crashed)

    def _write(self, threads: list[ThreadDump], *, at_crash: bool = False) -> None:
        for thread in threads:
            thread.current &= at_crash
        libraries = {frame.library for one in threads for frame in one.native if frame.library}
        self._record.write(
            "dump",
            process=self.process.name,
            threads=threads,
            words=list(dict.fromkeys(self._words)),
            shipped=shipped_by(libraries),
            obstacle=self._obstacle,
        )


def _has_python(threads: list[ThreadDump]) -> bool:
    return any(thread.python for thread in threads)


def _signal_in(dump: str) -> str | None:
    names = {
        "Segmentation fault": "SIGSEGV",
        "Aborted": "SIGABRT",
        "Bus error": "SIGBUS",
        "Illegal instruction": "SIGILL",
        "Floating": "SIGFPE",
    }
    first = dump.partition("\n")[0]
    return next((name for words, name in names.items() if words in first), None)
