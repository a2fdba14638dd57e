"""The things in memory that hold state: attributes, keys, the items of a container, and caches."""

from __future__ import annotations

import contextlib
import itertools
import types
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

from ....model.state import StateItem, StateKind
from ....model.text import count_of
from ... import private
from .showing import ABSENT, SCALARS, show_key, show_value

#: The way to an object. See `StateItem.path`.
ObjectPath = tuple[str, ...]
#: The key of a holder that has only one value.
WHOLE = ""

#: Python, pytest and pickle write these as they go.
_BOOKKEEPING = {
    *("__annotations__", "__builtins__", "__slotnames__", "__warningregistry__", "__loader__"),
    *("__spec__", "__dict__", "__weakref__", "__doc__", "_abc_impl", "pytestmark"),
}
#: With more changed keys than this, a mapping is one item.
_MOST_KEYS_NAMED = 20


class Holder(ABC):
    """Something that has values by keys. It can tell how they have changed since `save`."""

    kind: StateKind

    def __init__(self, path: ObjectPath) -> None:
        self.path = path
        self._saved: dict[Any, Any] = {}

    @abstractmethod
    def read(self) -> dict[Any, Any]:
        """Return its values as they are now."""

    @abstractmethod
    def write(self, key: Any, value: Any) -> None:
        """Set one value, or for `ABSENT`, remove it."""

    @abstractmethod
    def describe(self, key: Any) -> str:
        """Return what to call one of its values in a message."""

    def spell(self, key: Any) -> str:
        """Return a key as text that is the same in every process."""
        return str(key)

    def show(self, key: Any, value: Any) -> str:
        """Return one of its values as text."""
        return show_value(self.describe(key), value)

    def save(self) -> None:
        """Take its values as they are now for the old ones."""
        self._saved = self.read()

    def changed_items(self) -> list[StateItem]:
        """Return an item for each value that has changed."""
        return [self._item(key, old, new) for key, old, new in self._changes()]

    def has_changed(self, spelt_key: str) -> bool:
        """Return True if the value of this key has changed, or for `WHOLE`, any."""
        return any(spelt_key in (WHOLE, self.spell(key)) for key, _, _ in self._changes())

    def put_back(self, spelt_key: str) -> None:
        """Give this key its old value, or for `WHOLE`, every key."""
        for key, old, _ in list(self._changes()):
            if spelt_key in (WHOLE, self.spell(key)):
                self.write(key, old)

    def _changes(self) -> Iterator[tuple[Any, Any, Any]]:
        """Yield the key, old value and new value of each that differs."""
        now = self.read()
        for key, old in self._saved.items():
            new = now.get(key, ABSENT)
            if not is_same(old, new):
                yield key, old, new
        for key, new in now.items():
            if key not in self._saved and self._counts_as_new(new):
                yield key, ABSENT, new

    def _counts_as_new(self, value: Any) -> bool:
        """Return False for a module, since an import binds one wherever it is used."""
        return type(value) is not types.ModuleType

    def _item(self, key: Any, old: Any, new: Any) -> StateItem:
        return StateItem(
            kind=self.kind,
            path=list(self.path),
            key=self.spell(key),
            name=self.describe(key),
            old=self.show(key, old),
            new=self.show(key, new),
        )


def is_same(old: Any, new: Any) -> bool:
    """Compare plain data by value, and all else by identity. So no `__eq__` of the project runs."""
    if old is new:
        return True
    if type(old) is not type(new):
        return False
    if type(old) is tuple:
        return len(old) == len(new) and all(map(is_same, old, new))
    return type(old) in SCALARS and bool(old == new)


class Attributes(Holder):
    """The attributes of a module, a class, a function or an instance, its slots included."""

    kind = "attribute"

    def __init__(self, path: ObjectPath, owner: Any, ignored: tuple[str, ...] = ()) -> None:
        super().__init__(path)
        self._owner = owner
        self._ignored = ignored
        self._slots = _slots_of(owner)

    def read(self) -> dict[Any, Any]:
        values = {}
        for name, value in list(_namespace_of(self._owner).items()):
            is_plain_name = type(name) is str and name.isidentifier()
            if is_plain_name and name not in _BOOKKEEPING and name not in self._ignored:
                values[name] = value
        for name, slot in self._slots.items():
            with contextlib.suppress(AttributeError):  # it is empty
                values[name] = slot.__get__(self._owner)
        return values

    def write(self, key: Any, value: Any) -> None:
        """Write past any `__setattr__`, which in a frozen dataclass would refuse."""
        owner = self._owner
        if key in self._slots and value is ABSENT:
            self._slots[key].__delete__(owner)
        elif key in self._slots:
            self._slots[key].__set__(owner, value)
        elif issubclass(type(owner), type) and value is ABSENT:
            type.__delattr__(owner, key)
        elif issubclass(type(owner), type):
            type.__setattr__(owner, key, value)
        elif value is ABSENT:
            del _namespace_of(owner)[key]
        else:
            _namespace_of(owner)[key] = value

    def describe(self, key: Any) -> str:
        return f"{''.join(self.path)}.{key}"

    def _item(self, key: Any, old: Any, new: Any) -> StateItem:
        item = super()._item(key, old, new)
        item.is_patch = private.is_patched(self._owner, key)
        return item


def _namespace_of(owner: Any) -> Any:
    """Return an object's `__dict__`, without waking a lazy proxy through its own methods."""
    for kind in type(owner).__mro__:
        if descriptor := vars(kind).get("__dict__"):
            if type(descriptor) in (types.GetSetDescriptorType, types.MemberDescriptorType):
                return descriptor.__get__(owner)
        elif kind is private.THREAD_LOCAL:
            return vars(kind)["__getattribute__"](owner, "__dict__")
    return {}


def _slots_of(owner: Any) -> dict[str, Any]:
    """Return the descriptor of each slot that an object has, by its name."""
    if type(owner) is types.CellType:
        return {"cell_contents": vars(types.CellType)["cell_contents"]}
    slots = {}
    for kind in type(owner).__mro__:
        if "__slots__" in vars(kind):
            for name, member in vars(kind).items():
                if type(member) is types.MemberDescriptorType:
                    slots[name] = member
    return slots


class Keys(Holder):
    """The keys of a dictionary."""

    kind = "key"

    def __init__(self, path: ObjectPath, mapping: dict[Any, Any]) -> None:
        super().__init__(path)
        self._mapping = mapping

    def read(self) -> dict[Any, Any]:
        return dict(dict.items(self._mapping))

    def write(self, key: Any, value: Any) -> None:
        """Write past a subclass's own methods, as `read` reads, since those may refuse."""
        base: Any = OrderedDict if isinstance(self._mapping, OrderedDict) else dict
        if value is ABSENT:
            base.__delitem__(self._mapping, key)
        else:
            base.__setitem__(self._mapping, key, value)

    def describe(self, key: Any) -> str:
        return f"{''.join(self.path)}[{show_key(key)}]"

    def spell(self, key: Any) -> str:
        return show_key(key)

    def changed_items(self) -> list[StateItem]:
        """Add an item for the whole, since a key such as a new id may differ in the next trial."""
        changes = list(self._changes())
        if not changes:
            return []
        whole = StateItem(
            kind="key",
            path=list(self.path),
            name=f"the items of {''.join(self.path)}",
            old=count_of(len(self._saved), "item"),
            new=count_of(dict.__len__(self._mapping), "item"),
        )
        if len(changes) > _MOST_KEYS_NAMED:
            return [whole]
        return [*(self._item(key, old, new) for key, old, new in changes), whole]


class LoadedModules(Keys):
    """`sys.modules`, in which each import is an item of its own."""

    def _counts_as_new(self, value: Any) -> bool:
        return True

    def write(self, key: Any, value: Any) -> None:
        """Put an entry back, and take a module that was absent off its package too.

        `from package import module` would otherwise still find it there.
        """
        package, _, name = key.rpartition(".")
        if value is ABSENT and package in self._mapping:
            _namespace_of(self._mapping[package]).pop(name, None)
        super().write(key, value)

    def changed_items(self) -> list[StateItem]:
        return Holder.changed_items(self)


class Contents(Holder):
    """The items of a list, a set, a deque or a bytearray. `base` is that one of the four."""

    kind = "contents"

    def __init__(self, path: ObjectPath, container: Any, base: Any) -> None:
        super().__init__(path)
        self._container = container
        self._base = base

    def read(self) -> dict[Any, Any]:
        items = list(self._base.__iter__(self._container))
        if self._base is set:
            items.sort(key=id)
        return {WHOLE: tuple(items)}

    def write(self, key: Any, value: Any) -> None:
        self._base.clear(self._container)
        if self._base is set:
            set.update(self._container, value)
        else:
            self._base.extend(self._container, value)

    def describe(self, key: Any) -> str:
        return f"the items of {''.join(self.path)}"

    def show(self, key: Any, value: Any) -> str:
        return show_value(self.describe(key), list(value))

    def _item(self, key: Any, old: Any, new: Any) -> StateItem:
        item = super()._item(key, old, new)
        item.container = self._base.__name__
        return item


class CountFrom(Holder):
    """An `itertools.count`. It cannot be set back, so a new one takes its place in `owner`."""

    kind = "counter"

    def __init__(self, path: ObjectPath, counter: Any, owner: Any) -> None:
        super().__init__(path)
        self._counter = counter
        self._owner = owner

    def read(self) -> dict[Any, Any]:
        return {WHOLE: repr(self._counter)}  # which is the only way to read it without counting

    def write(self, key: Any, value: Any) -> None:
        arguments = value.removeprefix("count(").removesuffix(")").split(",")
        self._counter = itertools.count(*map(int, arguments))
        Attributes((), self._owner).write(self.path[-1].removeprefix("."), self._counter)

    def describe(self, key: Any) -> str:
        return "".join(self.path)

    def show(self, key: Any, value: Any) -> str:
        return str(value)


class Cache(Holder):
    """A function of `functools.lru_cache`. Its old entries cannot be read, so it is emptied."""

    kind = "cache"

    def __init__(self, path: ObjectPath, function: Any) -> None:
        super().__init__(path)
        self._function = function

    def read(self) -> dict[Any, Any]:
        info = self._function.cache_info()
        return {WHOLE: (info.currsize, info.hits)}

    def write(self, key: Any, value: Any) -> None:
        self._function.cache_clear()

    def describe(self, key: Any) -> str:
        return f"the cache of {''.join(self.path)}"

    def show(self, key: Any, value: Any) -> str:
        size, hits = value
        entries = count_of(size, "entry", "entries")
        return f"{entries} and {count_of(hits, 'hit')}" if hits else entries


class Value(Holder):
    """One value that is reached through a pair of functions."""

    kind = "setting"

    def __init__(
        self,
        path: ObjectPath,
        getter: Callable[[], Any],
        setter: Callable[[Any], object],
        shower: Callable[[Any], str] | None = None,
    ) -> None:
        super().__init__(path)
        self._getter = getter
        self._setter = setter
        self._shower = shower

    def read(self) -> dict[Any, Any]:
        return {WHOLE: self._getter()}

    def write(self, key: Any, value: Any) -> None:
        self._setter(value)

    def describe(self, key: Any) -> str:
        return "".join(self.path)

    def show(self, key: Any, value: Any) -> str:
        if self._shower:
            return self._shower(value)
        return super().show(key, value)
