"""Looks into one process on Linux, through /proc and ptrace."""

from __future__ import annotations

import sys

assert sys.platform == "linux"

import os

from ...journal import doorbell
from ...journal.events import ThreadDump
from ...system import procfs
from ..backend import Inspector, MainThreadActivity
from . import ptrace, stacks
from .activity import main_thread_activity
from .last_words import OutputFile, abort_message, open_output_file

#: The index in `procfs.stat_fields` of the controlling terminal, which is 0 if there is none.
_TERMINAL_FIELD = 4


class LinuxInspector(Inspector):
    """The `Inspector` for Linux.

    A host is traced even where no tool can read its stacks. It is not our child, so that is the
    only sure way to learn how it ends.
    """

    def __init__(self, pid: int, *, native: bool, is_host: bool = False) -> None:
        super().__init__(pid, native=native)
        self.is_traced = False
        self.is_suspended = False
        """Job control stopped it while it was traced, which /proc shows like any ptrace stop."""
        self._is_host = is_host
        self._held_threads: ptrace.HeldThreads = {}
        self._output_files: dict[int, OutputFile] = {}
        """By the process's own descriptor for each."""
        self._last_words: list[str] = []

    def is_paused(self) -> bool:
        """Return True if job control has stopped the process, or someone else traces it."""
        has_other_tracer = procfs.tracer(self.pid) not in (0, os.getpid())
        return self.is_suspended or has_other_tracer or super().is_paused()

    def thread_ids(self) -> list[int]:
        """Return the ids of the threads that /proc lists."""
        return procfs.thread_ids(self.pid)

    def activity(self) -> MainThreadActivity:
        """Return what the main thread's system calls say that it is doing."""
        return main_thread_activity(self.pid)

    def kill(self) -> None:
        """Kill the process and its descendants. A host is traced first, so that we see its end."""
        if self._is_host:
            self.catch_faults()
        super().kill()

    # Tracing

    def catch_faults(self) -> None:
        """Attach with ptrace, if that is allowed and of any use."""
        if self.is_traced:
            return
        if self._may_read_stacks() or (self._is_host and self._may_trace()):
            self.is_traced = ptrace.attach(self.pid)
            if not self.is_traced and self.is_alive():
                self.obstacle = "refused"

    def hold_thread(self, thread_id: int, status: int) -> None:
        """Note that a thread has stopped at a signal, and has not been resumed."""
        self._held_threads = {thread_id: status}

    def take_held_threads(self) -> ptrace.HeldThreads:
        """Return the threads that have not been resumed. The caller has to see to that."""
        held = self._held_threads
        self._held_threads = {}
        return held

    def _may_trace(self) -> bool:
        """Return True if we may attach. Otherwise `obstacle` says why not."""
        if self.obstacle is None:
            if procfs.has_sanitizer(self.pid):
                self.obstacle = "sanitizer"
            elif ptrace.kills_its_caller():
                self.obstacle = "refused"
        return self.obstacle in (None, "no-tool", "terminal")

    def _may_read_stacks(self) -> bool:
        """Return True if a tool may stop the process and read it. Otherwise set `obstacle`."""
        if self._may_trace() and not stacks.has_tool():
            self.obstacle = "no-tool"
        if self.obstacle is None and self._is_host and self._may_have_terminal():
            self.obstacle = "terminal"
        return self.obstacle is None

    def _may_have_terminal(self) -> bool:
        fields = procfs.stat_fields(self.pid)
        return len(fields) <= _TERMINAL_FIELD or fields[_TERMINAL_FIELD] != b"0"

    # Stacks

    def native_stacks(
        self, deadline: float, faulting_thread: int | None = None
    ) -> list[ThreadDump]:
        """Stop the process and read it with pystack or gdb. This ends our own tracing."""
        if self.obstacle:
            return []
        if not self.is_traced and not self._may_read_stacks():
            return []
        with ptrace.stopped_and_untraced(self.pid, self.take_held_threads()):
            self.is_traced = False
            if faulting_thread:
                self._last_words += abort_message(self.pid)
            threads = stacks.read_native_stacks(self.pid, deadline, faulting_thread)
            if faulting_thread and self._is_host:
                self.catch_faults()  # it is about to die, and we have to see how
        return threads

    def peek_at_stacks(self, deadline: float) -> list[ThreadDump]:
        """Return the Python stacks that pystack finds in the running process's memory."""
        if not self._may_read_stacks():
            return []
        return stacks.peek_at_python_stacks(self.pid, deadline)

    def may_be_dumping(self) -> bool:
        """Return True if any thread wants to run. Let our request through if ptrace holds it up."""
        if self.is_traced:
            ptrace.let_signal_through(self.pid, doorbell.DUMP_STACKS)
        return procfs.is_busy(self.pid)

    def ask_what_it_waits_for(self) -> bool:
        """Ask for an `events.Inside`. This ends our tracing, which would stop it at the signal."""
        if self.is_traced:
            ptrace.detach(self.pid, self.take_held_threads())
            self.is_traced = False
        return super().ask_what_it_waits_for()

    def _ask(self, request: int) -> bool:
        # Our requests are real-time signals, which kill a process that has no handler for them.
        return procfs.catches(self.pid, request) and super()._ask(request)

    # Output

    def follow_output(self, descriptor: int, *, is_capture: bool) -> None:
        """Open the file behind one of the process's descriptors, if it is a regular one."""
        if descriptor in self._output_files:
            return
        if file := open_output_file(self.pid, descriptor, is_capture=is_capture):
            self._output_files[descriptor] = file

    def captured_output(self) -> str:
        """Return the ends of pytest's capture files."""
        return "".join(file.tail() for file in self._output_files.values() if file.is_capture)

    def stop_following_output(self) -> None:
        """Keep the fatal lines of the followed files, and close them."""
        for file in self._output_files.values():
            self._last_words += file.fatal_lines()
            file.close()
        self._output_files.clear()

    def last_words(self) -> list[str]:
        """Return glibc's abort message and the fatal lines found so far, each once."""
        return list(dict.fromkeys(self._last_words))
