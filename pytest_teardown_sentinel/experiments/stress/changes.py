"""Finds the tests that are new or edited since a commit.

Functions are compared by their syntax, so a test that was only moved or reformatted does not count.
Edits that are not yet committed do.
"""

from __future__ import annotations

import ast
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...model import nodeids
from ...model.errors import InputError
from ...system.git import run_git
from ...system.real import read_file


def fork_point(base: str, folder: Path) -> str:
    """Return the commit at which HEAD left `base`, or raise `InputError`."""
    if shutil.which("git") is None:
        raise InputError("--changed needs git, which is not on the PATH")
    if run_git(folder, "rev-parse", "HEAD") is None:
        raise InputError("--changed needs a git repository with a commit, and there is none here")
    found = None
    if not base.startswith("-"):  # git would take that for an option
        found = run_git(folder, "merge-base", base, "HEAD")
    if found is None:
        raise InputError(
            f"git cannot tell where HEAD left {base}. In a shallow clone, fetch it first, "
            "as with `git fetch --unshallow` or `fetch-depth: 0`"
        )
    return found.decode().strip()


def changed_tests(tests: Sequence[str], commit: str, rootdir: Path) -> list[str]:
    """Return those of the tests whose function is not as it was at the commit."""
    changes = _Changes(commit, rootdir)
    return [test for test in tests if changes.affect(test)]


class _Changes:
    """The functions that differ from a commit's. Each is known by a name such as `Class::test`."""

    def __init__(self, commit: str, rootdir: Path) -> None:
        self._rootdir = rootdir
        edited = run_git(rootdir, "diff", "--name-only", "--relative", "--no-renames", "-z", commit)
        new = run_git(rootdir, "ls-files", "--others", "--exclude-standard", "-z")
        self._files = set(os.fsdecode((edited or b"") + (new or b"")).split("\0"))
        self._functions: dict[str, dict[str, str]] = {}
        self._changed: dict[str, set[str]] = {}
        self._changed_anywhere: set[str] = set()
        """Without their classes."""
        for file in self._files:
            if file.endswith(".py"):
                old = _functions_in(run_git(rootdir, "show", f"{commit}:./{file}") or b"")
                now = self._functions_now(file)
                self._changed[file] = {name for name in now if old.get(name) != now[name]}
                self._changed_anywhere |= {name.rpartition("::")[2] for name in self._changed[file]}

    def affect(self, test: str) -> bool:
        """Return True if a test's function has changed, or may have."""
        file, *names = nodeids.split(nodeids.without_parameters(test))
        name = "::".join(names)
        if name in self._changed.get(file, ()):
            return True
        if file not in self._files and self._changed_anywhere.isdisjoint(names[-1:]):
            return False
        return name not in self._functions_now(file)  # it is inherited, or a doctest

    def _functions_now(self, file: str) -> dict[str, str]:
        if file not in self._functions:
            self._functions[file] = _functions_in(read_file(str(self._rootdir / file)))
        return self._functions[file]


def _functions_in(source: bytes) -> dict[str, str]:
    """Return the syntax of each function of a module, by its name."""
    try:
        return dict(_walk(ast.parse(source), prefix=""))
    except (SyntaxError, ValueError):
        return {}


def _walk(scope: ast.AST, prefix: str) -> Iterator[tuple[str, str]]:
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield prefix + node.name, ast.dump(node)
        elif isinstance(node, ast.ClassDef):
            yield from _walk(node, f"{prefix}{node.name}::")
        elif isinstance(node, ast.stmt):  # such as an `if`
            yield from _walk(node, prefix)
