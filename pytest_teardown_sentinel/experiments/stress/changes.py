"""Which tests are new or edited since a commit."""

from __future__ import annotations

import ast
import functools
import os
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...model import nodeids
from ...model.errors import InputError
from ...system.real import read_file

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def _git(folder: Path, *args: str) -> bytes | None:
    try:
        done = subprocess.run(["git", *args], cwd=folder, capture_output=True)
    except OSError as error:
        raise InputError(f"--changed needs git: {error.strerror}") from None
    return None if done.returncode else done.stdout


def fork_point(base: str, folder: Path) -> str:
    found = None if base.startswith("-") else _git(folder, "merge-base", base, "HEAD")
    if found is None:
        raise InputError(
            f"git cannot tell where HEAD left {base}. In a shallow clone, fetch it first, "
            "as with `git fetch --unshallow` or `fetch-depth: 0`"
        )
    return found.decode().strip()


def changed_tests(tests: Sequence[str], commit: str, rootdir: Path) -> list[str]:
    """By their syntax, so that a moved or reformatted test does not count. Uncommitted edits do."""
    edited = _git(rootdir, "diff", "--name-only", "--relative", "--no-renames", "-z", commit) or b""
    new = _git(rootdir, "ls-files", "--others", "--exclude-standard", "-z") or b""
    files = set(map(os.fsdecode, (edited + new).split(b"\0")))

    @functools.cache
    def functions(file: str) -> tuple[dict[str, str], set[str]]:
        """Those that it has now, and which of them have changed."""
        now = _functions(read_file(str(rootdir / file)))
        old = _git(rootdir, "show", f"{commit}:./{file}") or b"" if file in files else None
        then = now if old is None else _functions(old)
        return now, {name for name in now if then.get(name) != now[name]}

    sources = (file for file in files if file.endswith(".py"))
    anywhere = {name.rpartition("::")[2] for file in sources for name in functions(file)[1]}

    def is_changed(test: str) -> bool:
        file, *names = nodeids.split(nodeids.without_parameters(test))
        if file not in files and anywhere.isdisjoint(names[-1:]):
            return False
        defined, changed = functions(file)
        return "::".join(names) in changed or "::".join(names) not in defined  # as if inherited

    return list(filter(is_changed, tests))


def _functions(source: bytes) -> dict[str, str]:
    try:
        return dict(_walk(ast.parse(source), ""))
    except (SyntaxError, ValueError):
        return {}


def _walk(scope: ast.AST, prefix: str) -> Iterator[tuple[str, str]]:
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, _Function):
            yield prefix + node.name, ast.dump(node)
        elif isinstance(node, ast.stmt):
            yield from _walk(
                node, prefix + f"{node.name}::" if isinstance(node, ast.ClassDef) else prefix
            )
