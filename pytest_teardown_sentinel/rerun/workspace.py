"""Puts back the files that a trial wrote in the checkout, so that they cannot decide the next."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import psutil

from ..model.layout import RUNS
from ..runs.snapshot import CODE, OUTPUT
from ..system import files

MAX_FILES = 50_000
MAX_COPIED_BYTES = 256 * 2**20
_NOT_A_TESTS = {".git", ".hg", ".idea", ".vscode", "__pycache__", "node_modules"}
#: Someone may be editing these meanwhile.
_LEFT_ALONE = (*CODE, ".swp", ".swx", "~", ".md", ".rst")


class Workspace:
    """Nothing is deleted, in case a person wrote it: what is taken out goes to `aside`."""

    def __init__(self, rootdir: Path) -> None:
        self._root = rootdir
        self._copies = Path(tempfile.mkdtemp(prefix="teardown-sentinel-"))
        self.aside: Path | None = None
        self._caches: set[str] = set()
        self._stamps = self._list()
        self._first_caches = set(self._caches)
        self.complete = self._stamps is not None
        """False if it is past our limits, so that some files stay as trials leave them."""
        room = MAX_COPIED_BYTES
        sizes = {name: int(stamp.split(":")[1]) for name, stamp in (self._stamps or {}).items()}
        for name in sorted(sizes, key=sizes.__getitem__):
            if not name.endswith(os.sep) and (room := room - sizes[name]) >= 0:
                with contextlib.suppress(OSError):
                    _carry(shutil.copy2, self._root / name, self._copies / name)

    def _list(self) -> dict[str, str] | None:
        """A folder's name ends in a separator."""
        stamps: dict[str, str] = {}
        for folder, folders, names in os.walk(self._root):
            is_environment = "pyvenv.cfg" in names or "conda-meta" in folders
            is_reports = RUNS in folders and "summary.md" in names
            if folder != str(self._root) and (is_environment or is_reports):
                folders.clear()
                continue
            self._caches.update([os.path.join(folder, "__pycache__")] * ("__pycache__" in folders))
            folders[:] = [name for name in folders if name not in _NOT_A_TESTS]
            prefix = os.path.join(os.path.relpath(folder, self._root), "")
            stamps[prefix] = "0:0:0"
            for name in names:
                path = os.path.join(folder, name)
                if not name.endswith(_LEFT_ALONE) and os.path.isfile(path):
                    stamps[prefix + name] = files.stamp(path) or "0:0:0"
            if len(stamps) > MAX_FILES:
                return None
        return stamps

    def written_between(self, start: float, end: float) -> list[str]:
        """As far as they look like data that a test might read."""
        times = ((n, int(s.rpartition(":")[2]) / 1e9) for n, s in (self._stamps or {}).items())
        names = (os.path.normpath(name) for name, time in times if start <= time <= end)
        return sorted(name for name in names if name[0] != "." and not name.endswith(OUTPUT))

    def restore(self) -> list[str]:
        """Call it while no trial is running. Returns what had changed, in words."""
        before, now = self._stamps, self._list() if self._stamps else None
        if before is None or now is None or before == now:
            return []
        changes = []
        in_use = _open_files()
        for name in sorted(before.keys() | now.keys(), reverse=True):  # a folder after its files
            path, copy = self._root / name, self._copies / name
            if before.get(name) == now.get(name) or str(path.resolve()) in in_use:
                continue
            how = "deleted" if name not in now else "changed" if name in before else "created"
            changes.append(f"file {name.removeprefix('.' + os.sep)}: {how}")
            with contextlib.suppress(OSError):
                if name.endswith(os.sep):
                    path.mkdir(parents=True, exist_ok=True) if name in before else path.rmdir()
                elif name in before and not copy.exists():
                    self.complete = False
                else:
                    self._put_back(name, before, written=name in now)
        return changes[::-1]

    def _put_back(self, name: str, before: dict[str, str], *, written: bool) -> None:
        path = self._root / name
        if written:
            self.aside = self.aside or Path(tempfile.mkdtemp(prefix="teardown-sentinel-aside-"))
            _carry(shutil.copy2 if name in before else shutil.move, path, self.aside / name)
        if name in before:
            _carry(shutil.copy2, self._copies / name, path)
            before[name] = files.stamp(path) or ""

    def close(self) -> None:
        self.restore()
        for folder in (self._copies, *(self._caches - self._first_caches if self._stamps else ())):
            shutil.rmtree(folder, ignore_errors=True)

    def remarks(self) -> list[str]:
        moved = f"Files that trials wrote were undone. Their last state is in {self.aside}"
        partly = "The checkout is too large to restore, so one trial may affect the next."
        return [moved] * bool(self.aside) + [partly] * (not self.complete)


def _carry(how: Callable[[Path, Path], object], source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    how(source, target)


def _open_files() -> set[str]:
    """What we and the rest of our pipeline write to, such as the file of a `tee`."""
    found: set[str] = set()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if sys.platform == "win32" or os.getpgid(process.pid) == os.getpgrp():
                found.update(file.path for file in process.open_files())
    return found
