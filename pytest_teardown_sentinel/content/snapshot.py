"""Lists a project's files with a digest of each, with or without git.

A plain run takes a snapshot only after it has failed, so a clean one pays nothing. `run` also takes
one before its first attempt, of the few files whose content git could not tell us later.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
import sys
from collections.abc import Collection, Iterator
from typing import Literal

from ..model.layout import RUNS
from ..model.structs import Struct, field, replace
from ..system.git import repository_top, run_git
from ..system.real import real

# Kinds of files, by how their names end.
CODE = (".py", ".pyi", ".pyx", ".pxd", ".so", ".pyd", ".c", ".cc", ".cpp", ".h", ".hpp", ".rs")
SETTINGS = (".ini", ".toml", ".cfg")
OUTPUT = (".xml", ".log", ".out", ".pyc", ".tmp", ".prof", ".html", ".lcov")
#: The digest of a file that is gone.
DELETED = "deleted"

#: A folder that git does not list for us is given up on if it has more entries than this.
MAX_WALKED = 20_000
_MAX_HASHED_BYTES = 16 * 2**20
#: How long we hash data that git does not track. Code and tracked files have no such limit.
_HASH_SECONDS = 0.3
_SKIPPED_FOLDERS = ("__pycache__", "node_modules", "htmlcov")
_SUBMODULE_MODE = "160000"
_EXECUTABLE_MODE = "100755"


class File(Struct):
    """One file, as it was at one moment."""

    path: str
    """Relative to the rootdir, with forward slashes."""
    stamp: str = ""
    """Its size, and the times of its last write and its last change in nanoseconds."""
    digest: str = ""
    """git's own, with "+x" for a program. `DELETED` if it is gone, and empty if unknown."""
    written: bool = False
    """It changed while the attempt was going."""
    committed: str = ""
    """Its digest in the commit that is checked out."""
    tracked: bool = False
    ignored: bool = False

    @property
    def is_code(self) -> bool:
        return self.path.endswith(CODE)

    @property
    def size(self) -> int:
        return int(self.stamp.partition(":")[0] or 0)

    @property
    def changed_at(self) -> float:
        """When it last changed, in seconds since the epoch.

        The later of its two times counts, since on Windows the second is that of its creation.
        """
        times = [int(part) for part in self.stamp.split(":")[1:]]
        return max(times, default=0) / 1e9

    def examine(self, rootdir: str, since: float, *, may_hash: bool = True) -> None:
        """Fill in its stamp and digest. A file that is gone gets its folder's times."""
        path = os.path.join(rootdir, self.path)
        if not os.path.lexists(path):
            self.digest = self.digest or DELETED  # a sparse checkout lacks files that git has
            while not os.path.lexists(path):
                path = os.path.dirname(path)
        with contextlib.suppress(OSError):
            status = os.lstat(path)
            self.stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
            self.written = self.changed_at >= since
            if may_hash and not self.digest and status.st_size <= _MAX_HASHED_BYTES:
                self.digest = _digest(path, status.st_mode)


class Alteration(Struct):
    """A file whose content is no longer what the run began with. See the module `alterations`."""

    path: str
    how: Literal["changed", "created", "deleted"]
    readers: list[str] | None = None
    """The tests whose reading of it counts. None for any code at all."""
    presumed: list[str] = field(default_factory=list)
    """The tests that use it whenever they run, whether we see that or not."""
    through_a_child: list[str] = field(default_factory=list)
    """The tests that use it if they look for it, or start another program."""


class Snapshot(Struct):
    """The project's files at the start of a run, or at the end of an attempt."""

    files: list[File]
    packages: str
    """A digest of the installed distributions and their versions."""
    alterations: list[Alteration] = field(default_factory=list)
    """Those of all attempts so far."""

    def by_path(self) -> dict[str, File]:
        return {file.path: file for file in self.files}


def take(rootdir: str, since: float, report_folder: str, *, whole: bool = True) -> Snapshot | None:
    """List what git tracks, what it does not ignore, and the code that it does ignore.

    Without `whole`, leave out the files that are as git has them. Return None for a tree without
    git that is too large to walk. A file that has changed after the time `since` is `written`.
    """
    skipped = (report_folder, os.path.join(report_folder, RUNS))
    files = _list_with_git(rootdir, skipped)
    if files is None:
        paths = _walk(rootdir, rootdir, skipped)
        if paths is None:
            return None
        files = [File(path) for path in paths]
    if not whole:
        files = [file for file in files if not file.digest or file.digest != file.committed]
    deadline = real.clock() + _HASH_SECONDS
    for file in sorted(files, key=lambda file: not file.is_code):
        may_hash = file.is_code or file.tracked or real.clock() < deadline
        file.examine(rootdir, since, may_hash=may_hash)
    return Snapshot(files, _packages())


def _digest(path: str, mode: int) -> str:
    """Return the digest that git would give a file or link, or "" for anything else."""
    if stat.S_ISLNK(mode):
        content = os.fsencode(os.readlink(path))
    elif stat.S_ISREG(mode):
        with open(path, "rb") as file:
            content = file.read()
    else:  # reading a FIFO would block
        return ""
    digest = hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest()
    is_program = stat.S_ISREG(mode) and bool(mode & stat.S_IXUSR)
    return _with_mode(digest, is_program=is_program)


def _with_mode(digest: str, *, is_program: bool) -> str:
    return f"{digest}+x" if is_program else digest


def _tracked_files(folder: str) -> list[File]:
    """List the whole repository, since a package in a monorepo also uses its neighbours' files.

    A file that is as the index has it gets its digest from there.
    """
    files: dict[str, File] = {}
    submodules = []
    top = os.path.relpath(repository_top(folder) or folder, folder)
    for line in _git_lines(folder, "ls-tree", "-z", "-r", "HEAD", "--", top):
        details, _, path = line.partition("\t")
        mode, _, digest = details.split()
        if mode != _SUBMODULE_MODE:
            committed = _with_mode(digest, is_program=mode == _EXECUTABLE_MODE)
            files[path] = File(path, committed=committed, tracked=True)
    modified = set(_git_paths(folder, "--modified", ":/"))
    for line in _git_paths(folder, "--stage", ":/"):
        details, _, path = line.partition("\t")
        mode, digest, _ = details.split()
        if mode == _SUBMODULE_MODE:
            submodules.append(path)
            continue
        file = files.setdefault(path, File(path, tracked=True))
        if path not in modified:
            file.digest = _with_mode(digest, is_program=mode == _EXECUTABLE_MODE)
    listed = list(files.values())
    for submodule in submodules:
        inner_folder = os.path.join(folder, submodule)
        if os.path.exists(os.path.join(inner_folder, ".git")):
            inner = _tracked_files(inner_folder)
            listed += [replace(file, path=f"{submodule}/{file.path}") for file in inner]
    return listed


def _list_with_git(rootdir: str, skipped: Collection[str]) -> list[File] | None:
    """List the project's files as git sees them. Return None if git knows of nothing here."""
    untracked = _git_paths(rootdir, "--others", "--exclude-standard")
    if not untracked and not _git_paths(rootdir, "--cached"):
        return None
    files = _tracked_files(rootdir)
    our_folders = tuple(os.path.join(folder, "") for folder in skipped if folder != rootdir)
    for path in untracked:
        if not os.path.join(rootdir, os.path.normpath(path)).startswith(our_folders):
            files.append(File(path))
    files += [File(path, ignored=True) for path in _ignored_code(rootdir, skipped)]
    return files


def _ignored_code(rootdir: str, skipped: Collection[str]) -> Iterator[str]:
    """Find generated code. git names only the top of an ignored folder, so no venv is walked."""
    for path in _git_paths(rootdir, "--others", "--ignored", "--exclude-standard", "--directory"):
        paths = [path]
        if path.endswith("/"):
            folder = os.path.normpath(os.path.join(rootdir, path))
            if _is_skipped_name(os.path.basename(folder)):
                continue
            paths = _walk(folder, rootdir, skipped) or []
        yield from (found for found in paths if found.endswith(CODE))


def _git_paths(folder: str, *args: str) -> list[str]:
    return _git_lines(folder, "ls-files", "-z", *args)


def _git_lines(folder: str, *args: str) -> list[str]:
    output = run_git(folder, *args) or b""
    return [os.fsdecode(line) for line in output.split(b"\0") if line]


def _walk(top: str, rootdir: str, skipped: Collection[str]) -> list[str] | None:
    """List the files under `top`, but not those of tools. Return None if there are too many."""
    paths: list[str] = []
    seen = 0
    for folder, folders, names in os.walk(top):
        is_environment = "pyvenv.cfg" in names or "conda-meta" in folders
        if folder != rootdir and (folder in skipped or is_environment):
            folders.clear()
            continue
        seen += len(names) + 1
        if seen > MAX_WALKED:
            return None
        folders[:] = [name for name in folders if not _is_skipped_name(name)]
        for name in names:
            if not name.startswith(".") or name.endswith(CODE + SETTINGS):
                path = os.path.join(folder, name)[len(rootdir) :]
                paths.append(path.lstrip(os.sep).replace(os.sep, "/"))
    return paths


def _is_skipped_name(folder_name: str) -> bool:
    return folder_name.startswith(".") or folder_name in _SKIPPED_FOLDERS


def _packages() -> str:
    """Return a digest of the installed distributions and their versions."""
    names: set[str] = set()
    for folder in sys.path:
        if folder.endswith("-packages"):
            with contextlib.suppress(OSError):
                names.update(name for name in os.listdir(folder) if name.endswith("-info"))
    return hashlib.sha256(ascii(sorted(names)).encode()).hexdigest()[:16]


def is_hidden(path: str) -> bool:
    """Return True if the name of a file, or of a folder on its path, begins with a dot."""
    return any(part.startswith(".") for part in path.split("/"))


def have_same_content(earlier: File, later: File) -> bool:
    """Return True if a file is untouched, or has the same known digest as it had."""
    if earlier.stamp == later.stamp:
        return True
    return bool(earlier.digest) and earlier.digest == later.digest
