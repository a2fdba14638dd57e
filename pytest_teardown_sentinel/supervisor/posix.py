"""The back end for what POSIX alone gives: signals, and the end of our own child."""

from __future__ import annotations

import sys

assert sys.platform != "win32"

import contextlib
import os
import resource
import signal
from collections.abc import Iterator
from typing import Any, NoReturn

from ..journal import doorbell
from ..journal.facts import Facts
from ..model import layout
from ..model.signals import signal_name, stop_requests, watched_signals
from ..model.statuses import code_and_signal
from ..model.structs import Struct
from ..system import processes
from .backend import (
    TICK_SECONDS,
    Ended,
    Happening,
    Inspector,
    JournalFailed,
    Ring,
    StopRequest,
    Tick,
)
from .relay import Relay

_STOPS_PER_TURN = 500


class Arrival(Struct):
    number: int
    sender: int = 0
    trapped_by: int | None = None
    """For SIGCHLD: the signal at which a traced thread, the sender, has stopped."""


class Posix:
    """It starts with every watched signal blocked, and takes them one at a time.

    Beside a host it has no `relay`.
    """

    def __init__(self, child: int, relay: Relay | None) -> None:
        self.child = child
        self._birth = processes.birth(child)
        self._relay = relay
        self._ended = False
        self._status: int | None = None

    def happenings(self) -> Iterator[Happening]:
        watched = watched_signals()
        for number in (signal.SIGCHLD, doorbell.RING, doorbell.JOURNAL_FAILED):
            signal.signal(number, lambda *_: None)  # or some systems discard them while blocked
        # sigtimedwait would be simpler, but returns garbage after a long stop.
        signal.setitimer(signal.ITIMER_REAL, TICK_SECONDS, TICK_SECONDS)
        yield Ring()
        yield from self._reap()
        while not self._ended:
            yield from self._handle(self._next_signal(watched))
        signal.setitimer(signal.ITIMER_REAL, 0)
        late = {doorbell.JOURNAL_FAILED, *stop_requests()}
        while pending := signal.sigpending() & late:
            yield from self._handle(Arrival(signal.sigwait(pending)))
        if self._relay:
            self._relay.close()

    def _next_signal(self, watched: set[int]) -> Arrival:
        return Arrival(signal.sigwait(watched))

    def _handle(self, arrival: Arrival) -> Iterator[Happening]:
        number = arrival.number
        if number == signal.SIGCHLD:
            yield from self._reap()
        elif number == doorbell.JOURNAL_FAILED:
            yield JournalFailed()
        elif number == doorbell.RING:
            yield Ring()
        elif number == signal.SIGALRM and not arrival.sender:
            yield Tick() if self._relay or not self._host_has_ended() else self._host_end()
        elif number != signal.SIGPIPE or arrival.sender != os.getpid():
            if number in stop_requests():
                yield StopRequest(signal_name(number), sender=self._own_command(arrival.sender))
            if self._relay and not self._ended:
                self._relay.pass_on(number)

    def _host_has_ended(self) -> bool:
        snapshot = processes.look(self.child)
        return snapshot is None or snapshot.birth != self._birth

    def _host_status(self) -> int | None:
        """Its wait status, where the system gives that to others than the parent."""
        return None

    def _host_end(self) -> Ended:
        self._ended, status = True, self._host_status()
        return Ended(self.child, None, None) if status is None else _end_of(self.child, status)

    def _wait_for_any(self) -> tuple[int, int]:
        return os.waitpid(-1, os.WNOHANG)

    def _reap(self) -> Iterator[Happening]:
        """Also reaps the orphans that we adopted, as init would."""
        for _ in range(_STOPS_PER_TURN):
            try:
                pid, status = self._wait_for_any()
            except ChildProcessError:
                return
            if not pid:
                return
            if os.WIFSTOPPED(status):
                yield from self._on_traced_stop(pid, status)
            elif self._relay and pid == self._relay.witness:
                self._relay.witness = None
            elif pid == self.child:
                self._ended, self._status = True, status
                yield _end_of(pid, status)
                return
            else:
                yield _end_of(pid, status)
        os.kill(os.getpid(), signal.SIGCHLD)  # come back, once the timer has had its turn

    def _own_command(self, pid: int) -> str | None:
        return None

    def interrupt(self) -> None:
        doorbell.send(self.child, doorbell.INTERRUPT)

    def _on_traced_stop(self, tid: int, status: int) -> Iterator[Happening]:
        yield from ()

    def inspect(self, pid: int, *, native: bool) -> Inspector:
        return Inspector(pid, native=native)

    def stop_is_pending(self) -> bool:
        return bool(signal.sigpending() & stop_requests())

    def oom_kills(self) -> int:
        return 0

    def leftovers(self, facts: Facts) -> list[Any]:
        """Orphans go to init, so we know ours from the journal, or by what they have inherited."""
        import psutil

        folder = os.path.join(facts.info.folder, layout.RUNS, facts.info.run_id)
        survivors = (one for p in facts.processes.values() for one in p.survivors.values())
        known = {(one.os_id, one.birth) for one in survivors if one.kind == "process"}
        found: dict[int, Any] = {}
        for pid in psutil.pids() if self._relay else ():
            if (snapshot := processes.look(pid)) and snapshot.birth >= facts.info.started - 2:
                marked = processes.variable(pid, layout.OUTER_VARIABLE) == folder
                if marked or (pid, snapshot.birth) in known:
                    found |= {one.pid: one for one in processes.with_family(pid, snapshot.birth)}
        return list(found.values())

    def abandon(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        if self._relay:
            self._status = self._status if self._ended else self._relay.wait()
            self._relay.close()

    def exit(self, code: int | None) -> NoReturn:
        """A fatal signal is passed on as that signal."""
        status = (self._relay and self._status) or 0
        if os.WIFSIGNALED(status) and code in (None, 128 + os.WTERMSIG(status)):
            number = os.WTERMSIG(status)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # keep the child's core file
            with contextlib.suppress(OSError):
                signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
            code = 128 + number  # as PID 1, we are immune to our own signals
        os._exit(os.WEXITSTATUS(status) if code is None else code)


def _end_of(pid: int, status: int) -> Ended:
    return Ended(pid, *code_and_signal(os.waitstatus_to_exitcode(status)))
