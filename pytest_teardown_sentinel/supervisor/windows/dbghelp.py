"""Prints the native stacks of a process as JSON. It runs apart, since it may crash or hang."""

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
_READ_PROCESS, _READ_THREAD = 0x410, 0x4A
#: Undecorated names, modules loaded as needed, and no dialog.
_OPTIONS = 0x2 | 0x4 | 0x200 | 0x80000
_AMD64, _FLAT = 0x8664, 3
#: CONTEXT: its size, the offset of its flags with their value, and the offsets of three registers.
_CONTEXT, _FLAGS_AT, _FULL, _RIP, _RBP, _RSP = 1232, 0x30, 0x10000B, 0xF8, 0xA0, 0x98
#: SYMBOL_INFO: its size, and the offsets of its flags, its room for a name, and the name.
_SYMBOL, _SYMBOL_FLAGS_AT, _ROOM_AT, _NAME_AT = 88, 40, 80, 84
#: Without a PDB we get the nearest export, which from far away is some other function.
_EXPORT, _NEAR = 0x200, 0x800

_library = ctypes.WinDLL("dbghelp")
_initialize = win32.declare("SymInitializeW", BOOL, HANDLE, LPCWSTR, BOOL, library=_library)
_module_base = win32.declare("SymGetModuleBase64", c_uint64, HANDLE, c_uint64, library=_library)
_symbol = win32.declare("SymFromAddr", BOOL, HANDLE, c_uint64, LPVOID, LPVOID, library=_library)
_step = win32.declare("StackWalk64", BOOL, DWORD, HANDLE, HANDLE, *[LPVOID] * 6, library=_library)
_module_path = win32.declare("K32GetModuleFileNameExW", DWORD, HANDLE, c_uint64, LPVOID, DWORD)
_open_thread = win32.declare("OpenThread", HANDLE, DWORD, BOOL, DWORD)
_suspend = win32.declare("SuspendThread", DWORD, HANDLE)
_resume = win32.declare("ResumeThread", DWORD, HANDLE)
_get_context = win32.declare("GetThreadContext", BOOL, HANDLE, LPVOID)


def main(pid: str) -> None:
    process = win32.open_process(int(pid), _READ_PROCESS)
    _library.SymSetOptions(_OPTIONS)
    _initialize(process, os.path.dirname(sys.executable), True)  # so no symbol server is asked
    threads = []
    for thread in psutil.Process(int(pid)).threads():
        # A return address may lie just past its function.
        addresses = (one - bool(n) for n, one in enumerate(_addresses(process, thread.id)))
        threads.append({"os_id": thread.id, "native": [_frame(process, one) for one in addresses]})
    json.dump(threads, sys.stdout)


def _addresses(process: int | None, thread_id: int) -> list[int]:
    if not (thread := _open_thread(_READ_THREAD, False, thread_id)):
        return []
    memory = ctypes.create_string_buffer(_CONTEXT + 16)
    context = (ctypes.c_char * _CONTEXT).from_buffer(memory, -ctypes.addressof(memory) % 16)
    struct.pack_into("I", context, _FLAGS_AT, _FULL)
    frame, found = ctypes.create_string_buffer(512), list[int]()
    helpers = _library.SymFunctionTableAccess64, _library.SymGetModuleBase64
    _suspend(thread)
    try:
        if _get_context(thread, context):
            for offset, register in ((0, _RIP), (32, _RBP), (48, _RSP)):  # STACKFRAME64
                (value,) = struct.unpack_from("Q", context, register)
                struct.pack_into("QHI", frame, offset, value, 0, _FLAT)
            while len(found) < _MAX_FRAMES and _step(
                _AMD64, process, thread, frame, context, None, *helpers, None
            ):
                found.append(struct.unpack_from("Q", frame)[0])
    finally:
        _resume(thread)
        win32.close(thread)
    return [address for address in found if address]


def _frame(process: int | None, address: int) -> dict[str, Any]:
    path, symbol = ctypes.create_unicode_buffer(1024), ctypes.create_string_buffer(_SYMBOL + 300)
    if base := _module_base(process, address):
        _module_path(process, base, path, len(path))
    struct.pack_into("I", symbol, 0, _SYMBOL)
    struct.pack_into("I", symbol, _ROOM_AT, 300)
    distance, name = c_uint64(), "???"
    if _symbol(process, address, ctypes.byref(distance), symbol):
        (flags,) = struct.unpack_from("I", symbol, _SYMBOL_FLAGS_AT)
        if not flags & _EXPORT or distance.value < _NEAR:
            name = symbol.raw[_NAME_AT:].partition(b"\0")[0].decode(errors="replace")
    return {"function": name, "library": path.value.replace("\\", "/") or None}
