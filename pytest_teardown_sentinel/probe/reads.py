"""Journals which of the project's files a retry reads, and which tests start other programs.

`runs.alterations` needs that to tell a pass on unchanged files from one on files that the first
attempt has rewritten. An audit hook cannot be removed and slows some code down, so only a retry
installs this.
"""

from __future__ import annotations

import os
import re
import sys
from typing import Any

from ..journal.events import Read, Spawn
from ..system.real import real
from .context import Context

_SPAWNING = {"subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "os.fork"}
#: For each event that uses a file's content, the position of the path among its arguments.
_READING = {"open": 0, "os.rename": 0, "sqlite3.connect": 0, "ctypes.dlopen": 0, "import": 1}
_NOT_READING = os.O_WRONLY | os.O_TRUNC
_BYTECODE = r"__pycache__[/\\]([^./\\]+)\.[^/\\]*pyc$"


class Reads:
    """Sees each file once for each test. A file that this attempt has written does not count."""

    def __init__(self, context: Context, started: float) -> None:
        self._context = context
        self._started = started
        self._seen: set[str] = set()
        self._has_spawned = False
        self._active = True
        # A project may itself lie inside a library's folder.
        rootdir = context.sources.rootdir
        libraries = (*(context.sources.libraries or ()), *context.sources.runner, "/proc", "/dev")
        self._libraries = tuple(
            os.path.join(folder, "") for folder in libraries if not rootdir.startswith(folder)
        )
        sys.addaudithook(self._audit)
        context.patches.on_undo.append(self._stop)

    def pytest_runtest_logstart(self) -> None:
        self._seen.clear()
        self._has_spawned = False

    def _stop(self) -> None:
        self._active = False

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event in _READING and self._active:
            with self._context.shield:
                if event != "open" or not (args[2] or 0) & _NOT_READING:
                    self._note_read(args[_READING[event]])
        elif event in _SPAWNING and self._active and not self._has_spawned:
            self._has_spawned = True
            self._context.journal.write(Spawn())

    def _note_read(self, given: object) -> None:
        if not isinstance(given, str | bytes | os.PathLike):
            return
        name = re.sub(_BYTECODE, r"\1.py", _fsdecode(given))
        if name.startswith(self._libraries):
            return
        try:
            path = _normpath(_join(real.getcwd(), name))
            if path in self._seen:
                return
            self._seen.add(path)
            status = real.stat(path)
        except (OSError, ValueError):
            return
        if max(status.st_mtime, status.st_ctime) < self._started:
            self._context.journal.write(Read(path))


# Bound now, since a test may mock them.
_fsdecode = os.fsdecode
_join = os.path.join
_normpath = os.path.normpath
