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


class _PlainFinder:
    """Finds our own modules before pytest's rewriting import hook can."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        """Return how Python itself would load one of our modules, and None for any other."""
        if name.startswith(_PREFIX):
            return PathFinder.find_spec(name, path)
        return None


@contextmanager
def plain_imports() -> Iterator[None]:
    """Load our modules without pytest's rewriting, for the length of a `with` block.

    The garbage collector rests meanwhile, since imports make nothing but lasting objects.
    """
    finder = _PlainFinder()
    was_collecting = gc.isenabled()
    gc.disable()
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        if was_collecting:
            gc.enable()
