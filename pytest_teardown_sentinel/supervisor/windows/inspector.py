"""Looks into one process on Windows, through its handle and as its debugger."""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import psutil

from ...journal.events import ThreadDump
from ...system import processes, win32
from ..backend import Inspector, MainThreadActivity
from ..cpu_use import activity_from_cpu_use
from ..dumps import parse_helper_output
from ..helpers import output_of, python_command
from .debugger import IS_SUPPORTED, WindowsDebugger

#: The exit code of a process that we end, since Windows has no death by signal.
_KILLED_EXIT_CODE = 70


class WindowsInspector(Inspector):
    """The `Inspector` for Windows."""

    def __init__(self, pid: int, debugger: WindowsDebugger, *, native: bool) -> None:
        # The base class would look up when the process started, to notice a reused pid. While we
        # hold a handle, the pid cannot be reused.
        self.pid = pid
        self.obstacle = None
        if not native:
            self.obstacle = "off"
        elif not IS_SUPPORTED:
            self.obstacle = "unsupported"
        self._handle = win32.open_process(pid, win32.TERMINATE)
        self._debugger = debugger

    def is_alive(self) -> bool:
        """Return True if the process has no exit code yet."""
        return self._handle is not None and win32.exit_code(self._handle) is None

    def is_paused(self) -> bool:
        """Return False, since Windows has no job control."""
        return False

    def thread_ids(self) -> list[int]:
        """Return the ids of the threads that psutil lists."""
        try:
            return [thread.id for thread in psutil.Process(self.pid).threads()]
        except psutil.Error:
            return []

    def activity(self) -> MainThreadActivity:
        """Return whether the process is using the CPU."""
        return activity_from_cpu_use(self.pid)

    def kill(self) -> None:
        """Terminate the process, and then the descendants that it had."""
        self._debugger.detach(self.pid)
        descendants = processes.descendants(self.pid)
        win32.terminate(self._handle, _KILLED_EXIT_CODE)
        processes.end(descendants, gently=False)

    def catch_faults(self) -> None:
        """Attach as the process's debugger."""
        if not self.obstacle and self.pid not in self._debugger.attached:
            self._debugger.attach(self.pid)

    def native_stacks(
        self, deadline: float, faulting_thread: int | None = None
    ) -> list[ThreadDump]:
        """Return the stacks that dbghelp reads. A process that is held at a fault stays held."""
        if self.obstacle:
            return []
        self._debugger.detach(self.pid)
        command = python_command("windows.dbghelp", "print_stacks", self.pid)
        return parse_helper_output(output_of(command, deadline))

    def force_dump(self) -> bool:
        """Make faulthandler dump without the GIL, by showing it the breakpoint of a new attach."""
        self._debugger.detach(self.pid)
        was_asked = False
        if not self.obstacle:
            was_asked = self._debugger.attach(self.pid, trigger_faulthandler=True)
        self._debugger.detach(self.pid)
        return was_asked

    def may_be_dumping(self) -> bool:
        """Return False, as we cannot tell. Resume any debugged process, so that it can dump."""
        if self._debugger.attached:
            self._debugger.handle_events(0)
        return False
