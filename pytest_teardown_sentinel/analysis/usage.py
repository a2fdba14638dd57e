"""Finds a suspect for a fault after the last test, where the journals name no test or fixture.

If the fault lies in a native library and the code of only one test uses that library, that test
is the suspect. We read the tests' source after the fault, so a healthy run pays nothing for this.

For example, the exit crashes in a library under site-packages/lmdb, and the test file is::

    import lmdb

    @pytest.fixture
    def store():
        return lmdb.open("data")

    def test_a(store): ...
    def test_b(): ...

`lmdb` is imported, `store` mentions `lmdb`, and `test_a` mentions `store`. So `test_a` uses the
library, and `test_b` does not.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator

from ..model import nodeids
from ..model.report import AttemptResult, Culprit, Finding, Process
from ..model.structs import replace

#: We do not parse more test files than this.
_MOST_FILES = 500
#: The packages that call any C library, by the names of their extension modules.
_BRIDGES = {"_ctypes": "ctypes", "_cffi_backend": "cffi"}
_LEAK_SANITIZER_STATUS = 23
#: Such as "pytest-3/popen-gw0/test_name0/". The group is the part that comes from the test's name.
_TMP_PATH = r"pytest-\d+[/\\](?:popen-\w+[/\\])?(\w+?)\d[/\\]"
#: pytest cuts a test's name to this length for its tmp_path.
_TMP_PATH_NAME_LENGTH = 30

#: Returns the content of a file, from its path within the rootdir.
ReadSource = Callable[[str], bytes]


def suspect_sole_users_of_faulty_code(result: AttemptResult, read: ReadSource) -> AttemptResult:
    """Return a copy of a result, with suspects for the errors that named no test or fixture."""
    result = replace(result, findings=[replace(finding) for finding in result.findings])
    for finding in result.errors:
        culprit = finding.culprit
        if finding.mid_run or (culprit and (culprit.nodeid or culprit.fixture)):
            continue
        process = result.attempt.process_named(finding.process)
        if process is None:
            continue
        suspect = _owner_of_tmp_path(finding, process) or _sole_user(finding, process, read)
        if suspect:
            finding.culprit = suspect
    return result


def _owner_of_tmp_path(finding: Finding, process: Process) -> Culprit | None:
    """Suspect the one test whose tmp_path a hook's traceback names."""
    if finding.kind != "hook-error":
        return None
    folders = set(re.findall(_TMP_PATH, finding.detail))
    owners = [test for test in process.tests if _tmp_path_name(test) in folders]
    if len(owners) != 1:
        return None
    return Culprit(nodeid=owners[0], reason="the error names its tmp_path")


def _tmp_path_name(nodeid: str) -> str:
    name = nodeids.split(nodeid)[-1]
    return re.sub(r"\W", "_", name)[:_TMP_PATH_NAME_LENGTH]


def _sole_user(finding: Finding, process: Process, read: ReadSource) -> Culprit | None:
    """Suspect the one test function whose code uses the package that a fault lies in."""
    if finding.kind == "status-changed" and process.exit_code == _LEAK_SANITIZER_STATUS:
        packages = set(_BRIDGES.values())  # we have no stack, but these let a test call malloc
    elif package := _faulting_package(finding):
        packages = {package}
    elif _is_in_libffi(finding):  # a callback can crash before it reaches its bridge
        packages = set(_BRIDGES.values())
    else:
        return None
    users = _tests_using(packages, process.tests, read)
    if len({nodeids.without_parameters(nodeid) for nodeid in users}) != 1:
        return None
    names = " or ".join(sorted(packages))
    return Culprit(nodeid=users[0], reason=f"it is the only test whose code uses {names}")


def _faulting_libraries(finding: Finding) -> Iterator[str]:
    """Yield the libraries on the native stack that faulted or blocks, innermost first."""
    for stack in finding.stacks:
        if stack.focus and stack.kind == "native":
            yield from (frame.library for frame in stack.frames if frame.library)


def _faulting_package(finding: Finding) -> str | None:
    """Return the innermost Python package among those libraries."""
    for library in _faulting_libraries(finding):
        if package := _package_of(library):
            return package
    return None


def _is_in_libffi(finding: Finding) -> bool:
    return any("libffi" in library for library in _faulting_libraries(finding))


def _package_of(library: str) -> str | None:
    """Return the name under which a test would import a shared library, if its path tells."""
    module = library.rpartition("/")[2].partition(".")[0]
    if module in _BRIDGES:
        return _BRIDGES[module]
    if installed := re.search(r"-packages/([^/.]+)", library):
        return installed[1]
    return None


def _tests_using(packages: set[str], tests: list[str], read: ReadSource) -> list[str]:
    """Return those of the tests whose code leads to one of the packages, within its own file."""
    files = {nodeids.file_of(nodeid) for nodeid in tests}
    if len(files) > _MOST_FILES:
        return []
    names_by_file = {}
    for file in files:
        try:
            names_by_file[file] = _names_using(packages, ast.parse(read(file)))
        except (SyntaxError, ValueError, RecursionError):
            names_by_file[file] = set()

    users = []
    for nodeid in tests:
        function = nodeids.split(nodeids.without_parameters(nodeid))[-1]
        if function in names_by_file[nodeids.file_of(nodeid)]:
            users.append(nodeid)
    return users


def _names_using(packages: set[str], module: ast.Module) -> set[str]:
    """Return a module's names that lead to the packages: imports, and what is made from them."""
    using = _names_imported_from(packages, module)
    definitions = [(name, _names_mentioned(node)) for name, node in _definitions(module.body)]
    while True:
        reached = {name for name, mentioned in definitions if mentioned & using}
        if reached <= using:
            return using
        using.update(reached)


def _names_imported_from(packages: set[str], module: ast.Module) -> set[str]:
    """Return the names that imports of these packages bind, anywhere in a module."""
    names = set()
    for node in ast.walk(module):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        for alias in node.names:
            source = alias.name
            if isinstance(node, ast.ImportFrom) and node.module:
                source = node.module
            if source.partition(".")[0] in packages:
                names.add(alias.asname or alias.name.partition(".")[0])
    return names


def _definitions(body: list[ast.stmt]) -> Iterator[tuple[str, ast.AST]]:
    """Yield the name and code of each function, class, method and variable in a module or class."""
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield node.name, node
        elif isinstance(node, ast.ClassDef):
            yield node.name, node
            yield from _definitions(node.body)
        elif isinstance(node, ast.Assign):
            for target in node.targets:
                if isinstance(target, ast.Name):
                    yield target.id, node.value


def _names_mentioned(code: ast.AST) -> set[str]:
    """Return the names in a piece of code. A parameter counts, since it may be a fixture."""
    names = set()
    for node in ast.walk(code):
        if isinstance(node, ast.Name):
            names.add(node.id)
        elif isinstance(node, ast.arg):
            names.add(node.arg)
    return names
