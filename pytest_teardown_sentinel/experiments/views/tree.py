"""Walks and removes trees of files, never through a link."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterator

BYTECODE = "__pycache__"


def is_link(status: os.stat_result) -> bool:
    """Tell whether this is a symbolic link, or a junction on Windows."""
    if sys.platform == "win32" and status.st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT:
        return True
    return stat.S_ISLNK(status.st_mode)


def is_folder(status: os.stat_result) -> bool:
    return stat.S_ISDIR(status.st_mode) and not is_link(status)


def status_of(path: str) -> os.stat_result | None:
    """Return the status of the path itself, or None if it is missing or out of reach."""
    try:
        return os.lstat(path)
    except OSError:
        return None


def names_in(folder: str) -> list[str]:
    """List a folder. One that is missing or unreadable is empty."""
    try:
        return os.listdir(folder)
    except OSError:
        return []


def walk(
    top: str, enters: Callable[[str], bool] = lambda folder: True
) -> Iterator[tuple[str, os.stat_result]]:
    """Yield `top` and all below it. A folder is yielded before it is read, if `enters` allows."""
    waiting = [top]
    while waiting:
        path = waiting.pop()
        status = status_of(path)
        if status is None:
            continue
        yield path, status
        if is_folder(status) and enters(path):
            waiting += [path + os.sep + name for name in names_in(path)]


def make_accessible(folder: str) -> None:
    """Let us read and change a folder of our own, whatever mode a trial or the kernel gave it."""
    with contextlib.suppress(OSError):
        os.chmod(folder, os.stat(folder).st_mode | stat.S_IRWXU)


def remove(top: str) -> None:
    """Remove a file, link or folder of our own, as far as the system allows."""
    _try_to_remove(top)
    for path, status in walk(top):
        if is_folder(status):
            make_accessible(path)
        elif sys.platform == "win32" and not is_link(status):
            with contextlib.suppress(OSError):  # Windows does not delete a read-only file
                os.chmod(path, stat.S_IWRITE)
    _try_to_remove(top)


def _try_to_remove(path: str) -> None:
    status = status_of(path)
    if status is None:
        return
    if is_folder(status):
        shutil.rmtree(path, ignore_errors=True)
    else:
        with contextlib.suppress(OSError):
            os.unlink(path)
