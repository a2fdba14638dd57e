"""The few calls into Windows that the standard library does not offer. Only Windows loads this."""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import ctypes
import msvcrt
import os
import signal
from collections.abc import Callable, Sequence
from ctypes.wintypes import BOOL, BOOLEAN, DWORD, HANDLE, LPCWSTR, LPVOID
from typing import Any

_KERNEL = ctypes.WinDLL("kernel32", use_last_error=True)
# Rights to a process, an event and a file.
SYNCHRONIZE = 0x100000
QUERY = 0x1000
TERMINATE = 0x1
SET_QUOTA = 0x100
_SET_EVENT = 0x2
_READ = 0x80000000
_WRITE = 0x40000000
# Other arguments of CreateFileW.
_SHARE_ALL = 7
_OPEN_EXISTING = 3
_OPEN_ALWAYS = 4
#: ERROR_INVALID_PARAMETER, which is what OpenProcess makes of a pid that is not in use.
_NO_SUCH_PROCESS = 87
_LONGEST_PATH = 32_768
_FOREVER = 0xFFFFFFFF
_Callback = ctypes.WINFUNCTYPE(None, LPVOID, BOOLEAN)
#: A callback may still be running when its wait is cancelled, so none is ever freed.
_callbacks: list[object] = []


def declare(name: str, result: Any, *arguments: Any, library: Any = _KERNEL) -> Any:
    """Return a function of a DLL, with the types of its result and its arguments declared."""
    function = library[name]
    function.restype = result
    function.argtypes = arguments
    return function


close = declare("CloseHandle", BOOL, HANDLE)
terminate = declare("TerminateProcess", BOOL, HANDLE, DWORD)
_open_process = declare("OpenProcess", HANDLE, DWORD, BOOL, DWORD)
_exit_code = declare("GetExitCodeProcess", BOOL, HANDLE, LPVOID)
_image_name = declare("QueryFullProcessImageNameW", BOOL, HANDLE, DWORD, LPVOID, LPVOID)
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
    """Open a file so that a test can still delete it. It ignores O_TRUNC and O_EXCL."""
    access = _READ
    if flags & (os.O_WRONLY | os.O_RDWR):
        access |= _WRITE
    creation = _OPEN_ALWAYS if flags & os.O_CREAT else _OPEN_EXISTING
    handle = _create_file(path, access, _SHARE_ALL, None, creation, 0, None)
    if handle == HANDLE(-1).value:
        raise ctypes.WinError(ctypes.get_last_error())
    return msvcrt.open_osfhandle(handle, (flags & os.O_APPEND) | os.O_NOINHERIT)


def open_process(pid: int, access: int = 0) -> int | None:
    """Return a handle to a process, or None. While it is open, the pid cannot be reused."""
    handle: int | None = _open_process(SYNCHRONIZE | QUERY | access, False, pid)
    return handle


def exit_code(process: int) -> int | None:
    """Return the exit code of the process with this handle, or None while it runs."""
    if not wait_for_any([process], 0):
        return None
    code = DWORD()
    if not _exit_code(process, ctypes.byref(code)):
        return None
    return code.value


def program_of(pid: int) -> str:
    """Return the path of a process's program, or "" if we may not know. psutil's fails on Wine."""
    if (process := open_process(pid)) is None:
        return ""
    path = ctypes.create_unicode_buffer(_LONGEST_PATH)
    _image_name(process, 0, path, ctypes.byref(DWORD(_LONGEST_PATH)))
    close(process)
    return path.value


def is_gone(pid: int) -> bool:
    """Return True if a process has surely ended."""
    if (process := open_process(pid)) is None:
        return ctypes.get_last_error() == _NO_SUCH_PROCESS
    try:
        return exit_code(process) is not None
    finally:
        close(process)


def wait_for_any(handles: Sequence[int], seconds: float) -> int | None:
    """Wait for one of the events to be set or processes to end. Return its handle, or None."""
    array = (HANDLE * len(handles))(*handles)
    index: int = _wait(len(handles), array, False, max(int(seconds * 1000), 0))
    return handles[index] if index < len(handles) else None


def keep_status_of_abort() -> None:
    """Make `abort()` end with its usual status, 0xC0000409, once faulthandler has been enabled.

    faulthandler passes SIGABRT on to the handler that it found, and the default one exits with 3.
    So we make `abort` itself that handler. Call this first.
    """
    runtime = ctypes.CDLL("ucrtbase")
    set_handler = declare("signal", LPVOID, ctypes.c_int, LPVOID, library=runtime)
    earlier = set_handler(signal.SIGABRT, ctypes.cast(runtime.abort, LPVOID))
    if earlier:  # the program has a handler of its own
        set_handler(signal.SIGABRT, earlier)


def _event_name(pid: int, number: int) -> str:
    return f"Local\\teardown-sentinel-{pid}-{number}"


def own_event(number: int) -> int:
    """Create an event that stands in for a signal: others set it by our pid and its number."""
    if not (event := _create_event(None, False, False, _event_name(os.getpid(), number))):
        raise ctypes.WinError(ctypes.get_last_error())
    return int(event)


def set_event(pid: int, number: int) -> bool:
    """Set another process's `own_event`. Return False if it has none of this number."""
    if not (event := _open_event(_SET_EVENT, False, _event_name(pid, number))):
        return False
    _set_event(event)
    close(event)
    return True


def on_event(number: int, action: Callable[[], object]) -> Callable[[], None]:
    """Call `action` whenever our event of this number is set. Return a function that ends that.

    It runs on a thread of the system's pool, so no thread of ours has to wait.
    """
    event = own_event(number)
    wait = HANDLE()
    callback = _Callback(lambda *_: action())
    _callbacks.append(callback)
    _register_wait(ctypes.byref(wait), event, callback, None, _FOREVER, 0)

    def cancel() -> None:
        _unregister_wait(wait)
        close(event)

    return cancel
