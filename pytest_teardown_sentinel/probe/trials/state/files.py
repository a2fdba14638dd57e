"""The files in a trial's own folders: its view of the checkout, its home and its TMPDIR."""

from __future__ import annotations

import itertools
import os
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from ....model.state import FileRoot, StateItem, file_item
from .holders import Holder
from .showing import ABSENT

_MOST_LISTED = 20_000
_LARGEST_SAVED = 50 * 2**20
_NOT_ENTERED = (
    ".git",
    ".hypothesis",
    ".nox",
    ".pytest_cache",
    ".tox",
    "__pycache__",
    "node_modules",
)
_FOLDER = "folder"


def root_folders(rootdir: str, basetemp: str) -> dict[FileRoot, Path]:
    """Return where each root is in this process."""
    return {
        "rootdir": Path(rootdir).resolve(),
        "temporary": Path(tempfile.gettempdir()).resolve(),
        "basetemp": Path(basetemp).resolve(),
        "home": Path(os.path.expanduser("~")).resolve(),
    }


def is_private(path: Path, private_folders: Collection[str]) -> bool:
    """Return True if a path, with its links followed, is in one of the trial's own folders."""
    return any(path.resolve().is_relative_to(os.path.realpath(top)) for top in private_folders)


class FileStamps:
    """Tells which files below a root have changed, by their sizes and times."""

    def __init__(self, root: FileRoot, folder: Path) -> None:
        self._root = root
        self._folder = folder
        self._saved = self._read()

    def changed_items(self) -> list[StateItem]:
        """Return an item for each, a folder before what is in it."""
        now = self._read()
        items = []
        for name in sorted(self._saved.keys() | now.keys()):
            old = self._saved.get(name, ABSENT)
            new = now.get(name, ABSENT)
            if old != new:
                is_folder = _FOLDER in (old, new)
                items.append(file_item(self._root, name, _how(old, new), is_folder=is_folder))
        return items

    def _read(self) -> dict[str, object]:
        return dict(itertools.islice(self._stamps(), _MOST_LISTED))

    def _stamps(self) -> Iterator[tuple[str, object]]:
        for folder, folders, files in os.walk(self._folder):
            folders[:] = [name for name in sorted(folders) if _is_entered(Path(folder, name))]
            for name in (*folders, *sorted(files)):
                path = Path(folder, name)
                try:
                    status = path.lstat()
                except OSError:
                    continue
                relative = path.relative_to(self._folder).as_posix()
                if stat.S_ISDIR(status.st_mode):
                    yield relative, _FOLDER
                elif stat.S_ISREG(status.st_mode):
                    yield relative, (status.st_size, status.st_mtime_ns)


def _how(old: object, new: object) -> str:
    if old is ABSENT:
        return "created"
    return "deleted" if new is ABSENT else "changed"


def _is_entered(folder: Path) -> bool:
    return folder.name not in _NOT_ENTERED and not os.path.exists(folder / "pyvenv.cfg")


class FileContents(Holder):
    """Some files below a root, with their contents. Any outside the private folders is left out."""

    kind = "file"

    def __init__(
        self, root: FileRoot, folder: Path, names: Collection[str], private_folders: Collection[str]
    ) -> None:
        super().__init__((root,))
        self._private_folders = private_folders
        self._folder = folder
        self._names = names

    def read(self) -> dict[Any, Any]:
        contents: dict[str, str | bytes] = {}
        for name in self._names:
            path = self._own_path(name)
            if path is None:
                continue
            if path.is_dir():
                contents[name] = _FOLDER
            elif path.is_file() and path.stat().st_size > _LARGEST_SAVED:
                contents[name] = "too large to put back"
            elif path.is_file():
                contents[name] = path.read_bytes()
        return contents

    def write(self, key: Any, value: Any) -> None:
        path = self._own_path(key)
        if path is None:
            return
        if value is ABSENT and path.is_dir():
            shutil.rmtree(path)
        elif value is ABSENT:
            path.unlink(missing_ok=True)
        elif value == _FOLDER:
            path.mkdir(parents=True, exist_ok=True)
        elif isinstance(value, bytes):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(value)

    def describe(self, key: Any) -> str:
        return str(key)

    def _own_path(self, name: str) -> Path | None:
        """Return a file's path, or None if it is a link or may be one of the user's own."""
        path = self._folder / name
        if path.is_symlink() or not is_private(path, self._private_folders):
            return None
        return path
