"""The detector of threads: those of `threading`, `_thread` and native code, and pools' jobs."""

from __future__ import annotations

import _thread
import bisect
import functools
import re
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

from ...journal.events import Job
from ...model.sources import is_installed_library, is_runtime_library
from ...model.structs import replace
from ...system import procfs
from ...system.real import exists, read_file, real
from .. import private
from ..context import Context
from ..owners import Origin, Owners
from . import Detector, Tracked
from .new_ids import NewIds

_ORIGIN = "_teardown_sentinel_origin"
_native_id = getattr(_thread, "get_native_id", lambda: None)
_STACK_BYTES = 32 * 1024
_WORD = 8
_BRIDGES = r"/(_ctypes|_cffi_backend|libffi)[^/]*$"


class PythonThread(Tracked):
    """Holds the Thread weakly, so that tests which check for its collection still pass."""

    kind = "thread"

    def __init__(self, thread: threading.Thread, origin: Origin, started: float, owners: Owners):
        super().__init__(origin, started)
        self._thread = weakref.ref(thread)
        self._owners = owners
        self._name = ""
        self.daemon = bool(thread.daemon)
        self.joined_at_exit = not self.daemon

    def alive(self) -> bool:
        thread = self._thread()
        if thread is None or not _is_alive(thread):  # a subclass may have overridden it
            return False
        self._name, self.ident, self.os_id = str(thread.name), thread.ident, thread.native_id
        return True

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
        self._releases: dict[int, object] = {}
        self._local = _thread._local()
        self._last_job: Callable[[], Any] = lambda: None
        self._closing = False
        owners.thread_origin = self._origin_of_this_thread
        self._watch_threading()
        self._watch_raw_threads()
        context.on_import.patch("concurrent.futures", self._watch_futures)
        context.on_import.patch("concurrent.futures.thread", self._watch_pools)

    def look(self, new: NewIds | None) -> None:
        if new and new.threads:
            # A native thread that has called into Python gets a dummy Thread object.
            pythons = (t for t in threading.enumerate() if type(t).__name__ != "_DummyThread")
            for tid in sorted({*new.threads} - {thread.native_id for thread in pythons}):
                origin = Origin(self._owners.current, [], certain=new.alone)
                self._found(NativeThread(tid, origin, self._context.journal.now()))

    def begin_closing(self) -> None:
        self._closing = True
        for ident, origin in list(self._owners.jobs.items()):
            self._announce(ident, origin)

    def _origin_of_this_thread(self) -> Origin | None:
        raw: Origin | None = getattr(self._local, "origin", None)
        return raw or self._origins.get(id(private.thread_object(real.ident())))

    def _watch_threading(self) -> None:
        context, original = self._context, threading.Thread.start

        @functools.wraps(original)
        def start(thread: threading.Thread) -> None:
            __tracebackhide__ = True
            tracked = None
            with context.shield:
                if context.in_own_process and id(thread) not in self._origins:
                    tracked = self._prepare(thread)
            original(thread)
            if tracked is not None:
                with context.shield:
                    tracked.os_id = thread.native_id
                    self._found(tracked)

        context.patches.replace(threading.Thread, "start", start)

    def _prepare(self, thread: threading.Thread) -> PythonThread:
        """Before it starts, because its first act may be to start another."""
        key, origins = id(thread), self._origins
        origin = origins[key] = self._owners.origin()
        self._releases[key] = weakref.ref(thread, lambda _: self._forget(key))
        return PythonThread(thread, origin, self._context.journal.now(), self._owners)

    def _forget(self, key: int) -> None:
        self._origins.pop(key, None)
        self._releases.pop(key, None)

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

    def _watch_futures(self, module: Any) -> None:
        context, original = self._context, module.Future.__init__

        @functools.wraps(original)
        def init(future: Any) -> None:
            original(future)
            with context.shield:
                setattr(future, _ORIGIN, self._owners.origin())
                self._last_job = weakref.ref(future)

        context.patches.replace(module.Future, "__init__", init)

    def _watch_pools(self, module: Any) -> None:
        context, jobs = self._context, self._owners.jobs
        work_item = private.pool_work_item(module)
        if work_item is None:
            context.lose_feature("tell whose job a pool's worker is running")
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


class NativeThread(Tracked):
    """All that Linux tells of one is a name and a stack pointer."""

    kind = "native"

    def __init__(self, tid: int, origin: Origin, started: float) -> None:
        super().__init__(origin, started)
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
            pool = any(is_installed_library(name) and not re.search(_BRIDGES, name) for name in own)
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
