"""Data flows one way, so imports do too. See docs/contributing.md."""

import ast
import graphlib
import os
import sysconfig
from pathlib import Path

import pytest_teardown_sentinel

PACKAGE = Path(pytest_teardown_sentinel.__file__).parent
#: What each part may import, besides `model`.
ALLOWED = {
    "model": "",
    "system": "",
    "journal": "system",
    "quarantine": "system analysis history",
    "probe": "system journal quarantine",
    "analysis": "journal",
    "render": "journal __version__",
    "markers": "journal analysis render",
    "foreign": "analysis",
    "runs": "history quarantine system journal analysis render markers",
    "history": "runs quarantine analysis foreign render",
    "supervisor": "system journal analysis render runs",
    "rerun": "quarantine system journal analysis render runs supervisor",
    "plugin": "quarantine system journal probe runs supervisor rerun hookspecs",
    "hookspecs": "",
    "cli": "quarantine system journal analysis foreign render runs history rerun __version__",
    "__init__": "runs",
    "__main__": "cli",
}
KNOW_PYTEST = {"probe", "plugin", "hookspecs"}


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


def test_no_modules_import_each_other_in_a_circle():
    modules = {path.with_suffix("") for path in PACKAGE.rglob("*.py")}
    graph = {module: set() for module in modules}
    for module in modules:
        for node in ast.walk(ast.parse(module.with_suffix(".py").read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                base = module.parents[node.level - 1].joinpath(*(node.module or "").split("."))
                for alias in node.names:
                    options = (base / alias.name, base / alias.name / "__init__", base)
                    graph[module].add(next((m for m in options if m in modules), base / "__init__"))
    assert set(graphlib.TopologicalSorter(graph).static_order()) == modules


def test_each_package_says_what_it_is_for():
    openings = {path: ast.parse(path.read_text()) for path in PACKAGE.rglob("__init__.py")}
    assert [path for path, tree in openings.items() if not ast.get_docstring(tree)] == []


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
        code = f"import sys, {PACKAGE.name}.supervisor.main as main; main._lighten_junitparser(); "
        code += f"import {PACKAGE.name}.supervisor.linux, {PACKAGE.name}.{module}"
        path = os.pathsep.join([str(PACKAGE.parent), sysconfig.get_path("purelib")])
        output = project.python(
            "-S", "-c", f"{code}; print(*sys.modules)", env={"PYTHONPATH": path}
        ).out
        assert f"{PACKAGE.name}.journal.facts" in output
        return set(output.split())

    heavy = {"dataclasses", "hashlib", "inspect", "subprocess", "xml"}
    assert not loaded_by("supervisor.loop") & {*heavy, "pathlib"}  # the first test waits for this
    assert not loaded_by("runs.finish") & (heavy - {"xml"})
