"""The tables of the databases that the tests reach through Django, SQLAlchemy or sqlite3.

Putting a table back writes to it, so only those are looked at that are the trial's own:

- Django's test database, while it has a connection open.
- A table that SQLAlchemy has created in this process.
- An SQLite database in memory, or in a folder that is private to the trial.
"""

from __future__ import annotations

import contextlib
import gc
import os
import sqlite3
import sys
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ....model.state import StateItem
from ....model.text import count_of
from ...import_patcher import ImportPatcher
from .files import is_private
from .holders import WHOLE, Holder
from .showing import ABSENT

_MOST_ROWS = 10_000
Row = dict[str, Any]


class _Table(Holder):
    """One table. Its keys are those of its rows, but it is one item."""

    kind = "table"

    def __init__(self, database: str, name: str, model: str = "") -> None:
        super().__init__((database, name))
        self._name = name
        self._model = model

    @abstractmethod
    def _select(self) -> dict[Any, Row]:
        """Return up to one row more than `_MOST_ROWS`, by their keys."""

    def read(self) -> dict[Any, Any]:
        rows = self._select()
        if len(rows) > _MOST_ROWS:
            raise OverflowError(f"{self._name} has too many rows")
        return rows

    def _changes(self) -> Iterator[tuple[Any, Any, Any]]:
        now = self.read()
        for key in {**now, **self._saved}:
            old = self._saved.get(key, ABSENT)
            new = now.get(key, ABSENT)
            if old != new:
                yield key, old, new

    def describe(self, key: Any) -> str:
        return f"table {self._name}"

    def changed_items(self) -> list[StateItem]:
        if not self.has_changed(WHOLE):
            return []
        old = count_of(len(self._saved), "row")
        new = count_of(len(self.read()), "row")
        name = self.describe(WHOLE)
        path = list(self.path)
        return [StateItem(kind="table", path=path, name=name, old=old, new=new, module=self._model)]


class _DjangoTable(_Table):
    def __init__(self, connection: Any, model: Any) -> None:
        label = f"{model.__module__}.{model.__name__}"
        super().__init__(f"django {connection.alias}", model._meta.db_table, label)
        self._connection = connection
        self._class = model

    @contextlib.contextmanager
    def _rows(self) -> Iterator[Any]:
        """Give the model's rows, past the guard that pytest-django sets between tests."""
        if self._connection.connection is None:
            raise ConnectionError("Django has closed its connection")
        self._connection.ensure_connection = lambda: None
        try:
            yield self._class._base_manager.using(self._connection.alias)
        finally:
            del self._connection.ensure_connection

    def _select(self) -> dict[Any, Row]:
        key = self._class._meta.pk.attname
        with self._rows() as rows:
            return {row[key]: row for row in rows.values()[: _MOST_ROWS + 1]}

    def write(self, key: Any, value: Any) -> None:
        with self._rows() as rows:
            if value is ABSENT:
                rows.filter(pk=key).delete()
            elif not rows.filter(pk=key).update(**value):
                rows.bulk_create([self._class(**value)])


class _AlchemyTable(_Table):
    def __init__(self, engine: Any, table: Any) -> None:
        super().__init__("sqlalchemy", table.fullname)
        self._engine = engine
        self._table = table
        self._key_columns = list(table.primary_key) or list(table.columns)

    def _select(self) -> dict[Any, Row]:
        with self._engine.connect() as connection:
            rows = connection.execute(self._table.select().limit(_MOST_ROWS + 1)).mappings()
            return {tuple(row[part] for part in self._key_columns): dict(row) for row in rows}

    def write(self, key: Any, value: Any) -> None:
        table = self._table
        is_the_row = [column == part for column, part in zip(self._key_columns, key, strict=True)]
        with self._engine.begin() as connection:
            if value is ABSENT:
                connection.execute(table.delete().where(*is_the_row))
            elif not connection.execute(table.update().where(*is_the_row).values(value)).rowcount:
                connection.execute(table.insert().values(value))


class _SqliteTable(_Table):
    """A table in a file, or in the memory of a connection."""

    def __init__(self, label: str, database: Path | sqlite3.Connection, name: str) -> None:
        super().__init__(f"sqlite {label}", name)
        self._database = database
        self._quoted = _quote(name)

    def _select(self) -> dict[Any, Row]:
        with _cursor_on(self._database) as cursor:
            # With a +, a column has no declared type, so none of the project's converters runs.
            columns = [row[1] for row in cursor.execute(f"PRAGMA table_info({self._quoted})")]
            listed = ", ".join(f"+{_quote(column)}" for column in columns)
            query = f"SELECT rowid, {listed} FROM {self._quoted} LIMIT {_MOST_ROWS + 1}"
            return {
                key: dict(zip(columns, row, strict=True)) for key, *row in cursor.execute(query)
            }

    def write(self, key: Any, value: Any) -> None:
        with _cursor_on(self._database) as cursor:
            if value is ABSENT:
                cursor.execute(f"DELETE FROM {self._quoted} WHERE rowid = ?", [key])
                return
            columns = ", ".join(["rowid", *map(_quote, value)])
            marks = ", ".join("?" * (len(value) + 1))
            statement = f"INSERT OR REPLACE INTO {self._quoted} ({columns}) VALUES ({marks})"
            cursor.execute(statement, [key, *value.values()])


def _quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@contextlib.contextmanager
def _cursor_on(database: Path | sqlite3.Connection) -> Iterator[sqlite3.Cursor]:
    """Give a cursor. What it writes is committed, unless a test has a transaction open."""
    with contextlib.ExitStack() as stack:
        if isinstance(database, Path):
            opened = sqlite3.connect(f"{database.as_uri()}?mode=rw", uri=True, timeout=0.1)
            database = stack.enter_context(contextlib.closing(opened))
        if not database.in_transaction:
            stack.enter_context(database)
        yield stack.enter_context(contextlib.closing(sqlite3.Cursor(database)))


class TableFinder:
    """Finds the tables that exist. It must be made before the tests connect to anything."""

    def __init__(self, on_import: ImportPatcher, private_folders: Sequence[str]) -> None:
        self._private_folders = private_folders
        self._created: list[Holder] = []
        self._files: dict[Path, None] = {}
        gc.unfreeze()  # or it would not list the connections that the imports have made
        self._connections = [value for value in gc.get_objects() if _is_connection(value)]
        sys.addaudithook(self._on_audit_event)
        on_import.patch("sqlalchemy", self._listen_to_sqlalchemy)

    def tables(self) -> list[Holder]:
        """Return a holder for each, those that a library can name first."""
        tables = [*_django_tables(), *self._created]
        for label, database in self._sqlite_databases():
            with contextlib.suppress(sqlite3.Error), _cursor_on(database) as cursor:
                names = cursor.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
                tables += [_SqliteTable(label, database, name) for (name,) in names]
        return tables

    def _on_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "sqlite3.connect" and isinstance(arguments[0], (str, Path)):
            self._files[Path(os.path.abspath(arguments[0]))] = None
        elif event == "sqlite3.connect/handle":
            self._connections.append(arguments[0])

    def _listen_to_sqlalchemy(self, sqlalchemy: Any) -> None:
        def after_create(table: Any, connection: Any, **details: Any) -> None:
            # Another connection to SQLite's memory would see nothing, or end a test's transaction.
            if connection.dialect.name != "sqlite" and not connection.dialect.is_async:
                self._created.append(_AlchemyTable(connection.engine, table))

        sqlalchemy.event.listen(sqlalchemy.Table, "after_create", after_create)

    def _sqlite_databases(self) -> list[tuple[str, Path | sqlite3.Connection]]:
        """Return each database with a label that is the same in every trial."""
        databases: list[tuple[str, Path | sqlite3.Connection]] = []
        for connection in list(self._connections):
            try:
                file = sqlite3.Cursor(connection).execute("PRAGMA database_list").fetchone()[2]
            except sqlite3.Error:  # it is closed, or another thread's
                self._connections.remove(connection)
                continue
            if file:
                self._files[Path(os.fsdecode(file))] = None
            else:
                databases.append((f"in memory {len(databases) + 1}", connection))
        for path in list(self._files):
            if os.path.isfile(path) and is_private(path, self._private_folders):
                databases.append((path.name, path))
        return databases


def _is_connection(value: object) -> bool:
    return issubclass(type(value), sqlite3.Connection)


def _django_tables() -> Iterator[Holder]:
    if "django.db" not in sys.modules or not sys.modules["django.apps"].apps.ready:
        return
    models = sys.modules["django.apps"].apps.get_models(include_auto_created=True)
    for connection in sys.modules["django.db"].connections.all():
        if connection.connection is None or not _is_test_database(connection):
            continue
        for model in models:
            if model._meta.managed and not model._meta.proxy:
                yield _DjangoTable(connection, model)


def _is_test_database(connection: Any) -> bool:
    name = str(connection.settings_dict["NAME"])
    if name == connection.settings_dict["TEST"].get("NAME"):
        return True
    return name.startswith(("test_", "file:memorydb_"))
