"""Notes who first loaded each shared library, replaced a standard stream, or took much memory."""

from __future__ import annotations

import os
import sys

from ..journal import events
from ..system import procfs
from ..system.stored_text import bounded_id
from .context import Context
from .owners import Origin, Owners

_NOTEWORTHY_MEGABYTES = 16
_PAGE = os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 4096


class FirstUse:
    def __init__(self, context: Context, owners: Owners) -> None:
        self._journal = context.journal
        self._owners = owners
        self._gauge = procfs.Gauge("/proc/self/statm")
        self._moved = self._gauge.moved
        self._library_size = procfs.status("self", "VmLib")
        self._libraries = procfs.code_paths()
        self._megabytes = 0
        self._streams: tuple[int, int] | None = None

    def check(self) -> None:
        """Loading a library changes the size of the address space, which is cheap to read."""
        if self._moved() and self._gauge.read():
            self._check_libraries()
            self._check_memory()
        streams = id(sys.stdout), id(sys.stderr)
        if streams != self._streams:
            self._streams = streams
            self._check_streams()

    def close(self) -> None:
        self._gauge.close()

    def _check_libraries(self) -> None:
        library_size = procfs.status("self", "VmLib")
        if library_size != self._library_size:
            self._library_size = library_size
            new = procfs.code_paths() - self._libraries
            self._libraries |= new
            self._write(sorted(new))

    def _check_memory(self) -> None:
        """So that a kill for memory can name the tests in which it grew."""
        megabytes, item = self._gauge.second() * _PAGE // 2**20, self._owners.stack[-1].item
        grown = megabytes - self._megabytes
        if item and grown >= _NOTEWORTHY_MEGABYTES:
            self._journal.write(events.Growth("megabytes", grown, bounded_id(item.nodeid)))
        if not item or not 0 <= grown < _NOTEWORTHY_MEGABYTES:
            self._megabytes = megabytes

    def _check_streams(self) -> None:
        modules = {name: type(getattr(sys, name)).__module__ for name in ("stdout", "stderr")}
        usual = ("_io", "_pytest.capture")
        self._write([f"sys.{name}" for name, module in modules.items() if module not in usual])

    def _write(self, names: list[str]) -> None:
        if names:
            origin = Origin(self._owners.current, [], certain=False)
            self._journal.write(events.FirstUse(names, origin.data()))
