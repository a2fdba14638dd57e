"""Finds the objects that modules and fixtures lead to, and gives each its holders.

The walk goes breadth first, through the project's own modules and then those of libraries. It runs
none of their code: it reads types and dictionaries, and never calls `getattr` or `isinstance` on
what may be a lazy proxy.
"""

from __future__ import annotations

import collections
import contextlib
import contextvars
import functools
import itertools
import logging
import random
import sys
import types
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ....model.sources import Sources
from ....model.state import FixtureSite
from ....system.secrets import scrub
from ... import private
from .holders import (
    Attributes,
    Cache,
    Contents,
    CountFrom,
    Holder,
    Keys,
    LoadedModules,
    ObjectPath,
    Value,
)
from .showing import ABSENT, SCALARS, show_key

#: How many steps from its module an object may be.
_OWN_DEPTH = 7
_INSTALLED_DEPTH = 4
_STANDARD_DEPTH = 1
#: So many take about a second to find.
_MOST_HOLDERS = 60_000
#: Of a container's items, only the first so many are looked into.
_MOST_ENTERED = 200
_LARGEST_CONTAINER = 100_000

_CONTAINERS = (list, set, collections.deque, bytearray)
_CACHED_FUNCTION = type(functools.cache(int))
#: These run the tests, or change as any code runs. Putting them back would only break the trial.
_MACHINERY = {
    *private.PYTEST_PACKAGES,
    *("__main__", "coverage", "execnet", "hypothesis", "py", "pygments", "time_machine", "xdist"),
    *("abc", "concurrent", "encodings", "importlib", "linecache", "threading", "typing"),
    *("nt", "posix", "re", "warnings", "weakref", "_weakrefset", "pytest_teardown_sentinel"),
}
#: `process` has the holders for instances from these.
_SEEN_ELSEWHERE = ("asyncio", "os")
#: pytest or Python sets these of `sys` for each test.
_SYS_IGNORED = (
    *("stdin", "stdout", "stderr", "path_importer_cache"),
    *("last_exc", "last_type", "last_value", "last_traceback"),
)


@dataclass(frozen=True)
class Root:
    """Where a walk starts: a module, a fixture's value, or a logger's handler."""

    name: str
    value: Any
    depth: int = _OWN_DEPTH
    module: str = ""
    source: str = ""
    fixture: FixtureSite | None = None


def module_roots(sources: Sources) -> list[Root]:
    """Return a root for each module that may hold state, the project's own first."""
    roots = []
    for name, module in sorted(sys.modules.items(), key=lambda entry: str(entry[0])):
        package = str(name).partition(".")[0]
        if not issubclass(type(module), types.ModuleType) or package in _MACHINERY:
            continue
        namespace = types.ModuleType.__getattribute__(module, "__dict__")
        if namespace.get("__name__") != name:  # an alias, such as os.path
            continue
        file = namespace.get("__file__")
        if type(file) is str and sources.is_users(file):
            roots.append(Root(name, module, _OWN_DEPTH, name, sources.short(file)))
        elif package in sys.stdlib_module_names:
            if not package.startswith("_"):
                roots.append(Root(name, module, _STANDARD_DEPTH, name))
        elif not package.startswith("pytest_"):
            roots.append(Root(name, module, _INSTALLED_DEPTH, name))
    return sorted(roots, key=lambda root: -root.depth)


def handler_roots() -> list[Root]:
    """Return a root for each handler of each logger."""
    roots = []
    for name, logger in [("", logging.root), *logging.root.manager.loggerDict.items()]:
        for position, handler in enumerate(getattr(logger, "handlers", ())):
            if not _may_hold_state(handler):
                continue
            expression = f"logging.getLogger({scrub(repr(name))}).handlers[{position}]"
            roots.append(Root(expression, handler, depth=2, module="logging"))
    return roots


class ObjectWalk:
    """Finds holders. It can be given more roots later, and visits each object once."""

    def __init__(self) -> None:
        self._seen: dict[int, object] = {}
        """By id. Each is kept alive, so that no other object takes that id."""
        self._homes: dict[int, ObjectPath] = {}
        self._count = 0

    def holders_from(self, roots: list[Root]) -> Iterator[Holder]:
        """Yield the holders that are new, those of the roots that come first before the others."""
        roots = [root for root in roots if id(root.value) not in self._seen]
        self._note_homes(roots)
        for _, alike in itertools.groupby(roots, key=lambda root: root.depth):
            yield from self._walk(alike)

    def _note_homes(self, roots: list[Root]) -> None:
        """Choose the name for each global, which several modules may have imported.

        It is at home where it or its class is defined. Else a library has had it before the
        project, and the project's own code before its tests.
        """
        modules = [root for root in roots if root.name == root.module]
        self._homes[id(sys.modules)] = ("sys", ".modules")
        for root in sorted(modules, key=lambda root: (bool(root.source), "test" in root.name)):
            for step, value in _children(root.value):
                if type(value) in SCALARS:
                    continue
                if root.name in (_defining_module(value), _defining_module(type(value))):
                    self._homes[id(value)] = (root.name, step)
                else:
                    self._homes.setdefault(id(value), (root.name, step))

    def _walk(self, roots: Iterable[Root]) -> Iterator[Holder]:
        waiting: collections.deque[tuple[ObjectPath, Any, Any, int]] = collections.deque()
        for root in roots:
            self._seen[id(root.value)] = root.value
            waiting.append(((root.name,), root.value, None, root.depth))
        while waiting and self._count < _MOST_HOLDERS:
            path, value, owner, depth = waiting.popleft()
            holders = holders_of(path, value, owner)
            self._count += len(holders)
            yield from holders
            if depth == 0:
                continue
            for step, child in _children(value):
                if id(child) not in self._seen and _may_hold_state(child):
                    self._seen[id(child)] = child
                    child_path = self._homes.get(id(child), (*path, step))
                    waiting.append((child_path, child, value, depth - 1))


def follow(root: Root, steps: Iterable[str]) -> Any:
    """Return the object that some steps lead to from a root, or `ABSENT`."""
    value = root.value
    for wanted in steps:
        value = next((child for step, child in _children(value) if step == wanted), ABSENT)
    return value


def holders_of(path: ObjectPath, value: Any, owner: Any) -> list[Holder]:
    """Return the holders for an object, which the last step of its path takes from `owner`.

    There may be several. A subclass of `dict` has attributes too, for example.
    """
    kind = type(value)
    if kind is itertools.count:
        return [CountFrom(path, value, owner)]
    if value is sys.modules:
        return [LoadedModules(path, value)]
    if kind is _CACHED_FUNCTION:
        return [Cache(path, value)]
    if kind is contextvars.ContextVar:
        return [Value(path, lambda: value.get(None), value.set)]
    if kind is random.Random:
        return [Value(path, value.getstate, value.setstate, _show_random_state)]
    holders: list[Holder] = []
    if issubclass(kind, dict) and dict.__len__(value) <= _LARGEST_CONTAINER:
        holders.append(Keys(path, value))
    for base in _CONTAINERS:
        if issubclass(kind, base) and base.__len__(value) <= _LARGEST_CONTAINER:
            holders.append(Contents(path, value, base))
    if kind not in (dict, tuple, *_CONTAINERS):
        holders.append(_attributes_of(path, value))
    return holders


def _show_random_state(state: tuple[Any, ...]) -> str:
    return f"state {hash(state[1]) % 0x10000:04x}"


def _attributes_of(path: ObjectPath, value: Any) -> Attributes:
    return Attributes(path, value, _SYS_IGNORED if value is sys else ())


def _may_hold_state(value: Any) -> bool:
    kind = type(value)
    if kind in SCALARS or issubclass(kind, (types.ModuleType, logging.Logger, logging.Manager)):
        return False
    if kind is types.FunctionType:  # nearly all have nothing, and there are very many
        return bool(vars(value)) or any(_may_hold_state(part) for _, part in _function_parts(value))
    package = _defining_module(value if issubclass(kind, type) else kind).partition(".")[0]
    if package in _MACHINERY:
        return False
    if issubclass(kind, type):
        return package != "builtins"
    if package == "builtins":
        return kind in (dict, tuple, types.CellType, *_CONTAINERS)
    return package not in _SEEN_ELSEWHERE


def _defining_module(value: Any) -> str:
    """Return the name of the module that defines a class or a function, or else ""."""
    if issubclass(type(value), type):
        return str(vars(type)["__module__"].__get__(value))
    if type(value) in (types.FunctionType, _CACHED_FUNCTION):
        return str(value.__module__)
    return ""


def _children(value: Any) -> list[tuple[str, Any]]:
    """Return what an object refers to, each with the step of an expression that leads there."""
    kind = type(value)
    if value is sys.modules:
        return []
    children: list[tuple[str, Any]] = []
    with contextlib.suppress(RuntimeError):  # another thread has changed its size meanwhile
        if kind is types.FunctionType:
            children += _function_parts(value)
        elif issubclass(kind, dict):
            for key, item in itertools.islice(dict.items(value), _MOST_ENTERED):
                children.append((f"[{show_key(key)}]", item))
        for base in (list, tuple, collections.deque):
            if issubclass(kind, base):
                items = itertools.islice(base.__iter__(value), _MOST_ENTERED)
                children += [(f"[{position}]", item) for position, item in enumerate(items)]
    if kind not in (dict, tuple, *_CONTAINERS):
        for name, item in _attributes_of((), value).read().items():
            is_wrapped = type(item) in (staticmethod, classmethod)
            children.append((f".{name}", item.__func__ if is_wrapped else item))
    return children


def _function_parts(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    """Yield a function's default arguments, and the variables that it closes over."""
    for position, default in enumerate(function.__defaults__ or ()):
        yield f".__defaults__[{position}]", default
    for name, default in (function.__kwdefaults__ or {}).items():
        yield f".__kwdefaults__[{name!r}]", default
    for position, cell in enumerate(function.__closure__ or ()):
        if function.__code__.co_freevars[position] != "__class__":
            yield f".__closure__[{position}]", cell
