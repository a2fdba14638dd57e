"""Knows on whose behalf the code that is running now runs: a test, a fixture or an import."""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

import pytest

from ..journal import events
from ..model.sources import Sources
from ..model.structs import Struct, replace
from ..system.real import real
from ..system.stored_text import bounded_id
from . import frames

#: Starting a thread or process always goes through these, so they are not who started it.
_MACHINERY = (
    "/threading.py",
    "/subprocess.py",
    "/multiprocessing/process.py",
    "/multiprocessing/context.py",
)


class Owner:
    """A test, a fixture, an import or the session, for as long as its scope lasts."""

    __slots__ = ("__weakref__", "_last_data", "ended", "fixture", "item", "kind", "node")

    def __init__(
        self, kind: str, item: pytest.Item | None = None, fixture: Any = None, node: Any = None
    ) -> None:
        self.kind = kind
        """test, fixture, import or session"""
        self.item = item
        """For a fixture, the test that set it up."""
        self.fixture = fixture
        self.node = node
        """The node that a fixture is scoped to, or the file that is being collected."""
        self.ended: float | None = None
        self._last_data: events.Origin | None = None

    def release(self) -> None:
        self._last_data = self.data()
        self.item = self.fixture = self.node = None

    def data(self) -> events.Origin:
        if self._last_data:
            return self._last_data
        data = events.Origin(self.kind, [])
        if self.item is not None:
            data.test = bounded_id(self.item.nodeid)
            data.file, data.line = frames.definition(getattr(self.item, "function", None))
        if self.fixture is not None:
            data.fixture, data.scope = bounded_id(self.fixture.argname), self.fixture.scope
            if (where := frames.definition(self.fixture.func))[0]:
                data.file, data.line = where
        elif self.node is not None:
            data.file = str(self.node.path)
        return data


class Origin(Struct):
    """Who started something, in the form that is cheapest to take. `data` is the journal's."""

    owner: Owner
    stack: frames.RawStack
    certain: bool = True
    """False when all we know is whose turn it was."""
    parent: Origin | None = None
    """The origin of the thread that it was started from."""
    shared: bool = False
    """A worker that other tests can use did it, so `owner` is only the likeliest."""

    def full_stack(self) -> frames.RawStack:
        return (self.stack + (self.parent.stack if self.parent else []))[: frames.MAX_FRAMES]

    def starter_file(self) -> str:
        files = (code.co_filename for code, _ in self.stack)
        return next((f for f in files if not f.replace("\\", "/").endswith(_MACHINERY)), "")

    def data(self) -> events.Origin:
        stack = frames.frame_data(self.full_stack())
        return replace(self.owner.data(), frames=stack, certain=self.certain, shared=self.shared)


def _is_part_of(code: CodeType, owner: Owner) -> bool:
    """Whether it is a function or lambda that was written inside that test."""
    test = getattr(frames.unwrap(getattr(owner.item, "function", None)), "__code__", None)
    return owner.kind == "test" and test is not None and any(code is one for one in test.co_consts)


class Owners:
    def __init__(self, sources: Sources, *, hosted: bool) -> None:
        self.sources = sources
        self._repeated: tuple[object, Origin] | None = None
        self._main = real.ident()
        self.stack = [Owner("session")]
        self.host = Owner("session")
        """The program that called pytest, whose own threads go on meanwhile."""
        self._hosts_threads = {one.ident for one in threading.enumerate()} if hosted else ()
        self.jobs: dict[int, Origin] = {}
        """For each pool worker that is busy, by ident: who submitted its job."""
        self.last_process_job: Origin | None = None
        """Who last gave work to a pool's, a manager's or a queue's worker process."""
        self.thread_origin: Callable[[], Origin | None] = lambda: None
        self._in_use: set[weakref.ref[Owner]] = set()

    @property
    def current(self) -> Owner:
        owner = self.stack[-1]
        self._in_use.add(weakref.ref(owner, self._in_use.discard))
        return owner

    def is_main_thread(self) -> bool:
        return real.ident() == self._main

    def has_turn(self, owner: Owner) -> bool:
        """Return whether this is the owner that is running, or one of the running test's own."""
        if owner is self.stack[-1] or owner in self.stack[1:]:
            return True
        fixture = owner.fixture
        return fixture is not None and fixture.scope == "function" and owner.ended is None

    def release(self) -> None:
        """Let go of pytest's objects, so that they are destroyed when they would be without us."""
        for owner in (*self.stack, *filter(None, [held() for held in list(self._in_use)])):
            owner.release()

    def repeated_origin(self, depth: int) -> Origin:
        """Cheap for what one line does again and again, `depth` frames above our caller."""
        frame, lines = sys._getframe(1), list[tuple[int, int]]()
        while len(lines) <= depth + 1 and frame.f_back:
            frame = frame.f_back
            lines.append((id(frame.f_code), frame.f_lasti))
        place, known = (
            (self.stack[-1], real.ident(), lines, self.jobs.get(real.ident())),
            self._repeated,
        )
        if known is None or known[0] != place:
            known = self._repeated = place, self.origin()
        return known[1]

    def origin(self, frame: FrameType | None = None) -> Origin:
        """Of whatever the calling thread is starting now."""
        stack, ident = frames.take_stack(frame), real.ident()
        if ident == self._main:
            return Origin(self.current, stack)
        if any(_is_part_of(code, self.stack[-1]) for code, _ in stack):
            return Origin(self.current, stack)  # whoever started this thread, the test uses it
        if parent := self.jobs.get(ident) or self.thread_origin():
            # Keeping one generation shows a line of the owner's, and cannot grow without end.
            return replace(parent, stack=stack, parent=parent.parent or parent)
        return Origin(self.host if ident in self._hosts_threads else self.current, stack, False)

    def is_users(self, file: str, owner: Owner) -> bool:
        """Tests that are run from an installed package count as the user's code too."""
        return self.sources.is_users(file) or bool(owner.item and file == str(owner.item.path))
