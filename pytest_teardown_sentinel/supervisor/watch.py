"""Acts on the deadlines: says what a process waits for, and ends it when its time is up."""

from __future__ import annotations

from collections.abc import Callable

from ..journal import events
from ..system import processes
from ..system.real import real
from ..system.stored_text import prose
from . import deadlines
from .backend import Backend
from .dumps import in_debugger
from .watched import Record, WatchedProcess

#: CI runners follow SIGTERM with SIGKILL, so this is all the time that stacks may then take.
_HURRIED_SECONDS = 1.2
#: How long a stuck process gets to say what it waits for, and pytest to stop at the deadline.
_INSIDE_SECONDS, _GOOD_ORDER_SECONDS = 0.4, 10.0
_MOST_CHILDREN, _CHILDREN_SECONDS = 6, 10.0


class Watch:
    def __init__(self, record: Record, backend: Backend, read_journals: Callable[[], None]) -> None:
        self._read_journals = read_journals
        self._elapsed = 0.0
        self._backend = backend
        self._record = record
        self._facts = record.facts
        self.subjects: dict[int, WatchedProcess] = {}
        self._clocks: dict[int, deadlines.Clock] = {}

    def refresh(self) -> None:
        """Take up new processes, answer those that wait for us, and bury those that have ended."""
        for process in list(self._facts.processes.values()):
            start = process.start
            if start is None or not start.local:
                continue
            if start.pid not in self.subjects:
                native = self._facts.info.settings.native_stacks != "off"
                inspector = self._backend.inspect(start.pid, native=native)
                self.subjects[start.pid] = WatchedProcess(process, inspector, self._record)
                self._clocks[start.pid] = deadlines.Clock(process)
            if process.exit:
                self.subjects[start.pid].bury()
            else:
                self.subjects[start.pid].attend()
                if process.overdue:
                    self._on_plugins_timeout(self.subjects[start.pid], process.overdue.seconds)
                self.subjects[start.pid].answer()

    def _on_plugins_timeout(self, subject: WatchedProcess, seconds: float) -> None:
        subject.process.overdue = None
        hang = subject.as_hang(seconds, ended=False)
        hang.by_plugin = True
        subject.record_hang(hang, subject.take_hang())

    def _watched(self) -> list[tuple[WatchedProcess, deadlines.Clock]]:
        pairs = ((subject, self._clocks[pid]) for pid, subject in self.subjects.items())
        return [pair for pair in pairs if not pair[0].process.exit and not pair[0].process.hang]

    def tick(self, seconds: float) -> None:
        self._keep_deadline(seconds)
        for subject, clock in self._watched():
            timed = clock.is_running()
            if timed and subject.is_paused():
                clock.restart()
            else:
                clock.advance(self._facts, seconds)
            self._note_if_stuck(subject, clock)
            if not timed or not subject.inspector.is_alive():
                continue
            if limit := clock.overdue(self._facts):
                self._end(subject, clock, limit)
            elif clock.is_slow_to_exit(self._facts) and not clock.noticed:
                from .notices import waiting_for_exit

                clock.noticed = True
                waiting_for_exit(self._facts, subject)
            elif clock.in_step >= deadlines.SHOW_SECONDS and not clock.shown:
                clock.shown = True
                self._show(subject, deadlines.SHOW_SECONDS, "teardown")
            elif 0 < self._facts.info.settings.slow_after <= clock.in_test and not clock.remarked:
                clock.remarked = True
                self._show(subject, self._facts.info.settings.slow_after, "test")

    def _keep_deadline(self, seconds: float) -> None:
        limit, living = self._facts.info.settings.deadline, list(self.subjects.values())
        if not limit or (self._facts.main.done and self._facts.info.supervision == "beside"):
            return
        if any(one.is_paused() for one in living if not one.process.exit):
            return
        self._elapsed = max(self._elapsed + seconds, self._record.now() * (not self._elapsed))
        if self._elapsed >= limit and not self._facts.deadline:
            self._record.write(events.Deadline(limit))
            self.on_stop_request(None, stuck_or_not=True)
            self._backend.interrupt()
        elif self._elapsed >= limit + _GOOD_ORDER_SECONDS:
            for subject in living:
                subject.kill()

    def _note_if_stuck(self, subject: WatchedProcess, clock: deadlines.Clock) -> None:
        """A signal to the group takes a hang apart before we hear of it, so look beforehand."""
        waited = clock.stuck()
        hang = subject.as_hang(round(waited), ended=False) if waited else None
        if hang and hang.mid_run and (known := clock.stuck_at) and round(clock.in_test) % 30:
            hang.spinning, hang.waits_for, hang.holder = (
                known.spinning,
                known.waits_for,
                known.holder,
            )
        elif hang and hang.mid_run:
            subject.add_wait(hang)
        if not self._backend.stop_is_pending():
            clock.stuck_at = hang

    def _end(self, subject: WatchedProcess, clock: deadlines.Clock, limit: float) -> None:
        hang = subject.as_hang(limit, ended=True)
        if hang.mid_run:
            subject.add_wait(hang)
        threads = subject.take_hang()
        if in_debugger(threads):
            clock.restart()
            return
        subject.record_hang(hang, threads)
        if subject.process.done is None:
            self._look_further(subject, real.clock() + _CHILDREN_SECONDS)
        subject.kill()

    def _look_further(self, subject: WatchedProcess, deadline: float) -> None:
        """At its tasks and its lock, and at its children."""
        process, native = subject.process, self._facts.info.settings.native_stacks != "off"
        children = [one.pid for one in processes.descendants(subject.pid)]
        for pid in [pid for pid in children if pid not in self.subjects][:_MOST_CHILDREN]:
            if real.clock() < deadline:
                inspector = self._backend.inspect(pid, native=native)
                command, wait = prose(processes.command_line(pid), 300), inspector.wait()
                doing = "" if wait.spinning else wait.waits_for
                threads = inspector.native_stacks(deadline)
                self._record.write(events.ChildDump(process.name, pid, command, doing, threads))
        patience, process.inside = real.clock() + _INSIDE_SECONDS, None
        if subject.inspector.ask_inside():
            while process.inside is None and real.clock() < patience:
                real.sleep(0.01)
                self._read_journals()

    def _show(self, subject: WatchedProcess, seconds: float, kind: str) -> None:
        from .notices import stuck_in_step

        if self._facts.info.role == "silent":
            return
        threads = subject.look_inside()
        if not in_debugger(threads):
            stuck_in_step(self._facts, subject, threads, seconds, kind)

    def end_stuck_workers(self) -> None:
        """Once their controller has been stopped, they would only hold the output open."""
        for subject in self.subjects.values():
            if subject.process.hang and not subject.process.exit:
                subject.kill()

    def on_stop_request(self, pid: int | None, *, stuck_or_not: bool = False) -> None:
        """Take the stacks of that process, or of all, if stuck."""
        deadline = real.clock() + _HURRIED_SECONDS
        for subject, clock in self._watched():
            hang = clock.stuck_at
            busy = subject.process.running or clock.is_slow_to_exit(self._facts)
            if stuck_or_not and not hang and busy:
                hang = subject.as_hang(round(max(clock.in_test, clock.exiting)), ended=False)
            if hang and pid in (None, subject.pid) and not subject.process.debugging:
                threads = subject.take_hang_at_signal(deadline)
                if not in_debugger(threads):
                    subject.record_hang(hang, threads)
                    if hang.mid_run and pid is None:
                        self._look_further(subject, deadline)
                        subject.answer()
