"""Writes the code of a fixture that puts state back after a test, or sets it before one."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ....model.state import UNSET, Setting, StateItem
from .. import libraries
from .modules import CannotMend, SourceModule

#: For each setting: what to import, how to read it, and how to write `{saved}` to it.
_SETTINGS: dict[Setting, tuple[str, str, str]] = {
    "the working directory": ("os", "os.getcwd()", "os.chdir({saved})"),
    "logging.disable": ("logging", "logging.root.manager.disable", "logging.disable({saved})"),
    "the locale": (
        "locale",
        "locale.setlocale(locale.LC_ALL)",
        "locale.setlocale(locale.LC_ALL, {saved})",
    ),
    "the decimal context": (
        "decimal",
        "decimal.getcontext().copy()",
        "decimal.setcontext({saved})",
    ),
    "the recursion limit": ("sys", "sys.getrecursionlimit()", "sys.setrecursionlimit({saved})"),
    "the default socket timeout": (
        "socket",
        "socket.getdefaulttimeout()",
        "socket.setdefaulttimeout({saved})",
    ),
}
#: How `show_value` writes the attributes that have to be saved from `vars`, and not by name.
_DESCRIPTORS = ("a classmethod", "a staticmethod", "a property")


@dataclass
class FixtureCode:
    """The parts of a fixture that is to stand in `module`."""

    module: SourceModule
    imports: set[str] = field(default_factory=lambda: {"import pytest"})
    parameters: list[str] = field(default_factory=list)
    before: list[str] = field(default_factory=list)
    contexts: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    _saved_count: int = 0

    def lines(self, name: str, docstring: str, options: Sequence[str] = ()) -> list[str]:
        """Return the whole function. `options` are the arguments of its decorator."""
        decorator = f"@pytest.fixture({', '.join(options)})" if options else "@pytest.fixture"
        body = [f'"""{docstring}"""', *self.before]
        if self.contexts:
            body += [f"with {', '.join(dict.fromkeys(self.contexts))}:", "    yield"]
        elif self.after:
            body.append("yield")
        body += self.after
        signature = f"def {name}({', '.join(dict.fromkeys(self.parameters))}):"
        return [decorator, signature, *(f"    {line}" for line in body)]

    def save(self, expression: str) -> str:
        """Keep the value of an expression before the test, and return the variable that has it."""
        self._saved_count += 1
        variable = "saved" if self._saved_count == 1 else f"saved_{self._saved_count}"
        self.before.append(f"{variable} = {expression}")
        return variable

    def use(self, module_name: str) -> None:
        self.imports.add(f"import {module_name}")

    def use_mock(self) -> None:
        """Import `mock`, unless the file has it already, perhaps as the package of that name."""
        if "mock" not in dict(self.module.imports()):
            self.imports.add("from unittest import mock")

    def holder_of(self, item: StateItem) -> str:
        """Return the expression for what holds an item, by the shortest name that the file has.

        It is empty if that is the file's own module.
        """
        expression = "".join(item.path)
        if item.fixture and item.path[0].startswith("<fixture"):
            expression = item.fixture.name + "".join(item.path[1:])
            if "<" not in expression:
                self.parameters.append(item.fixture.name)
                return expression
        if "<" in expression or not item.module or item.is_inside_a_function:
            raise CannotMend
        if item.source == self.module.name:
            return "".join(item.path[1:]).removeprefix(".")
        for name, target in sorted(self.module.imports(), key=lambda pair: -len(pair[1])):
            if re.match(rf"{re.escape(target)}(?!\w)", expression):
                is_imported = "." not in item.module.removeprefix(target)
                if is_imported or target.startswith(item.module):
                    return name + expression.removeprefix(target)
        self.use(item.module)
        return expression


def add_restoring(code: FixtureCode, item: StateItem) -> None:
    """Make a fixture put an item back afterwards, to whatever it was before."""
    if libraries.is_an_override_of_settings(item):
        raise CannotMend  # only its `disable` also tells Django's other parts
    if libraries.is_in_djangos_cache(item):
        _clear_django_caches(code, code.after)
    elif libraries.is_a_scoped_session(item):
        session = code.holder_of(item).removesuffix(libraries.SESSION_REGISTRY)
        code.after.append(f"{session}.remove()")
    elif item.kind in _RESTORERS:
        _RESTORERS[item.kind](code, item)
    else:
        raise CannotMend


def _clear_django_caches(code: FixtureCode, lines: list[str]) -> None:
    """Add the lines that empty the caches in memory. Any other cache may be a real server's."""
    code.imports.add("from django.core.cache import caches")
    code.imports.add("from django.core.cache.backends.locmem import LocMemCache")
    loop = "for backend in caches.all():"
    if loop not in lines:
        lines += [loop, "    if isinstance(backend, LocMemCache):", "        backend.clear()"]


def _restore_attribute(code: FixtureCode, item: StateItem) -> None:
    holder = code.holder_of(item)
    target = f"{holder}.{item.key}" if holder else item.key
    if item.old == UNSET:
        code.use("contextlib")
        error = "AttributeError" if holder else "NameError"
        code.after += [f"with contextlib.suppress({error}):", f"    del {target}"]
    else:
        is_descriptor = item.old in _DESCRIPTORS
        saved = code.save(f'vars({holder})["{item.key}"]' if is_descriptor else target)
        code.after.append(f"{target} = {saved}")
    if not holder:
        code.before.insert(0, f"global {item.key}")


def _restore_key(code: FixtureCode, item: StateItem) -> None:
    holder = code.holder_of(item)
    if holder != "sys.modules":
        _restore_mapping(code, holder)
    elif not _is_literal(item.key):
        raise CannotMend
    elif item.old == UNSET:  # putting all of it back would also undo every import
        code.after.append(f"{holder}.pop({item.key}, None)")
    else:
        entry = f"{holder}[{item.key}]"
        saved = code.save(entry)
        code.after.append(f"{entry} = {saved}")


def _restore_environment(code: FixtureCode, item: StateItem) -> None:
    code.use("os")
    _restore_mapping(code, "os.environ")


def _restore_mapping(code: FixtureCode, mapping: str) -> None:
    code.use_mock()
    code.contexts.append(f"mock.patch.dict({mapping})")


def _restore_contents(code: FixtureCode, item: StateItem) -> None:
    holder = code.holder_of(item)
    saved = code.save(f"{holder}.copy()")
    if item.container in ("list", "bytearray"):
        code.after.append(f"{holder}[:] = {saved}")
    else:
        method = "update" if item.container == "set" else "extend"
        code.after += [f"{holder}.clear()", f"{holder}.{method}({saved})"]


def _restore_cache(code: FixtureCode, item: StateItem) -> None:
    code.after.append(f"{code.holder_of(item)}.cache_clear()")


def _restore_logger(code: FixtureCode, item: StateItem) -> None:
    setting, logger = _logger_of(code, item)
    if setting == "level":
        saved = code.save(f"{logger}.level")
        code.after.append(f"{logger}.setLevel({saved})")
    elif setting in ("handlers", "filters"):
        saved = code.save(f"{logger}.{setting}.copy()")
        code.after.append(f"{logger}.{setting} = {saved}")
    else:
        saved = code.save(f"{logger}.{setting}")
        code.after.append(f"{logger}.{setting} = {saved}")


def _logger_of(code: FixtureCode, item: StateItem) -> tuple[str, str]:
    """Return which setting of a logger an item is, and the expression for that logger."""
    setting, _, name = item.key.partition(" ")
    if not _is_literal(name):
        raise CannotMend
    code.use("logging")
    return setting, "logging.getLogger()" if name == "''" else f"logging.getLogger({name})"


def _restore_setting(code: FixtureCode, item: StateItem) -> None:
    if item.name == "the event loop":
        code.use("asyncio")
        code.after.append("asyncio.set_event_loop(asyncio.new_event_loop())")
    elif item.name in _SETTINGS:
        module, read, write = _SETTINGS[item.name]
        code.use(module)
        saved = code.save(read)
        code.after.append(write.format(saved=saved))
    else:
        raise CannotMend


def _restore_file(code: FixtureCode, item: StateItem) -> None:
    path = _path_of(code, item)
    if item.new == "created" and item.old == "folder":
        code.use("shutil")
        code.after.append(f"shutil.rmtree({path}, ignore_errors=True)")
    elif item.new == "created":
        code.after.append(f"({path}).unlink(missing_ok=True)")
    elif item.old == "folder":
        code.after.append(f"({path}).mkdir(exist_ok=True)")
    else:
        saved = code.save(f"({path}).read_bytes()")
        code.after.append(f"({path}).write_bytes({saved})")


def _path_of(code: FixtureCode, item: StateItem) -> str:
    """Return the expression for a file. No patch deletes one at home, which may be a real one."""
    if item.path == ["rootdir"]:
        code.parameters.append("pytestconfig")
        return f"pytestconfig.rootpath / {item.key!r}"
    if item.path == ["temporary"]:
        code.use("tempfile")
        code.imports.add("from pathlib import Path")
        return f"Path(tempfile.gettempdir()) / {item.key!r}"
    raise CannotMend


def _restore_table(code: FixtureCode, item: StateItem) -> None:
    """Delete the new rows of a Django model, as pytest-django lets a fixture of any scope do."""
    if not item.module:
        raise CannotMend
    module, _, model = item.module.rpartition(".")
    if (model, item.module) not in code.module.imports():
        code.imports.add(f"from {module} import {model}")
    code.parameters += ["django_db_setup", "django_db_blocker"]
    unblocked = "with django_db_blocker.unblock():"
    code.before.append(unblocked)
    saved = code.save(f'list({model}.objects.values_list("pk", flat=True))')
    code.before[-1] = f"    {code.before[-1]}"
    code.after += [unblocked, f"    {model}.objects.exclude(pk__in={saved}).delete()"]


_RESTORERS: dict[str, Callable[[FixtureCode, StateItem], None]] = {
    "attribute": _restore_attribute,
    "key": _restore_key,
    "contents": _restore_contents,
    "cache": _restore_cache,
    "environment": _restore_environment,
    "logger": _restore_logger,
    "setting": _restore_setting,
    "file": _restore_file,
    "table": _restore_table,
}


def add_setting(code: FixtureCode, item: StateItem, value: str) -> None:
    """Make a fixture set an item before the test, to `value`, which is its `old` or its `new`."""
    if libraries.is_in_djangos_cache(item):
        if value != UNSET:
            raise CannotMend
        _clear_django_caches(code, code.before)
    elif item.kind == "cache" and value == item.old:
        code.before.append(f"{code.holder_of(item)}.cache_clear()")
    elif item.kind == "contents" and value == "[]":
        code.before.append(f"{code.holder_of(item)}.clear()")
    elif item.kind == "logger" and value == "none":
        setting, logger = _logger_of(code, item)
        _monkeypatch(code, "attr", f'{logger}, "{setting}"', "[]")
    elif item.kind == "counter" and value == item.old:
        owner, _, name = code.holder_of(item).rpartition(".")
        code.use("itertools")
        code.parameters.append("monkeypatch")
        code.before.append(f'monkeypatch.setattr({owner}, "{name}", itertools.{value})')
    elif item.kind == "environment":
        _monkeypatch(code, "env", repr(item.key), value)
    elif item.kind == "key" and _is_literal(item.key):
        _monkeypatch(code, "item", f"{code.holder_of(item)}, {item.key}", value)
    elif item.kind == "attribute" and (holder := code.holder_of(item)):
        _monkeypatch(code, "attr", f'{holder}, "{item.key}"', value, is_new=item.old == UNSET)
    elif item.kind == "attribute":
        _monkeypatch(code, "item", f'globals(), "{item.key}"', value)
    else:
        raise CannotMend


def _monkeypatch(
    code: FixtureCode, what: str, target: str, value: str, *, is_new: bool = False
) -> None:
    code.parameters.append("monkeypatch")
    if value == UNSET:
        code.before.append(f"monkeypatch.del{what}({target}, raising=False)")
    elif not _is_literal(value):
        raise CannotMend
    elif is_new:
        code.before.append(f"monkeypatch.set{what}({target}, {value}, raising=False)")
    else:
        code.before.append(f"monkeypatch.set{what}({target}, {value})")


def _is_literal(text: str) -> bool:
    try:
        ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return False
    return True
