"""Waits for signals, follows the journals, and sees how each process ends."""

from __future__ import annotations

import os
import signal
import sys
import time

from ..model import layout
from ..model.facts import Facts
from ..model.signals import FAULTS, STOP_REQUESTS, signal_name
from ..model.structs import Struct
from ..runs.reading import Follower, read_info
from ..system import doorbell, processes, procfs
from . import memory, ptrace
from .evidence import Subject
from .launch import watched_signals
from .leftovers import record_leftovers
from .record import Record
from .relay import Relay, stop_requests
from .watch import Watch

TICK_SECONDS = 0.2
_STOPS_PER_TURN = 500
_WAIT_FLAGS = os.WNOHANG | (ptrace.WAIT_ALL if sys.platform == "linux" else 0)


class _Arrival(Struct):
    number: int
    sender: int = 0
    trapped_by: int | None = None
    """For SIGCHLD: the signal at which a traced thread, the sender, has stopped."""


class Supervisor:
    def __init__(self, child: int, run_folder: str, relay: Relay) -> None:
        self._child = child
        self._relay = relay
        self._birth = processes.birth(child)
        self._facts = Facts(read_info(run_folder))
        self._follower = Follower(run_folder, self._facts, skip=layout.SUPERVISOR)
        self._record = Record(run_folder, self._facts)
        self._watch = Watch(self._record)
        self._oom_kills = memory.oom_kills()
        self._journal_failed = False
        self._last_tick = time.monotonic()
        self._status: int | None = None

    def watch(self) -> int:
        """Returns the child's wait status."""
        watched = watched_signals()
        for number in (signal.SIGCHLD, doorbell.RING, doorbell.JOURNAL_FAILED):
            signal.signal(number, lambda *_: None)  # or some systems discard them while blocked
        # sigtimedwait would be simpler, but returns garbage after a long stop.
        signal.setitimer(signal.ITIMER_REAL, TICK_SECONDS, TICK_SECONDS)
        self._catch_up()
        self._reap()
        while self._status is None:
            self._handle(_next_signal(watched))
        signal.setitimer(signal.ITIMER_REAL, 0)
        late = {doorbell.JOURNAL_FAILED, *stop_requests()}
        while pending := signal.sigpending() & late:
            self._handle(_Arrival(signal.sigwait(pending)))
        return self._status

    def _handle(self, arrival: _Arrival) -> None:
        number = arrival.number
        if number == signal.SIGCHLD:
            self._note_trap(arrival)
            self._reap()
        elif number == doorbell.JOURNAL_FAILED:
            self._journal_failed = True
        elif number == doorbell.RING:
            self._catch_up()
            if self._facts.main.done is not None:
                from ..runs import closing  # noqa: F401 - loads while pytest exits, not after
        elif number == signal.SIGALRM and not arrival.sender:
            self._tick()
        elif number != signal.SIGPIPE or arrival.sender != os.getpid():
            if signal_name(number) in STOP_REQUESTS:
                self._record.write("signal", name=signal_name(number))
                self._catch_up()
                self._watch.on_stop_request()
            if self._status is None:
                self._relay.pass_on(number)

    def _catch_up(self) -> None:
        self._follower.catch_up()
        self._watch.refresh()

    def _tick(self) -> None:
        self._catch_up()
        self._note_oom_kills()
        # A long gap means that we were stopped, and so was pytest.
        now = time.monotonic()
        seconds, self._last_tick = min(now - self._last_tick, 2 * TICK_SECONDS), now
        self._watch.tick(seconds)

    def _subject_of(self, tid: int) -> Subject | None:
        return self._watch.subjects.get(int(procfs.status(tid, "Tgid") or 0))

    def _note_trap(self, arrival: _Arrival) -> None:
        """Holding a faulting thread lets the others run on, and one of them may exit first.

        waitpid then never shows the fault, but the SIGCHLD that announced it does.
        """
        number = arrival.trapped_by
        # ptrace announces its own stops, such as that for a new thread, as SIGTRAP.
        if number and number != signal.SIGTRAP and signal_name(number) in FAULTS:
            subject = self._subject_of(arrival.sender)
            if subject and subject.traced and not procfs.catches(subject.pid, number):
                name = subject.process.name
                self._record.write(
                    "fault", process=name, name=signal_name(number), os_id=arrival.sender
                )

    def _reap(self) -> None:
        """Also reaps the orphans that we adopted, as init would."""
        for _ in range(_STOPS_PER_TURN):
            try:
                pid, status = os.waitpid(-1, _WAIT_FLAGS)
            except ChildProcessError:
                return
            if not pid:
                return
            if os.WIFSTOPPED(status):
                self._on_traced_stop(pid, status)
            elif pid == self._relay.witness:
                self._relay.witness = None
            elif pid == self._child:
                self._status = status
                self._record_exit(layout.MAIN, status)
                return
            elif subject := self._watch.subjects.get(pid):
                self._record_exit(subject.process.name, status)
        os.kill(os.getpid(), signal.SIGCHLD)  # come back, once the timer has had its turn

    def _on_traced_stop(self, tid: int, status: int) -> None:
        number = ptrace.delivered_signal(status)
        name = signal_name(number) if number else None
        if number and name in (*FAULTS, *STOP_REQUESTS) and (subject := self._subject_of(tid)):
            self._follower.catch_up()
            if name in FAULTS and not procfs.catches(subject.pid, number):
                subject.take_crash(tid, status)
                return
            if name in STOP_REQUESTS and self._watch.on_stop_request(subject.pid, {tid: status}):
                return
        if number is None and (subject := self._subject_of(tid)):
            subject.suspended = ptrace.is_job_control(status)
        ptrace.resume(tid, status)

    def _record_exit(self, name: str, status: int) -> None:
        if os.WIFSIGNALED(status):
            self._record.write("exit", process=name, signal=signal_name(os.WTERMSIG(status)))
        else:
            self._record.write("exit", process=name, code=os.WEXITSTATUS(status))

    def _note_oom_kills(self) -> None:
        count = memory.oom_kills()
        if count > self._oom_kills:
            self._oom_kills = count
            self._record.write("oom-kill")

    def conclude(self) -> int | None:
        from ..runs.closing import close_run

        self._relay.close()
        self._catch_up()
        self._note_oom_kills()
        record_leftovers(self._record, self._birth, hurry=bool(self._facts.signals))
        return close_run(self._facts, self._record.folder, journal_failed=self._journal_failed)

    def abandon(self) -> int | None:
        """After a fault of ours, stop interfering. Returns the child's status if it has ended."""
        signal.setitimer(signal.ITIMER_REAL, 0)
        for subject in self._watch.subjects.values():
            if subject.traced:
                with ptrace.Frozen(subject.pid, {}):
                    pass
        return self._status


def _next_signal(watched: set[int]) -> _Arrival:
    if sys.platform == "darwin":
        return _Arrival(signal.sigwait(watched))
    info = signal.sigwaitinfo(watched)
    trapped = info.si_signo == signal.SIGCHLD and info.si_code == os.CLD_TRAPPED
    return _Arrival(info.si_signo, info.si_pid, info.si_status if trapped else None)
