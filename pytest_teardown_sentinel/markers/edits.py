"""Pure edits: the marker in a test module's source, and threadleak_exclude in the configuration."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterable, Iterator, Sequence

from ..model.report import MarkerAdvice

MARK = "pytest.mark.threadleak(enabled=False)"
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
#: Replace the lines from the first index up to the second, with these.
_Edit = tuple[int, int, tuple[str, ...]]
_SECTIONS = ("[pytest]", "[tool:pytest]", "[tool.pytest.ini_options]", "[tool.pytest]")
_KEY = re.compile(r"threadleak_exclude\s*[=:]")


def lines_of(text: str) -> list[str]:
    """As git and Python count them: str.splitlines would also split at a form feed."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def add_markers(source: str, targets: Iterable[Sequence[str]]) -> str:
    """Each target names classes and then a function; an empty one means the module.

    Where a name has no definition here, as with an inherited test, the scope around it is marked.
    """
    tree = ast.parse(source)
    lines = lines_of(source)
    newline = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
    nodes = {_find(tree, names) for names in targets}
    edits = [_decorate(node, lines) for node in nodes if not isinstance(node, ast.Module)]
    if tree in nodes:
        edits.append(_mark_module(tree))
    first_use = min(start for start, _, _ in edits)
    if not any(_imports_pytest(node) and node.lineno <= first_use for node in tree.body):
        top = _after_header(tree, lines)
        edits.insert(0, (top, top, ("import pytest",)))
    for start, end, new in reversed(sorted(edits, key=lambda edit: edit[0])):  # noqa: C413
        if start and not lines[start - 1].endswith("\n"):
            lines[start - 1] += newline
        lines[start:end] = [line + newline for line in new]
    return "".join(lines)


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Those of this scope, also inside `if`, `try` and `with`."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _Definition | ast.expr):
            yield from _statements(child)


def _find(tree: ast.Module, names: Sequence[str]) -> ast.Module | _Definition:
    found: ast.Module | _Definition = tree
    for name in names:
        matches = [n for n in _statements(found) if isinstance(n, _Definition) and n.name == name]
        if len(matches) != 1:  # of several definitions, we cannot tell which one is in force
            break
        found = matches[0]
    return found


def _decorate(node: _Definition, lines: list[str]) -> _Edit:
    line = lines[node.lineno - 1]
    decorator = f"{line[: len(line) - len(line.lstrip())]}@{MARK}"
    for existing in reversed(node.decorator_list):  # the lowest marker is the one that counts
        if re.match(r"[\w.]*mark\.threadleak\b", ast.unparse(existing)):
            return existing.lineno - 1, existing.end_lineno or existing.lineno, (decorator,)
    # On top it survives decorators that drop attributes, but it cannot be put on a descriptor.
    descriptors = ("staticmethod", "classmethod")
    others = [one for one in node.decorator_list if ast.unparse(one) not in descriptors]
    start = (others[0] if others else node).lineno - 1
    while others and start and not lines[start].lstrip().startswith("@"):
        start -= 1
    return start, start, (decorator,)


def _mark_module(tree: ast.Module) -> _Edit:
    assignments = [
        statement
        for statement in tree.body
        if any(
            isinstance(name, ast.Name) and name.id == "pytestmark"
            for part in (statement, *_statements(statement))
            if not isinstance(statement, _Definition)
            for name in (*getattr(part, "targets", ()), getattr(part, "target", None))
        )
    ]
    if not assignments:
        imports = [s for s in tree.body if isinstance(s, ast.Import | ast.ImportFrom)]
        anchor = next(filter(_imports_pytest, imports), None) and imports[-1]
        end = (anchor or tree.body[-1]).end_lineno or 0
        return end, end, ("", f"pytestmark = {MARK}")
    # Ours goes first, because the first marker of a name is the one that counts.
    last = assignments[-1]
    end, value = last.end_lineno or 0, getattr(last, "value", None)
    if isinstance(last, ast.Assign | ast.AnnAssign) and isinstance(value, ast.List | ast.Tuple):
        return end, end, (f"pytestmark = [{MARK}, *pytestmark]",)
    if isinstance(last, ast.Assign) and value and ast.unparse(value).startswith("pytest.mark."):
        return end, end, (f"pytestmark = [{MARK}, pytestmark]",)
    return (
        end,
        end,
        (
            '_marks = globals().get("pytestmark", [])',
            "_marks = _marks if isinstance(_marks, list) else [_marks]",
            f"pytestmark = [{MARK}, *_marks]",
        ),
    )


def _imports_pytest(node: ast.stmt) -> bool:
    return isinstance(node, ast.Import) and any(
        (alias.name, alias.asname) == ("pytest", None) for alias in node.names
    )


def _after_header(tree: ast.Module, lines: list[str]) -> int:
    """The first line that comes after the docstring, __future__ imports and opening comments."""
    header = tree.body[:1] if ast.get_docstring(tree) is not None else []
    header += [s for s in tree.body if isinstance(s, ast.ImportFrom) and s.module == "__future__"]
    if header:
        return header[-1].end_lineno or 0
    return next((n for n, line in enumerate(lines) if not line.startswith("#")), 0)


def combined_pattern(existing: str, advice: Iterable[MarkerAdvice]) -> str | None:
    new = [one.pattern for one in advice if one.pattern]
    return "|".join(dict.fromkeys(filter(None, [existing, *new]))) if new else None


def setting(pattern: str, *, toml: bool) -> str:
    if toml:
        pattern = json.dumps(pattern, ensure_ascii=False) if "'" in pattern else f"'{pattern}'"
    return f"threadleak_exclude = {pattern}"


def set_exclude(text: str, pattern: str, *, toml: bool) -> str | None:
    """None if the file is laid out in a way that we cannot safely edit."""
    lines = lines_of(text)
    starts = [n for n, line in enumerate(lines) if line.partition("#")[0].strip() in _SECTIONS]
    if len(starts) != 1 or "\n" in pattern:
        return None
    newline = "\r\n" if "\r\n" in text else "\n"
    line = setting(pattern, toml=toml) + newline
    for number in range(starts[0] + 1, len(lines)):
        if lines[number].startswith("["):
            break
        if _KEY.match(lines[number].lstrip()):
            if '"""' in lines[number] or "'''" in lines[number]:
                return None
            end = number + 1
            while not toml and end < len(lines) and re.match(r"[ \t]+[^\s#;]", lines[end]):
                end += 1  # the value goes on
            lines[number:end] = [line]
            return "".join(lines)
    lines[starts[0]] = lines[starts[0]].rstrip("\r\n") + newline + line
    return "".join(lines)
