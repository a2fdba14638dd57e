"""The detector of the files and sockets that a test leaves open. It works only on Linux.

After each test it counts the descriptors, which takes one system call. Only if that number has
changed does it list them. Once it is well above the lowest that we have seen, each change is also
journalled as `Growth`.
"""

from __future__ import annotations

import _socket
import contextlib
import functools
import itertools
import os
import stat
import sys

from ....journal.events import Growth
from ....model.remnants import RemnantKind
from ....model.text import address_text
from ....system import procfs
from ....system.real import open_high, read_file, real
from ...context import Context
from ...owners import LiveOrigin, Owner, Owners
from ..detector import Detector
from .ledger import RemnantLedger
from .scene import FailureScene

_FOLDER = "/proc/self/fd"
#: How far the count must have grown for us to journal its changes.
_MANY_FILES = 16
#: One file may be closed and another take its number. So we check on this many of the newest.
_MOST_CHECKED = 8
_new_socket = _socket.socket  # before any test can mock it


class DescriptorDetector(Detector):
    """Puts each new descriptor down to the running test, unless a wide fixture has opened it."""

    def __init__(self, context: Context, owners: Owners, ledger: RemnantLedger) -> None:
        self._journal = context.journal
        self._owners = owners
        self._ledger = ledger
        self._counter = _DescriptorCounter()
        self._open: set[int] = set()
        self._left: dict[int, tuple[int, int | None]] = {}
        """The key and the inode of each that a test has left, oldest first."""
        self._count = 0
        self._lowest_count = 0
        self._growth = 0
        """By how many the running test has raised the count."""

    def begin_tests(self) -> None:
        self._update(by_test=False)
        self._lowest_count = self._count

    def enter_wide_fixture(self) -> None:
        self.refresh()

    def leave_wide_fixture(self) -> None:
        self._update(by_test=False)

    def follows_tests(self) -> bool:
        return self._count > 0

    def end_test(self, owner: Owner) -> None:
        has_grown = self._count - self._lowest_count >= _MANY_FILES
        if self._left or self._counter.count() != self._count:
            self._update(by_test=True)
        if self._growth:
            if has_grown:
                self._journal.write(Growth("files", self._growth, owner.data().test or ""))
            self._growth = 0
            self._lowest_count = min(self._lowest_count, self._count)

    def release(self) -> None:
        self._counter.close()

    def refresh(self) -> None:
        """Bring the journal up to date at once."""
        self._update(by_test=self._owners.running_test() is not None)

    def forget_closed(self) -> None:
        """Journal which of those that tests have left are closed by now."""
        for descriptor in self._replaced(len(self._left)):
            self._forget(descriptor)

    def _update(self, *, by_test: bool) -> None:
        replaced = self._replaced(_MOST_CHECKED)
        count = self._counter.count()
        if count == self._count and not replaced and self._open:
            return
        if by_test:
            self._growth += count - self._count
        self._count = count
        now_open = _list_descriptors()
        for descriptor in (self._open - now_open).union(replaced):
            self._forget(descriptor)
        for descriptor in sorted(now_open - self._open):
            inode = _inode_of(descriptor)
            if inode is None:  # it was the listing's own
                continue
            self._open.add(descriptor)
            if by_test:
                self._record(descriptor, inode)

    def _replaced(self, most: int) -> list[int]:
        """Return those among the newest left ones that no longer lead to the same file."""
        newest = itertools.islice(reversed(self._left.items()), most)
        return [number for number, (_, inode) in newest if _inode_of(number) != inode]

    def _forget(self, descriptor: int) -> None:
        self._open.discard(descriptor)
        if descriptor in self._left:
            key, _ = self._left.pop(descriptor)
            self._ledger.remove(key)

    def _record(self, descriptor: int, inode: int) -> None:
        with contextlib.suppress(OSError):  # another thread has just closed it
            kind, name, place = _describe(descriptor)
            # We did not see it opened, so another thread may have done that.
            origin = LiveOrigin(self._owners.current, [], certain=False)
            is_relevant = functools.partial(_holds_a_lock, descriptor) if kind == "file" else None
            key = self._ledger.add(
                kind, name, origin, descriptor=descriptor, place=place, is_relevant=is_relevant
            )
            self._left[descriptor] = (key, inode)


def _describe(descriptor: int) -> tuple[RemnantKind, str, str]:
    """Return the kind, the name and the place of the remnant that a descriptor is."""
    mode = real.fstat(descriptor).st_mode
    if stat.S_ISSOCK(mode):
        return _describe_socket(descriptor)
    target = os.fsdecode(real.readlink(f"{_FOLDER}/{descriptor}"))
    if stat.S_ISREG(mode):
        return "file", f"the file {target} open", target
    return "descriptor", f"descriptor {descriptor} open ({target.partition(':[')[0]})", ""


def _describe_socket(descriptor: int) -> tuple[RemnantKind, str, str]:
    socket_type = _socket.SOCK_STREAM
    if sys.platform == "linux":
        socket_type |= _socket.SOCK_NONBLOCK  # Python then changes no setting of the descriptor
    borrowed = _new_socket(-1, socket_type, -1, descriptor)
    try:
        with contextlib.suppress(OSError):
            if peer := address_text(borrowed.getpeername()):
                return "connection", f"a connection to {peer} open", peer
        own = address_text(borrowed.getsockname())
    finally:
        borrowed.detach()
    if own and not own.endswith(":0"):
        return "listener", f"a socket open on {own}", own
    return "descriptor", "a socket open", ""


def _holds_a_lock(descriptor: int, scene: FailureScene) -> bool:
    return b"\nlock:" in read_file(f"/proc/self/fdinfo/{descriptor}")


def _inode_of(descriptor: int) -> int | None:
    try:
        return int(real.fstat(descriptor).st_ino)
    except OSError:
        return None


def _list_descriptors() -> set[int]:
    try:
        return set(map(int, real.listdir(_FOLDER)))
    except OSError:
        return set()


class _DescriptorCounter:
    """Counts this process's descriptors. It keeps their folder open, since finding that is slow."""

    def __init__(self) -> None:
        self._descriptor = -1
        self._inode: int | None = None

    def count(self) -> int:
        """Return how many are open, or 0 if that is unknown."""
        if not procfs.PRESENT:
            return 0
        try:
            status = real.fstat(self._descriptor)
        except OSError:
            status = None
        if status is None or status.st_ino != self._inode:  # a test may have closed ours
            with contextlib.suppress(OSError):
                self._descriptor = open_high(_FOLDER)
                self._inode = _inode_of(self._descriptor)
                status = real.fstat(self._descriptor)
        if status is None:
            return 0
        return int(status.st_size) or len(_list_descriptors())  # the size is 0 before Linux 6.2

    def close(self) -> None:
        if self._inode is not None and _inode_of(self._descriptor) == self._inode:
            real.close(self._descriptor)
        self._inode = None
