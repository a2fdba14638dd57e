"""Replaces functions for the length of a run, and puts them back."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from typing import Any


class Patches:
    def __init__(self) -> None:
        self._made: list[tuple[object, str, object, object]] = []
        self._fork_hooks: list[Any] = []

    def replace(self, owner: object, name: str, replacement: object) -> None:
        self._made.append((owner, name, getattr(owner, name), replacement))
        setattr(owner, name, replacement)

    def replace_builtin(self, module: Any, name: str, function: Callable[..., Any]) -> None:
        self.replace(module, name, _Builtin(module.__name__, getattr(module, name), function))

    def after_fork(self, function: Callable[[], None], *, in_child: bool) -> None:
        """A fork hook cannot be removed, but a partial can be emptied."""
        if sys.platform != "win32":
            hook = functools.partial(function)
            self._fork_hooks.append(hook)
            os.register_at_fork(**{"after_in_child" if in_child else "after_in_parent": hook})

    def undo(self) -> None:
        while self._fork_hooks:
            self._fork_hooks.pop().__setstate__((int, (), {}, None))
        while self._made:
            owner, name, original, replacement = self._made.pop()
            if getattr(owner, name) is replacement:  # otherwise someone has wrapped ours since
                setattr(owner, name, original)


class _Builtin:
    """Stands in for a C function: it pickles by name, and does not bind as a class attribute."""

    def __init__(self, module: str, original: Any, function: Callable[..., Any]) -> None:
        self.__module__ = module
        self.__name__ = self.__qualname__ = getattr(original, "__name__", "")
        self.__doc__ = original.__doc__
        self.__wrapped__ = original
        self._function = function

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        __tracebackhide__ = True
        return self._function(*args, **kwargs)

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return repr(self.__wrapped__)
