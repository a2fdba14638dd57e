"""The detector of the threads that Python starts, through `threading` or `_thread`.

It also knows on whose behalf each such thread works, so that what a thread starts in its turn gets
the right owner.
"""

from __future__ import annotations

import _thread
import contextlib
import functools
import threading
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any

from ...model.leak_rules import LeakMark
from ...model.sources import Sources
from ...model.structs import replace
from ...system.real import real
from ..context import Context
from ..owners import LiveOrigin, Owners
from ..private import frame_above
from . import private
from .detector import Detector, OnFound, Tracked
from .handovers import Handovers
from .pools import submitter_of
from .serving import takes_work

_native_id = getattr(_thread, "get_native_id", lambda: None)
#: Python's own method, since a subclass may override it and a test may mock it.
_is_thread_alive = threading.Thread.is_alive


class PythonThread(Tracked):
    """A `threading.Thread`. It is held weakly, so that tests which check its collection pass."""

    kind = "thread"

    def __init__(
        self,
        thread: threading.Thread,
        origin: LiveOrigin,
        started: float,
        owners: Owners,
        handovers: Handovers,
    ) -> None:
        super().__init__(origin, started)
        self._thread = weakref.ref(thread)
        self._owners = owners
        self._handovers = handovers
        self._name = type(thread).__name__
        self.daemon = bool(thread.daemon)
        self.joined_at_exit = not self.daemon

    def is_alive(self) -> bool:
        thread = self._thread()
        if thread is None or not _is_thread_alive(thread):
            return False
        self.ident = thread.ident
        self.os_id = thread.native_id
        with contextlib.suppress(Exception):  # a subclass may compute its name, and fail to
            self._name = str(thread.name)
        return True

    def name(self) -> str:
        return self._name

    def on_survival(self) -> None:
        """Begin to follow who gives it work, if it takes any. A pool's jobs are followed anyway."""
        if self.is_pooled():
            return
        thread = self._thread()
        self.serves = takes_work(private.thread_target(thread))
        if self.serves:
            self._handovers.follow(id(thread), self.ident, self.key)

    def is_pooled(self) -> bool:
        manages_process_pool = private.pool_jobs(self._thread()) is not None
        return manages_process_pool or private.starts_pool_worker(self.origin.stack)

    def job(self) -> LiveOrigin | None:
        futures = private.pool_jobs(self._thread())
        if futures:
            submitter = submitter_of(futures)
            if submitter is not None:
                return submitter
        if self.ident is None:
            return None
        return self._owners.jobs.get(self.ident)

    def marks(self) -> list[LeakMark]:
        is_busy = self.ident in self._owners.jobs or bool(private.pool_jobs(self._thread()))
        if self.is_pooled() and not is_busy:
            return ["idle"]
        return []


class RawThread(Tracked):
    """A thread of `_thread`, which has no object. This one is run in place of its function.

    That is how we see it end. While it runs, it keeps its origin in `thread_local`.
    """

    kind = "thread"

    def __init__(
        self, function: Callable[..., object], origin: LiveOrigin, started: float, thread_local: Any
    ) -> None:
        super().__init__(origin, started)
        self.daemon = True
        self._function: Callable[..., object] | None = function
        """None once it has returned."""
        function_name = getattr(function, "__name__", type(function).__name__)
        self._name = f"_thread ({function_name})"
        self._thread_local = thread_local

    def __call__(self, /, *args: object, **kwargs: object) -> None:
        self.ident = real.ident()
        self.os_id = _native_id()
        self._thread_local.origin = self.origin
        try:
            if self._function is not None:
                self._function(*args, **kwargs)
        finally:
            self._function = None

    def __repr__(self) -> str:
        """Return the name, which Python prints in place of the function's if that raises."""
        return self._name

    def is_alive(self) -> bool:
        return self._function is not None

    def name(self) -> str:
        return self._name


class ThreadDetector(Detector):
    """Wraps `Thread.start` and `_thread.start_new_thread`."""

    def __init__(self, context: Context, owners: Owners, found: OnFound) -> None:
        self._context = context
        self._owners = owners
        self._found = found
        self._handovers = Handovers(context, owners)
        self._origins: dict[int, LiveOrigin] = {}
        """Who started each `Thread` that still exists, by its id(). A subclass may not hash."""
        self._finalizers: dict[int, weakref.ref[threading.Thread]] = {}
        """The weak references whose callbacks remove a `Thread` from `_origins`."""
        self._thread_local = private.thread_local()
        """Its `origin` is that of the calling thread, if that is a `RawThread`."""
        owners.thread_origin = self._origin_of_calling_thread
        self._watch_threading()
        self._watch_raw_threads()

    def _origin_of_calling_thread(self) -> LiveOrigin | None:
        """Return on whose behalf the calling thread works, which need not be who started it."""
        thread_id = id(private.thread_object(real.ident()))
        starter: LiveOrigin | None = getattr(self._thread_local, "origin", None)
        if starter is None:
            starter = self._origins.get(thread_id)
        if starter is None or self._owners.has_turn(starter.owner):
            return starter

        # The thread has outlasted its starter's turn, so it may be working for someone else.
        if self._handovers.is_following(thread_id):
            giver = self._handovers.last_giver(thread_id)
            if giver is None:
                return replace(starter, shared=True)
            return replace(starter, owner=giver.owner, shared=giver.shared or not giver.certain)
        if _is_started_in_own_test_file(starter):
            return starter
        # Shared code starts its thread for the first test that needs it, and a fixture for all.
        return replace(starter, shared=True)

    def _watch_threading(self) -> None:
        context = self._context
        original = threading.Thread.start

        @functools.wraps(original)
        def start(thread: threading.Thread) -> None:
            __tracebackhide__ = True
            tracked = None
            with context.shield:
                if context.in_own_process and id(thread) not in self._origins:
                    caller = None
                    if threading.Thread.start is not start:  # someone has wrapped ours in turn
                        caller = _skip_wrappers(frame_above(1), thread, context.sources)
                    tracked = self._prepare(thread, caller)
            original(thread)
            if tracked is not None:
                with context.shield:
                    tracked.os_id = thread.native_id
                    self._found(tracked)

        context.patches.replace(threading.Thread, "start", start)

    def _prepare(self, thread: threading.Thread, caller: FrameType | None) -> PythonThread:
        """Note a thread's origin before it starts, since its first act may be to start another."""
        thread_id = id(thread)
        origin = self._owners.origin(caller)
        self._origins[thread_id] = origin
        self._finalizers[thread_id] = weakref.ref(thread, lambda _: self._forget(thread_id))
        started = self._context.journal.now()
        return PythonThread(thread, origin, started, self._owners, self._handovers)

    def _forget(self, thread_id: int) -> None:
        """Forget a `Thread` that has been collected, before another object gets its id()."""
        self._origins.pop(thread_id, None)
        self._finalizers.pop(thread_id, None)
        self._handovers.forget(thread_id)

    def _watch_raw_threads(self) -> None:
        context = self._context
        original = _thread.start_new_thread

        def start_new_thread(function: Any, /, *rest: Any) -> int:
            __tracebackhide__ = True
            if not callable(function) or not context.in_own_process:
                return original(function, *rest)
            origin = self._owners.origin()
            tracked = RawThread(function, origin, context.journal.now(), self._thread_local)
            ident: int = original(tracked, *rest)
            with context.shield:
                self._found(tracked)
            return ident

        context.patches.replace_builtin(_thread, "start_new_thread", start_new_thread)


def _is_started_in_own_test_file(origin: LiveOrigin) -> bool:
    """Return True if a test started the thread, from a line of the file that defines that test."""
    owner = origin.owner.data()
    return owner.kind == "test" and origin.starter_file() == owner.file


def _skip_wrappers(frame: FrameType, thread: object, sources: Sources) -> FrameType:
    """Return the first frame, from this one outwards, that is no library's wrapper of `start`.

    Sentry and OpenTelemetry wrap `Thread.start`, which does not make every thread theirs. We know
    a wrapper by its having the thread as an argument.
    """
    while frame.f_back is not None:
        if sources.is_users(frame.f_code.co_filename) or not _has_argument(frame, thread):
            break
        frame = frame.f_back
    return frame


def _has_argument(frame: FrameType, value: object) -> bool:
    code = frame.f_code
    parameters = code.co_varnames[: code.co_argcount]
    return any(frame.f_locals.get(name) is value for name in parameters)
