"""Lists the patches that could mend a test, the one that a reviewer would like best first."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from ....model import nodeids
from ....model.state import StateItem, StateOrigin
from ....system.source_edits import LineEdit, add_decorator, indent_of, index_after
from .. import libraries
from ..study import Proof
from . import borrowing
from .modules import CannotMend, Function, SourceModule, names_in, parameters_of
from .recipes import FixtureCode, add_restoring, add_setting

MENDABLE = ("order", "needs-earlier-test", "not-repeatable")
#: A fixture that takes longer is shared for a reason.
_SECONDS_OF_A_CHEAP_FIXTURE = 0.25
#: How much of another test to copy. See `borrowing`.
_Extent = Literal["narrow", "wide", "all"]


@dataclass
class Remedy:
    """Some edits to one file."""

    description: str
    """Completes "The patch ..."."""
    module: SourceModule
    edits: list[LineEdit]


class Remedies:
    """The remedies for one test. `module_named` opens a file by its name from the rootdir."""

    def __init__(
        self, test: str, proof: Proof, module_named: Callable[[str], SourceModule]
    ) -> None:
        self._test = test
        self._proof = proof
        self._module_named = module_named
        self._items = [found.item for found in proof.found_state]
        self._origins = [found.origin for found in proof.found_state if found.origin]

    def __iter__(self) -> Iterator[Remedy]:
        offered = []
        for make in self._makers():
            try:
                remedy = make()
            except CannotMend:
                continue
            if remedy not in offered:
                offered.append(remedy)
                yield remedy

    def _makers(self) -> list[Callable[[], Remedy]]:
        if self._proof.cause == "needs-earlier-test":
            return [
                *(
                    functools.partial(self._use_fixture, name)
                    for name in self._fixtures_to_borrow()
                ),
                functools.partial(self._borrow_set_up, "narrow"),
                functools.partial(self._borrow_set_up, "wide"),
                self._set_first,
                functools.partial(self._borrow_set_up, "all"),
            ]
        if not self._items:
            return []
        where_it_is_changed: list[Callable[[], Remedy]] = [
            self._stop_the_patch,
            self._stop_all_patches,
            self._unshare_the_fixture,
            self._work_in_tmp_path,
            functools.partial(self._restore, "each test"),
            functools.partial(self._restore, "that test"),
            functools.partial(self._restore, "the last test"),
        ]
        # Any test may fill a cache or import a module, so mending one of them would not last.
        if self._items[0].kind == "cache" or self._items[0].is_import:
            return [self._set_first, *where_it_is_changed]
        return [*where_it_is_changed, self._set_first]

    @property
    def _changer(self) -> str:
        """The test that changes the state."""
        if self._origins:
            return self._origins[0].test
        return self._proof.culprit or self._test

    def _module_of(self, test: str) -> SourceModule:
        return self._module_named(nodeids.file_of(test))

    def _stop_the_patch(self) -> Remedy:
        """Register the `stop` of a patch beside its `start`."""
        if len(self._items) != 1 or not self._items[0].is_patch:
            raise CannotMend
        if not self._origins or not self._origins[0].lines:
            raise CannotMend
        file, line = _split_place(self._origins[0].lines[-1])
        module = self._module_named(file)
        return Remedy(
            f"stops the patch that {file}:{line} starts", module, _stop_edits(module, line)
        )

    def _stop_all_patches(self) -> Remedy:
        """Stop whatever patches the test has started, where we cannot get at each."""
        if not self._items[0].is_patch or _scope_around(self._origins):
            raise CannotMend
        code = FixtureCode(self._module_of(self._changer), after=["mock.patch.stopall()"])
        code.use_mock()
        lines = code.lines("stop_patches", "Stop the patches that a test has started.")
        edits = _fixture_for(self._changer, "stop_patches", code, lines)
        return Remedy(f"stops the patches that {self._changer} starts", code.module, edits)

    def _unshare_the_fixture(self) -> Remedy:
        """Take the scope off the fixture that holds the state."""
        fixture = self._items[0].fixture
        if fixture is None or fixture.seconds > _SECONDS_OF_A_CHEAP_FIXTURE:
            raise CannotMend
        module = self._module_named(fixture.file)
        for decorator in module.function_around(fixture.line).decorator_list:
            index = decorator.lineno - 1
            old_line = module.lines[index].rstrip("\r\n")
            new_line = _without_scope(old_line)
            if new_line != old_line:
                description = f"gives each test its own `{fixture.name}`"
                return Remedy(description, module, [LineEdit(index, index + 1, [new_line])])
        raise CannotMend

    def _work_in_tmp_path(self) -> Remedy:
        """Run the test that writes files in a folder of its own, or with a home of its own."""
        roots = {item.path[0] if item.kind == "file" else None for item in self._items}
        code = FixtureCode(self._module_of(self._changer), parameters=["tmp_path", "monkeypatch"])
        if roots == {"rootdir"}:
            name = "in_tmp_path"
            place = "working directory"
            code.before.append("monkeypatch.chdir(tmp_path)")
        elif roots == {"home"}:
            name = "tmp_home"
            place = "home folder"
            for variable in ("HOME", "USERPROFILE"):
                code.before.append(f'monkeypatch.setenv("{variable}", str(tmp_path))')
        else:
            raise CannotMend
        lines = code.lines(name, f"Give a test its own {place}, so that its files reach no other.")
        edits = _fixture_for(self._changer, name, code, lines)
        return Remedy(f"gives {self._changer} a {place} of its own", code.module, edits)

    def _restore(self, after: Literal["each test", "that test", "the last test"]) -> Remedy:
        """Add a fixture that puts the state back, after some of the tests of the changer's file."""
        changer = self._changer
        code = FixtureCode(self._module_of(changer))
        code.module.definition_of(changer)  # a doctest's file is no place for a fixture
        for item in self._items:
            add_restoring(code, item)
        name = _fixture_name("restore", self._items[0])
        what = _in_words(self._items)
        options = _scope_around(self._origins)
        if after == "the last test":  # for a file whose own tests build on each other
            options = ['scope="module"']
        if after != "that test":
            docstring = f"Put back {what}, which tests here change."
            lines = code.lines(name, docstring, ["autouse=True", *options])
            edits = [*code.module.add_imports(code.imports), code.module.add_definition(lines)]
            return Remedy(
                f"puts {what} back after {after} of {code.module.name}", code.module, edits
            )
        lines = code.lines(name, f"Put back {what} afterwards.", options)
        edits = _fixture_for(changer, name, code, lines)
        return Remedy(f"puts {what} back after {changer}", code.module, edits)

    def _set_first(self) -> Remedy:
        """Add a fixture that gives the test the state in which it passes."""
        if not self._items:
            raise CannotMend
        needs_the_change = self._proof.cause == "needs-earlier-test"
        code = FixtureCode(self._module_of(self._test))
        for item in self._items:
            add_setting(code, item, item.new if needs_the_change else item.old)
        name = _fixture_name("set" if needs_the_change else "reset", self._items[0])
        what = _in_words(self._items)
        verb = "Set" if needs_the_change else "Reset"
        lines = code.lines(name, f"{verb} {what}, whatever tests ran before.")
        edits = _fixture_for(self._test, name, code, lines)
        return Remedy(f"{verb.lower()}s {what} before the test", code.module, edits)

    def _fixtures_to_borrow(self) -> list[str]:
        """Return the other test's fixtures that may be what this one needs."""
        if self._origins:
            names = [origin.fixture.name for origin in self._origins if origin.fixture]
            return [name for name in names if not name.startswith("_")]
        try:
            donor = self._module_of(self._changer).function_of(self._changer)
            own = self._module_of(self._test).function_of(self._test)
        except CannotMend:
            return []
        return sorted(_fixtures_of(donor) - _fixtures_of(own))

    def _use_fixture(self, name: str) -> Remedy:
        module = self._module_of(self._test)
        edits = [*module.add_imports(["import pytest"]), _use(name, self._test, module)]
        return Remedy(f"makes the test use fixture `{name}`", module, edits)

    def _borrow_set_up(self, extent: _Extent) -> Remedy:
        """Give the test some of the other's statements, in a fixture unless they use `self`."""
        other = self._changer
        if nodeids.without_parameters(other) == nodeids.without_parameters(self._test):
            raise CannotMend
        donor_module = self._module_of(other)
        donor = donor_module.function_of(other)
        statements = borrowing.all_set_up(donor)
        if extent != "all":
            places = [_split_place(place) for origin in self._origins for place in origin.lines]
            lines = [line for file, line in places if file == donor_module.name]
            statements = borrowing.statements_behind(donor, lines, widely=extent == "wide")
        module = self._module_of(self._test)
        description = f"gives the test the set-up that it got from {other}"
        if module is donor_module and any("self" in names_in(node) for node in statements):
            comment = f"# It needs this set-up, which {donor.name} also does."
            copied = [comment, *borrowing.code_of(module, donor, statements)]
            edit = borrowing.at_start_of(module.function_of(self._test), module, copied)
            return Remedy(description, module, [edit])
        code = FixtureCode(module)
        borrowing.as_fixture(code, donor_module, donor, statements)
        name = f"after_{donor.name.removeprefix('test').strip('_')}"
        body = code.lines(name, f"Set up what {donor.name} does, whether or not that has run.")
        return Remedy(description, module, _fixture_for(self._test, name, code, body))


def _split_place(place: str) -> tuple[str, int]:
    file, _, line = place.rpartition(":")
    return file, int(line)


def _without_scope(decorator: str) -> str:
    """Return a fixture's decorator without its `scope` argument."""
    scope = r"""scope\s*=\s*["']\w+["']"""
    return re.sub(rf"\(\s*{scope}\s*\)|{scope}\s*,\s*|,\s*{scope}", "", decorator, count=1)


def _stop_edits(module: SourceModule, line: int) -> list[LineEdit]:
    """Return the edits that stop, at the end of the test, the patch that a line starts."""
    function = module.function_around(line)
    statement, patch = _start_of_a_patch(function, line)
    indent = indent_of(statement, module.lines)
    edits = []
    patcher = ast.unparse(patch)
    if isinstance(patch, ast.Call):  # `mock.patch(...).start()` keeps nothing to stop
        patcher = "patcher"
        if statement.lineno != index_after(statement) or patcher in names_in(function):
            raise CannotMend
        index = statement.lineno - 1
        start = patch.col_offset
        end = patch.end_col_offset or 0
        text = module.lines[index].encode()[start:end].decode()
        edits.append(module.replace_text(index, start, end, patcher))
        edits[0].new_lines.insert(0, f"{indent}{patcher} = {text}")
    if "cls" in parameters_of(function):
        register = "cls.addClassCleanup"
    elif "self" in parameters_of(function) and "TestCase" in "".join(module.lines):
        register = "self.addCleanup"
    elif "request" in parameters_of(function):
        register = "request.addfinalizer"
    else:
        raise CannotMend
    return [
        *edits,
        LineEdit.insertion(index_after(statement), f"{indent}{register}({patcher}.stop)"),
    ]


def _start_of_a_patch(function: ast.stmt, line: int) -> tuple[ast.stmt, ast.expr]:
    """Return the statement on a line that calls `start()`, and what it calls that on."""
    for node in ast.walk(function):
        if not isinstance(node, ast.Expr | ast.Assign) or node.lineno == function.lineno:
            continue
        match node.value:
            case ast.Call(func=ast.Attribute(attr="start", value=patch)):
                if node.lineno <= line <= index_after(node):
                    return node, patch
    raise CannotMend


def _scope_around(origins: Sequence[StateOrigin]) -> list[str]:
    """Return the option for a fixture that is to outlast those in which the changes are made."""
    scopes = {origin.fixture.scope for origin in origins if origin.fixture}
    if scopes & {"package", "session"}:
        raise CannotMend
    for scope in ("module", "class"):
        if scope in scopes:
            return [f'scope="{scope}"']
    return []


def _fixture_for(test: str, name: str, code: FixtureCode, lines: list[str]) -> list[LineEdit]:
    """Return the edits that add a fixture to a test's file, and make that test use it."""
    module = code.module
    return [
        *module.add_imports(code.imports),
        module.add_definition(lines),
        _use(name, test, module),
    ]


def _use(fixture: str, test: str, module: SourceModule) -> LineEdit:
    marker = f'pytest.mark.usefixtures("{fixture}")'
    return add_decorator(module.definition_of(test), marker, module.lines)


def _fixtures_of(test: Function) -> set[str]:
    """Return the names that a test asks for, as parameters or with `usefixtures`."""
    names = set(parameters_of(test)) - {"self"}
    for decorator in test.decorator_list:
        if isinstance(decorator, ast.Call) and ast.unparse(decorator.func).endswith("usefixtures"):
            names |= {str(name.value) for name in decorator.args if isinstance(name, ast.Constant)}
    return names


def _fixture_name(verb: str, item: StateItem) -> str:
    """Return a name such as `restore_rates`, from the last name on the way to an item."""
    if libraries.is_in_djangos_cache(item):
        subject = "django cache"
    elif libraries.is_a_scoped_session(item):
        subject = "session"
    elif item.is_import or item.kind in ("attribute", "environment", "file"):
        subject = item.key.rpartition("/")[2]
    elif item.kind == "logger":
        subject = f"logger {item.key.partition(' ')[0]}"
    else:
        named_steps = [step for step in item.path if not step.startswith("[")]
        subject = named_steps[-1].removeprefix("the ")
    if item.kind == "cache":
        subject += " cache"
    return "_".join([verb, *re.findall("[a-z0-9]+", subject.lower())])


def _in_words(items: Sequence[StateItem]) -> str:
    """Name some items, in text that is safe inside a docstring."""
    if all(map(libraries.is_in_djangos_cache, items)):  # a patch empties all of it
        return "Django's cache"
    what = re.sub(r'["\\]', "'", items[0].name)
    return what if len(items) == 1 else f"{what} and more"
