"""Patches a module when it is imported, so that a run which never needs it does not load it.

Suppose that we want to wrap a method of `queue`, which nobody has imported yet:

1. `patch("queue", wrap)` puts the `ImportPatcher` at the front of `sys.meta_path`.
2. A test imports `queue`. We let the other finders locate it, and swap in a `_NotifyingLoader`.
3. That puts the real loader back, lets it run the module, and then calls `wrap(queue)`.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class ImportPatcher:
    """An import finder that finds nothing itself, but patches modules once they have run."""

    def __init__(self, shield: contextlib.AbstractContextManager[None]) -> None:
        self._shield = shield
        self._patchers: dict[str, list[Callable[[Any], object]]] = {}
        self._being_found: set[str] = set()

    def patch(self, name: str, patcher: Callable[[Any], object]) -> None:
        """Call `patcher` with the module `name`: now if that is loaded, or else when it is."""
        if name in sys.modules:
            patcher(sys.modules[name])
            return
        self._patchers.setdefault(name, []).append(patcher)
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def close(self) -> None:
        """Stop patching the modules that are imported from now on."""
        self._patchers.clear()
        with contextlib.suppress(ValueError):  # we are not on the list
            sys.meta_path.remove(self)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Return the spec of a module that we wait for, with our loader around its own."""
        if name not in self._patchers or name in self._being_found:
            return None
        # We are among the finders that we ask, and another one may ask them all again, as we do.
        self._being_found.add(name)
        try:
            spec = _ask_every_finder(name, path, target)
        finally:
            self._being_found.discard(name)
        if spec and spec.loader:
            spec.loader = _NotifyingLoader(spec.loader, self._apply)  # type: ignore[assignment]
        return spec

    def _apply(self, module: ModuleType) -> None:
        with self._shield:
            for patcher in self._patchers.get(module.__name__, ()):
                patcher(module)


def _ask_every_finder(
    name: str, path: Sequence[str] | None, target: ModuleType | None
) -> ModuleSpec | None:
    """Return the first spec that a finder on `sys.meta_path` has for a module."""
    for finder in list(sys.meta_path):
        if not hasattr(finder, "find_spec"):  # it has only the legacy `find_module`
            continue
        spec = finder.find_spec(name, path, target)
        if spec:
            return spec
    return None


class _NotifyingLoader:
    """Lets the original loader run a module, and then calls `on_loaded` with it."""

    def __init__(self, original: Any, on_loaded: Callable[[ModuleType], None]) -> None:
        self._original = original
        self._on_loaded = on_loaded

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def exec_module(self, module: Any) -> None:
        """Run the module, which keeps no trace of this loader."""
        module.__loader__ = self._original
        module.__spec__.loader = self._original
        self._original.exec_module(module)
        self._on_loaded(module)
