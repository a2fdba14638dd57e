"""The detector of threads that native code starts. It works only on Linux.

We do not see such a thread start, so it belongs to whoever had the turn. All that Linux tells of it
is a name and a stack pointer. To guess whose code it runs, we read the words on its stack and see
which shared libraries they point into.
"""

from __future__ import annotations

import bisect
import re
import sys
import threading

from ...model.leak_rules import LeakMark
from ...model.sources import Sources, is_runtime_library
from ...system import procfs
from ...system.real import exists, read_file
from ..context import Context
from ..owners import LiveOrigin, Owners
from . import private
from .detector import Detector, OnFound, Tracked
from .new_ids import NewIds

#: How much of a stack we read, from its innermost frame outwards.
_STACK_BYTES = 32 * 1024
_WORD_BYTES = 8
#: These libraries only carry calls between Python and native code, and keep no pool.
_BRIDGES = r"/(_ctypes|_cffi_backend|libffi)[^/]*$"


class NativeThread(Tracked):
    """A thread that has no `Thread` object, known by the kernel's id for it."""

    kind = "native"

    def __init__(self, tid: int, origin: LiveOrigin, started: float, sources: Sources) -> None:
        super().__init__(origin, started)
        self.os_id = tid
        self.daemon = True
        self._tid = tid
        self._sources = sources
        self._name = ""
        self._runs_installed_library: bool | None = None
        """None until we have been able to read its stack."""

    def is_alive(self) -> bool:
        return exists(f"/proc/self/task/{self._tid}")

    def name(self) -> str:
        name = procfs.thread_name("self", self._tid)
        if name:
            self._name = name
        return self._name

    def marks(self) -> list[LeakMark]:
        """Mark it as an installed library's, unless its stack shows that it is not.

        Such libraries keep pools until exit by design, so without evidence we assume one.
        """
        if self._runs_installed_library is None:
            libraries = _libraries_on_stack(self._tid)
            if libraries is None:
                return ["installed-library"]
            self._runs_installed_library = any(map(self._may_keep_pool, libraries))
        return ["installed-library"] if self._runs_installed_library else []

    def _may_keep_pool(self, library: str) -> bool:
        if is_runtime_library(library) or re.search(_BRIDGES, library):
            return False
        return self._sources.is_installed(library)


class NativeThreadDetector(Detector):
    """Takes each new thread that is not Python's for a native one."""

    def __init__(self, context: Context, owners: Owners, found: OnFound) -> None:
        self._context = context
        self._owners = owners
        self._found = found

    def look(self, new: NewIds | None) -> None:
        if new is None or not new.threads:
            return
        python_threads = {
            thread.native_id
            for thread in threading.enumerate()
            if not private.is_dummy_thread(thread)
        }
        for tid in new.threads:
            if tid not in python_threads:
                origin = LiveOrigin(self._owners.current, [], certain=new.alone)
                started = self._context.journal.now()
                self._found(NativeThread(tid, origin, started, self._context.sources))


def _libraries_on_stack(tid: int) -> set[str] | None:
    """Return the files that a sleeping thread's stack points into, or None if we cannot tell."""
    # The file says "running", or else "NUMBER [ARGUMENTS...] STACK_POINTER PROGRAM_COUNTER".
    fields = read_file(f"/proc/self/task/{tid}/syscall").split()
    is_asleep = len(fields) >= 3
    is_64_bit = sys.maxsize >= 2**32
    if not is_asleep or not is_64_bit:
        return None
    stack_pointer = int(fields[-2], 16)
    program_counter = int(fields[-1], 16)
    mappings = procfs.mappings()
    words = _read_stack(stack_pointer, mappings)
    if not words:
        return None
    return code_files_at({program_counter, *words}, mappings)


def _read_stack(stack_pointer: int, mappings: list[procfs.Mapping]) -> list[int]:
    """Return the words from a stack pointer outwards, or none if they cannot be read."""
    start = _whole_words(stack_pointer)
    for mapping in mappings:
        if mapping.start <= start < mapping.end:
            data = procfs.read_memory("self", start, min(mapping.end - start, _STACK_BYTES))
            return list(memoryview(data[: _whole_words(len(data))]).cast("Q"))
    return []


def _whole_words(byte_count: int) -> int:
    """Round down to a multiple of the size of a word."""
    return byte_count - byte_count % _WORD_BYTES


def code_files_at(addresses: set[int], mappings: list[procfs.Mapping]) -> set[str]:
    """Return the files whose code lies at any of these addresses. `mappings` are in order."""
    code_files = [mapping for mapping in mappings if mapping.is_code_file]
    starts = [mapping.start for mapping in code_files]
    paths = set()
    for address in addresses:
        index = bisect.bisect(starts, address) - 1  # the last that starts at or before it
        if index >= 0 and address < code_files[index].end:
            paths.add(code_files[index].path)
    return paths
