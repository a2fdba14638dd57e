"""The detector of threads: those of `threading`, `_thread` and native code, and pools' jobs."""

from __future__ import annotations

import _thread
import bisect
import contextlib
import functools
import re
import sys
import threading
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any

from ...journal.events import Job
from ...model.sources import Sources, is_runtime_library
from ...model.structs import replace
from ...system import procfs
from ...system.real import exists, read_file, real
from .. import private
from ..context import Context
from ..owners import Origin, Owners
from .detector import Detector, Tracked
from .handovers import Handovers
from .new_ids import NewIds
from .serving import takes_work

_ORIGIN = "_teardown_sentinel_origin"
_native_id = getattr(_thread, "get_native_id", lambda: None)
_POOLS = (
    "concurrent.futures.process",
    "loky.process_executor",
    "joblib.externals.loky.process_executor",
)
_STACK_BYTES = 32 * 1024
_WORD = 8
_BRIDGES = r"/(_ctypes|_cffi_backend|libffi)[^/]*$"


class PythonThread(Tracked):
    """Holds the Thread weakly, so that tests which check for its collection still pass."""

    kind = "thread"

    def __init__(self, thread: threading.Thread, origin: Origin, detector: Threads) -> None:
        super().__init__(origin, detector.now())
        self._thread = weakref.ref(thread)
        self._owners, self._handovers = detector.owners, detector.handovers
        self._servers = detector.servers
        self._name = type(thread).__name__
        self.daemon = bool(thread.daemon)
        self.joined_at_exit = not self.daemon

    def alive(self) -> bool:
        thread = self._thread()
        if thread is None or not _is_alive(thread):  # a subclass may have overridden it
            return False
        self.ident, self.os_id = thread.ident, thread.native_id
        with contextlib.suppress(Exception):  # a subclass may work it out
            self._name = str(thread.name)
        return True

    def survived(self) -> None:
        if self.is_pooled():
            return
        thread = self._thread()
        self.serves = takes_work(private.thread_target(thread) or getattr(thread, "run", None))
        if self.serves:
            self._handovers.follow(self.ident, self.key)
            self._servers[id(thread)] = self.key

    def name(self) -> str:
        return self._name

    def is_pooled(self) -> bool:
        return private.pool_jobs(self._thread()) is not None or any(
            code.co_name == "_adjust_thread_count" for code, _ in self.origin.stack[:1]
        )

    def job(self) -> Origin | None:
        futures = private.pool_jobs(self._thread()) or ()
        origins: list[Origin] = [getattr(f, _ORIGIN) for f in futures if hasattr(f, _ORIGIN)]
        if origins:  # of several submitters' jobs, any may be the one that never ends
            alone = all(origin.owner is origins[0].owner for origin in origins)
            return origins[0] if alone else replace(origins[-1], certain=False)
        return self._owners.jobs.get(self.ident or 0)

    def marks(self) -> list[str]:
        busy = self.ident in self._owners.jobs or private.pool_jobs(self._thread())
        return ["idle"] if self.is_pooled() and not busy else []


_is_alive = threading.Thread.is_alive


class RawThread(Tracked):
    """Started through `_thread`. This object stands in for its function, to see it end."""

    kind = "thread"

    def __init__(self, function: Callable[..., object], origin: Origin, started: float, local: Any):
        super().__init__(origin, started)
        self.daemon = True
        self._function: Callable[..., object] | None = function
        self._name = f"_thread ({getattr(function, '__name__', type(function).__name__)})"
        self._local = local

    def __call__(self, /, *args: object, **kwargs: object) -> None:
        self.ident, self.os_id = real.ident(), _native_id()
        self._local.origin = self.origin
        try:
            if self._function is not None:
                self._function(*args, **kwargs)
        finally:
            self._function = None

    def __repr__(self) -> str:
        return self._name

    def alive(self) -> bool:
        return self._function is not None

    def name(self) -> str:
        return self._name


class Threads(Detector):
    def __init__(self, context: Context, owners: Owners, found: Callable[[Tracked], None]) -> None:
        super().__init__(context, owners, found)
        self._origins: dict[int, Origin] = {}
        """By the id() of each Thread that we saw start and that still exists."""
        self.servers: dict[int, int] = {}
        """The key of each Thread that takes its work from others, by its id()."""
        self._releases: dict[int, object] = {}
        self._local = _thread._local()
        self._last_job: Callable[[], Any] = lambda: None
        self._closing = False
        self.owners, self.now = owners, context.journal.now
        self.handovers = Handovers(context, owners)
        owners.thread_origin = self._origin_of_this_thread
        self._watch_threading()
        self._watch_raw_threads()
        for module in _POOLS:
            context.on_import.patch(module, functools.partial(self._watch_jobs, in_process=False))
        context.on_import.patch("concurrent.futures.thread", self._watch_pools)

    def look(self, new: NewIds | None) -> None:
        if new and new.threads:
            # A native thread that has called into Python gets a dummy Thread object.
            pythons = (t for t in threading.enumerate() if type(t).__name__ != "_DummyThread")
            for tid in sorted({*new.threads} - {thread.native_id for thread in pythons}):
                origin = Origin(self._owners.current, [], certain=new.alone)
                self._found(NativeThread(tid, origin, self.now(), self._context.sources))

    def begin_closing(self) -> None:
        self._closing = True
        for ident, origin in list(self._owners.jobs.items()):
            self._announce(ident, origin)

    def _origin_of_this_thread(self) -> Origin | None:
        """Return on whose behalf the calling thread works, which need not be who started it."""
        thread_id = id(private.thread_object(real.ident()))
        started: Origin | None = getattr(self._local, "origin", None)
        started = started or self._origins.get(thread_id)
        if started is None or self._owners.has_turn(started.owner):
            return started
        if thread_id in self.servers:
            giver = self.handovers.last_giver(self.servers[thread_id])
            if giver is None:
                return replace(started, shared=True)
            return replace(started, owner=giver.owner, shared=giver.shared or not giver.certain)
        owner = started.owner.data()
        if owner.kind == "test" and started.starter_file() == owner.file:
            return started
        # Shared code starts its thread for the first test that needs it, and a fixture for all.
        return replace(started, shared=True)

    def _watch_threading(self) -> None:
        context, original = self._context, threading.Thread.start

        @functools.wraps(original)
        def start(thread: threading.Thread) -> None:
            __tracebackhide__ = True
            tracked = None
            with context.shield:
                if context.in_own_process and id(thread) not in self._origins:
                    wrapped = threading.Thread.start is not start
                    caller = _past_wrappers(sys._getframe(1), thread, context) if wrapped else None
                    tracked = self._prepare(thread, caller)
            original(thread)
            if tracked is not None:
                with context.shield:
                    tracked.os_id = thread.native_id
                    self._found(tracked)

        context.patches.replace(threading.Thread, "start", start)

    def _prepare(self, thread: threading.Thread, caller: FrameType | None) -> PythonThread:
        """Before it starts, because its first act may be to start another."""
        key, origins = id(thread), self._origins
        origin = origins[key] = self._owners.origin(caller)
        self._releases[key] = weakref.ref(thread, lambda _: self._forget(key))
        return PythonThread(thread, origin, self)

    def _forget(self, key: int) -> None:
        self._origins.pop(key, None)
        self._releases.pop(key, None)
        self.servers.pop(key, None)

    def _watch_raw_threads(self) -> None:
        context, original = self._context, _thread.start_new_thread

        def start_new_thread(function: Any, /, *rest: Any) -> int:
            __tracebackhide__ = True
            if not callable(function) or not context.in_own_process:
                return original(function, *rest)
            tracked = RawThread(function, self._owners.origin(), context.journal.now(), self._local)
            ident: int = original(tracked, *rest)
            with context.shield:
                self._found(tracked)
            return ident

        context.patches.replace_builtin(_thread, "start_new_thread", start_new_thread)

    def _watch_jobs(self, module: Any, *, in_process: bool = True) -> Any:
        """Not `Future` itself: most futures belong to no pool, and there may be millions."""
        context, work_item = self._context, private.pool_work_item(module)
        if work_item is None:
            context.lose_feature("tell whose job a pool's worker is running")
            return None
        original = work_item.__init__

        @functools.wraps(original)
        def init(item: Any, future: Any, *args: object) -> None:
            original(item, future, *args)
            with context.shield:
                origin = self._owners.repeated_origin(2)
                setattr(future, _ORIGIN, origin)
                if not in_process:
                    self._owners.last_process_job = origin
                self._last_job = weakref.ref(future)

        context.patches.replace(work_item, "__init__", init)
        return work_item

    def _watch_pools(self, module: Any) -> None:
        context, jobs, work_item = self._context, self._owners.jobs, self._watch_jobs(module)
        if not hasattr(work_item, "run"):
            return
        original_run = work_item.run

        @functools.wraps(original_run)
        def run(item: Any, *args: object) -> None:
            ident = real.ident()
            if origin := getattr(item.future, _ORIGIN, None):
                jobs[ident] = origin
            self._announce(ident, origin)
            try:
                original_run(item, *args)
            finally:
                del item  # as the original does, so that a failed job leaves no reference cycle
                jobs.pop(ident, None)
                self._announce(ident, None)

        context.patches.replace(work_item, "run", run)

    def is_settling(self) -> bool:
        """A worker looks idle until it has woken up to the job that was just submitted."""
        future = self._last_job()
        return future is not None and not future.running() and not future.done()

    def _announce(self, ident: int, origin: Origin | None) -> None:
        if self._closing:
            with self._context.shield:
                self._context.journal.write(Job(ident, origin.data() if origin else None))


def _past_wrappers(frame: FrameType, thread: object, context: Context) -> FrameType:
    """Sentry and OpenTelemetry wrap `Thread.start`. That does not make every thread theirs."""
    while frame.f_back and not context.sources.is_users(frame.f_code.co_filename):
        names = frame.f_code.co_varnames[: frame.f_code.co_argcount]
        if not any(frame.f_locals.get(name) is thread for name in names):
            break
        frame = frame.f_back
    return frame


class NativeThread(Tracked):
    """All that Linux tells of one is a name and a stack pointer."""

    kind = "native"

    def __init__(self, tid: int, origin: Origin, started: float, sources: Sources) -> None:
        super().__init__(origin, started)
        self._installed = sources.is_installed
        self.os_id = self._tid = tid
        self.daemon = True
        self._name = ""
        self._marks: list[str] | None = None

    def alive(self) -> bool:
        return exists(f"/proc/self/task/{self._tid}")

    def name(self) -> str:
        self._name = procfs.thread_name("self", self._tid) or self._name
        return self._name

    def marks(self) -> list[str]:
        """Installed libraries keep pools until exit by design. With no evidence, assume that."""
        if self._marks is None:
            libraries = _libraries_on_stack(self._tid)
            if libraries is None:
                return ["installed-library"]
            own = [name for name in libraries if not is_runtime_library(name)]
            pool = any(self._installed(name) and not re.search(_BRIDGES, name) for name in own)
            self._marks = ["installed-library"] if pool else []
        return self._marks


def _libraries_on_stack(tid: int) -> set[str] | None:
    """The files that the words on a sleeping thread's stack point into. None while it runs."""
    fields = read_file(f"/proc/self/task/{tid}/syscall").split()
    if len(fields) < 3 or sys.maxsize < 2**32:
        return None
    pointer = int(fields[-2], 16) // _WORD * _WORD
    everything = procfs.mappings()
    top = next((one.end for one in everything if one.start <= pointer < one.end), pointer)
    stack = procfs.read_memory("self", pointer, min(top - pointer, _STACK_BYTES))
    if not stack:
        return None
    code = [one for one in everything if one.is_code_file]
    starts = [one.start for one in code]
    words = {int(fields[-1], 16), *memoryview(stack[: len(stack) // _WORD * _WORD]).cast("Q")}
    nearest = ((word, code[bisect.bisect(starts, word) - 1]) for word in words)
    return {one.path for word, one in nearest if one.start <= word < one.end}
