"""Waits on events and on the child's handle, in one thread."""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import contextlib
import os
from collections.abc import Iterator
from typing import Any, NoReturn

from ...journal import doorbell
from ...journal.events import ThreadDump
from ...journal.facts import Facts
from ...model.statuses import code_and_signal
from ...system import processes, win32
from ...system.real import real
from .. import backend as seen
from ..dumps import parse_helper
from ..helpers import output_of, python_command
from .debugger import SUPPORTED, Debugger
from .job import Job

#: Windows starts one for each new console, and ends it with its last user.
_CONSOLE_HOST = "conhost.exe"
_ENDED_BY_US = 70


class Debuggee(seen.Inspector):
    def __init__(self, pid: int, debugger: Debugger, *, native: bool) -> None:
        self.pid = pid  # the base class would look up its birth, which a handle makes needless
        self.obstacle = None if native and SUPPORTED else "unsupported" if native else "off"
        self._handle = win32.open_process(pid, win32.TERMINATE)
        self._debugger = debugger

    def is_alive(self) -> bool:
        return self._handle is not None and win32.exit_code(self._handle) is None

    def is_paused(self) -> bool:
        return False

    def thread_ids(self) -> list[int]:
        import psutil

        with contextlib.suppress(psutil.Error):
            return [thread.id for thread in psutil.Process(self.pid).threads()]
        return []

    def catch_faults(self) -> None:
        if not self.obstacle and self.pid not in self._debugger.attached:
            self._debugger.attach(self.pid)

    def native_stacks(self, deadline: float, wanted: int | None = None) -> list[ThreadDump]:
        if self.obstacle:
            return []
        self._debugger.detach(self.pid)
        return parse_helper(
            output_of(python_command("windows.dbghelp", "main", self.pid), deadline)
        )

    def force_dump(self) -> bool:
        self._debugger.detach(self.pid)
        asked = not self.obstacle and self._debugger.attach(self.pid, dump=True)
        self._debugger.detach(self.pid)
        return asked

    def may_be_dumping(self) -> bool:
        if self._debugger.attached:
            self._debugger.pump(0)
        return False

    def kill(self) -> None:
        self._debugger.detach(self.pid)
        family = processes.descendants(self.pid)
        win32.terminate(self._handle, _ENDED_BY_US)
        processes.end(family, gently=False)


class Windows:
    """Beside a host it has no `job`. The console sends Ctrl-C to all, so nothing is passed on."""

    def __init__(self, child: int, job: Job | None, stop_requests: list[str]) -> None:
        self.child = child
        self._job = job
        self._stop_requests = stop_requests
        self._handle = win32.open_process(child) or 0
        self._ring = win32.own_event(doorbell.RING)
        self._journal_failed = win32.own_event(doorbell.JOURNAL_FAILED)
        self._debugger = Debugger()

    def happenings(self) -> Iterator[seen.Happening]:
        yield seen.Ring()
        handles, debugger = [self._journal_failed, self._ring, self._handle], self._debugger
        woken, tick = None, real.clock() + seen.TICK_SECONDS
        while self._handle and woken != self._handle:
            if debugger.attached:
                debugger.pump(0.005)
            woken = win32.wait_for_any(handles, (tick - real.clock()) * (not debugger.attached))
            while self._stop_requests:
                yield seen.StopRequest(self._stop_requests.pop())
            for pid, (thread, code) in list(debugger.held.items()):
                yield seen.Faulted(
                    pid, code_and_signal(code)[1] or f"NTSTATUS 0x{code:08X}", thread, True
                )
                debugger.let_die(pid)
            if woken in handles[:2]:
                yield seen.Ring() if woken == self._ring else seen.JournalFailed()
            if real.clock() >= tick:
                tick = real.clock() + seen.TICK_SECONDS
                yield seen.Tick()
        self._let_go()
        yield seen.Ended(self.child, *code_and_signal(self._code()))

    def _code(self) -> int:
        return win32.exit_code(self._handle) or 0

    def _let_go(self) -> None:
        for pid in list(self._debugger.held):
            self._debugger.let_die(pid)
        for pid in list(self._debugger.attached):
            self._debugger.detach(pid)

    def inspect(self, pid: int, *, native: bool) -> Debuggee:
        return Debuggee(pid, self._debugger, native=native)

    def interrupt(self) -> None:
        doorbell.send(self.child, doorbell.INTERRUPT)

    def stop_is_pending(self) -> bool:
        return bool(self._stop_requests)

    def oom_kills(self) -> int:
        return 0

    def leftovers(self, facts: Facts) -> list[Any]:
        found = []
        for pid in self._job.pids() if self._job else ():
            if not processes.is_gone(pid) and _CONSOLE_HOST not in processes.command_line(pid):
                import psutil

                with contextlib.suppress(psutil.Error):
                    found.append(psutil.Process(pid))
        return found

    def abandon(self) -> None:
        self._let_go()
        while self._job and not win32.wait_for_any([self._handle], seen.TICK_SECONDS):
            pass

    def exit(self, code: int | None) -> NoReturn:
        if self._job:
            self._job.release()
        os._exit(processes.exit_argument(self._code() if code is None else code))
