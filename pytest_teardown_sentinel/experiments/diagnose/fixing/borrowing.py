"""Copies for a test the set-up that it has been getting from another test.

It takes the statements that change the state, and the earlier ones that those depend on. For
example, of this test only the first two statements are copied:

    def test_register():
        unit = Unit("furlong")
        registry.add(unit)
        assert registry.names() == ["furlong"]
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Collection, Sequence

from ....system.source_edits import LineEdit, indent_of, index_after
from .modules import CannotMend, Function, SourceModule, names_in, parameters_of
from .recipes import FixtureCode

#: With more lines than this, a reviewer would rather have a fixture, which a person must design.
_MOST_LINES = 20


def statements_behind(
    function: Function, lines: Collection[int], *, widely: bool
) -> list[ast.stmt]:
    """Return the statements of a test that hold these lines, and those that give their variables.

    `widely` adds those that only use such a variable, since they may change its object.
    """
    own_variables = _bound_in(function.body) | set(parameters_of(function))
    chosen: list[ast.stmt] = []
    needed: set[str] = set()
    for statement in reversed(function.body):
        has_a_line = any(statement.lineno <= line <= index_after(statement) for line in lines)
        touched = _bound_in([statement])
        if widely:
            touched |= names_in(statement)
        if has_a_line or (_is_set_up(statement) and touched & needed):
            chosen.insert(0, statement)
            needed |= names_in(statement) & own_variables
    return chosen


def all_set_up(function: Function) -> list[ast.stmt]:
    """Return every statement of a test, except its checks."""
    return [statement for statement in function.body if _is_set_up(statement)]


def _is_set_up(statement: ast.stmt) -> bool:
    """Return False for an assertion, a docstring, and a call such as `self.assertEqual`."""
    match statement:
        case ast.Assert() | ast.Expr(value=ast.Constant()) | ast.Return():
            return False
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr=name))):
            return not name.startswith("assert")
    return True


def _bound_in(statements: Sequence[ast.stmt]) -> set[str]:
    """Return the names that some statements give a value."""
    names = set()
    for statement in statements:
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                names.add(node.id)
            elif isinstance(node, ast.alias):
                names.add((node.asname or node.name).partition(".")[0])
            elif isinstance(node, Function | ast.ClassDef):
                names.add(node.name)
    return names


def code_of(module: SourceModule, donor: Function, statements: Sequence[ast.stmt]) -> list[str]:
    """Return the lines of some statements of a test, for another function's body."""
    if not statements:
        raise CannotMend
    if statements[0].lineno == donor.lineno:  # its body is on the line of its `def`
        raise CannotMend
    code = [ast.unparse(node) for node in donor.body if isinstance(node, ast.Global)]
    for statement in statements:
        if not isinstance(statement, ast.Global):
            code += module.text_of(statement)
    if len(code) > _MOST_LINES:
        raise CannotMend
    return code


def as_fixture(
    code: FixtureCode, module: SourceModule, donor: Function, statements: Sequence[ast.stmt]
) -> None:
    """Make a fixture run some statements of a test, which stands in `module`."""
    used = set().union(*map(names_in, statements))
    if "self" in used or isinstance(donor, ast.AsyncFunctionDef):
        raise CannotMend
    code.before += code_of(module, donor, statements)
    code.parameters += [name for name in parameters_of(donor) if name in used]
    if module.name != code.module.name:
        foreign = used - _bound_in(statements) - set(parameters_of(donor)) - set(vars(builtins))
        code.imports |= {_import_of(name, module) for name in foreign}


def at_start_of(test: Function, module: SourceModule, code: Sequence[str]) -> LineEdit:
    """Return the edit that begins a test with some lines, below its docstring."""
    first = test.body[1] if ast.get_docstring(test) and len(test.body) > 1 else test.body[0]
    if first.lineno == test.lineno:
        raise CannotMend
    index = first.lineno - 1
    while module.lines[index - 1].lstrip().startswith("#"):
        index -= 1
    indent = indent_of(first, module.lines)
    return LineEdit.insertion(index, *(indent + line if line else "" for line in code), "")


def _import_of(name: str, module: SourceModule) -> str:
    """Return the statement by which a file has imported a name."""
    for node in module.tree.body:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        for alias in node.names:
            if (alias.asname or alias.name).partition(".")[0] != name:
                continue
            if isinstance(node, ast.Import):
                return ast.unparse(ast.Import([alias]))
            return ast.unparse(ast.ImportFrom(node.module, [alias], node.level))
    raise CannotMend
