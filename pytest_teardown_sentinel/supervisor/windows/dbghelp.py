"""A program that prints another process's native stacks as JSON, like `events.ThreadDump`.

It runs apart from the supervisor, since it may crash or hang. The structures of the Windows API
are large and we need few of their fields, so they are plain buffers with x86-64's offsets.
"""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import ctypes
import json
import os
import struct
from ctypes import c_uint64
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID
from typing import Any

import psutil

from ...system import win32

_MAX_FRAMES = 128
_MAX_SYMBOL_LENGTH = 300
_MAX_PATH_LENGTH = 1024
#: Without a PDB file we get the nearest export, which from this far away is some other function.
_MAX_EXPORT_DISTANCE = 0x800

#: PROCESS_QUERY_INFORMATION and PROCESS_VM_READ.
_PROCESS_ACCESS = 0x400 | 0x10
#: THREAD_QUERY_INFORMATION, THREAD_GET_CONTEXT and THREAD_SUSPEND_RESUME.
_THREAD_ACCESS = 0x40 | 0x8 | 0x2
#: SYMOPT_UNDNAME, SYMOPT_DEFERRED_LOADS, SYMOPT_FAIL_CRITICAL_ERRORS and SYMOPT_NO_PROMPTS.
_SYMBOL_OPTIONS = 0x2 | 0x4 | 0x200 | 0x80000
_IMAGE_FILE_MACHINE_AMD64 = 0x8664

# CONTEXT holds a thread's registers.
_CONTEXT_SIZE = 1232
_CONTEXT_ALIGNMENT = 16
_CONTEXT_FLAGS_OFFSET = 0x30
_CONTEXT_RSP_OFFSET = 0x98
_CONTEXT_RBP_OFFSET = 0xA0
_CONTEXT_RIP_OFFSET = 0xF8
_CONTEXT_FULL = 0x10000B

# STACKFRAME64 is the state of a walk. Each of its addresses is a value, a segment and a mode.
_STACKFRAME_BUFFER_SIZE = 512
_STACKFRAME_PC_OFFSET = 0
_STACKFRAME_FRAME_OFFSET = 32
_STACKFRAME_STACK_OFFSET = 48
_ADDRESS_MODE_FLAT = 3

# SYMBOL_INFO is followed by room for the symbol's name.
_SYMBOL_SIZE = 88
_SYMBOL_FLAGS_OFFSET = 40
_SYMBOL_MAX_NAME_LENGTH_OFFSET = 80
_SYMBOL_NAME_OFFSET = 84
_SYMFLAG_EXPORT = 0x200

_dbghelp = ctypes.WinDLL("dbghelp")
_SymInitializeW = win32.declare("SymInitializeW", BOOL, HANDLE, LPCWSTR, BOOL, library=_dbghelp)
_SymGetModuleBase64 = win32.declare(
    "SymGetModuleBase64", c_uint64, HANDLE, c_uint64, library=_dbghelp
)
_SymFromAddr = win32.declare(
    "SymFromAddr", BOOL, HANDLE, c_uint64, LPVOID, LPVOID, library=_dbghelp
)
_StackWalk64 = win32.declare(
    "StackWalk64", BOOL, DWORD, HANDLE, HANDLE, *[LPVOID] * 6, library=_dbghelp
)
_GetModuleFileNameExW = win32.declare(
    "K32GetModuleFileNameExW", DWORD, HANDLE, c_uint64, LPVOID, DWORD
)
_OpenThread = win32.declare("OpenThread", HANDLE, DWORD, BOOL, DWORD)
_SuspendThread = win32.declare("SuspendThread", DWORD, HANDLE)
_ResumeThread = win32.declare("ResumeThread", DWORD, HANDLE)
_GetThreadContext = win32.declare("GetThreadContext", BOOL, HANDLE, LPVOID)


def print_stacks(pid: str) -> None:
    """Print the native stack of each thread of a process, innermost frame first."""
    process = win32.open_process(int(pid), _PROCESS_ACCESS)
    _dbghelp.SymSetOptions(_SYMBOL_OPTIONS)
    # With a search path of our own, no symbol server is asked.
    _SymInitializeW(process, os.path.dirname(sys.executable), True)
    threads = []
    for thread in psutil.Process(int(pid)).threads():
        threads.append({"os_id": thread.id, "native": _thread_frames(process, thread.id)})
    json.dump(threads, sys.stdout)


def _thread_frames(process: int | None, thread_id: int) -> list[dict[str, Any]]:
    """Return the fields of each frame of a thread. It is suspended only for the walk."""
    thread = _OpenThread(_THREAD_ACCESS, False, thread_id)
    if not thread:
        return []
    _SuspendThread(thread)
    try:
        addresses = _walk_stack(process, thread)
    finally:
        _ResumeThread(thread)
        win32.close(thread)

    frames = []
    for depth, address in enumerate(addresses):
        if depth > 0:
            address -= 1  # a return address may lie just past the function that made the call
        library = _library_at(process, address)
        frames.append({"function": _function_at(process, address), "library": library})
    return frames


def _walk_stack(process: int | None, thread: int) -> list[int]:
    """Return the address at which a suspended thread is, and then each return address."""
    context = _new_context()
    if not _GetThreadContext(thread, context):
        return []
    frame = _first_stack_frame(context)
    addresses = []
    for _ in range(_MAX_FRAMES):
        found_frame = _StackWalk64(
            _IMAGE_FILE_MACHINE_AMD64,
            process,
            thread,
            frame,
            context,
            None,
            _dbghelp.SymFunctionTableAccess64,
            _dbghelp.SymGetModuleBase64,
            None,
        )
        if not found_frame:
            break
        (address,) = struct.unpack_from("Q", frame, _STACKFRAME_PC_OFFSET)
        if address:
            addresses.append(address)
    return addresses


def _new_context() -> ctypes.Array[ctypes.c_char]:
    """Return an aligned CONTEXT that asks for all the general registers."""
    memory = ctypes.create_string_buffer(_CONTEXT_SIZE + _CONTEXT_ALIGNMENT)
    padding = -ctypes.addressof(memory) % _CONTEXT_ALIGNMENT
    # The array keeps `memory` alive.
    context = (ctypes.c_char * _CONTEXT_SIZE).from_buffer(memory, padding)
    struct.pack_into("I", context, _CONTEXT_FLAGS_OFFSET, _CONTEXT_FULL)
    return context


def _first_stack_frame(context: ctypes.Array[ctypes.c_char]) -> ctypes.Array[ctypes.c_char]:
    """Return the STACKFRAME64 with which a walk begins, from a thread's registers."""
    frame = ctypes.create_string_buffer(_STACKFRAME_BUFFER_SIZE)
    for field_offset, register_offset in (
        (_STACKFRAME_PC_OFFSET, _CONTEXT_RIP_OFFSET),
        (_STACKFRAME_FRAME_OFFSET, _CONTEXT_RBP_OFFSET),
        (_STACKFRAME_STACK_OFFSET, _CONTEXT_RSP_OFFSET),
    ):
        (value,) = struct.unpack_from("Q", context, register_offset)
        struct.pack_into("QHI", frame, field_offset, value, 0, _ADDRESS_MODE_FLAT)
    return frame


def _library_at(process: int | None, address: int) -> str | None:
    """Return the path of the module that holds an address, with forward slashes."""
    base = _SymGetModuleBase64(process, address)
    if not base:
        return None
    path = ctypes.create_unicode_buffer(_MAX_PATH_LENGTH)
    _GetModuleFileNameExW(process, base, path, len(path))
    return path.value.replace("\\", "/") or None


def _function_at(process: int | None, address: int) -> str:
    """Return the name of the function that holds an address, or "???"."""
    symbol = ctypes.create_string_buffer(_SYMBOL_SIZE + _MAX_SYMBOL_LENGTH)
    struct.pack_into("I", symbol, 0, _SYMBOL_SIZE)
    struct.pack_into("I", symbol, _SYMBOL_MAX_NAME_LENGTH_OFFSET, _MAX_SYMBOL_LENGTH)
    distance = c_uint64()
    if not _SymFromAddr(process, address, ctypes.byref(distance), symbol):
        return "???"
    (flags,) = struct.unpack_from("I", symbol, _SYMBOL_FLAGS_OFFSET)
    if flags & _SYMFLAG_EXPORT and distance.value >= _MAX_EXPORT_DISTANCE:
        return "???"
    name = symbol.raw[_SYMBOL_NAME_OFFSET:].partition(b"\0")[0]
    return name.decode(errors="replace")
