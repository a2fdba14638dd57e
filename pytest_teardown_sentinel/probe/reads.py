"""Journals which of the project's files a retry reads, and which tests start other programs.

`content.alterations` needs that to tell a pass on unchanged files from one on files that the first
attempt has rewritten. An audit hook cannot be removed and slows some code down, so only a retry
installs this.
"""

from __future__ import annotations

import os
import re
import sys
from typing import Any
from urllib.parse import unquote, urlsplit

from ..journal.events import Read, Spawn
from ..model.sources import Sources
from ..system.real import real
from .context import Context

#: The audit events with which another program starts. We cannot see what that one reads.
_SPAWNING = {
    *("subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "os.fork", "os.forkpty"),
    *("os.startfile", "_winapi.CreateProcess"),
}
#: For each audit event that uses a file's content, the position of the path among its arguments.
_READING = {"open": 0, "os.rename": 0, "sqlite3.connect": 0, "ctypes.dlopen": 0, "import": 1}
#: With either of these flags, an `open` cannot see the file's old content.
_BLIND_FLAGS = os.O_WRONLY | os.O_TRUNC
#: Matches the end of "pkg/__pycache__/a.cpython-312.pyc". Reading that counts as reading pkg/a.py.
_BYTECODE = r"__pycache__[/\\]([^./\\]+)\.[^/\\]*pyc$"

# Bound now, since a test may mock them.
_fsdecode = os.fsdecode
_join = os.path.join
_normpath = os.path.normpath


class ReadRecorder:
    """An audit hook that journals each file once for each test, and each test's first spawn.

    A file does not count if it has been written since the attempt `started`.
    """

    def __init__(self, context: Context, started: float) -> None:
        self._context = context
        self._started = started
        self._ignored_folders = _foreign_folders(context.sources)
        self._seen: set[tuple[str, bool]] = set()
        self._has_spawned = False
        self._is_active = True
        sys.addaudithook(self._audit)
        context.patches.on_undo.append(self._stop)
        self._watch_stat()

    def _watch_stat(self) -> None:
        """Wrap `os.stat`, through which code asks whether a file exists. It has no audit event."""
        original = os.stat

        def stat(path: Any, **options: Any) -> os.stat_result:
            __tracebackhide__ = True
            status = original(path, **options)
            if self._is_active and options.get("dir_fd") is None:
                with self._context.shield:
                    self._record_read(path, only_looked=True)
            return status

        self._context.patches.replace_builtin(os, "stat", stat)
        # shutil and others look for the function in these sets.
        for supporting in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if original in supporting:
                supporting.add(os.stat)

    def pytest_runtest_logstart(self) -> None:
        self._seen.clear()
        self._has_spawned = False

    def _stop(self) -> None:
        self._is_active = False

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        """Look at one audit event. Python calls this for every one of them, until it exits.

        An exception from here would fail the test's own call, so the `shield` swallows any of ours.
        """
        if event in _READING and self._is_active:
            with self._context.shield:
                if not _is_blind_open(event, args):
                    self._record_read(args[_READING[event]])
        elif event in _SPAWNING and self._is_active and not self._has_spawned:
            self._has_spawned = True
            with self._context.shield:
                self._context.journal.write(Spawn())

    def _record_read(self, file: object, *, only_looked: bool = False) -> None:
        """Journal a read of `file`, if that may be one of the project's from before the attempt."""
        if not isinstance(file, str | bytes | os.PathLike):  # a descriptor, or None
            return
        name = re.sub(_BYTECODE, r"\1.py", _fsdecode(file))
        if name.startswith("file:"):  # SQLite also takes a URI, such as file:shop.db?mode=ro
            name = unquote(urlsplit(name).path)
        if name.startswith(self._ignored_folders):
            return
        try:
            path = _normpath(_join(real.getcwd(), name))
            if (path, only_looked) in self._seen:
                return
            self._seen.add((path, only_looked))
            status = real.stat(path)
        except (OSError, ValueError):
            return
        last_changed = max(status.st_mtime, status.st_ctime)
        if last_changed < self._started:
            self._context.journal.write(Read(path, only_looked))


def _foreign_folders(sources: Sources) -> tuple[str, ...]:
    """Return the folders that hold none of the project's files, each with a separator after it."""
    libraries = sources.libraries or []
    folders_of_pytest = sources.runner
    rootdir = os.path.join(sources.rootdir, "")
    prefixes = []
    for folder in (*libraries, *folders_of_pytest, "/proc", "/dev"):
        prefix = os.path.join(folder, "")
        if not rootdir.startswith(prefix):  # a project may lie inside a library's folder
            prefixes.append(prefix)
    return tuple(prefixes)


def _is_blind_open(event: str, args: tuple[Any, ...]) -> bool:
    """Return True for an audit event that opens a file only to write to it."""
    if event != "open":
        return False
    flags = args[2] or 0  # after the path and the mode
    return bool(flags & _BLIND_FLAGS)
