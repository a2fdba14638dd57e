"""Finds pytest's id for a test that the history knows only by its name in a JUnit file.

That name, such as `tests.cart.test_cart.TestTotal::test_empty`, does not say where the file's path
ends and its classes begin. The checkout does. Without the file, pytest's usual names decide.
"""

from __future__ import annotations

import os
import re
from functools import cached_property
from typing import NamedTuple

from ..system.git import repository_top, run_git

#: Of the files that pytest and its usual plugins take tests from.
_COLLECTED_SUFFIXES = (".py", ".txt", ".rst", ".md", ".ipynb", ".yaml", ".yml")
#: A module and a function that pytest collects by default, with any classes between them.
_USUAL_NAME = re.compile(
    r"(?P<module>(?:[\w-]+\.)*(?:test_\w*|\w+_test))(?P<classes>(?:\.[A-Z]\w*)*)::(?P<name>test.*)",
    re.DOTALL,
)


class Located(NamedTuple):
    """A test as pytest takes it."""

    path: str
    """Where its rootdir is within the repository."""
    nodeid: str


def names_a_file(nodeid: str) -> bool:
    """Return True if an id is pytest's own, and not a JUnit file's name for a test."""
    file = nodeid.partition("::")[0]
    return file.endswith(_COLLECTED_SUFFIXES)


class IdFinder:
    """Looks for tests in the checkout that holds the working directory."""

    def __init__(self) -> None:
        here = os.getcwd()
        self._top = repository_top(here) or here
        self._found: dict[tuple[str, str], Located] = {}

    def locate(self, name: str, path: str) -> Located:
        """Return where a test is, or for another runner's, its name as it is.

        `path` is its rootdir within the repository, as far as its run has said.
        """
        if names_a_file(name):
            return Located(path, name)
        if (name, path) not in self._found:
            self._found[name, path] = self._search(name, path)
        return self._found[name, path]

    def _search(self, name: str, path: str) -> Located:
        # For an error in collection, the whole name is the module's.
        classname, separator, function = name.partition("::")
        parts = classname.split(".")
        if "/" in classname or "" in parts:  # pytest writes no such name, and it is no path of ours
            return Located(path, name)
        for length in range(len(parts), 0, -1):
            if found := self._file_of(".".join(parts[:length]), path):
                nodeid = "::".join([found.nodeid, *parts[length:]]) + separator + function
                return Located(found.path, nodeid)

        usual = _USUAL_NAME.fullmatch(name)
        if usual is None:
            return Located(path, name)
        file = usual["module"].replace(".", "/") + ".py"
        classes = usual["classes"].replace(".", "::")
        return Located(path, f"{file}{classes}::{usual['name']}")

    def _file_of(self, module: str, path: str) -> Located | None:
        """Return the one file that JUnit would give this dotted name, if there is one."""
        file = module.replace(".", "/") + ".py"
        if os.path.isfile(os.path.join(self._top, path, file)):
            return Located(path, file)
        places = self._places_by_module.get(module, [])
        if path:
            places = [place for place in places if place.path == path]
        return places[0] if len(places) == 1 else None

    @cached_property
    def _places_by_module(self) -> dict[str, list[Located]]:
        """Each dotted name that a tracked file would have from one of the folders above it."""
        listed = run_git(self._top, "ls-files", "-z", "*.py") or b""
        places: dict[str, list[Located]] = {}
        for file in filter(None, os.fsdecode(listed).split("\0")):
            parts = file.split("/")
            for depth in range(len(parts)):
                place = Located("/".join(parts[:depth]), "/".join(parts[depth:]))
                module = place.nodeid.removesuffix(".py").replace("/", ".")
                places.setdefault(module, []).append(place)
        return places
