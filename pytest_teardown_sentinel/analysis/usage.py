"""Suspects the one test whose code uses the native library that a fault lies in.

It reads the tests' source after the fault, so a healthy run pays nothing for it.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator

from ..model import nodeids
from ..model.report import AttemptResult, Culprit, Finding
from ..model.structs import replace

_MOST_FILES = 500
_BRIDGES = {"_ctypes": "ctypes", "_cffi_backend": "cffi"}
_LEAKED_MEMORY = 23
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def name_sole_users(result: AttemptResult, read: Callable[[str], bytes]) -> AttemptResult:
    result = replace(result, findings=[replace(finding) for finding in result.findings])
    for finding in result.errors:
        culprit = finding.culprit
        if finding.mid_run or (culprit and (culprit.nodeid or culprit.fixture)):
            continue
        process = result.attempt.process_named(finding.process)
        if process is None:
            continue
        if test := _by_temporary_folder(finding, process.tests):
            finding.culprit = Culprit(test, reason="the error names its tmp_path")
            continue
        sanitized = finding.kind == "status-changed" and process.exit_code == _LEAKED_MEMORY
        packages = set(_BRIDGES.values()) if sanitized else _packages_in(finding)
        users = _users(process.tests, packages, read) if packages else []
        if len({nodeids.without_parameters(nodeid) for nodeid in users}) == 1:
            reason = f"it is the only test whose code uses {' or '.join(sorted(packages))}"
            finding.culprit = Culprit(users[0], reason=reason)
    return result


def _by_temporary_folder(finding: Finding, tests: list[str]) -> str | None:
    """pytest names each test's tmp_path after it."""
    folders = set(re.findall(r"pytest-\d+[/\\](?:popen-\w+[/\\])?(\w+?)\d[/\\]", finding.detail))
    named = [
        t for t in tests if folders and re.sub(r"\W", "_", nodeids.split(t)[-1])[:30] in folders
    ]
    return named[0] if len(named) == 1 and finding.kind == "hook-error" else None


def _packages_in(finding: Finding) -> set[str]:
    """The innermost one on the stack that faulted or blocks."""
    for stack in (one for one in finding.stacks if one.focus and one.kind == "native"):
        for library in filter(None, (frame.library for frame in stack.frames)):
            name = library.rpartition("/")[2].partition(".")[0]
            installed = re.search(r"-packages/([^/.]+)", library)
            if name in _BRIDGES or installed:
                return {_BRIDGES.get(name) or (installed[1] if installed else "")}
    return set()


def _users(tests: list[str], packages: set[str], read: Callable[[str], bytes]) -> list[str]:
    files = list(dict.fromkeys(nodeids.split(nodeid)[0] for nodeid in tests))
    using = {}
    for file in files if len(files) <= _MOST_FILES else ():
        try:
            using[file] = _names_using(ast.parse(read(file)), packages)
        except (SyntaxError, ValueError, RecursionError):
            using[file] = set()
    parts = ((nodeid, nodeids.split(nodeids.without_parameters(nodeid))) for nodeid in tests)
    return [nodeid for nodeid, names in parts if names[-1] in using.get(names[0], ())]


def _names_using(module: ast.Module, packages: set[str]) -> set[str]:
    """The module's names that lead to those packages: imports, and what is made from them."""
    tainted: set[str] = set()
    for node in ast.walk(module):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            source = (getattr(node, "module", None) or alias.name).partition(".")[0]
            if source in packages:
                tainted.add(alias.asname or alias.name.partition(".")[0])
    definitions = [(name, _mentioned(node)) for name, node in _definitions(module.body)]
    while new := {name for name, used in definitions if used & tainted} - tainted:
        tainted |= new
    return tainted


def _definitions(body: list[ast.stmt]) -> Iterator[tuple[str, ast.AST]]:
    for node in body:
        if isinstance(node, _Function | ast.ClassDef):
            yield node.name, node
        if isinstance(node, ast.ClassDef):
            yield from _definitions(node.body)
        elif isinstance(node, ast.Assign):
            yield from ((t.id, node.value) for t in node.targets if isinstance(t, ast.Name))


def _mentioned(node: ast.AST) -> set[str]:
    """A parameter counts, since it may be a fixture."""
    inner = (one for one in ast.walk(node) if isinstance(one, ast.Name | ast.arg))
    return {one.id if isinstance(one, ast.Name) else one.arg for one in inner}
