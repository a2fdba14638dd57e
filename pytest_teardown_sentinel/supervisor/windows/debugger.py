"""Holds a process at an exception that nothing has handled, so that its stacks can be read.

Windows shows a debugger each exception twice. The "first chance" comes before the process's own
handlers, and we pass it straight on. The second comes only if none of them has handled it, and
there we hold the process. We attach only when its last teardown begins.
"""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import ctypes
import struct
import sysconfig
from ctypes.wintypes import BOOL, DWORD, LPVOID

from ...model.structs import Struct
from ...system import win32
from ...system.real import real

#: The layouts here and in `dbghelp` are those of x86-64.
IS_SUPPORTED = sysconfig.get_platform() == "win-amd64"

_EXCEPTION_DEBUG_EVENT = 1
_CREATE_PROCESS_DEBUG_EVENT = 3
_EXIT_THREAD_DEBUG_EVENT = 4
_EXIT_PROCESS_DEBUG_EVENT = 5
_LOAD_DLL_DEBUG_EVENT = 6
#: DEBUG_EVENT: its kind, process and thread, then an exception's code or a file's handle, and
#: last whether an exception is at its first chance.
_DEBUG_EVENT = struct.Struct("III4xQ144xI4x")
_EXCEPTION_CODE_MASK = 0xFFFFFFFF

# The two ways to resume a process: as if nothing had happened, or on to its own handlers.
_DBG_CONTINUE = 0x00010002
_DBG_EXCEPTION_NOT_HANDLED = 0x80010001

_STATUS_BREAKPOINT = 0x80000003
#: STATUS_INVALID_HANDLE and STATUS_HANDLE_NOT_CLOSABLE. CloseHandle raises them only if debugged.
_CAUSED_BY_DEBUGGING = (0xC0000008, 0xC0000235)

_ATTACH_SECONDS = 3.0
_ATTACH_POLL_SECONDS = 0.01
#: A process can make events as fast as we handle them, and must not keep the clock from ticking.
_MAX_SECONDS_PER_TURN = 0.05

_DebugActiveProcess = win32.declare("DebugActiveProcess", BOOL, DWORD)
_DebugActiveProcessStop = win32.declare("DebugActiveProcessStop", BOOL, DWORD)
_DebugSetProcessKillOnExit = win32.declare("DebugSetProcessKillOnExit", BOOL, BOOL)
_WaitForDebugEvent = win32.declare("WaitForDebugEvent", BOOL, LPVOID, DWORD)
_ContinueDebugEvent = win32.declare("ContinueDebugEvent", BOOL, DWORD, DWORD, DWORD)


class UnhandledException(Struct):
    """The exception at which a process is held."""

    thread_id: int
    code: int


class WindowsDebugger:
    """Debugs any number of processes.

    Each stands still at every new thread, library or exception, until `handle_events` is called.
    """

    def __init__(self) -> None:
        self.attached: set[int] = set()
        self.held: dict[int, UnhandledException] = {}
        """By pid, the processes that will die when they are let go."""
        self._awaited_breakpoints: dict[int, int] = {}
        """By pid, how to resume from the breakpoint of an attach, which has not come yet."""
        self._breakpoint_threads: dict[int, int] = {}
        """By pid, the thread that has raised that breakpoint, and has not ended yet."""

    def attach(self, pid: int, *, trigger_faulthandler: bool = False) -> bool:
        """Start debugging a process, and return False if that is refused.

        Windows then starts a thread in it that raises a breakpoint, catches that itself, and ends.
        We wait for all that. With `trigger_faulthandler` the process gets to see the breakpoint,
        and faulthandler dumps its stacks without needing the GIL.
        """
        if not _DebugActiveProcess(pid):
            return False
        _DebugSetProcessKillOnExit(False)
        self.attached.add(pid)
        if trigger_faulthandler:
            self._awaited_breakpoints[pid] = _DBG_EXCEPTION_NOT_HANDLED
        else:
            self._awaited_breakpoints[pid] = _DBG_CONTINUE
        deadline = real.clock() + _ATTACH_SECONDS
        while self._is_attaching(pid) and real.clock() < deadline:
            self.handle_events(_ATTACH_POLL_SECONDS)
        return True

    def detach(self, pid: int) -> None:
        """Stop debugging a process, unless it is held at an exception."""
        if pid in self.attached and pid not in self.held:
            self.handle_events(0)
            self.attached.discard(pid)
            _DebugActiveProcessStop(pid)

    def let_die(self, pid: int) -> None:
        """Let a held process go on to die of its exception."""
        exception = self.held.pop(pid)
        _ContinueDebugEvent(pid, exception.thread_id, _DBG_EXCEPTION_NOT_HANDLED)

    def handle_events(self, seconds: float) -> None:
        """Wait this long for a debug event, and handle it and any others that are waiting."""
        event = ctypes.create_string_buffer(_DEBUG_EVENT.size)
        milliseconds = int(seconds * 1000)
        deadline = real.clock() + _MAX_SECONDS_PER_TURN
        while real.clock() < deadline and _WaitForDebugEvent(event, milliseconds):
            milliseconds = 0
            self._handle_event(event.raw)

    def _handle_event(self, event: bytes) -> None:
        """Resume the thread that an event has stopped, unless its process is to be held."""
        kind, pid, thread_id, detail, is_first_chance = _DEBUG_EVENT.unpack(event)
        if kind != _EXCEPTION_DEBUG_EVENT:
            self._on_other_event(kind, pid, thread_id, detail)
            _ContinueDebugEvent(pid, thread_id, _DBG_CONTINUE)
            return
        code = detail & _EXCEPTION_CODE_MASK
        if is_first_chance:
            _ContinueDebugEvent(pid, thread_id, self._on_first_chance(pid, thread_id, code))
        else:
            self.held[pid] = UnhandledException(thread_id, code)

    def _on_first_chance(self, pid: int, thread_id: int, code: int) -> int:
        """Return how to resume from an exception that the process has not seen yet."""
        if code == _STATUS_BREAKPOINT and pid in self._awaited_breakpoints:
            self._breakpoint_threads[pid] = thread_id
            return self._awaited_breakpoints.pop(pid)
        if code in _CAUSED_BY_DEBUGGING:
            return _DBG_CONTINUE
        return _DBG_EXCEPTION_NOT_HANDLED

    def _on_other_event(self, kind: int, pid: int, thread_id: int, file_handle: int) -> None:
        """Do what an event other than an exception needs: close a file, or note an end."""
        if kind in (_CREATE_PROCESS_DEBUG_EVENT, _LOAD_DLL_DEBUG_EVENT):
            if file_handle:  # Windows opens the module's file for the debugger, who must close it
                win32.close(file_handle)
        elif kind == _EXIT_PROCESS_DEBUG_EVENT:
            self._finish_attaching(pid)
            self.attached.discard(pid)
        elif kind == _EXIT_THREAD_DEBUG_EVENT and self._breakpoint_threads.get(pid) == thread_id:
            self._finish_attaching(pid)

    def _is_attaching(self, pid: int) -> bool:
        return pid in self._awaited_breakpoints or pid in self._breakpoint_threads

    def _finish_attaching(self, pid: int) -> None:
        self._awaited_breakpoints.pop(pid, None)
        self._breakpoint_threads.pop(pid, None)
