"""Holds a process at an exception that nothing has handled, so that its stacks can be read.

We attach only when its last teardown begins, and pass every first chance straight on.
"""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import ctypes
import struct
import sysconfig
from ctypes.wintypes import BOOL, DWORD, LPVOID

from ...system import win32
from ...system.real import real

#: The layouts here and in `dbghelp` are those of x86-64.
SUPPORTED = sysconfig.get_platform() == "win-amd64"
_EXCEPTION, _CREATE_PROCESS, _EXIT_THREAD, _EXIT_PROCESS, _LOAD_DLL = 1, 3, 4, 5, 6
_CONTINUE, _NOT_HANDLED = 0x00010002, 0x80010001
_BREAKPOINT = 0x80000003
#: CloseHandle raises these only under a debugger.
_OUR_DOING = (0xC0000008, 0xC0000235)
#: DEBUG_EVENT: its kind, process and thread, an exception's code or a file, and "first chance".
_EVENT = struct.Struct("III4xQ144xI4x")
_ATTACH_SECONDS = 3.0

_attach = win32.declare("DebugActiveProcess", BOOL, DWORD)
_detach = win32.declare("DebugActiveProcessStop", BOOL, DWORD)
_kill_on_exit = win32.declare("DebugSetProcessKillOnExit", BOOL, BOOL)
_wait = win32.declare("WaitForDebugEvent", BOOL, LPVOID, DWORD)
_continue = win32.declare("ContinueDebugEvent", BOOL, DWORD, DWORD, DWORD)


class Debugger:
    """An attached process stands still at each new thread or library, until we `pump`."""

    def __init__(self) -> None:
        self.attached: set[int] = set()
        self.held: dict[int, tuple[int, int]] = {}
        """For each process that is about to die: the thread and the exception's code."""
        self._greetings: dict[int, int] = {}
        self._greeters: dict[int, int] = {}

    def attach(self, pid: int, *, dump: bool = False) -> bool:
        """Windows then raises a breakpoint on a new thread, and catches it itself.

        With `dump` we let faulthandler see that, which makes it dump without the GIL.
        """
        if not _attach(pid):
            return False
        _kill_on_exit(False)
        self.attached.add(pid)
        self._greetings[pid] = _NOT_HANDLED if dump else _CONTINUE
        deadline = real.clock() + _ATTACH_SECONDS
        while pid in (*self._greetings, *self._greeters) and real.clock() < deadline:
            self.pump(0.01)
        return True

    def detach(self, pid: int) -> None:
        if pid in self.attached and pid not in self.held:
            self.pump(0)
            self.attached.discard(pid)
            _detach(pid)

    def let_die(self, pid: int) -> None:
        _continue(pid, self.held.pop(pid)[0], _NOT_HANDLED)

    def pump(self, seconds: float) -> None:
        event, milliseconds = ctypes.create_string_buffer(_EVENT.size), int(seconds * 1000)
        deadline = real.clock() + 0.05
        while real.clock() < deadline and _wait(event, milliseconds):
            milliseconds = 0
            kind, pid, thread, value, first_chance = _EVENT.unpack(event.raw)
            if kind == _EXCEPTION and not first_chance:
                self.held[pid] = thread, value & 0xFFFFFFFF
            else:
                _continue(pid, thread, self._answer(kind, pid, thread, value))

    def _answer(self, kind: int, pid: int, thread: int, value: int) -> int:
        if kind == _EXCEPTION:
            code = value & 0xFFFFFFFF
            if code == _BREAKPOINT and pid in self._greetings:
                self._greeters[pid] = thread
                return self._greetings.pop(pid)
            return _CONTINUE if code in _OUR_DOING else _NOT_HANDLED
        if kind in (_CREATE_PROCESS, _LOAD_DLL) and value:
            win32.close(value)
        elif kind == _EXIT_PROCESS or (kind == _EXIT_THREAD and self._greeters.get(pid) == thread):
            self._greetings.pop(pid, None)
            self._greeters.pop(pid, None)
            self.attached -= {pid} if kind == _EXIT_PROCESS else set()
        return _CONTINUE
