"""Adds the marker that turns the leak gate off to a test module's source.

With the targets `["test_a"]` and `[]`:

    import pytest               import pytest

    def test_a(): ...           pytestmark = pytest.mark.threadleak(enabled=False)

                                @pytest.mark.threadleak(enabled=False)
                                def test_a(): ...
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Sequence

from ..model.report import MARK
from ..system.source_edits import (
    Definition,
    LineEdit,
    add_decorator,
    apply_edits,
    end_of_header,
    find_definition,
    imports_pytest,
    indent_of,
    index_after,
    lines_of,
    nodes_in_scope,
)

_EXISTING_MARK = r"[\w.]*mark\.threadleak\b"


def add_markers(source: str, targets: Iterable[Sequence[str]]) -> str:
    """Return a module's source with a marker on each target, and an import of pytest if needed.

    A target names any classes and then a function, and an empty one means the module. Where a name
    has no definition here, as with an inherited test, the scope around it is marked.
    """
    tree = ast.parse(source)
    lines = lines_of(source)
    nodes = {find_definition(tree, names) for names in targets}
    edits = [_decorate(node, lines) for node in nodes if not isinstance(node, ast.Module)]
    if tree in nodes:
        edits.append(_mark_module(tree))
    first_use = min(edit.start for edit in edits)
    if not any(imports_pytest(node) and node.lineno <= first_use for node in tree.body):
        edits.insert(0, LineEdit.insertion(end_of_header(tree, lines), "import pytest"))
    return apply_edits(edits, lines)


def _decorate(node: Definition, lines: list[str]) -> LineEdit:
    """Return the edit that marks a function or class, in place of any such marker that it has."""
    for existing in reversed(node.decorator_list):  # the lowest marker is the one that counts
        if re.match(_EXISTING_MARK, ast.unparse(existing)):
            new_line = f"{indent_of(node, lines)}@{MARK}"
            return LineEdit(existing.lineno - 1, index_after(existing), [new_line])
    return add_decorator(node, MARK, lines)


def _mark_module(tree: ast.Module) -> LineEdit:
    """Return the edit that adds our marker to the module's `pytestmark`."""
    assignments = [statement for statement in tree.body if _sets_pytestmark(statement)]
    if not assignments:
        return LineEdit.insertion(_place_for_pytestmark(tree), "", f"pytestmark = {MARK}")
    last = assignments[-1]
    return LineEdit.insertion(index_after(last), *_lines_to_extend_pytestmark(last))


def _sets_pytestmark(statement: ast.stmt) -> bool:
    """Return True if a statement of the module assigns to `pytestmark`, even under a condition."""
    if isinstance(statement, Definition):
        return False
    for node in [statement, *nodes_in_scope(statement)]:
        # A plain assignment has several targets. `+=`, an annotated one and `for` have one.
        targets = [*getattr(node, "targets", []), getattr(node, "target", None)]
        if any(isinstance(target, ast.Name) and target.id == "pytestmark" for target in targets):
            return True
    return False


def _place_for_pytestmark(tree: ast.Module) -> int:
    """Return the index after the imports if pytest is among them, and else after all the code."""
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    if any(imports_pytest(node) for node in imports):
        return index_after(imports[-1])
    return index_after(tree.body[-1])


def _lines_to_extend_pytestmark(assignment: ast.stmt) -> list[str]:
    """Return code that adds our marker to what an assignment left: one marker, or a list.

    Ours goes first, because the first marker of a name is the one that counts.
    """
    match assignment:
        case (
            ast.Assign(value=ast.List() | ast.Tuple())
            | ast.AnnAssign(value=ast.List() | ast.Tuple())
        ):
            return [f"pytestmark = [{MARK}, *pytestmark]"]
        case ast.Assign(value=value) if ast.unparse(value).startswith("pytest.mark."):
            return [f"pytestmark = [{MARK}, pytestmark]"]
    # Only running the module shows which it is, or whether it is set at all.
    return [
        '_marks = globals().get("pytestmark", [])',
        "_marks = _marks if isinstance(_marks, list) else [_marks]",
        f"pytestmark = [{MARK}, *_marks]",
    ]
