"""A view that is an overlay on the checkout's own path, so that every path works as it is."""

# ruff: noqa: E402
from __future__ import annotations

import sys

assert sys.platform == "linux"

import contextlib
import filecmp
import itertools
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from ...system import processes
from ...system.mounting import Layers, Mounts
from . import tree
from .keeper import Keeper
from .survey import survey
from .view import Change, FileEdits, Unavailable, View
from .warden import MOUNT_FAILED, WardenOrder

_MOST_SURVEYED = 50_000
#: `redirect_dir` lets a test rename a folder of the checkout, and only the real root may set it.
#: `volatile` (Linux 5.10) saves a flush of the whole disk after each trial.
_REAL_ROOT = "redirect_dir=on,metacopy=off,index=off"
_UNPRIVILEGED = "userxattr,index=off,volatile"
#: EXDEV, from a rename or hard link across the overlay's edge or a folder's rename without
#: `redirect_dir`; and EOVERFLOW, from a write to another user's file in a user namespace.
_ERRORS_OF_OVERLAYS = (b"cross-device link", b"value too large for", MOUNT_FAILED.encode())


class Overlays:
    """Makes overlays of `folders`, and of the home folder too where that does no harm.

    Raises Unavailable unless a trial mount succeeds.
    """

    def __init__(self, folders: Sequence[Path], keeper: Keeper) -> None:
        self._keeper = keeper
        ways = _ways_to_mount(folders)
        for chosen in dict.fromkeys([_with_home(folders, keeper), tuple(folders)]):
            self._bytecode = {str(folder): str(keeper.new_folder()) for folder in chosen}
            for options, in_user_namespace in ways:
                self._options = options
                self._in_user_namespace = in_user_namespace
                if self._can_mount():
                    return
        raise Unavailable("the system refuses to mount an overlay")

    def _can_mount(self) -> bool:
        view = self.open({})
        command = [*processes.bare_python(), "-c", ""]
        order = WardenOrder(command, "/", dict(os.environ), view.mounts)
        with self._keeper.launch(order, Path(os.devnull)) as warden:
            status = warden.wait()
        view.release()
        return status == 0

    def open(self, edits: FileEdits) -> View:
        scratch = str(self._keeper.new_folder())
        all_layers = []
        for number, (checkout, bytecode) in enumerate(self._bytecode.items()):
            upper = f"{scratch}/upper{number}"
            work = f"{scratch}/work{number}"
            _make_folder_like(checkout, upper)
            os.mkdir(work)
            layers = Layers(checkout, bytecode, upper, work)
            _make_edits(layers, edits)
            all_layers.append(layers)
        return _Overlay(self, scratch, Mounts(all_layers, self._options, self._in_user_namespace))


def _with_home(folders: Sequence[Path], keeper: Keeper) -> tuple[Path, ...]:
    """Return the folders with the home folder, which takes the place of those inside it."""
    home = Path(os.path.expanduser("~")).resolve()
    if any(home.is_relative_to(folder) for folder in folders) or not _may_cover(home, keeper):
        return tuple(folders)
    return (home, *(folder for folder in folders if not folder.is_relative_to(home)))


def _may_cover(home: Path, keeper: Keeper) -> bool:
    """Tell whether an overlay would show the home folder as it is. That is too large to survey."""
    mounts = {Path(partition.mountpoint): partition for partition in psutil.disk_partitions(True)}
    for folder in (home, *home.parents):
        if folder in mounts:
            if mounts[folder].fstype == "overlay":  # Linux stacks only two, and a fork needs both
                return False
            break
    try:
        sockets = [Path(str(socket.laddr)) for socket in psutil.net_connections("unix")]
    except (OSError, psutil.Error):
        return False
    hidden = [*mounts, *sockets, keeper.folder]
    return home.is_dir() and not any(home in path.parents for path in hidden)


def _make_edits(layers: Layers, edits: FileEdits) -> None:
    """Put the edited files of one overlay into its upper layer, before it is mounted."""
    for path, content in edits.items():
        goes_with_its_folder = os.path.dirname(path) in edits
        if goes_with_its_folder or not Path(path).is_relative_to(layers.checkout):
            continue
        relative = Path(path).relative_to(layers.checkout)
        _make_folders_in(layers.upper, relative.parent, like=layers.checkout)
        edited = Path(layers.upper, relative)
        if content is None:
            os.mknod(edited, stat.S_IFCHR, 0)  # a whiteout
        else:
            edited.write_bytes(content)
            shutil.copymode(path, edited)


def _ways_to_mount(folders: Sequence[Path]) -> list[tuple[str, bool]]:
    """Return the options to try, best first, each with whether it takes a user namespace.

    Raises Unavailable if an overlay would not show the checkout as it is.
    """
    for partition in psutil.disk_partitions(all=True):
        if any(folder in Path(partition.mountpoint).parents for folder in folders):
            raise Unavailable(f"an overlay would hide the mount at {partition.mountpoint}")
    owners = set()
    for entry in itertools.islice(survey(folders), _MOST_SURVEYED):
        if entry.kind == "channel" and not _is_in_git_folder(entry.path):
            raise Unavailable(f"an overlay would disconnect {entry.path}")
        owners.add((entry.status.st_uid, entry.status.st_gid))
    ways = []
    if os.geteuid() == 0:
        ways.append((f"{_REAL_ROOT},volatile", False))
        ways.append((_REAL_ROOT, False))
        ways.append((_UNPRIVILEGED, False))  # the root of a rootless container
    if owners == {(os.geteuid(), os.getegid())}:  # a user namespace knows no other owner
        ways.append((_UNPRIVILEGED, True))
    return ways


def _is_in_git_folder(path: str) -> bool:
    """Tell whether this is below .git. A socket there is fsmonitor's, and git works without it."""
    return ".git" in path.split(os.sep)


class _Overlay(View):
    mounts: Mounts

    def __init__(self, source: Overlays, scratch: str, mounts: Mounts) -> None:
        self._source = source
        self._scratch = scratch
        self.mounts = mounts

    def folders(self) -> list[str]:
        return [layers.checkout for layers in self.mounts.layers]

    def for_a_fork(self) -> View:
        """Return another overlay, which the fork mounts on top of this one."""
        return self._source.open({})

    def may_have_caused(self, failure: bytes) -> bool:
        text = failure.lower()
        return any(error in text for error in _ERRORS_OF_OVERLAYS)

    def release(self) -> list[Change]:
        changes: list[Change] = []
        for layers in self.mounts.layers:
            changes += _changes_in(layers)
            _keep_bytecode(layers, {change.path for change in changes})
        tree.remove(self._scratch)
        return changes


def _changes_in(layers: Layers) -> Iterator[Change]:
    """Compare the upper layer, which holds all that the trial wrote, with the checkout."""
    for path, status in tree.walk(layers.upper):
        if tree.is_folder(status):
            tree.make_accessible(path)
        relative = path.removeprefix(layers.upper)
        if tree.BYTECODE in relative.split(os.sep):
            continue
        real = layers.checkout + relative
        original = tree.status_of(real)
        if stat.S_ISCHR(status.st_mode):  # a whiteout
            if original:
                yield Change(real, "deleted", tree.is_folder(original))
        elif original is None:
            yield Change(real, "created", tree.is_folder(status))
        elif tree.is_folder(status) and tree.is_folder(original):
            yield from _hidden_by(path, real)
        elif _stamp(status) != _stamp(original) or not _has_same_content(path, real):
            yield Change(real, "changed", tree.is_folder(status))


def _stamp(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_mode, status.st_size, status.st_mtime_ns


def _has_same_content(upper_file: str, real_file: str) -> bool:
    """Tell whether a file is in the upper layer only because it was opened for writing."""
    try:
        return filecmp.cmp(upper_file, real_file, shallow=False)
    except OSError:
        return False


def _hidden_by(upper_folder: str, real_folder: str) -> Iterator[Change]:
    """Yield what is gone from a folder that the trial has deleted and made again."""
    if not any(name.endswith(".overlay.opaque") for name in os.listxattr(upper_folder)):
        return
    gone = set(tree.names_in(real_folder)) - {tree.BYTECODE, *tree.names_in(upper_folder)}
    for name in gone:
        real = os.path.join(real_folder, name)
        yield Change(real, "deleted", os.path.isdir(real))


def _keep_bytecode(layers: Layers, changed: set[str]) -> None:
    """Move what Python compiled from unchanged sources to the layer that later trials share."""
    for path, status in tree.walk(layers.upper):
        if not stat.S_ISREG(status.st_mode):
            continue
        relative = Path(path).relative_to(layers.upper)
        if relative.parent.name != tree.BYTECODE or relative.suffix != ".pyc":
            continue
        package = relative.parent.parent
        source = Path(layers.checkout, package, relative.name.partition(".")[0] + ".py")
        if not os.path.isfile(source) or changed.intersection(map(str, (source, *source.parents))):
            continue
        with contextlib.suppress(OSError):  # the next trial then compiles it again
            _make_folders_in(layers.bytecode, package, like=layers.checkout)
            Path(layers.bytecode, relative.parent).mkdir(exist_ok=True)
            os.replace(path, Path(layers.bytecode, relative))


def _make_folders_in(layer: str, relative: Path, *, like: str) -> None:
    """Make a folder in a layer, and those above it that are missing."""
    for folder in (*reversed(relative.parents), relative):
        if not Path(layer, folder).exists():
            _make_folder_like(f"{like}/{folder}", f"{layer}/{folder}")


def _make_folder_like(original: str, path: str) -> None:
    """Make a layer's folder. The overlay shows its mode and owner in place of the original's."""
    os.mkdir(path)
    status = os.stat(original)
    with contextlib.suppress(OSError):  # only root can, and only root mounts over another's files
        os.chown(path, status.st_uid, status.st_gid)
    shutil.copymode(original, path)
