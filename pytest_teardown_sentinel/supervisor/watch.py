"""Acts on the deadlines: says what a process waits for, and ends it when its time is up."""

from __future__ import annotations

import time

from . import deadlines
from .backend import Backend
from .dumps import in_debugger
from .subject import Record, Subject

#: CI runners follow SIGTERM with SIGKILL, so this is all the time that stacks may then take.
_HURRIED_SECONDS = 1.2


class Watch:
    def __init__(self, record: Record, backend: Backend) -> None:
        self._backend = backend
        self._record = record
        self._facts = record.facts
        self.subjects: dict[int, Subject] = {}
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
                self.subjects[start.pid] = Subject(process, inspector, self._record)
                self._clocks[start.pid] = deadlines.Clock(process)
            if process.exit:
                self.subjects[start.pid].bury()
            else:
                self.subjects[start.pid].answer()

    def _watched(self) -> list[tuple[Subject, deadlines.Clock]]:
        pairs = ((subject, self._clocks[pid]) for pid, subject in self.subjects.items())
        return [pair for pair in pairs if not pair[0].process.exit and not pair[0].process.hang]

    def tick(self, seconds: float) -> None:
        for subject, clock in self._watched():
            timed = clock.exiting or clock.in_step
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
                self._show(subject)

    def _note_if_stuck(self, subject: Subject, clock: deadlines.Clock) -> None:
        """A signal to the group takes a hang apart before we hear of it, so look beforehand."""
        waited = clock.stuck()
        hang = subject.as_hang(round(waited), ended=False) if waited else None
        if not self._backend.stop_is_pending():
            clock.stuck_at = hang

    def _end(self, subject: Subject, clock: deadlines.Clock, limit: float) -> None:
        hang = subject.as_hang(limit, ended=True)
        threads = subject.take_hang()
        if in_debugger(threads):
            clock.restart()
            return
        subject.record_hang(hang, threads)
        subject.kill()

    def _show(self, subject: Subject) -> None:
        from .notices import stuck_in_step

        threads = subject.look_inside()
        if not in_debugger(threads):
            stuck_in_step(self._facts, subject, threads, deadlines.SHOW_SECONDS)

    def on_stop_request(self, pid: int | None) -> None:
        """Take the stacks of that process, or of all, if stuck."""
        deadline = time.monotonic() + _HURRIED_SECONDS
        for subject, clock in self._watched():
            if clock.stuck_at and pid in (None, subject.pid):
                threads = subject.take_hang_at_signal(deadline)
                if not in_debugger(threads):
                    subject.record_hang(clock.stuck_at, threads)
