"""Imports our modules from their cached bytecode. PYTEST_DONT_REWRITE

pytest rewrites the assertions in every module of a plugin's distribution. Where it cannot cache
the result, as in most containers, that would compile this whole package again on every run.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder

_PREFIX = __name__.partition(".")[0] + "."


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith(_PREFIX) else None


@contextmanager
def plain_imports() -> Iterator[None]:
    """They make nothing but lasting objects, so the collector may rest meanwhile."""
    finder, collecting = _Finder(), gc.isenabled()
    gc.disable()
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        if collecting:
            gc.enable()
