"""A Job Object, which knows every descendant of a process, orphans and detached ones too."""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import ctypes
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID

from ...system import win32

_PROCESS_LIST, _EXTENDED_LIMITS = 3, 9
_KILL_ON_CLOSE, _BREAKAWAY_OK = 0x2000, 0x800
_MOST_PROCESSES = 4096

_create = win32.declare("CreateJobObjectW", HANDLE, LPVOID, LPCWSTR)
_assign = win32.declare("AssignProcessToJobObject", BOOL, HANDLE, HANDLE)
_set = win32.declare("SetInformationJobObject", BOOL, HANDLE, DWORD, LPVOID, DWORD)
_query = win32.declare("QueryInformationJobObject", BOOL, HANDLE, DWORD, LPVOID, DWORD, LPVOID)


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION"""

    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", DWORD),
        ("others", ctypes.c_size_t * 4),
        ("classes", DWORD * 2),
        ("io", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


class _Processes(ctypes.Structure):
    _fields_ = (("assigned", DWORD), ("listed", DWORD), ("pids", ctypes.c_size_t * _MOST_PROCESSES))


class Job:
    """Its processes end if we are killed. Where no job can be made, it is empty."""

    def __init__(self, pid: int) -> None:
        self._handle = _create(None, None)
        self._limit(_KILL_ON_CLOSE | _BREAKAWAY_OK)
        if process := win32.open_process(pid, win32.SET_QUOTA | win32.TERMINATE):
            _assign(self._handle, process)
            win32.close(process)

    def _limit(self, flags: int) -> None:
        limits = _Limits(flags=flags)
        _set(self._handle, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))

    def pids(self) -> list[int]:
        found = _Processes()
        _query(self._handle, _PROCESS_LIST, ctypes.byref(found), ctypes.sizeof(found), None)
        return list(found.pids[: found.listed])

    def release(self) -> None:
        """They may outlive us."""
        self._limit(_BREAKAWAY_OK)
