"""Replaces functions for the length of a run, and puts them back."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from ..model.structs import Struct
from . import private

#: Stands for the original of an attribute that we have added.
_ABSENT = object()


class _Patch(Struct):
    """One attribute of a module or class that we have set."""

    target: object
    name: str
    original: object
    replacement: object

    def undo(self) -> None:
        """Put the original back, unless someone has wrapped or replaced our replacement since."""
        if getattr(self.target, self.name, None) is not self.replacement:
            return
        if self.original is _ABSENT:
            delattr(self.target, self.name)
        else:
            setattr(self.target, self.name, self.original)


class Patches:
    """Makes changes to the process, and remembers each so that `undo` can take it back."""

    def __init__(self) -> None:
        self.on_undo: list[Callable[[], object]] = []
        """Whatever else `undo` has to call. The last goes first."""
        self._patches: list[_Patch] = []
        self._fork_hooks: list[functools.partial[None]] = []

    def replace(self, owner: object, name: str, replacement: object) -> None:
        """Replace an attribute of a module or a class."""
        original = getattr(owner, name)
        self._patches.append(_Patch(owner, name, original, replacement))
        setattr(owner, name, replacement)

    def add(self, owner: type, name: str, attribute: object) -> None:
        """Set an attribute that a class may lack, or only inherit."""
        original = vars(owner).get(name, _ABSENT)
        self._patches.append(_Patch(owner, name, original, attribute))
        setattr(owner, name, attribute)

    def replace_builtin(self, module: Any, name: str, function: Callable[..., Any]) -> None:
        """Replace a function that is written in C, with a wrapper that can pass for one."""
        stand_in = _BuiltinStandIn(module.__name__, getattr(module, name), function)
        self.replace(module, name, stand_in)

    def after_fork(self, function: Callable[[], None], *, in_child: bool) -> None:
        """Call `function` after each fork, in the child or else in the parent."""
        if sys.platform != "win32":
            # A fork hook cannot be removed, but a partial can be emptied.
            hook = functools.partial(function)
            self._fork_hooks.append(hook)
            if in_child:
                os.register_at_fork(after_in_child=hook)
            else:
                os.register_at_fork(after_in_parent=hook)

    def undo(self) -> None:
        """Take back every change, the latest of each kind first."""
        while self.on_undo:
            callback = self.on_undo.pop()
            callback()
        while self._fork_hooks:
            private.empty_partial(self._fork_hooks.pop())
        while self._patches:
            self._patches.pop().undo()


class _BuiltinStandIn:
    """Calls `function` in place of a C function, and otherwise behaves as that did.

    It has the same name and repr, it pickles by name, and unlike a Python function it does not
    become a method when it is stored in a class.
    """

    def __init__(self, module: str, original: Any, function: Callable[..., Any]) -> None:
        self.__module__ = module
        self.__name__ = getattr(original, "__name__", "")
        self.__qualname__ = self.__name__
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
