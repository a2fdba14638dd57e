"""Watches processes on Windows, by waiting on the child's handle and on two named events."""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import contextlib
import os
from collections.abc import Iterator
from typing import NoReturn

import psutil

from ...journal import doorbell
from ...journal.facts import Facts
from ...model.statuses import code_and_signal
from ...system import processes, win32
from ...system.real import real
from ..backend import (
    TICK_SECONDS,
    Faulted,
    Happening,
    JournalFailed,
    ProcessEnded,
    Ring,
    StopRequest,
    Tick,
)
from .debugger import WindowsDebugger
from .inspector import WindowsInspector
from .job import JobObject

#: Windows starts one for each new console, and ends it with its last user.
_CONSOLE_HOST = "conhost.exe"
_DEBUG_EVENT_SECONDS = 0.005


class WindowsBackend:
    """The `Backend` for Windows. Beside a host it has no `job`.

    The console sends Ctrl-C to all of its processes, so nothing has to be passed on. The caller's
    signal handlers append each such signal's name to `stop_requests`.
    """

    def __init__(self, child: int, job: JobObject | None, stop_requests: list[str]) -> None:
        self.child = child
        self._job = job
        self._stop_requests = stop_requests
        self._child_handle = win32.open_process(child) or 0
        """0 if the child had gone before we could open it."""
        self._ring_event = win32.own_event(doorbell.RING)
        self._journal_failed_event = win32.own_event(doorbell.JOURNAL_FAILED)
        self._debugger = WindowsDebugger()

    def happenings(self) -> Iterator[Happening]:
        """Yield what happens until the child has ended."""
        yield Ring()  # the child may have rung before we were ready
        if self._child_handle:
            yield from self._happenings_while_child_runs()
        self._stop_debugging()
        code, signal = code_and_signal(self._child_exit_code())
        yield ProcessEnded(self.child, code=code, signal=signal)

    def inspect(self, pid: int, *, native: bool) -> WindowsInspector:
        """Return an inspector for the child or one of its descendants."""
        return WindowsInspector(pid, self._debugger, native=native)

    def interrupt(self) -> None:
        """Ask the probe in the child to raise KeyboardInterrupt."""
        doorbell.send(self.child, doorbell.INTERRUPT)

    def stop_is_pending(self) -> bool:
        """Return True if a Ctrl-C has not been yielded yet."""
        return bool(self._stop_requests)

    def oom_kills(self) -> int:
        """Return 0, since Windows kills no process for memory."""
        return 0

    def leftovers(self, facts: Facts) -> list[psutil.Process]:
        """Return the processes that are still in the child's job, or none beside a host."""
        if self._job is None:
            return []
        leftovers = []
        for pid in self._job.pids():
            if processes.is_gone(pid) or _CONSOLE_HOST in processes.command_line(pid):
                continue
            with contextlib.suppress(psutil.Error):
                leftovers.append(psutil.Process(pid))
        return leftovers

    def abandon(self) -> None:
        """Stop debugging, and wait for the child unless it is a host."""
        self._stop_debugging()
        if self._job is None:
            return
        while not win32.wait_for_any([self._child_handle], TICK_SECONDS):
            pass

    def exit(self, code: int | None) -> NoReturn:
        """Exit with this status or the child's, and let its descendants live on."""
        if self._job:
            self._job.release()
        if code is None:
            code = self._child_exit_code()
        os._exit(processes.exit_argument(code))

    def _happenings_while_child_runs(self) -> Iterator[Happening]:
        """Wait again and again, and yield whatever has become due after each wait."""
        next_tick = real.clock() + TICK_SECONDS
        signalled = None
        while signalled != self._child_handle:
            signalled = self._wait(until=next_tick)
            while self._stop_requests:
                yield StopRequest(self._stop_requests.pop())
            yield from self._held_faults()
            if signalled == self._ring_event:
                yield Ring()
            elif signalled == self._journal_failed_event:
                yield JournalFailed()
            if real.clock() >= next_tick:
                next_tick = real.clock() + TICK_SECONDS
                yield Tick()

    def _wait(self, until: float) -> int | None:
        """Wait for one of our events or for the child's end, and return that handle or None.

        Debug events cannot be awaited together with handles. So while we debug a process, we wait
        briefly for those, and only glance at the handles.
        """
        if self._debugger.attached:
            self._debugger.handle_events(_DEBUG_EVENT_SECONDS)
        # One of those events may have been the end of the last process that we debugged.
        seconds = 0.0 if self._debugger.attached else until - real.clock()
        # Of several, the first is returned. The child is last, so that its news is not lost.
        handles = [self._journal_failed_event, self._ring_event, self._child_handle]
        return win32.wait_for_any(handles, seconds)

    def _held_faults(self) -> Iterator[Faulted]:
        """Yield the fault of each process that the debugger holds, and then let it die."""
        for pid, exception in list(self._debugger.held.items()):
            _, name = code_and_signal(exception.code)
            name = name or f"NTSTATUS 0x{exception.code:08X}"
            yield Faulted(pid, name, exception.thread_id, held=True)
            self._debugger.let_die(pid)

    def _child_exit_code(self) -> int:
        return win32.exit_code(self._child_handle) or 0

    def _stop_debugging(self) -> None:
        for pid in list(self._debugger.held):
            self._debugger.let_die(pid)
        for pid in list(self._debugger.attached):
            self._debugger.detach(pid)
