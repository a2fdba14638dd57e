"""Finds the files that a process has open for both reading and writing, as it has a database."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
from pathlib import Path

import psutil

_READ_AND_WRITE = stat.S_IRUSR | stat.S_IWUSR


def files_being_updated(process: psutil.Process) -> list[Path]:
    """Return the files that a process has open for both reading and writing.

    Only Linux tells how a file is open, so elsewhere all open ones count.
    """
    with contextlib.suppress(psutil.Error, OSError):
        if sys.platform == "linux":
            return _read_from_proc(process.pid)
        return [Path(file.path) for file in process.open_files()]
    return []


def _read_from_proc(pid: int) -> list[Path]:
    """Read the links ourselves, since psutil leaves out a file that exists only in an overlay."""
    paths = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):  # it has been closed meanwhile
            is_updated = link.lstat().st_mode & _READ_AND_WRITE == _READ_AND_WRITE
            file = link.stat()
            has_a_name = stat.S_ISREG(file.st_mode) and file.st_nlink > 0
            if is_updated and has_a_name:
                paths.append(Path(os.readlink(link)))
    return paths
