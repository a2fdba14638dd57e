"""Tells whether the code changed between two attempts, with or without git.

A snapshot is taken only after a run that failed, so a clean run pays nothing.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
import time
from collections.abc import Collection

from ..model.structs import Struct

MAX_WALKED = 20_000
_HASH_SECONDS = 0.3
_MAX_HASHED_BYTES = 2**20
_CODE = tuple(".py .pyi .pyx .pxd .so .pyd .c .cc .cpp .h .hpp .rs .ini .toml .cfg".split())  # noqa: SIM905
_OUTPUT = (".xml", ".log", ".out", ".pyc", ".tmp", ".prof", ".html", ".lcov")
_SKIPPED_FOLDERS = ("__pycache__", "node_modules", "htmlcov")


class File(Struct):
    path: str
    stamp: str
    digest: str = ""
    written: bool = False
    """It changed while the run was going."""


class Snapshot(Struct):
    files: list[File]
    packages: str
    """A digest of the installed distributions and their versions."""


def take(rootdir: str, since: float, skipped: Collection[str]) -> Snapshot | None:
    """None for a tree that is too large to walk, and that git does not know."""
    paths = _walk(rootdir, skipped)
    if paths is None and (paths := _git_files(rootdir)) is None:
        return None
    files, deadline = [], time.monotonic() + _HASH_SECONDS
    for path in sorted(paths, key=lambda path: not path.endswith(_CODE)):
        with contextlib.suppress(OSError):
            full = os.path.join(rootdir, path)
            status = os.stat(full)
            file = File(path, f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}")
            file.written = since <= status.st_ctime
            if 0 < status.st_size <= _MAX_HASHED_BYTES and time.monotonic() < deadline:
                with open(full, "rb") as content:
                    file.digest = hashlib.sha256(content.read()).hexdigest()[:16]
            files.append(file)
    return Snapshot(files, _packages())


def first_change(before: Snapshot, after: Snapshot) -> str | None:
    """Files that either run wrote are its output, unless they are code."""
    if before.packages != after.packages:
        return "the installed packages"
    old, new = ({file.path: file for file in one.files} for one in (before, after))
    for path in sorted(old.keys() | new.keys()):
        earlier, later = old.get(path), new.get(path)
        code = path.endswith(_CODE)
        if code and earlier and earlier.written and not (later and later.written):
            return path  # edited during the first run, which may have read either version
        if not code and any(file and file.written for file in (earlier, later)):
            continue
        if earlier and later:
            same = earlier.stamp == later.stamp or (
                earlier.digest and earlier.digest == later.digest
            )
            if not same and not (earlier.stamp[:2] == later.stamp[:2] == "0:"):
                return path
        elif code or (not path.endswith(_OUTPUT) and (earlier or os.sep in path)):
            return path  # a new file at the top is more likely a saved log than test data
    return None


def _walk(rootdir: str, skipped: Collection[str]) -> list[str] | None:
    paths: list[str] = []
    seen = 0
    for folder, folders, names in os.walk(rootdir):
        seen += len(names) + 1
        if seen > MAX_WALKED:
            return None
        if folder != rootdir and (
            folder in skipped or "pyvenv.cfg" in names or "conda-meta" in folders
        ):
            folders.clear()
            continue
        folders[:] = [name for name in folders if name[0] != "." and name not in _SKIPPED_FOLDERS]
        prefix = os.path.join(folder[len(rootdir) :].lstrip(os.sep), "")
        paths += [prefix + name for name in names if name[0] != "." or name.endswith(_CODE)]
    return paths


def _git_files(rootdir: str) -> list[str] | None:
    import subprocess

    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    try:
        listed = subprocess.run(command, cwd=rootdir, capture_output=True, check=True, timeout=20)
    except (OSError, subprocess.SubprocessError):
        return None
    return [os.fsdecode(path) for path in listed.stdout.split(b"\0") if path]


def _packages() -> str:
    names: set[str] = set()
    for folder in sys.path:
        if folder.endswith("-packages"):
            with contextlib.suppress(OSError):
                names.update(name for name in os.listdir(folder) if name.endswith("-info"))
    return hashlib.sha256(ascii(sorted(names)).encode()).hexdigest()[:16]
