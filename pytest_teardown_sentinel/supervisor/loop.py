"""Waits for signals, follows the journals, and sees how each process ends."""

from __future__ import annotations

import os
import signal
import sys
from pathlib import Path

from ..model import layout
from ..model.facts import Facts
from ..model.signals import STOP_REQUESTS, signal_name
from ..runs import closing
from ..runs.reading import Follower, read_info
from ..system import doorbell, processes
from . import memory
from .launch import watched_signals
from .leftovers import record_leftovers
from .record import Record
from .relay import Relay

TICK_SECONDS = 0.2


class Supervisor:
    def __init__(self, child: int, run_folder: Path, relay: Relay) -> None:
        self._child = child
        self._relay = relay
        self._birth = processes.birth(child)
        self._facts = Facts(read_info(run_folder))
        self._follower = Follower(run_folder, self._facts, skip=layout.SUPERVISOR)
        self._record = Record(run_folder, self._facts)
        self._oom_kills = memory.oom_kills()
        self._journal_failed = False
        self._status: int | None = None

    def watch(self) -> int:
        """Returns the child's wait status."""
        watched = watched_signals()
        for number in (signal.SIGCHLD, doorbell.RING, doorbell.JOURNAL_FAILED):
            signal.signal(number, lambda *_: None)  # or some systems discard them while blocked
        # sigtimedwait would be simpler, but returns garbage after a long stop.
        signal.setitimer(signal.ITIMER_REAL, TICK_SECONDS, TICK_SECONDS)
        self._follower.catch_up()
        self._reap()
        while self._status is None:
            self._handle(*_next_signal(watched))
        signal.setitimer(signal.ITIMER_REAL, 0)
        while pending := signal.sigpending() & {doorbell.JOURNAL_FAILED, *_stop_requests()}:
            self._handle(signal.sigwait(pending), 0, 0, 0)
        return self._status

    def _handle(self, number: int, sender: int, code: int, detail: int) -> None:
        if number == signal.SIGCHLD:
            self._reap()
        elif number == doorbell.JOURNAL_FAILED:
            self._journal_failed = True
        elif number == doorbell.RING or (number == signal.SIGALRM and not sender):
            self._follower.catch_up()
            self._note_oom_kills()
        elif number != signal.SIGPIPE or sender != os.getpid():
            if signal_name(number) in STOP_REQUESTS:
                self._record.write("signal", name=signal_name(number))
            if self._status is None:
                self._relay.pass_on(number)

    def _reap(self) -> None:
        """Also reaps the orphans that we adopted, as init would."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            if pid == self._relay.witness:
                self._relay.witness = None
            elif pid == self._child:
                self._status = status
                self._record_exit(layout.MAIN, status)

    def _record_exit(self, name: str, status: int) -> None:
        if os.WIFSIGNALED(status):
            self._record.write("exit", process=name, signal=signal_name(os.WTERMSIG(status)))
        else:
            self._record.write("exit", process=name, code=os.WEXITSTATUS(status))

    def _note_oom_kills(self) -> None:
        """Only a kill counted just before a process died of SIGKILL is evidence about it."""
        count = memory.oom_kills()
        if count > self._oom_kills:
            self._oom_kills = count
            self._record.write("oom-kill")

    def conclude(self) -> int | None:
        self._relay.close()
        self._follower.catch_up()
        self._note_oom_kills()
        record_leftovers(self._record, self._birth, hurry=bool(self._facts.signals))
        return closing.close_run(
            self._facts, self._record.folder, journal_failed=self._journal_failed
        )

    def abandon(self) -> int | None:
        """Stop interfering. Returns the child's wait status if it has ended."""
        signal.setitimer(signal.ITIMER_REAL, 0)
        return self._status


def _stop_requests() -> set[int]:
    return {signal.Signals[name] for name in STOP_REQUESTS}


def _next_signal(watched: set[int]) -> tuple[int, int, int, int]:
    """Its number, sender, code and status, as far as the platform tells them."""
    if sys.platform == "darwin":
        return signal.sigwait(watched), 0, 0, 0
    info = signal.sigwaitinfo(watched)
    return info.si_signo, info.si_pid, info.si_code, info.si_status
