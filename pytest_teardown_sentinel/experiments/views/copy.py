"""A view that is a copy of the checkout. Between trials, only what differs is copied again."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from . import tree
from .keeper import Keeper
from .relocation import Relocation
from .survey import SurveyEntry, is_git_folder, survey
from .view import Change, FileEdits, Unavailable, View

MAX_FILES = 50_000
MAX_BYTES = 2**30
_SITECUSTOMIZE = Path(__file__).with_name("sitecustomize.py")
#: These files of git's may hold absolute paths, which would lead it to the user's repository.
_GIT_POINTERS = ("gitdir", "commondir", "config", "config.worktree")
#: Git's index knows each file by its inode too, so it would take every copy for an edit.
_GIT_IGNORES_INODES = "\n[core]\n\tcheckStat = minimal\n\ttrustctime = false\n"

Stamp = tuple[int, ...]


class _Made(NamedTuple):
    """Something that we put into the copy."""

    original: str
    original_stamp: Stamp
    stamp: Stamp
    is_folder: bool


class Copies:
    """Keeps a copy of `folders` for each trial that runs at once. Raises OSError if it cannot."""

    def __init__(self, folders: Sequence[Path], keeper: Keeper) -> None:
        self._folders = folders
        self._keeper = keeper
        self._copies: list[_Copy] = []
        _check_size(folders)
        self.open({}).release()

    def open(self, edits: FileEdits) -> View:
        copy = next((copy for copy in self._copies if not copy.in_use), None)
        if copy is None:
            copy = _Copy(self._folders, self._keeper)
            self._copies.append(copy)
        copy.edits = edits
        copy.refresh()
        copy.in_use = True
        return copy


def _check_size(folders: Sequence[Path]) -> None:
    size = 0
    for count, entry in enumerate(survey(folders), 1):
        if entry.kind == "file":
            size += entry.status.st_size
        if count > MAX_FILES:
            raise Unavailable(f"it has more than {MAX_FILES:,} files to copy")
        if size > MAX_BYTES:
            raise Unavailable(f"it has more than {MAX_BYTES // 2**30} GiB to copy")


class _Copy(View):
    def __init__(self, folders: Sequence[Path], keeper: Keeper) -> None:
        self.in_use = False
        self.edits: FileEdits = {}
        self._paths = Relocation(folders, keeper.new_folder())
        self._startup = keeper.new_folder()
        shutil.copy(_SITECUSTOMIZE, self._startup)
        self._made: dict[str, _Made] = {}
        """By its path in the copy. A folder always comes before its contents."""
        self._edited: set[str] = set()
        """The real paths of the files that have other content in the copy."""
        self._disturbed: set[str] = set()
        """The folders whose mode and times must be set again."""

    def folders(self) -> list[str]:
        return [self._paths.copy_of(str(folder)) for folder in self._paths.folders]

    def inward(self, text: str) -> str:
        path, separator, name = text.partition("::")
        return self._paths.inward(path) + separator + self._paths.parameters_inward(name)

    def outward(self, output: bytes) -> bytes:
        return self._paths.outward(output)

    def environment(self, variables: Mapping[str, str]) -> dict[str, str]:
        moved = {name: self._paths.inward(value) for name, value in variables.items()}
        search_path = [str(self._startup)]
        if moved.get("PYTHONPATH"):
            search_path.append(moved["PYTHONPATH"])
        moved["PYTHONPATH"] = os.pathsep.join(search_path)
        return moved

    def for_a_fork(self) -> View:
        return _Loan(self)

    def refresh(self) -> None:
        """Make the copy equal to the checkout as it is now, but for `edits`."""
        entries = {entry.path: entry for entry in survey(self._paths.folders)}
        omitted = {path for path, content in self.edits.items() if content is None}
        for path in list(entries):  # a folder comes before its contents
            if path in omitted or os.path.dirname(path) in omitted:
                omitted.add(path)
                del entries[path]
        self._paths.installations = {
            os.path.dirname(entry.path) for entry in entries.values() if entry.kind == "installed"
        }
        outdated = set()
        for path, made in self._made.items():
            entry = entries.get(made.original)
            is_edited = made.original in self._edited or made.original in self.edits
            if entry is None or is_edited or _stamp(entry.status) != made.original_stamp:
                outdated.add(path)
        self._discard(outdated)
        self._edited = set(self.edits)
        self._link_surroundings()
        present = {made.original for made in self._made.values()}
        for entry in entries.values():
            if entry.path not in present:
                with contextlib.suppress(FileNotFoundError):  # the user has just deleted it
                    self._add(entry)
        self._settle_folders()
        self._tell_pythons()

    def release(self) -> list[Change]:
        changes: dict[str, Change] = {}
        seen = set()
        for folder in self._paths.folders:
            top = self._paths.copy_of(str(folder))
            for path, status in tree.walk(top, _is_not_bytecode):
                if not _is_not_bytecode(path):
                    continue
                seen.add(path)
                real = str(folder) + path.removeprefix(top)
                if path not in self._made:
                    changes[path] = Change(real, "created", tree.is_folder(status))
                elif _stamp(status) != self._made[path].stamp:
                    changes[path] = Change(real, "changed", tree.is_folder(status))
        for path, made in self._made.items():
            if path not in seen and os.path.dirname(path) in seen:
                changes[path] = Change(made.original, "deleted", made.is_folder)
        self._discard(changes.keys() | (self._made.keys() - seen))
        self.in_use = False
        return list(changes.values())

    def _discard(self, paths: set[str]) -> None:
        """Take these out of the copy, with all that is below them."""
        for path in list(self._made):
            if os.path.dirname(path) in paths:
                paths.add(path)
            if path in paths:
                del self._made[path]
        for path in paths:
            folder = os.path.dirname(path)
            if folder in paths:  # it goes with its folder, which may have become a link
                continue
            self._open_folder(folder)
            tree.remove(path)
            if path.endswith(".py"):
                _remove_bytecode_of(path)

    def _open_folder(self, folder: str) -> None:
        if folder not in self._disturbed:
            tree.make_accessible(folder)
            self._disturbed.add(folder)

    def _add(self, entry: SurveyEntry) -> None:
        path = self._paths.copy_of(entry.path)
        self._open_folder(os.path.dirname(path))
        if os.path.lexists(path):
            raise OSError(f"cannot reset the checkout's copy: {path} is in the way")
        if entry.kind == "link":
            _link(self._paths.path_inward(os.readlink(entry.path)), path)
        elif entry.kind in ("channel", "installed") or not os.access(entry.path, os.R_OK):
            _link(entry.path, path)
        elif entry.kind == "file":
            self._copy_file(entry.path, path)
        elif entry.kind == "git-objects":
            _borrow_objects(entry.path, path)
        else:
            os.mkdir(path)
            self._disturbed.add(path)
        for made_path, status in tree.walk(path):
            is_folder = tree.is_folder(status)
            made = _Made(entry.path, _stamp(entry.status), _stamp(status), is_folder)
            self._made[made_path] = made

    def _copy_file(self, original: str, path: str) -> None:
        folder, name = os.path.split(original)
        if content := self.edits.get(original):
            Path(path).write_bytes(content)
            shutil.copymode(original, path)
        elif name == ".git" or (name in _GIT_POINTERS and is_git_folder(folder)):
            lines = os.fsdecode(Path(original).read_bytes()).split("\n")
            moved = "\n".join(map(self._git_line_inward, lines))
            if name == "config":
                moved += _GIT_IGNORES_INODES
            Path(path).write_bytes(os.fsencode(moved))
        else:
            shutil.copy2(original, path)

    def _git_line_inward(self, line: str) -> str:
        """Move the path in `PATH`, `gitdir: PATH` or `worktree = PATH`."""
        for prefix in ("gitdir: ", "\tworktree = "):
            if line.startswith(prefix):
                target = self._paths.path_inward(line.removeprefix(prefix))
                return prefix + target.replace(os.sep, "/")
        return self._paths.path_inward(line)

    def _settle_folders(self) -> None:
        """Give folders the original's mode and times, now that nothing more goes into them."""
        for path in self._disturbed.intersection(self._made):
            made = self._made[path]
            with contextlib.suppress(OSError):
                shutil.copystat(made.original, path)
                self._made[path] = made._replace(stamp=_stamp(os.lstat(path)))
        self._disturbed.clear()

    def _link_surroundings(self) -> None:
        """Link to whatever lies around the checkout, so that `../shared` is found from the copy."""
        folders = self._paths.folders
        ancestors = {ancestor for folder in folders for ancestor in folder.parents}
        not_linked = {*ancestors, *folders, self._paths.base.parent}
        for ancestor in sorted(ancestors):
            mirror = self._paths.copy_of(str(ancestor))
            os.makedirs(mirror, exist_ok=True)
            for name in set(tree.names_in(str(ancestor))) - set(os.listdir(mirror)):
                if ancestor / name not in not_linked:
                    target = self._paths.path_inward(str(ancestor / name))
                    with contextlib.suppress(OSError):
                        _link(target, os.path.join(mirror, name))

    def _tell_pythons(self) -> None:
        """Write the file from which sitecustomize.py learns where things have moved."""
        pairs: list[str] = []
        for path in self._paths.installations:
            pairs += [path, path]
        for folder in map(str, self._paths.folders):
            pairs += [folder, self._paths.copy_of(folder)]
        (self._startup / "moves").write_bytes(os.fsencode("\0".join(pairs)))


class _Loan(View):
    """A copy that a fork server has lent to one trial. It stays the server's afterwards."""

    def __init__(self, copy: _Copy) -> None:
        self._copy = copy

    def release(self) -> list[Change]:
        changes = self._copy.release()
        self._copy.in_use = True
        if changes:
            self._copy.refresh()
        return changes


def _is_not_bytecode(path: str) -> bool:
    return not path.endswith(os.sep + tree.BYTECODE)


def _remove_bytecode_of(source: str) -> None:
    """Remove what was compiled from a file, which Python knows only by size and whole seconds."""
    folder, name = os.path.split(source)
    cache = os.path.join(folder, tree.BYTECODE)
    status = tree.status_of(cache)
    if status is None or not tree.is_folder(status):
        return
    for compiled in tree.names_in(cache):
        if compiled.startswith(name.removesuffix("py")):
            tree.remove(os.path.join(cache, compiled))


def _stamp(status: os.stat_result) -> Stamp:
    """Return what changes when a file is written, or when a folder is given another mode."""
    if tree.is_folder(status):
        return (status.st_mode,)
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _link(target: str, path: str) -> None:
    if sys.platform == "win32" and os.path.isabs(target) and os.path.isdir(target):
        import _winapi

        _winapi.CreateJunction(target, path)  # unlike a symbolic link, it takes no privilege
    else:
        os.symlink(target, path)


def _borrow_objects(original: str, path: str) -> None:
    """Make an object store that reads the user's, and keeps new objects to itself."""
    os.makedirs(os.path.join(path, "info"))
    Path(path, "info", "alternates").write_bytes(os.fsencode(original) + b"\n")
