"""Tells which threads and processes take their work from others, and who gives it to processes."""

from __future__ import annotations

import functools
from types import CodeType, FunctionType
from typing import Any

from .. import frames
from ..context import Context
from ..owners import Owners

#: Code that calls one of these takes its work from elsewhere.
_TAKES_WORK = {
    *("get", "get_nowait", "pop", "popleft", "recv", "recv_bytes", "recvfrom", "accept", "select"),
    *("run_forever", "serve_forever"),
}
_CHANNELS = ("multiprocessing", "socket")
#: The module, class and method through which each kind of job leaves for another process.
_WAYS_TO_A_WORKER = (
    ("multiprocessing.pool", "ApplyResult", "__init__"),
    ("multiprocessing.pool", "IMapIterator", "__init__"),
    ("multiprocessing.queues", "Queue", "put"),
    ("multiprocessing.queues", "JoinableQueue", "put"),
    ("multiprocessing.queues", "SimpleQueue", "put"),
    ("multiprocessing.connection", "Connection", "send"),
    ("multiprocessing.connection", "PipeConnection", "send"),
)


def takes_work(target: object) -> bool:
    """Return whether this function, or a helper that it calls, takes work from elsewhere."""
    function = frames.unwrap(target)
    code = getattr(function, "__code__", None)
    if not isinstance(code, CodeType):
        return False
    methods = vars(type(getattr(function, "__self__", None)))
    codes = [code]
    for name in code.co_names:
        for helper in (function.__globals__.get(name), methods.get(name)):
            if type(helper) is FunctionType:
                codes.append(helper.__code__)
    return any(_TAKES_WORK.intersection([code.co_name, *code.co_names]) for code in codes)


def is_channel(argument: object) -> bool:
    """Return whether this is a queue, a pipe, an event or a socket, by which work can arrive."""
    return str(type(argument).__module__).partition(".")[0] in _CHANNELS


class ProcessJobs:
    """Notes in `Owners.last_process_job` who last sent anything to a multiprocessing worker.

    Nothing is patched until such a worker outlasts the turn in which it started. The executors'
    jobs are noted where their futures are, in `threads`.
    """

    def __init__(self, context: Context, owners: Owners) -> None:
        self._context = context
        self._owners = owners
        self._following = False

    def follow(self) -> None:
        if self._following:
            return
        self._following = True
        for module, kind, method in _WAYS_TO_A_WORKER:
            self._context.on_import.patch(module, functools.partial(self._watch, kind, method))

    def _watch(self, kind_name: str, method: str, module: Any) -> None:
        kind = getattr(module, kind_name, None)
        if kind is None or not hasattr(kind, method):
            return
        original = getattr(kind, method)

        @functools.wraps(original)
        def send(*args: object, **kwargs: object) -> Any:
            __tracebackhide__ = True
            with self._context.shield:
                if self._owners.is_main_thread():  # pools' own threads only pass jobs on
                    self._owners.last_process_job = self._owners.repeated_origin(3)
            return original(*args, **kwargs)

        self._context.patches.add(kind, method, send)
