"""A Job Object, which knows every descendant of a process, even orphans and detached ones."""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import ctypes
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID

from ...system import win32

# The values of JOBOBJECTINFOCLASS for the two structures below.
_BASIC_PROCESS_ID_LIST = 3
_EXTENDED_LIMIT_INFORMATION = 9

_LIMIT_KILL_ON_JOB_CLOSE = 0x2000
#: Without this, a test that starts a process with CREATE_BREAKAWAY_FROM_JOB would fail.
_LIMIT_BREAKAWAY_OK = 0x800
_MAX_PROCESSES = 4096

_CreateJobObjectW = win32.declare("CreateJobObjectW", HANDLE, LPVOID, LPCWSTR)
_AssignProcessToJobObject = win32.declare("AssignProcessToJobObject", BOOL, HANDLE, HANDLE)
_SetInformationJobObject = win32.declare(
    "SetInformationJobObject", BOOL, HANDLE, DWORD, LPVOID, DWORD
)
_QueryInformationJobObject = win32.declare(
    "QueryInformationJobObject", BOOL, HANDLE, DWORD, LPVOID, DWORD, LPVOID
)


class _ExtendedLimitInformation(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION. We set only `flags`; the rest is lumped together."""

    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", DWORD),
        ("others", ctypes.c_size_t * 4),
        ("classes", DWORD * 2),
        ("io", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


class _ProcessIdList(ctypes.Structure):
    """JOBOBJECT_BASIC_PROCESS_ID_LIST, with room for the pids."""

    _fields_ = (
        ("assigned", DWORD),
        ("listed", DWORD),
        ("pids", ctypes.c_size_t * _MAX_PROCESSES),
    )


class JobObject:
    """A process and all that it starts from now on. Until `release`, they end when we do.

    Where Windows refuses to make the job, it is empty.

    A process that breaks away leaves each job around it, up to the first that forbids that. All
    children of a virtual environment's Python break away, since its launcher has a job that says
    so. So there are two jobs: the inner one allows it, and the outer one keeps those processes.
    """

    def __init__(self, pid: int) -> None:
        self._handle = _CreateJobObjectW(None, None)
        _set_limits(self._handle, _LIMIT_KILL_ON_JOB_CLOSE)
        self._inner_handle = _CreateJobObjectW(None, None)
        _set_limits(self._inner_handle, _LIMIT_BREAKAWAY_OK)
        process = win32.open_process(pid, win32.SET_QUOTA | win32.TERMINATE)
        if process:
            _AssignProcessToJobObject(self._handle, process)
            _AssignProcessToJobObject(self._inner_handle, process)
            win32.close(process)

    def pids(self) -> list[int]:
        """Return the pids of the processes that are in the job now."""
        answer = _ProcessIdList()
        _QueryInformationJobObject(
            self._handle, _BASIC_PROCESS_ID_LIST, ctypes.byref(answer), ctypes.sizeof(answer), None
        )
        return list(answer.pids[: answer.listed])

    def release(self) -> None:
        """Let the job's processes outlive us."""
        _set_limits(self._handle, _LIMIT_BREAKAWAY_OK)


def _set_limits(job: int, flags: int) -> None:
    limits = _ExtendedLimitInformation(flags=flags)
    _SetInformationJobObject(
        job, _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits)
    )
