"""Patches a module when it is imported, so that a run which never needs it does not load it."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class OnImport:
    def __init__(self, shield: contextlib.AbstractContextManager[None]) -> None:
        self._shield = shield
        self._patchers: dict[str, Callable[[Any], None]] = {}
        self._finding: set[str] = set()

    def patch(self, name: str, patcher: Callable[[Any], None]) -> None:
        if name in sys.modules:
            patcher(sys.modules[name])
            return
        self._patchers[name] = patcher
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
            if patcher := self._patchers.get(module.__name__):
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
