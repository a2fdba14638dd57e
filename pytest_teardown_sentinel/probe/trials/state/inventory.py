"""All the state that a trial looks at, each piece as it was when it was first seen."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, cast

from ....model.state import FileRoot, FixtureSite, StateItem, StateRequest
from ..hooks import VaryHooks
from .files import FileContents, FileStamps, is_private, root_folders
from .holders import Holder
from .objects import ObjectWalk, Root, follow, handler_roots, holders_of, module_roots
from .process import process_holders
from .showing import ABSENT
from .tables import TableFinder

#: Rows that refer to each other can only be put back in the right order, so we go round again.
_ROUNDS = 3


class Inventory:
    """Has the holders of the request's items, or if it names none, all that can be found.

    The project's objects may raise anything when they are read. Such a holder is passed over.
    """

    def __init__(self, hooks: VaryHooks, request: StateRequest) -> None:
        self._sources = hooks.sources
        self._private_folders = hooks.private_folders
        self._wanted = request.items
        self._folders = root_folders(hooks.sources.rootdir, hooks.context.config.option.basetemp)
        self._tables = TableFinder(hooks.context.on_import, hooks.private_folders)
        self._walk = ObjectWalk()
        self._holders: dict[tuple[str, ...], Holder] = {}
        self._late_tables: dict[tuple[str, ...], Holder] = {}
        """Those that did not exist when things were last noted. They count as having been empty."""
        self._fixture_of_table: dict[tuple[str, ...], FixtureSite] = {}
        self._stamps: list[FileStamps] = []
        self._roots: dict[str, Root] = {}
        self._fixtures: list[Root] = []
        self.has_begun = False

    def add_fixture(self, site: FixtureSite, value: Any) -> None:
        """Look into the value of a fixture that tests share, too."""
        self._fixtures.append(Root(f"<fixture {site.name}>", value, fixture=site))
        for table in self._tables.tables():
            self._fixture_of_table.setdefault(table.path, site)

    def begin(self) -> None:
        """Note how everything is now."""
        self.has_begun = True
        self._save(process_holders(self._sources))
        for root, folder in self._folders.items():
            names = [item.key for item in self._wanted if item.path == [root]]
            if names:
                self._save([FileContents(root, folder, names, self._private_folders)])
            is_listed = not self._wanted and root != "home"  # which is too large for that
            if is_listed and is_private(folder, self._private_folders):
                self._stamps.append(FileStamps(root, folder))
        self.extend()

    def extend(self) -> None:
        """Note how the modules, fixtures and tables are that have appeared since."""
        roots = [*self._fixtures, *handler_roots(), *module_roots(self._sources)]
        self._roots |= {root.name: root for root in roots}
        self._save(self._tables.tables())
        if self._wanted:
            self._save(self._holders_of_wanted())
        else:
            self._save(self._walk.holders_from(roots))

    def _holders_of_wanted(self) -> Iterator[Holder]:
        for item in self._wanted:
            root = self._roots.get(item.path[0])
            if root and (value := follow(root, item.path[1:])) is not ABSENT:
                yield from holders_of(tuple(item.path), value, follow(root, item.path[1:-1]))

    def _save(self, holders: Iterable[Holder]) -> None:
        for holder in holders:
            address = (holder.kind, *holder.path)
            if address not in self._holders:
                with contextlib.suppress(Exception):
                    holder.save()
                    self._holders[address] = holder

    def add_new_tables(self) -> None:
        """Look for tables that have appeared since things were last noted."""
        for table in self._tables.tables():
            self._late_tables.setdefault((table.kind, *table.path), table)

    def _holder_of(self, item: StateItem) -> Holder:
        address = item.address[:-1]
        return self._holders.get(address) or self._late_tables[address]

    def changed_items(self) -> list[StateItem]:
        """Return everything that has changed."""
        self.add_new_tables()
        items = []
        for holder in (self._late_tables | self._holders).values():
            with contextlib.suppress(Exception):
                items += holder.changed_items()
        for stamps in self._stamps:
            items += stamps.changed_items()
        for item in items:
            self._say_whose(item)
        return items

    def _say_whose(self, item: StateItem) -> None:
        """Fill in the module or the fixture that leads to an item."""
        if item.kind == "file":
            path = self._folders[cast(FileRoot, item.path[0])] / item.key
            item.fixture = self._fixture_with_folder_of(path)
        elif item.kind == "table":
            item.fixture = self._fixture_of_table.get(tuple(item.path))
        elif root := self._roots.get(item.path[0]):
            item.module = root.module
            item.source = root.source
            item.fixture = root.fixture

    def _fixture_with_folder_of(self, path: Path) -> FixtureSite | None:
        """Return the last of the project's fixtures whose value is a path to this or above it."""
        for root in reversed(self._fixtures):
            is_path = issubclass(type(root.value), (str, os.PathLike)) and os.path.isabs(root.value)
            if is_path and path.is_relative_to(os.path.realpath(root.value)):
                return root.fixture
        return None

    def has_changed(self, item: StateItem) -> bool:
        """Return True if an item differs now from how it was."""
        with contextlib.suppress(Exception):
            return self._holder_of(item).has_changed(item.key)
        return False

    def put_back(self) -> None:
        """Give each of the request's items its old value."""
        self.add_new_tables()
        for _ in range(_ROUNDS):
            for item in filter(self.has_changed, self._wanted):
                with contextlib.suppress(Exception):
                    self._holder_of(item).put_back(item.key)
