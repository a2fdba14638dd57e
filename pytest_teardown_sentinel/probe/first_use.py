"""Journals who first loaded each shared library, replaced a standard stream, or took much memory.

A crash in a library at exit, or a kill for lack of memory, can then be traced back to a test.
"""

from __future__ import annotations

import os
import sys

from ..journal import events
from ..system import procfs
from ..system.stored_text import bounded_id
from . import private
from .context import Context
from .owners import LiveOrigin, Owners

#: Growth below this is not worth an event.
_NOTEWORTHY_MEGABYTES = 16
_MEGABYTE = 2**20
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 4096


class FirstUseRecorder:
    """Compares the process with how it was at the last `check`, and journals what is new."""

    def __init__(self, context: Context, owners: Owners) -> None:
        self._journal = context.journal
        self._owners = owners
        # Its first number is the size of the address space, and its second the resident pages.
        self._statm = procfs.Gauge("/proc/self/statm")
        self._size_may_have_changed = self._statm.moved
        self._library_size = procfs.status("self", "VmLib")
        self._libraries = procfs.code_paths()
        self._megabytes = 0
        self._stream_ids: tuple[int, int] | None = None

    def check(self) -> None:
        """Put whatever has changed since the last call down to the current owner.

        This runs after every test. Loading a library or taking much memory changes the size of the
        address space, which is cheap to read, so we look further only then.
        """
        if self._size_may_have_changed() and self._statm.read():
            self._check_libraries()
            self._check_memory()
        stream_ids = (id(sys.stdout), id(sys.stderr))
        if stream_ids != self._stream_ids:
            self._stream_ids = stream_ids
            self._check_streams()

    def close(self) -> None:
        """Close the file that we keep open in /proc."""
        self._statm.close()

    def _check_libraries(self) -> None:
        """Journal the shared libraries that are new. Their total size is cheaper than a list."""
        library_size = procfs.status("self", "VmLib")
        if library_size == self._library_size:
            return
        self._library_size = library_size
        new_libraries = procfs.code_paths() - self._libraries
        self._libraries |= new_libraries
        self._record(sorted(new_libraries))

    def _check_memory(self) -> None:
        """Journal noteworthy growth in resident memory, if a test is running."""
        megabytes = self._statm.second() * _PAGE_BYTES // _MEGABYTE
        growth = megabytes - self._megabytes
        test = self._owners.stack[-1].item
        if test is not None and growth >= 0:
            if growth < _NOTEWORTHY_MEGABYTES:
                return  # keeping the old figure lets small steps add up
            self._journal.write(events.Growth("megabytes", growth, bounded_id(test.nodeid)))
        self._megabytes = megabytes

    def _check_streams(self) -> None:
        """Journal each standard stream that is now an object of some other library's."""
        replaced = []
        for name in ("stdout", "stderr"):
            if not private.is_usual_stream(getattr(sys, name)):
                replaced.append(f"sys.{name}")
        self._record(replaced)

    def _record(self, names: list[str]) -> None:
        if names:
            origin = LiveOrigin(self._owners.current, stack=[], certain=False)
            self._journal.write(events.FirstUse(names, origin.data()))
