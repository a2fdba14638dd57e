"""Journals which atexit handler is running, and who registered it."""

from __future__ import annotations

import atexit
from collections.abc import Callable
from typing import Any

from ..model.text import clip
from . import frames
from .context import Context
from .owners import Owners


def watch_exit_handlers(context: Context, owners: Owners) -> None:
    original = atexit.register

    def register(function: Any, /, *args: object, **kwargs: object) -> Any:
        __tracebackhide__ = True
        handler = function
        if callable(function):
            with context.shield:
                handler = _Handler(function, context, owners.origin().data())
        original(handler, *args, **kwargs)
        return function

    context.patches.replace_builtin(atexit, "register", register)


class _Handler:
    """Compares equal to its function, so that atexit.unregister still finds it."""

    def __init__(self, function: Callable[..., Any], context: Context, origin: object) -> None:
        self._function = function
        self._journal = context.journal
        inner = frames.unwrap(function)
        name = getattr(inner, "__qualname__", None)
        self._step = {
            "kind": "atexit",
            "name": clip(name if isinstance(name, str) else type(inner).__name__, 200),
            "module": clip(str(getattr(inner, "__module__", None) or ""), 200),
            "origin": origin,
            **frames.definition(inner),
        }

    def __call__(self, /, *args: object, **kwargs: object) -> None:
        self._journal.write("enter", t=self._journal.now(), **self._step)
        try:
            self._function(*args, **kwargs)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise
        finally:
            self._journal.write("leave")

    def __eq__(self, other: object) -> bool:
        return self._function is other or self._function == other

    def __hash__(self) -> int:
        return hash(self._function)

    def __repr__(self) -> str:
        return repr(self._function)
