"""Threads that native code started. All that Linux tells of them is a name and a stack pointer."""

from __future__ import annotations

import bisect
import sys

from ...model.paths import is_installed_library, is_runtime_library
from ...model.patterns import lazy
from ...system import procfs
from ...system.real import exists, read_file
from ..owners import Origin
from .tracked import Tracked

_STACK_BYTES = 32 * 1024
_WORD = 8
_BRIDGES = lazy(r"/(_ctypes|_cffi_backend|libffi)[^/]*$")


class NativeThread(Tracked):
    kind = "native"

    def __init__(self, tid: int, origin: Origin, started: float) -> None:
        super().__init__(origin, started)
        self.os_id = self._tid = tid
        self.daemon = True
        self._name = ""
        self._marks: list[str] | None = None

    def alive(self) -> bool:
        return exists(f"/proc/self/task/{self._tid}")

    def name(self) -> str:
        self._name = procfs.thread_name("self", self._tid) or self._name
        return self._name

    def marks(self) -> list[str]:
        """Installed libraries keep pools until exit by design. With no evidence, assume that."""
        if self._marks is None:
            libraries = _libraries_on_stack(self._tid)
            if libraries is None:
                return ["installed-library"]
            own = [name for name in libraries if not is_runtime_library(name)]
            pool = any(is_installed_library(name) and not _BRIDGES.search(name) for name in own)
            self._marks = ["installed-library"] if pool else []
        return self._marks


def _libraries_on_stack(tid: int) -> set[str] | None:
    """The files that the words on a sleeping thread's stack point into. None while it runs."""
    fields = read_file(f"/proc/self/task/{tid}/syscall").split()
    if len(fields) < 3 or sys.maxsize < 2**32:
        return None
    pointer = int(fields[-2], 16) // _WORD * _WORD
    everything = procfs.mappings()
    top = next((one.end for one in everything if one.start <= pointer < one.end), pointer)
    stack = procfs.read_memory("self", pointer, min(top - pointer, _STACK_BYTES))
    if not stack:
        return None
    code = [one for one in everything if one.is_code_file]
    starts = [one.start for one in code]
    words = {int(fields[-1], 16), *memoryview(stack[: len(stack) // _WORD * _WORD]).cast("Q")}
    nearest = ((word, code[bisect.bisect(starts, word) - 1]) for word in words)
    return {one.path for word, one in nearest if one.start <= word < one.end}
