"""Edits Python source by its lines, so that the rest of a file keeps its comments and layout.

The syntax tree says where an edit belongs. An *index* counts lines from 0.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_DESCRIPTORS = ("staticmethod", "classmethod")


@dataclass
class LineEdit:
    """Puts new lines in place of `lines[start:end]`."""

    start: int
    end: int
    new_lines: list[str]

    @classmethod
    def insertion(cls, index: int, *new_lines: str) -> LineEdit:
        """Return the edit that puts lines before the one at this index."""
        return cls(index, index, list(new_lines))


def lines_of(text: str) -> list[str]:
    """Split a text into lines as git does. `str.splitlines` would also split at a form feed."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def apply_edits(edits: list[LineEdit], lines: list[str]) -> str:
    """Return the text after the edits. Of two at one place, the first in the list goes above."""
    newline = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
    result = list(lines)
    in_order = sorted(edits, key=lambda edit: edit.start)
    for edit in reversed(in_order):  # from the bottom, so that the indexes above stay right
        if edit.start > 0 and not result[edit.start - 1].endswith("\n"):
            result[edit.start - 1] += newline
        result[edit.start : edit.end] = [line + newline for line in edit.new_lines]
    return "".join(result)


def nodes_in_scope(node: ast.AST) -> Iterator[ast.AST]:
    """Yield what is in a node's own scope, also inside `if`, `try` and `with`."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, Definition | ast.expr):
            yield from nodes_in_scope(child)


def find_definition(tree: ast.Module, names: Sequence[str]) -> ast.Module | Definition:
    """Follow the names inwards, and return the last definition that is certain."""
    scope: ast.Module | Definition = tree
    for name in names:
        definitions = [node for node in nodes_in_scope(scope) if isinstance(node, Definition)]
        matches = [definition for definition in definitions if definition.name == name]
        if len(matches) != 1:  # of several definitions, we cannot tell which one is in force
            break
        scope = matches[0]
    return scope


def index_after(node: ast.stmt | ast.expr) -> int:
    """Return the index of the line that follows a node."""
    return node.end_lineno or node.lineno


def index_of_at_sign(decorator: ast.expr, lines: list[str]) -> int:
    """Return the index of a decorator's first line. In brackets, its expression begins lower."""
    index = decorator.lineno - 1
    while index > 0 and not lines[index].lstrip().startswith("@"):
        index -= 1
    return index


def imports_pytest(node: ast.stmt) -> bool:
    """Return True if a statement imports pytest under its own name."""
    if not isinstance(node, ast.Import):
        return False
    return any(alias.name == "pytest" and alias.asname is None for alias in node.names)


def end_of_header(tree: ast.Module, lines: list[str]) -> int:
    """Return the index after the opening comments, the docstring and `__future__` imports."""
    for node in reversed(tree.body):
        if isinstance(node, ast.ImportFrom) and node.module == "__future__":
            return index_after(node)
    if ast.get_docstring(tree) is not None:
        return index_after(tree.body[0])
    for index, line in enumerate(lines):
        if not line.startswith("#"):
            return index
    return 0


def add_decorator(node: Definition, decorator: str, lines: list[str]) -> LineEdit:
    """Return the edit that puts a decorator, given without its @, on a function or a class."""
    new_line = f"{indent_of(node, lines)}@{decorator}"
    # On top it survives decorators that drop attributes, but it cannot be put on a descriptor.
    for existing in node.decorator_list:
        if ast.unparse(existing) not in _DESCRIPTORS:
            return LineEdit.insertion(index_of_at_sign(existing, lines), new_line)
    return LineEdit.insertion(node.lineno - 1, new_line)


def indent_of(node: ast.stmt, lines: list[str]) -> str:
    """Return the white space with which a statement's first line begins."""
    line = lines[node.lineno - 1]
    return line.removesuffix(line.lstrip())
