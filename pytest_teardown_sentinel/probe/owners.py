"""Knows on whose behalf the running code runs: a test's, a fixture's or an import's.

Whoever is running "has the turn". The turns nest, and `Owners.stack` lists them. While `test_a`
sets up its fixture `server`, that is:

    [session, test test_a, fixture server]

If the fixture starts a thread, `Owners.origin()` gives a `LiveOrigin`: the top owner, with the
stack of the call. If that thread later starts another, the turn says nothing about it, since any
test may be running by then. The new thread takes its owner from the first one's origin instead.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any, Literal

import pytest

from ..journal import events
from ..model.sources import Sources
from ..model.structs import Struct, replace
from ..system.real import real
from ..system.stored_text import bounded_id
from . import frames, private

OwnerKind = Literal["test", "fixture", "import", "session"]

#: Starting a thread or process always goes through these, so they are not who started it.
_MACHINERY = (
    "/threading.py",
    "/subprocess.py",
    "/multiprocessing/process.py",
    "/multiprocessing/context.py",
)


class Owner:
    """A test, a fixture, an import or the session, for as long as its scope lasts."""

    __slots__ = ("__weakref__", "_data_at_release", "ended", "fixture", "item", "kind", "node")

    def __init__(
        self,
        kind: OwnerKind,
        item: pytest.Item | None = None,
        fixture: Any = None,
        node: Any = None,
    ) -> None:
        self.kind = kind
        self.item = item
        """The test. For a fixture, the test that set it up."""
        self.fixture = fixture
        """pytest's `FixtureDef`."""
        self.node = node
        """The node that a fixture is scoped to, or the file that is being collected."""
        self.ended: float | None = None
        """When its scope ended, by `real.clock`."""
        self._data_at_release: events.Origin | None = None

    @property
    def is_wide_fixture(self) -> bool:
        return self.fixture is not None and self.fixture.scope != "function"

    def release(self) -> None:
        """Let go of pytest's objects. `data` goes on giving the same answer."""
        self._data_at_release = self.data()
        self.item = None
        self.fixture = None
        self.node = None

    def data(self) -> events.Origin:
        """Return this owner as the journal stores it, with no frames."""
        if self._data_at_release is not None:
            return self._data_at_release
        data = events.Origin(self.kind, frames=[])
        if self.item is not None:
            data.test = bounded_id(self.item.nodeid)
            data.file, data.line = frames.definition(getattr(self.item, "function", None))
        if self.fixture is not None:
            data.fixture = bounded_id(self.fixture.argname)
            data.scope = self.fixture.scope
            file, line = frames.definition(self.fixture.func)
            if file:
                data.file = file
                data.line = line
        elif self.node is not None:
            data.file = str(self.node.path)
        return data


class LiveOrigin(Struct):
    """Who started something and from where, in the form that is cheapest to take."""

    owner: Owner
    stack: frames.RawStack
    certain: bool = True
    """False when all we know is whose turn it was."""
    parent: LiveOrigin | None = None
    """The origin of the thread that it was started from."""
    shared: bool = False
    """A worker that other tests can use did it, so `owner` is only the likeliest."""
    during: str | None = None
    """If another thread did it, the node id of the test that was running."""

    def full_stack(self) -> frames.RawStack:
        """Return the stack, continued by the one from which its thread was started."""
        stack = self.stack
        if self.parent is not None:
            stack = stack + self.parent.stack
        return stack[: frames.MAX_FRAMES]

    def starter_file(self) -> str:
        """Return the file of the code that asked for the thread or process, or "" if unknown."""
        for code, _ in self.stack:
            if not code.co_filename.replace("\\", "/").endswith(_MACHINERY):
                return code.co_filename
        return ""

    def data(self) -> events.Origin:
        """Return this origin as the journal stores it."""
        stack = frames.frame_data(self.full_stack())
        data = replace(self.owner.data(), frames=stack, certain=self.certain, shared=self.shared)
        if self.shared and self.during:
            data.during = bounded_id(self.during)
        return data


class Owners:
    """The owners of one process. `leaks.watcher` keeps the stack of turns up to date."""

    def __init__(self, sources: Sources, *, hosted: bool) -> None:
        self.sources = sources
        self.stack = [Owner("session")]
        """The owners that have a turn, the innermost last."""
        self.host = Owner("session")
        """The program that called pytest, whose own threads go on meanwhile."""
        self.jobs: dict[int, LiveOrigin] = {}
        """For each pool worker that is busy, by ident: who submitted its job."""
        self.last_process_job: LiveOrigin | None = None
        """Who last gave work to a pool's, a manager's or a queue's worker process."""
        self.thread_origin: Callable[[], LiveOrigin | None] = lambda: None
        """Returns who started the calling thread. The detector of threads provides it."""
        self._main_thread = real.ident()
        self._hosts_threads: set[int | None] = set()
        if hosted:
            self._hosts_threads = {thread.ident for thread in threading.enumerate()}
        self._handed_out: set[weakref.ref[Owner]] = set()
        """The owners that someone may still hold, for `release`."""
        self._last_repeated: tuple[object, LiveOrigin] | None = None
        """The last place and answer of `repeated_origin`: one value, as any thread may set it."""

    @property
    def current(self) -> Owner:
        """The owner whose turn it is. The caller may keep it."""
        owner = self.stack[-1]
        self._handed_out.add(weakref.ref(owner, self._handed_out.discard))
        return owner

    def running_test(self) -> str | None:
        """Return the node id of the test whose turn it is, or whose own fixture's."""
        owner = self.stack[-1]
        if owner.item is None or owner.is_wide_fixture:
            return None
        return owner.item.nodeid

    def running_test_owner(self) -> Owner | None:
        """Return the owner that stands for that test. The caller may keep it."""
        if self.running_test() is None:
            return None
        owner = self.stack[1]
        self._handed_out.add(weakref.ref(owner, self._handed_out.discard))
        return owner

    def is_main_thread(self) -> bool:
        """Return True in the thread that runs the tests."""
        return real.ident() == self._main_thread

    def has_turn(self, owner: Owner) -> bool:
        """Return True for the owner that is running, or one of the running test's own."""
        if owner is self.stack[-1]:
            return True
        if owner in self.stack[1:]:  # the session has no turn while anyone else does
            return True
        fixture = owner.fixture
        return fixture is not None and fixture.scope == "function" and owner.ended is None

    def is_users(self, file: str, owner: Owner) -> bool:
        """Return True for a file of the project's, or the one that holds this owner's test.

        Tests that are run from an installed package count as the user's code too.
        """
        if self.sources.is_users(file):
            return True
        return owner.item is not None and file == str(owner.item.path)

    def origin(self, frame: FrameType | None = None) -> LiveOrigin:
        """Return the origin of whatever the calling thread is starting now.

        Its stack begins at `frame`, or else at the nearest caller that is not ours.
        """
        stack = frames.take_stack(frame)
        ident = real.ident()
        if ident == self._main_thread:
            return LiveOrigin(self.current, stack)
        if _runs_code_of_test(stack, self.stack[-1]):
            return LiveOrigin(self.current, stack)  # whoever started this thread, the test uses it
        parent = self.jobs.get(ident) or self.thread_origin()
        if parent is not None:
            # Keeping only the first generation shows a line of the owner's, and bounds the chain.
            ancestor = parent.parent or parent
            return replace(parent, stack=stack, parent=ancestor, during=self.running_test())
        if ident in self._hosts_threads:
            return LiveOrigin(self.host, stack, certain=False)
        return LiveOrigin(self.current, stack, certain=False)

    def repeated_origin(self, depth: int) -> LiveOrigin:
        """Return `origin()`, cheaply for what one line does again and again, such as `queue.put`.

        That line is expected `depth` frames above our caller. The last answer is reused if the
        turn, the thread, its job, and the frames up to a little beyond that line are all the same.
        """
        positions: list[tuple[int, int]] = []
        frame = private.frame_above(1).f_back
        while frame is not None and len(positions) <= depth + 1:
            positions.append((id(frame.f_code), frame.f_lasti))
            frame = frame.f_back
        ident = real.ident()
        place = (self.stack[-1], ident, positions, self.jobs.get(ident))

        last = self._last_repeated
        if last is not None:
            last_place, last_origin = last
            if last_place == place:
                return last_origin
        origin = self.origin()
        self._last_repeated = (place, origin)
        return origin

    def release(self) -> None:
        """Let go of pytest's objects, so that they are destroyed when they would be without us."""
        owners = list(self.stack)
        for reference in list(self._handed_out):
            owner = reference()
            if owner is not None:
                owners.append(owner)
        for owner in owners:
            owner.release()


def _runs_code_of_test(stack: frames.RawStack, owner: Owner) -> bool:
    """Return True if `owner` is a test, and a function written inside it is on this stack."""
    if owner.kind != "test":
        return False
    function = frames.unwrap(getattr(owner.item, "function", None))
    test_code = getattr(function, "__code__", None)
    if test_code is None:
        return False
    # The code of a nested function or lambda is among the constants of the function around it.
    nested = {id(constant) for constant in test_code.co_consts}
    return any(id(code) in nested for code, _ in stack)
