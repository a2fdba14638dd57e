"""Guesses whether a thread or a process takes its work from others.

Such a worker may be doing any test's job, so what it does is not simply its starter's doing. The
guess rests on the names in its code: a function that calls `jobs.get()` is taken for a worker's.
"""

from __future__ import annotations

from types import CodeType, FunctionType
from typing import Any

from .. import frames
from . import private

#: Code that has or uses one of these names takes its work from elsewhere.
_NAMES_THAT_TAKE_WORK = {
    # from a queue
    "get",
    "get_nowait",
    "pop",
    "popleft",
    # from a pipe or a socket
    "recv",
    "recv_bytes",
    "recvfrom",
    "accept",
    "select",
    # from an event loop or a server
    "run_forever",
    "serve_forever",
}
#: The packages whose objects can carry work to a process: queues, pipes, events and sockets.
_CHANNEL_PACKAGES = ("multiprocessing", "socket")


def takes_work(target: object) -> bool:
    """Return True if this function, or a helper that it calls, takes work from elsewhere."""
    function = frames.unwrap(target)
    code = getattr(function, "__code__", None)
    if not isinstance(code, CodeType):
        return False
    for candidate in (code, *_helpers_of(function, code)):
        if _NAMES_THAT_TAKE_WORK.intersection([candidate.co_name, *candidate.co_names]):
            return True
    return False


def _helpers_of(function: Any, code: CodeType) -> list[CodeType]:
    """Return the code of each global function or method of its class that a function names."""
    instance = getattr(function, "__self__", None)
    methods = vars(type(instance))
    helpers = []
    for name in code.co_names:
        for helper in (function.__globals__.get(name), methods.get(name)):
            if type(helper) is FunctionType:
                helpers.append(helper.__code__)
    return helpers


def process_takes_work(process: object) -> bool:
    """Return True if a `multiprocessing.Process` that has yet to start will work for others."""
    target, arguments = private.process_work(process)
    return takes_work(target) or any(_is_channel(argument) for argument in arguments)


def _is_channel(argument: object) -> bool:
    package, _, _ = str(type(argument).__module__).partition(".")
    return package in _CHANNEL_PACKAGES
