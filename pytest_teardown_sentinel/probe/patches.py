"""Replaces functions for the length of a run, and puts them back."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_ABSENT = object()


class Patches:
    def __init__(self) -> None:
        self._made: list[tuple[object, str, object, object]] = []
        self._fork_hooks: list[Any] = []
        self.on_undo: list[Callable[[], object]] = []

    def replace(self, owner: object, name: str, replacement: object) -> None:
        self._made.append((owner, name, getattr(owner, name), replacement))
        setattr(owner, name, replacement)

    def add(self, owner: type, name: str, attribute: object) -> None:
        self._made.append((owner, name, vars(owner).get(name, _ABSENT), attribute))
        setattr(owner, name, attribute)

    def replace_builtin(self, module: Any, name: str, function: Callable[..., Any]) -> None:
        self.replace(module, name, _Builtin(module.__name__, getattr(module, name), function))

    def after_fork(self, function: Callable[[], None], *, in_child: bool) -> None:
        """A fork hook cannot be removed, but a partial can be emptied."""
        if sys.platform != "win32":
            hook = functools.partial(function)
            self._fork_hooks.append(hook)
            os.register_at_fork(**{"after_in_child" if in_child else "after_in_parent": hook})

    def undo(self) -> None:
        while self.on_undo:
            self.on_undo.pop()()
        while self._fork_hooks:
            self._fork_hooks.pop().__setstate__((int, (), {}, None))
        while self._made:
            owner, name, original, replacement = self._made.pop()
            if getattr(owner, name, None) is not replacement:  # someone has wrapped ours since
                continue
            if original is _ABSENT:
                delattr(owner, name)
            else:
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


class OnImport:
    """Patches a module when it is imported, so that a run which never needs it does not load it."""

    def __init__(self, shield: contextlib.AbstractContextManager[None]) -> None:
        self._shield = shield
        self._patchers: dict[str, list[Callable[[Any], object]]] = {}
        self._finding: set[str] = set()

    def patch(self, name: str, patcher: Callable[[Any], object]) -> None:
        if name in sys.modules:
            patcher(sys.modules[name])
            return
        self._patchers.setdefault(name, []).append(patcher)
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._patchers or name in self._finding:
            return None
        self._finding.add(name)  # other hooks, like this one, may ask all finders again
        try:
            finders = (finder for finder in list(sys.meta_path) if hasattr(finder, "find_spec"))
            spec = next(filter(None, (one.find_spec(name, path, target) for one in finders)), None)
        finally:
            self._finding.discard(name)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, self._loaded)  # type: ignore[assignment]
        return spec

    def _loaded(self, module: ModuleType) -> None:
        with self._shield:
            for patcher in self._patchers.get(module.__name__, ()):
                patcher(module)

    def close(self) -> None:
        self._patchers.clear()
        with contextlib.suppress(ValueError):
            sys.meta_path.remove(self)


class _Loader:
    def __init__(self, original: Any, loaded: Callable[[ModuleType], None]) -> None:
        self._original = original
        self._loaded = loaded

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._original
        self._original.exec_module(module)
        self._loaded(module)
