"""Atomic writes and advisory locks."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator

from .real import open_high, real

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

StrPath = str | os.PathLike[str]
#: Windows cannot lock a folder, so there this file in it is locked.
_LOCK_FILE = ".lock"
#: Windows does not replace a file that a reader, such as a virus scanner, has open.
_READER_SECONDS = 2.0 if sys.platform == "win32" else 0.0


def write_atomically(path: StrPath, content: str | bytes | Iterator[str]) -> None:
    """Write a file so that readers see the old content or the new, whenever this process dies."""
    path = os.path.realpath(path)
    pieces = [content] if isinstance(content, str | bytes) else content
    data = map(_as_bytes, pieces)
    if os.path.exists(path) and not os.path.isfile(path):  # /dev/null must stay a device
        with open(path, "wb") as file:
            file.writelines(data)
        return
    folder = os.path.dirname(path)
    os.makedirs(folder, exist_ok=True)
    draft = os.path.join(folder, f".sentinel-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "wb") as file:
            file.writelines(data)
        _replace(draft, path)
    except BaseException:
        remove(draft)
        raise


def _as_bytes(piece: str | bytes) -> bytes:
    if isinstance(piece, bytes):
        return piece
    return piece.encode("utf-8", "backslashreplace")


def _replace(draft: str, path: str) -> None:
    """Move a draft into place. On Windows, wait a little for any reader of the old file."""
    deadline = real.clock() + _READER_SECONDS
    while True:
        try:
            return os.replace(draft, path)
        except PermissionError:
            if real.clock() >= deadline:
                raise
            real.sleep(0.02)


def remove(path: StrPath) -> None:
    """Delete a file if it is there and can be deleted."""
    with contextlib.suppress(OSError):
        os.unlink(path)


def stamp(path: StrPath) -> str | None:
    """Return a text that changes whenever a file is written or replaced, or None for no file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"


def lock(folder: StrPath, *, wait: float = 0.0) -> int | None:
    """Lock a folder until the returned descriptor is closed.

    Returns None where locks do not work, and raises BlockingIOError if another process holds it.
    """
    if sys.platform == "win32":
        try:
            descriptor = open_high(os.path.join(folder, _LOCK_FILE), os.O_RDWR | os.O_CREAT)
        except PermissionError:
            return None
    else:
        descriptor = open_high(os.fspath(folder))
    deadline = real.clock() + wait
    while True:
        try:
            _try_lock(descriptor)
        except BlockingIOError:
            if real.clock() >= deadline:
                os.close(descriptor)
                raise
            real.sleep(0.005)
        except OSError:
            os.close(descriptor)
            return None
        else:
            return descriptor


def _try_lock(descriptor: int) -> None:
    """Take the lock, or raise BlockingIOError at once."""
    if sys.platform == "win32":
        try:  # past its end, so that the empty file can still be read and uploaded
            os.lseek(descriptor, 2**30, os.SEEK_SET)
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            raise BlockingIOError from None
    else:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextlib.contextmanager
def exclusively(folder: StrPath) -> Iterator[None]:
    """Keep other runs out of the folder. One that is stopped in there cannot block us for long."""
    try:
        descriptor = lock(folder, wait=5.0)
    except BlockingIOError:
        descriptor = None
    try:
        yield
    finally:
        if descriptor is not None:
            os.close(descriptor)
