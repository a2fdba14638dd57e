"""Tells whether an entry's test still exists, from its file's source and without running pytest."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from pathlib import Path

from ..model import nodeids


@dataclass
class _MentionedNames:
    """What one file mentions."""

    names: set[str]
    """All that it defines, imports or uses, since any of those may make a test."""
    subclasses: set[str]
    """Its classes that have a base, and so may inherit a test."""


class SourceIndex:
    """The names in a project's test files. Each is parsed once, however many entries it has."""

    def __init__(self, rootdir: Path) -> None:
        self._rootdir = rootdir
        self._modules: dict[str, _MentionedNames | None] = {}

    def lacks(self, nodeid: str) -> bool:
        """Return True if the test's file has gone, or no longer mentions its name anywhere."""
        file, *names = nodeids.split(nodeids.without_parameters(nodeid))
        path = self._rootdir / file
        if not path.exists():
            return True
        if file not in self._modules:
            self._modules[file] = _read_module(path)
        module = self._modules[file]
        if module is None:
            return False
        if module.subclasses.intersection(names):
            names = names[:-1]  # the test may be inherited from a class in another file
        return not module.names.issuperset(names)


def _read_module(path: Path) -> _MentionedNames | None:
    """Return what a file mentions, or None if it is not Python or cannot be parsed."""
    if path.suffix != ".py":
        return None
    try:
        tree = ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return None
    module = _MentionedNames(names=set(), subclasses=set())
    for node in ast.walk(tree):
        for attribute in ("name", "id", "asname"):
            if name := getattr(node, attribute, None):
                module.names.add(name)
        if isinstance(node, ast.ClassDef) and node.bases:
            module.subclasses.add(node.name)
    return module
