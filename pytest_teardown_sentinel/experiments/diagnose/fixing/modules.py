"""One of the project's Python files, and the edits that a remedy makes to it."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ....model import nodeids
from ....system import source_edits
from ....system.decoding import encoding_of_source
from ....system.source_edits import Definition, LineEdit, index_after

Function = ast.FunctionDef | ast.AsyncFunctionDef


class CannotMend(Exception):
    """A remedy does not fit this code."""


class SourceModule:
    """A file as it is in the checkout. `name` is relative to the rootdir."""

    def __init__(self, rootdir: Path, name: str) -> None:
        self.name = name
        self.path = (rootdir / name).resolve()
        if self.path.suffix != ".py" or not self.path.is_relative_to(rootdir.resolve()):
            raise CannotMend
        try:
            self.content = self.path.read_bytes()
            self._encoding = encoding_of_source(self.content)
            text = self.content.decode(self._encoding)
            self.tree = ast.parse(text)
        except (OSError, SyntaxError, ValueError, RecursionError):
            raise CannotMend from None
        self.lines = source_edits.lines_of(text)

    def edited(self, edits: Iterable[LineEdit]) -> bytes:
        """Return the file's content after some edits."""
        text = source_edits.apply_edits(list(edits), self.lines)
        return text.encode(self._encoding, "backslashreplace")

    # Finding things

    def definition_of(self, nodeid: str) -> Definition:
        """Return a test's function, or its class if it inherits that. A doctest has neither."""
        _, *names = nodeids.split(nodeid)
        node = source_edits.find_definition(self.tree, names)
        if isinstance(node, ast.Module):
            raise CannotMend
        return node

    def function_of(self, nodeid: str) -> Function:
        """Return a test's function."""
        node = self.definition_of(nodeid)
        if isinstance(node, ast.ClassDef):
            raise CannotMend
        return node

    def function_around(self, line: int) -> Function:
        """Return the innermost function that holds a line, or whose decorators do."""
        found = [
            node
            for node in ast.walk(self.tree)
            if isinstance(node, Function) and self._first_index(node) < line <= index_after(node)
        ]
        if not found:
            raise CannotMend
        return found[-1]

    def imports(self) -> Iterator[tuple[str, str]]:
        """Yield each name that an import at the top binds, with the full name of what it is."""
        for node in self.tree.body:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield alias.asname or alias.name, alias.name
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                for alias in node.names:
                    yield alias.asname or alias.name, f"{node.module}.{alias.name}"

    def text_of(self, node: ast.stmt) -> list[str]:
        """Return a statement's lines, without its own indentation or their ends."""
        indent = source_edits.indent_of(node, self.lines)
        lines = self.lines[node.lineno - 1 : index_after(node)]
        return [line.rstrip("\r\n").removeprefix(indent) for line in lines]

    def _first_index(self, node: Definition) -> int:
        if node.decorator_list:
            return source_edits.index_of_at_sign(node.decorator_list[0], self.lines)
        return node.lineno - 1

    # Edits

    def add_imports(self, statements: Iterable[str]) -> list[LineEdit]:
        """Return the edits that add the imports which the file lacks, the standard ones on top."""
        start = self._index_above_definitions()
        imports = [node for node in self.tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
        imports = [node for node in imports if node.lineno <= start]
        present = {ast.unparse(node) for node in imports}
        present |= {f"import {name}" for name, target in self.imports() if name == target}
        header_end = source_edits.end_of_header(self.tree, self.lines)
        after_header = [node for node in imports if node.lineno > header_end]
        edits = []
        for statement in sorted(set(statements) - present):
            package = statement.split()[1].partition(".")[0]
            if not after_header:
                index = header_end
            elif package in sys.stdlib_module_names:
                index = after_header[0].lineno - 1
            else:
                index = index_after(after_header[-1])
            edits.append(LineEdit.insertion(index, statement))
        return edits

    def add_definition(self, code: Sequence[str]) -> LineEdit:
        """Return the edit that puts a function above the others. Its code is indented by fours."""
        index = self._index_above_definitions()
        unit = self._unit_of_indentation()
        lines = []
        for line in code:
            indented = re.sub("^(?:    )+", lambda found: unit * (len(found[0]) // 4), line)
            lines.append(indented if line.strip() else "")
        above = self.lines[max(index - 2, 0) : index]
        missing_blank_lines = [""] * 2
        if above and not above[-1].strip():
            missing_blank_lines = [""] * sum(bool(line.strip()) for line in above)
        return LineEdit.insertion(index, *missing_blank_lines, *lines, "", "")

    def replace_text(self, index: int, start: int, end: int, text: str) -> LineEdit:
        """Return the edit to a part of one line. As in `ast`, its columns count UTF-8 bytes."""
        line = self.lines[index].rstrip("\r\n").encode()
        return LineEdit(index, index + 1, [line[:start].decode() + text + line[end:].decode()])

    def _index_above_definitions(self) -> int:
        """Return where the first function or class begins, with the comments just above it."""
        definitions = [node for node in self.tree.body if isinstance(node, Definition)]
        if not definitions:
            raise CannotMend
        index = self._first_index(definitions[0])
        header_end = source_edits.end_of_header(self.tree, self.lines)
        while index > header_end and self.lines[index - 1].startswith("#"):
            index -= 1
        return index

    def _unit_of_indentation(self) -> str:
        for node in self.tree.body:
            if isinstance(node, Definition) and node.body[0].lineno > node.lineno:
                return source_edits.indent_of(node.body[0], self.lines)
        return "    "


def parameters_of(function: Function) -> list[str]:
    """Return the names of a function's positional parameters."""
    return [argument.arg for argument in function.args.args]


def names_in(node: ast.AST) -> set[str]:
    """Return every name that some code uses or binds."""
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
