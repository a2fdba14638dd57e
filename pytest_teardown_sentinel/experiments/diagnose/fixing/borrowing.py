"""Copies into a test the set-up that it has been getting from another test.

It takes the statements that change the state, and the earlier ones that those depend on. Here only
the first two are copied:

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

#: With more lines than this, a reviewer would rather have a fixture, which a person must design.
_MOST_LINES = 20


def statements_behind(function: Function, lines: Collection[int]) -> list[ast.stmt]:
    """Return the statements of a test that hold these lines, and those that they depend on."""
    own_variables = _bound_in(function.body) | set(parameters_of(function))
    chosen: list[ast.stmt] = []
    needed: set[str] = set()
    for statement in reversed(function.body):
        has_a_line = any(statement.lineno <= line <= index_after(statement) for line in lines)
        touched = names_in(statement) | _bound_in([statement])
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


def copy_into(
    module: SourceModule,
    test: Function,
    donor_module: SourceModule,
    donor: Function,
    statements: Sequence[ast.stmt],
) -> list[LineEdit]:
    """Return the edits to `module` that begin a test with some statements of the donor's."""
    first = test.body[1] if ast.get_docstring(test) and len(test.body) > 1 else test.body[0]
    if not statements or first.lineno == test.lineno or statements[0].lineno == donor.lineno:
        raise CannotMend  # a test on one line has no room, and gives no whole lines
    used = set().union(*map(names_in, statements))
    code = [f"# It needs this set-up, which {donor.name} also does."]
    for statement in statements:
        if isinstance(statement, ast.Global):
            continue
        code += donor_module.text_of(statement)
    if len(code) > _MOST_LINES:
        raise CannotMend
    declared = [node for node in donor.body if isinstance(node, ast.Global)]
    code = [*map(ast.unparse, declared), *code]

    indent = indent_of(first, module.lines)
    index = first.lineno - 1
    while module.lines[index - 1].lstrip().startswith("#"):
        index -= 1
    indented = [indent + line if line else "" for line in code]
    edits = [LineEdit.insertion(index, *indented, "")]
    fixtures = [name for name in parameters_of(donor) if name in used and name != "self"]
    edits += module.add_parameters(test, fixtures)
    if donor_module.name != module.name:
        foreign = used - _bound_in(statements) - set(parameters_of(donor)) - set(vars(builtins))
        edits += module.add_imports(_import_of(name, donor_module) for name in foreign)
    return edits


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
