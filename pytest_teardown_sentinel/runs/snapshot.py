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
CODE = tuple(".py .pyi .pyx .pxd .so .pyd .c .cc .cpp .h .hpp .rs .ini .toml .cfg".split())  # noqa: SIM905
OUTPUT = (".xml", ".log", ".out", ".pyc", ".tmp", ".prof", ".html", ".lcov")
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


def take(rootdir: str, since: float, folder: str) -> Snapshot | None:
    """Of what git does not ignore. Without git, None for a tree that is too large to walk."""
    skipped = os.path.join(folder, "runs", "")
    listed = [p for p in _git_files(rootdir) if not os.path.join(rootdir, p).startswith(skipped)]
    if (paths := listed or _walk(rootdir, (folder, os.path.dirname(skipped)))) is None:
        return None
    files, deadline = [], time.monotonic() + _HASH_SECONDS
    for path in sorted(paths, key=lambda path: not path.endswith(CODE)):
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
    """In doubt nothing has changed, since a change makes us forget what the first attempt showed.

    So what a run wrote is its output, and a file that comes or goes counts only if it is code.
    """
    if before.packages != after.packages:
        return "the installed packages"
    old, new = ({file.path: file for file in one.files} for one in (before, after))
    for path in sorted(old.keys() | new.keys()):
        earlier, later = old.get(path), new.get(path)
        if later and later.written:
            continue
        if earlier and later:
            same = earlier.stamp == later.stamp or (
                earlier.digest and earlier.digest == later.digest
            )
            empty = earlier.stamp[:2] == later.stamp[:2] == "0:"
            source = path.endswith(CODE) or not (earlier.written or path.endswith(OUTPUT))
            if source and not same and not empty:
                return path
        elif path.endswith(CODE):
            return path
    return None


def code_newer_than(snapshot: Snapshot, moment: float) -> str | None:
    """For an attempt that was killed before it could take a snapshot."""
    code = (file for file in snapshot.files if file.path.endswith(CODE) and not file.written)
    return next((f.path for f in code if int(f.stamp.rpartition(":")[2]) / 1e9 > moment), None)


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
        paths += [prefix + name for name in names if name[0] != "." or name.endswith(CODE)]
    return paths


def _git_files(rootdir: str) -> list[str]:
    import subprocess

    command = ["git", "-c", "safe.directory=*", "-c", "core.fsmonitor=", "ls-files"]
    command += ["-z", "--cached", "--others", "--exclude-standard"]
    try:
        listed = subprocess.run(command, cwd=rootdir, capture_output=True, check=True, timeout=20)
    except (OSError, subprocess.SubprocessError):
        return []
    return [os.fsdecode(path) for path in listed.stdout.split(b"\0") if path]


def _packages() -> str:
    names: set[str] = set()
    for folder in sys.path:
        if folder.endswith("-packages"):
            with contextlib.suppress(OSError):
                names.update(name for name in os.listdir(folder) if name.endswith("-info"))
    return hashlib.sha256(ascii(sorted(names)).encode()).hexdigest()[:16]
