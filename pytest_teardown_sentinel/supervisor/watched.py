"""Gathers stacks and last words from one tested process, and records them."""

from __future__ import annotations

import contextlib
import math
import os

from ..analysis.progress import current_step, tests_were_done, unfinished_test
from ..journal import doorbell, events
from ..journal.events import Hang, ThreadDump
from ..journal.facts import Facts, ProcessFacts
from ..journal.trap import Trap
from ..journal.writer import Journal
from ..model import layout
from ..model.kinds import EXIT_PHASES
from ..system import processes
from ..system.real import open_high, real
from ..system.stored_text import prose
from .backend import Inspector
from .dumps import WINDOWS_EXCEPTION, fatal_part, parse_faulthandler, shipped_by, signal_in

DUMP_SECONDS = 20.0
_ANSWER_SECONDS = 2.0
_HURRIED_ANSWER_SECONDS = 0.5
_QUIET_SECONDS = 0.03
_MAX_OUTPUT = 4_000
_MAX_DUMP_BYTES = 2**22


class Record:
    """The supervisor's own journal. Its events count even when the disk refuses them."""

    def __init__(self, run_folder: str, facts: Facts) -> None:
        self.facts = facts
        self.folder = run_folder
        path = os.path.join(run_folder, layout.SUPERVISOR + layout.JOURNAL)
        self._journal = Journal(path, facts.info.clock, lambda: None)
        self.now = self._journal.now

    def write(self, event: events.Event) -> None:
        # A host that has had its report may have deleted it.
        if self.facts.info.supervision != "beside" or os.path.isdir(self.folder):
            self._journal.write(event)
        self.facts.apply(self.facts.main, event)


class WatchedProcess:
    """One tested process, as the supervisor sees it."""

    def __init__(self, process: ProcessFacts, inspector: Inspector, record: Record) -> None:
        self.process = process
        self.inspector = inspector
        self.pid = inspector.pid
        self._record = record
        self._dump_path = os.path.join(record.folder, process.name + layout.DUMP)
        self._dump_file: int | None = None
        self._trap: Trap | None = None
        self._fatal_text = b""
        self._requests_answered = 0
        self._catching = False
        self._crash_taken = False
        self._buried = False

    def is_paused(self) -> bool:
        return self.process.debugging or self._host_is_working() or self.inspector.is_paused()

    def _host_is_working(self) -> bool:
        """With none of the run's threads alive, Python waits for one that the host's have begun."""
        if (awaited := self.process.host_exit) is None:
            return False
        if not all(map(processes.is_gone, awaited.own_children)):
            return True
        if self.process.phase != "thread-join" or not awaited.own_threads:
            return False
        alive = set(self.inspector.thread_ids() or awaited.own_threads)
        return not alive.isdisjoint(awaited.own_threads) or alive.isdisjoint(awaited.runs_threads)

    def attend(self) -> None:
        """Whenever there may be news. A process that is crashing waits for this."""
        for descriptor in (self.process.stdout_capture, self.process.capture):
            if descriptor is not None:
                self.inspector.follow_output(descriptor, whole=True)
        self._open_trap()
        if self._trap and self._trap.is_sprung():
            self.inspector.catch_faults()
            self.release()
        elif self._trap and self._trap.released:
            self.release()

    def _open_trap(self) -> None:
        if self._trap is None:
            with contextlib.suppress(OSError):
                self._trap = Trap(
                    os.path.join(self._record.folder, self.process.name + layout.TRAP)
                )

    def release(self) -> None:
        self._open_trap()
        self._fatal_text += self._trap.release() if self._trap else b""

    def answer(self) -> None:
        """The process waits for this before its first test, and before its last teardown."""
        if self._requests_answered >= self.process.requests:
            return
        self._requests_answered = self.process.requests
        is_host = (
            self._record.facts.info.supervision == "beside" and self.process.name == layout.MAIN
        )
        ending = self.process.phase in EXIT_PHASES if is_host else self.process.closing is not None
        if self.process.closing is not None and not self._catching:
            self._echo("".join(self._new_dump_text().partition(WINDOWS_EXCEPTION)[1:]))  # handled
        if ending and not self._catching:
            self._catching = True
            self.inspector.follow_output(self.process.stderr or 2, whole=False)
            self.inspector.catch_faults()
        answers = os.path.join(self._record.folder, self.process.name + layout.ANSWERS)
        doorbell.answer(answers, self._requests_answered)
        if not self._catching:
            self.inspector.prepare()

    def take_crash(self, os_id: int) -> None:
        """The thread is held at a fault that will end the process."""
        if not self._crash_taken:
            self._crash_taken = True
            self._write(self.inspector.native_stacks(real.clock() + DUMP_SECONDS, os_id))

    def take_hang(self) -> list[ThreadDump]:
        """Native stacks come first, because the signal for Python's may wake a blocked call."""
        threads = self.inspector.native_stacks(real.clock() + DUMP_SECONDS)
        return threads if _has_python(threads) else threads + self._fresh_python_stacks()

    def take_hang_at_signal(self, deadline: float) -> list[ThreadDump]:
        """The process may be dying of that signal, and what it has just dumped is then all."""
        threads = self.inspector.native_stacks(deadline)
        if _has_python(threads):
            return threads
        patience = _HURRIED_ANSWER_SECONDS
        return threads + self._python_stacks(patience, hurry_from=deadline - patience)

    def look_inside(self) -> list[ThreadDump]:
        """For a process that is to carry on."""
        return self.inspector.peek(real.clock() + DUMP_SECONDS) or self._fresh_python_stacks()

    def _fresh_python_stacks(self) -> list[ThreadDump]:
        if self.inspector.is_alive():
            self._new_dump_text()  # a late answer to an earlier request
        return self._python_stacks(_ANSWER_SECONDS)

    def _python_stacks(self, patience: float, hurry_from: float = math.inf) -> list[ThreadDump]:
        """A dump has no end mark. It is whole once it stops growing and no thread wants to run.

        A busy hang never gets there, so from `hurry_from` on, a pause has to do.
        """
        if not self.inspector.ask_for_dump() and not self.inspector.force_dump():
            return []
        text, deadline = "", real.clock() + patience
        half_time = deadline - patience / 2
        while real.clock() < deadline:
            if not text and real.clock() > half_time:
                half_time = math.inf
                deadline += patience * self.inspector.force_dump()
            real.sleep(_QUIET_SECONDS)
            busy = self.inspector.may_be_dumping() and real.clock() < hurry_from
            more = self._new_dump_text()
            if text and not more and not busy:
                break
            text += more
        return parse_faulthandler(text)

    def _new_dump_text(self) -> str:
        try:
            if self._dump_file is None:
                self._dump_file = open_high(self._dump_path)
            return os.read(self._dump_file, _MAX_DUMP_BYTES).decode(errors="replace")
        except OSError:
            return ""

    def as_hang(self, seconds: float, *, ended: bool) -> Hang:
        """Where it is at this moment."""
        process = self.process
        hang = Hang(process.name, seconds, self.alive_ids(), ended, process.phase, [*process.steps])
        test = unfinished_test(process)
        hang.mid_run, hang.test = not tests_were_done(process), test.nodeid if test else None
        hang.collecting = process.collecting
        return hang

    def add_wait(self, hang: Hang) -> None:
        """Before the stacks, since taking those interrupts the call."""
        wait = self.inspector.wait()
        hang.spinning, hang.waits_for, hang.holder = wait.spinning, wait.waits_for, wait.holder

    def record_hang(self, hang: Hang, threads: list[ThreadDump]) -> None:
        idents = {thread.ident for thread in threads if thread.ident}
        if idents and not self.inspector.thread_ids():  # then the dump says which are alive
            known = self.process.survivors.values()
            ended = {one.os_id for one in known if one.kind == "thread" and one.ident not in idents}
            hang.alive = [os_id for os_id in hang.alive if os_id not in ended]
        self._record.write(hang)
        self._write(threads)

    def alive_ids(self) -> list[int]:
        """Of its threads, and of those of its children that the probe follows."""
        known = [(one.kind, one.os_id) for one in self.process.survivors.values() if one.os_id]
        living = [pid for kind, pid in known if kind == "process" and processes.look(pid)]
        threads = self.inspector.thread_ids() or [tid for kind, tid in known if kind == "thread"]
        return threads + living

    def kill(self) -> None:
        if self.inspector.is_alive():
            self.inspector.kill()

    def _echo(self, dump: str) -> None:
        """As pytest's faulthandler would have."""
        if dump and self.process.done is None:
            with contextlib.suppress(OSError):
                os.write(2, dump.encode())

    def bury(self) -> None:
        """It has ended. Read what it left."""
        if self._buried:
            return
        self._buried = True
        self.release()
        text = self._fatal_text.decode(errors="replace") or self._new_dump_text()
        end, output = self.process.exit, self._output()
        fatal = fatal_part(text, end.code if end else None)
        if WINDOWS_EXCEPTION in text:
            self._echo(text)
            text = fatal
        else:
            self._echo(fatal)
        if fatal and self.process.fault is None and (name := signal_in(fatal)):
            self._record.write(events.Fault(self.process.name, name))
        if self.inspector.last_words(ended=True) or text or output or (end and end.signal):
            self._write(parse_faulthandler(fatal or text), at_crash=bool(fatal), output=output)

    def _output(self) -> str:
        captured = "" if self.process.done else self.inspector.captured()
        return prose(captured)[-_MAX_OUTPUT:] if captured else ""

    def _write(
        self, threads: list[ThreadDump], *, at_crash: bool = False, output: str = ""
    ) -> None:
        from . import deliberate  # a clean run has no need of `ast`

        for thread in threads:
            thread.current &= at_crash
        libraries = {frame.library for one in threads for frame in one.native if frame.library}
        words = [prose(line) for line in self.inspector.last_words(ended=False)]
        obstacle = self.inspector.obstacle
        dump = events.Dump(self.process.name, threads, words, shipped_by(libraries), obstacle)
        dump.output = output
        dump.bound_to_crash = []
        if self.process.fault or at_crash:
            dump.bound_to_crash = deliberate.bound_to_crash(threads, current_step(self.process))
        else:
            deliberate.mark_lock_takers(threads)
        self._record.write(dump)


def _has_python(threads: list[ThreadDump]) -> bool:
    return any(thread.python for thread in threads)
