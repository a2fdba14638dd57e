"""The back end for what POSIX alone gives: signals, and the end of our own child."""

from __future__ import annotations

import contextlib
import os
import resource
import signal
from collections.abc import Iterator
from typing import NoReturn

from ..journal import doorbell
from ..model.signals import signal_name, stop_requests, watched_signals
from ..model.structs import Struct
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
    """It starts with every watched signal blocked, and takes them one at a time."""

    _wait_flags = os.WNOHANG

    def __init__(self, child: int, relay: Relay) -> None:
        self.child = child
        self._relay = relay
        self._status: int | None = None

    def happenings(self) -> Iterator[Happening]:
        watched = watched_signals()
        for number in (signal.SIGCHLD, doorbell.RING, doorbell.JOURNAL_FAILED):
            signal.signal(number, lambda *_: None)  # or some systems discard them while blocked
        # sigtimedwait would be simpler, but returns garbage after a long stop.
        signal.setitimer(signal.ITIMER_REAL, TICK_SECONDS, TICK_SECONDS)
        yield Ring()
        yield from self._reap()
        while self._status is None:
            yield from self._handle(self._next_signal(watched))
        signal.setitimer(signal.ITIMER_REAL, 0)
        late = {doorbell.JOURNAL_FAILED, *stop_requests()}
        while pending := signal.sigpending() & late:
            yield from self._handle(Arrival(signal.sigwait(pending)))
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
            yield Tick()
        elif number != signal.SIGPIPE or arrival.sender != os.getpid():
            if number in stop_requests():
                yield StopRequest(signal_name(number), sender=self._own_command(arrival.sender))
            if self._status is None:
                self._relay.pass_on(number)

    def _reap(self) -> Iterator[Happening]:
        """Also reaps the orphans that we adopted, as init would."""
        for _ in range(_STOPS_PER_TURN):
            try:
                pid, status = os.waitpid(-1, self._wait_flags)
            except ChildProcessError:
                return
            if not pid:
                return
            if os.WIFSTOPPED(status):
                yield from self._on_traced_stop(pid, status)
            elif pid == self._relay.witness:
                self._relay.witness = None
            else:
                self._status = status if pid == self.child else None
                code = os.waitstatus_to_exitcode(status)
                yield Ended(pid, None, signal_name(-code)) if code < 0 else Ended(pid, code, None)
                if pid == self.child:
                    return
        os.kill(os.getpid(), signal.SIGCHLD)  # come back, once the timer has had its turn

    def _own_command(self, pid: int) -> str | None:
        return None

    def interrupt(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.child, signal.SIGINT)

    def _on_traced_stop(self, tid: int, status: int) -> Iterator[Happening]:
        yield from ()

    def inspect(self, pid: int, *, native: bool) -> Inspector:
        return Inspector(pid, native=native)

    def stop_is_pending(self) -> bool:
        return bool(signal.sigpending() & stop_requests())

    def oom_kills(self) -> int:
        return 0

    def has_orphans(self) -> bool:
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return False
        return True

    def abandon(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        if self._status is None:
            self._status = self._relay.wait()
        self._relay.close()

    def exit(self, code: int | None) -> NoReturn:
        """A fatal signal is passed on as that signal."""
        status = self._status or 0
        if os.WIFSIGNALED(status) and code in (None, 128 + os.WTERMSIG(status)):
            number = os.WTERMSIG(status)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # keep the child's core file
            with contextlib.suppress(OSError):
                signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
            code = 128 + number  # as PID 1, we are immune to our own signals
        os._exit(os.WEXITSTATUS(status) if code is None else code)
