"""What the back ends of all POSIX systems share: signals, and the end of our own child.

Every signal that we watch is blocked from the start, and is taken with `sigwait`, one at a time.
So no handler interrupts the supervisor, and a signal that comes while it is busy waits its turn.
"""

from __future__ import annotations

import sys

assert sys.platform != "win32"

import abc
import contextlib
import os
import resource
import signal
from collections.abc import Iterator
from typing import TYPE_CHECKING, NoReturn

from ..journal import doorbell
from ..journal.facts import Facts
from ..model.signals import signal_name, stop_requests, watched_signals
from ..model.statuses import code_and_signal
from ..model.structs import Struct
from ..system import processes
from .backend import (
    TICK_SECONDS,
    Happening,
    Inspector,
    JournalFailed,
    ProcessEnded,
    Ring,
    StopRequest,
    Tick,
)
from .relay import SignalRelay

if TYPE_CHECKING:
    import psutil

#: A traced process can stop as fast as we resume it, and must not keep the clock from ticking.
_MAX_WAITS_PER_TURN = 500
#: A shell reports a death by signal N as this plus N.
_SHELL_SIGNAL_BASE = 128


class ReceivedSignal(Struct):
    """A signal that the supervisor has taken."""

    number: int
    sender: int = 0
    """The sender's pid. 0 if the kernel sent it, or if the system does not say."""
    trapped_by: int | None = None
    """For a SIGCHLD from a traced thread: the signal at which that thread has stopped."""


class PosixBackend(abc.ABC):
    """The base of a POSIX `Backend`. Beside a host, which is not our child, it has no `relay`."""

    def __init__(self, child: int, relay: SignalRelay | None) -> None:
        self.child = child
        self._relay = relay
        self._child_birth = processes.birth(child)
        self._child_has_ended = False
        self._child_status = 0
        """Its wait status, once it has ended."""

    def happenings(self) -> Iterator[Happening]:
        """Yield what each signal means until the child has ended."""
        watched = watched_signals()
        # Without a handler, some systems discard these even while they are blocked.
        for number in (signal.SIGCHLD, doorbell.RING, doorbell.JOURNAL_FAILED):
            signal.signal(number, lambda *_: None)
        # sigtimedwait would be simpler than a timer, but returns garbage after a long stop.
        signal.setitimer(signal.ITIMER_REAL, TICK_SECONDS, TICK_SECONDS)

        # The child may have rung, or even ended, before we were ready.
        yield Ring()
        yield from self._reap_children()
        while not self._child_has_ended:
            received = self._wait_for_signal(watched)
            yield from self._handle_signal(received)
            if received.number == signal.SIGALRM and not self._child_has_ended:
                yield from self._handle_signal_behind_timer(watched)

        signal.setitimer(signal.ITIMER_REAL, 0)
        # These change the verdict even if they are taken after the child's end.
        still_relevant = {doorbell.JOURNAL_FAILED, *stop_requests()}
        while pending := signal.sigpending() & still_relevant:
            yield from self._handle_signal(ReceivedSignal(signal.sigwait(pending)))
        if self._relay:
            self._relay.close()

    @abc.abstractmethod
    def inspect(self, pid: int, *, native: bool) -> Inspector:
        """Return an inspector for the child or one of its descendants."""

    @abc.abstractmethod
    def leftovers(self, facts: Facts) -> list[psutil.Process]:
        """Return the descendants that have outlived the child."""

    def interrupt(self) -> None:
        """Send SIGINT to the child alone."""
        doorbell.send(self.child, doorbell.INTERRUPT)

    def stop_is_pending(self) -> bool:
        """Return True if a signal that asks us to stop is waiting to be taken."""
        return bool(signal.sigpending() & stop_requests())

    def oom_kills(self) -> int:
        """Return 0, since POSIX has no count of processes that were killed for memory."""
        return 0

    def abandon(self) -> None:
        """Do nothing more but pass on requests to stop, until our child has ended."""
        signal.setitimer(signal.ITIMER_REAL, 0)
        if self._relay is None:
            return
        if not self._child_has_ended:
            self._child_status = self._relay.wait_for_child()
        self._relay.close()

    def exit(self, code: int | None) -> NoReturn:
        """Exit with this status or the child's. If that stands for its signal, die of the same."""
        status = self._child_status if self._relay else 0
        if os.WIFSIGNALED(status):
            number = os.WTERMSIG(status)
            shell_code = _SHELL_SIGNAL_BASE + number
            if code in (None, shell_code):
                _die_of_signal(number)
                code = shell_code  # we are PID 1, which is immune to its own signals
        if code is None:
            code = os.WEXITSTATUS(status)
        os._exit(code)

    def _handle_signal(self, received: ReceivedSignal) -> Iterator[Happening]:
        """Yield what one signal means, and pass it on if it is meant for the child."""
        number = received.number
        if number == signal.SIGCHLD:
            yield from self._reap_children()
        elif number == doorbell.JOURNAL_FAILED:
            yield JournalFailed()
        elif number == doorbell.RING:
            yield Ring()
        elif number == signal.SIGALRM and not received.sender:
            yield self._on_timer()
        elif number == signal.SIGPIPE and received.sender == os.getpid():
            return  # we have written to a closed pipe ourselves
        else:
            if number in stop_requests():
                sender = self._command_of_descendant(received.sender)
                yield StopRequest(signal_name(number), sender=sender)
            if self._relay and not self._child_has_ended:
                self._relay.pass_on(number)

    def _handle_signal_behind_timer(self, watched: set[int]) -> Iterator[Happening]:
        """Handle one pending signal that is not the timer's, if there is any.

        The system hands out the lowest number first, and SIGALRM's is below those of SIGTERM and
        SIGCHLD. So while each tick lasts until the next is due, those would never have a turn.
        """
        # Ctrl-Z discards a pending SIGCONT, so a wait for that one might not end.
        others = watched - {signal.SIGALRM, signal.SIGCONT}
        if signal.sigpending() & others:
            yield from self._handle_signal(self._wait_for_signal(others))

    def _on_timer(self) -> Happening:
        """Return a tick, or the end of a host, which no SIGCHLD announces."""
        if self._relay or self._host_is_alive():
            return Tick()
        self._child_has_ended = True
        status = self._host_status()
        if status is None:
            return ProcessEnded(self.child, code=None, signal=None)
        return _ending(self.child, status)

    def _host_is_alive(self) -> bool:
        snapshot = processes.look(self.child)
        return snapshot is not None and snapshot.birth == self._child_birth

    def _reap_children(self) -> Iterator[Happening]:
        """Yield the stops and ends of our children and tracees, and reap adopted orphans."""
        for _ in range(_MAX_WAITS_PER_TURN):
            try:
                pid, status = self._poll_children()
            except ChildProcessError:
                return
            if not pid:
                return
            if os.WIFSTOPPED(status):
                yield from self._on_traced_stop(pid, status)
            elif self._relay and pid == self._relay.witness:
                self._relay.forget_witness()
            elif pid == self.child:
                self._child_has_ended = True
                self._child_status = status
                yield _ending(pid, status)
                return
            else:
                yield _ending(pid, status)
        os.kill(os.getpid(), signal.SIGCHLD)  # come back, once the timer has had its turn

    # A system that can do more overrides these.

    def _wait_for_signal(self, watched: set[int]) -> ReceivedSignal:
        return ReceivedSignal(signal.sigwait(watched))

    def _poll_children(self) -> tuple[int, int]:
        """Return the pid and wait status of a child that has news. The pid is 0 if none has."""
        return os.waitpid(-1, os.WNOHANG)

    def _on_traced_stop(self, thread_id: int, status: int) -> Iterator[Happening]:
        """Yield what it means that a traced thread has stopped, and resume it."""
        yield from ()

    def _host_status(self) -> int | None:
        """Return the wait status of a host that has ended, if others than its parent can get it."""
        return None

    def _command_of_descendant(self, pid: int) -> str | None:
        """Return a process's command line, if it is known to be one of the run's own."""
        return None


def _ending(pid: int, wait_status: int) -> ProcessEnded:
    code, name = code_and_signal(os.waitstatus_to_exitcode(wait_status))
    return ProcessEnded(pid, code=code, signal=name)


def _die_of_signal(number: int) -> None:
    """End this process by a signal, without writing a core file over the child's."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(OSError):  # SIGKILL has no handler to reset
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
