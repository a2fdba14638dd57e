"""The shape of the package: what may import what, and when. See docs/contributing.md."""

import ast
import graphlib
import os
import sysconfig
from collections import defaultdict
from pathlib import Path

import pytest

import pytest_teardown_sentinel

PACKAGE = Path(pytest_teardown_sentinel.__file__).parent
NAME = PACKAGE.name
#: Each part may import only from the layers before its own.
LAYERS = [
    {"model", "hookspecs", "__version__"},
    {"system"},
    {"identity", "journal"},
    {"analysis", "content", "folder", "readers", "verdict"},
    {"quarantine"},
    {"probe", "render"},
    {"history", "markers"},
    {"finish"},
    {"supervisor", "__init__"},
    {"experiments", "plugin", "retry"},
    {"cli"},
    {"__main__"},
]
#: The imports of our own code that stand inside a function, apart from a system's back end.
LATE_IMPORTS = {
    # From the stage "idle" to "watching".
    ("plugin/__init__", "plugin/start"),
    ("plugin/__init__", "plugin/rootdir"),
    ("plugin/switch", "probe/private/__init__"),
    # From "watching" to "explaining", in the supervisor or without one.
    ("supervisor/main", "supervisor/loop"),
    ("supervisor/loop", "supervisor/reporter"),
    ("plugin/watching", "finish/close"),
    # What only some runs need, and takes long to import.
    ("cli/history", "cli/ingest"),
    ("finish/publish", "markers/markdown"),
    ("finish/publish", "markers/patch"),
    ("finish/precedents", "history/precedents"),
    ("plugin/watching", "probe/trials/__init__"),
}
BACK_ENDS = ("/backend", "supervisor/generic", "supervisor/windows/job", "views/overlay")


@pytest.fixture(scope="module")
def modules():
    """The syntax tree of each module, by a name such as "probe/leaks/gate"."""
    trees = {}
    for path in PACKAGE.rglob("*.py"):
        name = path.relative_to(PACKAGE).with_suffix("").as_posix()
        trees[name] = ast.parse(path.read_text("utf-8"))
    return trees


def own_imports(module, scope, modules):
    """Yield the modules of ours that a module's tree, or a part of that, imports."""
    for node in ast.walk(scope):
        if not isinstance(node, ast.ImportFrom) or node.level == 0:
            continue
        base = module.split("/")[: -node.level]
        if node.module:
            base += node.module.split(".")
        for alias in node.names:
            choices = [
                [*base, alias.name],
                [*base, alias.name, "__init__"],
                base,
                [*base, "__init__"],
            ]
            names = ["/".join(choice) for choice in choices]
            imported = next(name for name in names if name in modules)
            yield "__version__" if alias.name == "__version__" else imported


def outside_imports(tree):
    """Yield the top-level packages that a tree imports by their absolute names."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield node.module.partition(".")[0]


def part_of(module):
    return module.partition("/")[0]


def test_each_part_imports_only_from_earlier_layers(modules):
    layer_of = {part: number for number, layer in enumerate(LAYERS) for part in layer}
    upward = []
    for module, tree in modules.items():
        for imported in own_imports(module, tree, modules):
            is_own_part = part_of(imported) == part_of(module)
            if not is_own_part and layer_of[part_of(imported)] >= layer_of[part_of(module)]:
                upward.append((module, imported))
    assert upward == []


def test_no_modules_import_each_other_in_a_circle(modules):
    graph = {module: set(own_imports(module, tree, modules)) for module, tree in modules.items()}
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= set(modules)


def test_only_the_listed_imports_are_late(modules):
    late = set()
    for module, tree in modules.items():
        for function in ast.walk(tree):
            if isinstance(function, ast.FunctionDef):
                imported = own_imports(module, function, modules)
                late |= {(module, name) for name in imported if not name.endswith(BACK_ENDS)}
    assert late == LATE_IMPORTS


def test_each_module_says_what_it_is_for(modules):
    assert [module for module, tree in modules.items() if not ast.get_docstring(tree)] == []


def test_a_public_class_name_has_one_meaning(modules):
    homes = defaultdict(list)
    for module, tree in modules.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(module)
    assert {name: found for name, found in homes.items() if len(found) > 1} == {}


def test_only_the_tested_process_knows_pytest(modules):
    importers = defaultdict(set)
    for module, tree in modules.items():
        for package in outside_imports(tree):
            importers[package].add(part_of(module))
    assert importers["pytest"] == {"probe", "plugin", "hookspecs"}
    assert importers["_pytest"] == set()


@pytest.fixture
def modules_in_a_test(project):
    """Return a function that says which modules a test finds loaded, given pytest's arguments."""
    project.suite("def test_a(): print(*sys.modules, file=sys.stderr)")
    return lambda *args: set(project.run("-s", *args, way=()).err.split())


def test_an_idle_plugin_loads_next_to_nothing(modules_in_a_test):
    loaded = modules_in_a_test("-p", f"{NAME}.plugin")
    ours = {name.removeprefix(f"{NAME}.") for name in loaded if name.startswith(f"{NAME}.")}
    assert "plugin.options" in ours
    assert {name.partition(".")[0] for name in ours} <= {"plugin", "hookspecs", "model"}
    assert not ours & {"plugin.start", "model.report"}


def test_a_watched_process_loads_nothing_that_explains(modules_in_a_test):
    added = modules_in_a_test("-p", "teardown_sentinel") - modules_in_a_test()
    assert f"{NAME}.probe" in added
    explaining = {
        f"{NAME}.{part}" for part in ("analysis", "verdict", "finish", "render", "history")
    }
    assert not added & explaining
    assert not added & {"psutil", "junitparser", "multiprocessing", "concurrent.futures"}


def test_the_first_test_does_not_wait_for_the_supervisor_to_load_the_analysis(project):
    code = f"import sys, {NAME}.supervisor.main, {NAME}.supervisor.loop; print(*sys.modules)"
    path = os.pathsep.join([str(PACKAGE.parent), sysconfig.get_path("purelib")])
    loaded = set(project.python("-S", "-c", code, env={"PYTHONPATH": path}).out.split())
    assert f"{NAME}.journal.facts" in loaded
    assert not loaded & {f"{NAME}.analysis.findings", f"{NAME}.finish", "junitparser", "pytest"}
