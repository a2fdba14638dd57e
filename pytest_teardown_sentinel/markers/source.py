"""Adds the marker that turns the leak gate off to a test module's source.

The syntax tree says where a marker belongs, and the edit is then made to the lines, so that the
rest of the file keeps its comments and layout. With the targets `["test_a"]` and `[]`:

    import pytest               import pytest

    def test_a(): ...           pytestmark = pytest.mark.threadleak(enabled=False)

                                @pytest.mark.threadleak(enabled=False)
                                def test_a(): ...
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

MARK = "pytest.mark.threadleak(enabled=False)"
_EXISTING_MARK = r"[\w.]*mark\.threadleak\b"
_DESCRIPTORS = ("staticmethod", "classmethod")
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


@dataclass
class _LineEdit:
    """Puts new lines in place of `lines[start:end]`."""

    start: int
    end: int
    new_lines: list[str]

    @classmethod
    def insertion(cls, index: int, *new_lines: str) -> _LineEdit:
        """Return the edit that puts lines before the one at this index."""
        return cls(index, index, list(new_lines))


def lines_of(text: str) -> list[str]:
    """Split a text into lines as git does. `str.splitlines` would also split at a form feed."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def add_markers(source: str, targets: Iterable[Sequence[str]]) -> str:
    """Return a module's source with a marker on each target, and an import of pytest if needed.

    A target names any classes and then a function, and an empty one means the module. Where a name
    has no definition here, as with an inherited test, the scope around it is marked.
    """
    tree = ast.parse(source)
    lines = lines_of(source)
    nodes = {_find_definition(tree, names) for names in targets}
    edits = [_decorate(node, lines) for node in nodes if not isinstance(node, ast.Module)]
    if tree in nodes:
        edits.append(_mark_module(tree))
    first_use = min(edit.start for edit in edits)
    if not any(_imports_pytest(node) and node.lineno <= first_use for node in tree.body):
        edits.insert(0, _LineEdit.insertion(_end_of_header(tree, lines), "import pytest"))
    return _apply(edits, lines)


def _apply(edits: list[_LineEdit], lines: list[str]) -> str:
    """Return the text after the edits. Of two at one place, the first in the list goes above."""
    newline = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
    result = list(lines)
    in_order = sorted(edits, key=lambda edit: edit.start)
    for edit in reversed(in_order):  # from the bottom, so that the indexes above stay right
        if edit.start > 0 and not result[edit.start - 1].endswith("\n"):
            result[edit.start - 1] += newline
        result[edit.start : edit.end] = [line + newline for line in edit.new_lines]
    return "".join(result)


def _nodes_in_scope(node: ast.AST) -> Iterator[ast.AST]:
    """Yield what is in a node's own scope, also inside `if`, `try` and `with`."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _Definition | ast.expr):
            yield from _nodes_in_scope(child)


def _find_definition(tree: ast.Module, names: Sequence[str]) -> ast.Module | _Definition:
    """Follow the names inwards, and return the last definition that is certain."""
    scope: ast.Module | _Definition = tree
    for name in names:
        definitions = [node for node in _nodes_in_scope(scope) if isinstance(node, _Definition)]
        matches = [definition for definition in definitions if definition.name == name]
        if len(matches) != 1:  # of several definitions, we cannot tell which one is in force
            break
        scope = matches[0]
    return scope


def _index_after(node: ast.stmt | ast.expr) -> int:
    """Return the index of the line that follows a node."""
    return node.end_lineno or node.lineno


def _decorate(node: _Definition, lines: list[str]) -> _LineEdit:
    """Return the edit that marks a function or class, in place of any such marker that it has."""
    line = lines[node.lineno - 1]
    indent = line.removesuffix(line.lstrip())
    decorator = f"{indent}@{MARK}"
    for existing in reversed(node.decorator_list):  # the lowest marker is the one that counts
        if re.match(_EXISTING_MARK, ast.unparse(existing)):
            return _LineEdit(existing.lineno - 1, _index_after(existing), [decorator])
    # On top it survives decorators that drop attributes, but it cannot be put on a descriptor.
    for existing in node.decorator_list:
        if ast.unparse(existing) not in _DESCRIPTORS:
            return _LineEdit.insertion(_index_of_at_sign(existing, lines), decorator)
    return _LineEdit.insertion(node.lineno - 1, decorator)


def _index_of_at_sign(decorator: ast.expr, lines: list[str]) -> int:
    """Return the index of a decorator's first line. In brackets, its expression begins lower."""
    index = decorator.lineno - 1
    while index > 0 and not lines[index].lstrip().startswith("@"):
        index -= 1
    return index


def _mark_module(tree: ast.Module) -> _LineEdit:
    """Return the edit that adds our marker to the module's `pytestmark`."""
    assignments = [statement for statement in tree.body if _sets_pytestmark(statement)]
    if not assignments:
        return _LineEdit.insertion(_place_for_pytestmark(tree), "", f"pytestmark = {MARK}")
    last = assignments[-1]
    return _LineEdit.insertion(_index_after(last), *_lines_to_extend_pytestmark(last))


def _sets_pytestmark(statement: ast.stmt) -> bool:
    """Return True if a statement of the module assigns to `pytestmark`, even under a condition."""
    if isinstance(statement, _Definition):
        return False
    for node in [statement, *_nodes_in_scope(statement)]:
        # A plain assignment has several targets. `+=`, an annotated one and `for` have one.
        targets = [*getattr(node, "targets", []), getattr(node, "target", None)]
        if any(isinstance(target, ast.Name) and target.id == "pytestmark" for target in targets):
            return True
    return False


def _place_for_pytestmark(tree: ast.Module) -> int:
    """Return the index after the imports if pytest is among them, and else after all the code."""
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    if any(_imports_pytest(node) for node in imports):
        return _index_after(imports[-1])
    return _index_after(tree.body[-1])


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


def _imports_pytest(node: ast.stmt) -> bool:
    """Return True if a statement imports pytest under its own name."""
    if not isinstance(node, ast.Import):
        return False
    return any(alias.name == "pytest" and alias.asname is None for alias in node.names)


def _end_of_header(tree: ast.Module, lines: list[str]) -> int:
    """Return the index after the opening comments, the docstring and `__future__` imports."""
    for node in reversed(tree.body):
        if isinstance(node, ast.ImportFrom) and node.module == "__future__":
            return _index_after(node)
    if ast.get_docstring(tree) is not None:
        return _index_after(tree.body[0])
    for index, line in enumerate(lines):
        if not line.startswith("#"):
            return index
    return 0
