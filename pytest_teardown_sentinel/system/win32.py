"""The few calls into kernel32 that the standard library does not offer. Only Windows loads this."""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import ctypes
import msvcrt
import os
from collections.abc import Callable, Sequence
from ctypes.wintypes import BOOL, BOOLEAN, DWORD, HANDLE, LPCWSTR, LPVOID
from typing import Any

_KERNEL = ctypes.WinDLL("kernel32", use_last_error=True)
SYNCHRONIZE, QUERY, TERMINATE, SET_QUOTA = 0x100000, 0x1000, 0x1, 0x100
_READ, _WRITE, _SHARE_ALL, _OPEN_EXISTING, _OPEN_ALWAYS = 0x80000000, 0x40000000, 7, 3, 4
_SET_EVENT, _NO_SUCH_PROCESS, _FOREVER = 0x2, 87, 0xFFFFFFFF
_Callback = ctypes.WINFUNCTYPE(None, LPVOID, BOOLEAN)
#: A callback may still be running when its wait is cancelled, so none is ever freed.
_callbacks: list[object] = []


def declare(name: str, result: Any, *arguments: Any, library: Any = _KERNEL) -> Any:
    function = library[name]
    function.restype, function.argtypes = result, arguments
    return function


close = declare("CloseHandle", BOOL, HANDLE)
terminate = declare("TerminateProcess", BOOL, HANDLE, DWORD)
_open_process = declare("OpenProcess", HANDLE, DWORD, BOOL, DWORD)
_exit_code = declare("GetExitCodeProcess", BOOL, HANDLE, LPVOID)
_create_file = declare("CreateFileW", HANDLE, LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE)
_create_event = declare("CreateEventW", HANDLE, LPVOID, BOOL, BOOL, LPCWSTR)
_open_event = declare("OpenEventW", HANDLE, DWORD, BOOL, LPCWSTR)
_set_event = declare("SetEvent", BOOL, HANDLE)
_wait = declare("WaitForMultipleObjects", DWORD, DWORD, LPVOID, BOOL, DWORD)
_register_wait = declare(
    "RegisterWaitForSingleObject", BOOL, LPVOID, HANDLE, _Callback, LPVOID, DWORD, DWORD
)
_unregister_wait = declare("UnregisterWait", BOOL, HANDLE)


def open_shared(path: str, flags: int) -> int:
    """As os.open, but a test can still delete the file."""
    access = _READ | _WRITE * bool(flags & (os.O_WRONLY | os.O_RDWR))
    creation = _OPEN_ALWAYS if flags & os.O_CREAT else _OPEN_EXISTING
    handle = _create_file(path, access, _SHARE_ALL, None, creation, 0, None)
    if handle == HANDLE(-1).value:
        raise ctypes.WinError(ctypes.get_last_error())
    return msvcrt.open_osfhandle(handle, flags & os.O_APPEND | os.O_NOINHERIT)


def open_process(pid: int, access: int = 0) -> int | None:
    """While the handle is open, no other process can get that pid."""
    handle: int | None = _open_process(SYNCHRONIZE | QUERY | access, False, pid)
    return handle


def exit_code(process: int) -> int | None:
    """None while it runs."""
    code = DWORD()
    ended = wait_for_any([process], 0) and _exit_code(process, ctypes.byref(code))
    return code.value if ended else None


def is_gone(pid: int) -> bool:
    if (process := open_process(pid)) is None:
        return ctypes.get_last_error() == _NO_SUCH_PROCESS
    try:
        return exit_code(process) is not None
    finally:
        close(process)


def wait_for_any(handles: Sequence[int], seconds: float) -> int | None:
    """The first of them that is set, or has ended."""
    array = (HANDLE * len(handles))(*handles)
    index: int = _wait(len(handles), array, False, max(int(seconds * 1000), 0))
    return handles[index] if index < len(handles) else None


def _event_name(pid: int, number: int) -> str:
    return f"Local\\teardown-sentinel-{pid}-{number}"


def own_event(number: int) -> int:
    """Our stand-in for a signal: another process sets it by our pid and its number."""
    if not (event := _create_event(None, False, False, _event_name(os.getpid(), number))):
        raise ctypes.WinError(ctypes.get_last_error())
    return int(event)


def set_event(pid: int, number: int) -> bool:
    if not (event := _open_event(_SET_EVENT, False, _event_name(pid, number))):
        return False
    _set_event(event)
    close(event)
    return True


def on_event(number: int, action: Callable[[], object]) -> Callable[[], None]:
    """Runs it on a thread of the system's pool, so none of ours waits. Returns the undoing."""
    event, wait = own_event(number), HANDLE()
    _callbacks.append(callback := _Callback(lambda *_: action()))
    _register_wait(ctypes.byref(wait), event, callback, None, _FOREVER, 0)

    def cancel() -> None:
        _unregister_wait(wait)
        close(event)

    return cancel
