"""Inside the tested process: what has changed before the last test, and how to put it back."""

from __future__ import annotations

import collections
import logging
import os
import sys
import types
from collections.abc import Callable, Iterator, MutableMapping
from functools import partial
from typing import Any, NamedTuple

from ...system.secrets import may_be_secret, scrub
from .hooks import VaryHooks

_DEPTH = 3
_MOST_KEYS = 500
_MOST_ITEMS = 100_000
_PLAIN = (str, bytes, int, float, bool, type(None), tuple, frozenset)
_SEQUENCES = (list, set, collections.deque, bytearray)
_SETTINGS = ("level", "disabled", "propagate")
_HIDDEN = "(hidden)"
_NEW_LOGGER = (logging.NOTSET, False, True)


class _Item(NamedTuple):
    value: object
    """Plain data, or an object that is compared by identity."""
    shown: str
    put_back: Callable[[], object]


_Items = Iterator[tuple[str, _Item]]


class EarlierState:
    """The value "watch" says what earlier tests have changed. Any other is what to put back."""

    def __init__(self, hooks: VaryHooks) -> None:
        self._hooks = hooks
        self._wanted = "watch"
        self._first: _Snapshot | None = None
        hooks.before_test.append(self._before_test)

    def set(self, value: str) -> None:
        self._wanted = value

    def _before_test(self, nodeid: str) -> None:
        if self._first is None:
            self._first = _Snapshot(self._hooks.sources)
        elif self._hooks.is_last:
            for name, old, new, put_back in self._first.changes(_Snapshot(self._hooks.sources)):
                if self._wanted == "watch":
                    self._hooks.say("changed", name, old, new)
                elif self._wanted == name:
                    put_back()


class _Snapshot:
    def __init__(self, sources: Any) -> None:
        self._sources = sources
        self._seen: set[int] = set()
        self._holders: dict[str, Callable[[Any], object]] = {}
        """How to take a new key out of each thing that we have looked into."""
        self._keys: dict[str, tuple[str, object]] = {}
        self.items = dict(self._all())

    def changes(self, later: _Snapshot) -> Iterator[tuple[str, str, str, Callable[[], object]]]:
        for name, old in self.items.items():
            new = later.items.get(name)
            if new is None and self._keys.get(name, ("",))[0] in later._holders:
                yield name, old.shown, "unset", old.put_back
            elif new and not _same(old.value, new.value):
                yield name, old.shown, new.shown, old.put_back
        for name, new in later.items.items():
            holder, key = later._keys.get(name, ("", None))
            fresh = name not in self.items and not isinstance(new.value, types.ModuleType)
            if fresh and holder in self._holders:
                yield name, "unset", new.shown, partial(later._holders[holder], key)
            elif fresh and name.startswith("logger ") and new.value != _NEW_LOGGER:
                yield name, "unset", new.shown, partial(_set_logger, name[8:-1], _NEW_LOGGER)

    def _all(self) -> _Items:
        try:
            cwd = os.getcwd()
        except OSError:
            cwd = "(deleted)"
        shown = os.path.basename(cwd) if self._sources.is_users(os.path.join(cwd, "x")) else cwd
        shown = scrub(shown)
        yield "the working directory", _Item(cwd, shown, lambda: os.chdir(cwd))
        yield from self._mapping("environment variable {}", "environ", os.environ, _DEPTH)
        yield from self._inside("sys.path", sys.path, 0)
        level = logging.root.manager.disable
        yield "logging.disable", _Item(level, str(level), lambda: logging.disable(level))
        for name, logger in [("root", logging.root), *logging.root.manager.loggerDict.items()]:
            if isinstance(logger, logging.Logger):
                now = tuple(getattr(logger, setting) for setting in _SETTINGS)
                words = f"level {logging.getLevelName(logger.level)}"
                if logger.disabled:
                    words += ", disabled"
                if not logger.propagate:
                    words += ", not propagating"
                yield f"logger '{scrub(name)}'", _Item(now, words, partial(_set_logger, name, now))
        own = [one for one in list(sys.modules.values()) if self._is_own(one)]
        for module in own:
            yield from self._attributes(module.__name__, module, 0)
        used = {v for m in own for v in vars(m).values() if type(v) is types.ModuleType}
        for module in used.difference(own, [sys]):  # for a patch that was never undone
            yield from self._attributes(module.__name__, module, _DEPTH)

    def _is_own(self, module: object) -> bool:
        file = vars(module).get("__file__") if type(module) is types.ModuleType else None
        return bool(self._sources.is_users(file))

    def _attributes(self, name: str, holder: Any, depth: int) -> _Items:
        self._holders[name] = lambda key: delattr(holder, key)
        for key, value in list(vars(holder).items()):
            if not str(key).startswith(("__", "@", "_pytest", "pytestmark")):
                full = f"{name}.{key}"
                self._keys[full] = name, key
                yield full, _item(full, value, partial(setattr, holder, key, value))
                yield from self._inside(full, value, depth)

    def _mapping(
        self, form: str, name: str, mapping: MutableMapping[Any, Any], depth: int
    ) -> _Items:
        self._holders[name] = mapping.pop
        times_shown: collections.Counter[str] = collections.Counter()
        for key, value in list(mapping.items())[:_MOST_KEYS]:
            if key != "PYTEST_CURRENT_TEST":
                shown = key if name == "environ" else _shown_key(key)
                times_shown[shown] += 1
                if times_shown[shown] > 1:  # masking or cutting has made two keys alike
                    shown += f" ({times_shown[shown]})"
                full = form.format(shown)
                self._keys[full] = name, key
                yield full, _item(full, value, partial(mapping.__setitem__, key, value))
                yield from self._inside(full, value, depth)

    def _inside(self, name: str, value: Any, depth: int) -> _Items:
        kind = type(value)
        if kind in _PLAIN or depth >= _DEPTH or id(value) in self._seen:
            return
        if len(self._keys) > _MOST_ITEMS or kind is types.ModuleType:
            return
        self._seen.add(id(value))
        home = sys.modules.get(str((value if isinstance(value, type) else kind).__module__))
        if issubclass(kind, dict):
            form = name.replace("{", "{{").replace("}", "}}") + "[{}]"
            yield from self._mapping(form, name, value, depth + 1)
        elif issubclass(kind, _SEQUENCES):
            copy = list(value)
            yield f"the items of {name}", _item(name, copy, partial(_refill, value, copy))
        elif kind.__name__ == "_lru_cache_wrapper":
            size = value.cache_info().currsize
            yield f"the cache of {name}", _Item(size, f"{size} entries", value.cache_clear)
        elif self._is_own(home) and hasattr(value, "__dict__"):
            known = f"{value.__module__}.{value.__qualname__}" if isinstance(value, type) else name
            yield from self._attributes(known, value, depth + 1)


def _refill(container: Any, items: list[object]) -> None:
    container.clear()
    (container.update if isinstance(container, set) else container.extend)(items)


def _set_logger(name: str, settings: tuple[Any, ...]) -> None:
    logger = logging.getLogger(None if name == "root" else name)
    logger.disabled, logger.propagate = settings[1:]
    logger.setLevel(settings[0])


def _item(name: str, value: object, put_back: Callable[[], object]) -> _Item:
    return _Item(value, _shown(name, value), put_back)


def _same(old: object, new: object) -> bool:
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        return len(old) == len(new) and all(map(_same, old, new))
    return old is new or (type(old) in _PLAIN[:-2] and type(old) is type(new) and old == new)


def _shown(name: str, value: Any) -> str:
    """Never a value that may be a secret: by its name, or as a long run of letters and digits."""
    if type(value) in (list, tuple, set, dict):
        plain = type(value) is not dict and all(type(v) in _PLAIN[:-2] for v in value)
        if not plain or len(value) > 6:
            return f"{len(value)} items"
    elif type(value) not in _PLAIN[:-2]:
        return f"a {type(value).__name__}"
    text = scrub(repr(value))
    is_text = "'" in text or '"' in text
    if is_text and may_be_secret(name, text):
        return _HIDDEN
    return text[:80]


def _shown_key(key: object) -> str:
    """Return a mapping's key as text. Clients are often cached by their token."""
    try:
        text = scrub(repr(key))
    except Exception:  # the project's own __repr__
        return f"a {type(key).__name__}"
    if may_be_secret("", text):
        return _HIDDEN
    return text[:60]
