"""Data flows one way, so imports do too. See docs/contributing.md."""

import ast
from pathlib import Path

import pytest_teardown_sentinel

PACKAGE = Path(pytest_teardown_sentinel.__file__).parent
#: What each part may import, besides `model`.
ALLOWED = {
    "model": "",
    "system": "",
    "imports": "",
    "options": "",
    "analysis": "",
    "readers": "",
    "edits": "",
    "probe": "system options",
    "history": "readers",
    "render": "edits history readers",
    "runs": "system analysis render edits",
    "supervisor": "system analysis readers render runs",
    "bisection": "system analysis runs",
    "cli": "system analysis readers render runs history bisection supervisor __version__",
    "naming": "imports options probe",
    "activation": "system imports options probe runs supervisor",
    "plugin": "imports options naming activation",
    "__init__": "",
    "__main__": "cli",
}
KNOW_PYTEST = {"probe", "options", "naming", "activation", "plugin"}


def imports():
    """(the importing part, the imported part or outside package, whether that is ours)"""
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((parts[0], alias.name.split(".")[0], False) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level in (0, len(parts)):
                names = [node.module] if node.module else [alias.name for alias in node.names]
                yield from ((parts[0], name.split(".")[0], node.level > 0) for name in names)


def test_imports_follow_the_data():
    ours = {(part, imported) for part, imported, is_ours in imports() if is_ours}
    assert {(a, b) for a, b in ours if b not in (a, "model", *ALLOWED[a].split())} == set()


def test_only_the_tested_process_knows_pytest():
    outside = {(part, imported) for part, imported, is_ours in imports() if not is_ours}
    assert {part for part, imported in outside if imported == "pytest"} == KNOW_PYTEST
    assert not any(imported == "_pytest" for _, imported in outside)


def test_the_tested_process_imports_nothing_heavy(project):
    project.suite("def test_a(): print(*sys.modules, file=sys.stderr)")
    added = set(project.run("-s").err.split()) - set(project.run("-s", way=()).err.split())
    heavy = ("psutil", "junitparser", "sentinel.analysis", "sentinel.model.report")
    assert f"{PACKAGE.name}.probe" in added
    assert not [name for name in added if name.endswith((*heavy, "multiprocessing", "futures"))]


def test_the_supervisor_of_a_clean_run_imports_nothing_heavy(project):
    def loaded_by(module):
        code = f"import sys, {PACKAGE.name}.{module}; print(*sys.modules)"
        output = project.python("-S", "-c", code, env={"PYTHONPATH": str(PACKAGE.parent)}).out
        assert f"{PACKAGE.name}.model.facts" in output
        return set(output.split())

    heavy = {"dataclasses", "hashlib", "inspect", "subprocess", "xml"}
    assert not loaded_by("supervisor.loop") & {*heavy, "pathlib"}  # the first test waits for this
    assert not loaded_by("runs.closing") & heavy
