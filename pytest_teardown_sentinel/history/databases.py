"""Connects to SQLite or PostgreSQL, and hides how they differ."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol

from ..model.errors import InputError
from ..model.text import first_line
from ..system.secrets import mask_location, scrub_error_about

#: How long a writer waits for its turn on a SQLite file. Many CI jobs may end at once.
_SQLITE_WAIT_SECONDS = 120
_POSTGRES_CONNECT_SECONDS = 15
#: Names the lock on which writers take turns. It is arbitrary, but every release must use the same.
_POSTGRES_LOCK_ID = 0x5E471E1
_LONGEST_ERROR = 2_000


class Database(Protocol):
    """A connection to a database. Statements mark their parameters with "?"."""

    bytes_type: str
    """The type of a column that holds bytes."""
    error: type[Exception]
    """The base class of its driver's exceptions."""

    def execute(self, statement: str, values: Sequence[object] = ()) -> Iterable[Any]:
        """Run a statement, and return its rows."""

    def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        """Run a statement once for each row of values."""

    def has_table(self, name: str) -> bool:
        """Return True if a statement could use a table of this name."""

    def begin(self, *, write: bool) -> None:
        """Begin a transaction. Writers take turns, and a reader sees the data of one moment."""

    def shrink(self) -> None:
        """Give back the space of deleted rows. Call it outside any transaction."""

    def close(self) -> None:
        """Close the connection."""


class Sqlite:
    """A `Database` in a SQLite file."""

    bytes_type = "BLOB"
    error: type[Exception] = sqlite3.Error

    def __init__(self, path: Path, *, create: bool) -> None:
        if create:
            path.parent.mkdir(parents=True, exist_ok=True)
        elif not path.exists():
            raise InputError(f"there is no history at {path}. Start one with `history ingest`")
        try:
            # With no isolation level, the driver begins no transactions of its own.
            self._connection = sqlite3.connect(
                path, timeout=_SQLITE_WAIT_SECONDS, isolation_level=None
            )
        except sqlite3.Error as error:
            raise InputError(f"cannot open {path}: {error}") from None

    def execute(self, statement: str, values: Sequence[object] = ()) -> Iterable[Any]:
        return self._connection.execute(statement, values)

    def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        self._connection.executemany(statement, rows)

    def has_table(self, name: str) -> bool:
        return bool(list(self.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name])))

    def begin(self, *, write: bool) -> None:
        self.execute("BEGIN IMMEDIATE" if write else "BEGIN")

    def shrink(self) -> None:
        self.execute("VACUUM")

    def close(self) -> None:
        self._connection.close()


class Postgres:
    """A `Database` on a PostgreSQL server."""

    bytes_type = "BYTEA"

    def __init__(self, url: str) -> None:
        try:
            import psycopg
        except ImportError:
            raise InputError(
                "PostgreSQL needs psycopg: pip install 'pytest-teardown-sentinel[postgres]'"
            ) from None
        self.error: type[Exception] = psycopg.Error
        try:
            self._connection = psycopg.connect(
                url,
                autocommit=True,
                connect_timeout=_POSTGRES_CONNECT_SECONDS,
                # A pooler hands our connection on, so no statement may stay prepared on it.
                prepare_threshold=None,
                # Without this, an SQL_ASCII database would give bytes for text.
                client_encoding="utf8",
            )
        except (psycopg.Error, ValueError) as error:
            reason = first_line(scrub_error_about(url, str(error)), _LONGEST_ERROR)
            raise InputError(f"cannot connect to {mask_location(url)}: {reason}") from None

    def execute(self, statement: str, values: Sequence[object] = ()) -> Iterable[Any]:
        # Only with None for its values does psycopg leave a "%" in the statement alone.
        # As text, a test set would be twice as long.
        cursor = self._connection.execute(_for_psycopg(statement), values or None, binary=True)
        return cursor.fetchall() if cursor.description else []

    def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        self._connection.cursor().executemany(_for_psycopg(statement), rows)

    def has_table(self, name: str) -> bool:
        query = "SELECT 1 FROM pg_class WHERE relname = ? AND pg_table_is_visible(oid)"
        return bool(list(self.execute(query, [name])))

    def begin(self, *, write: bool) -> None:
        if write:
            self.execute("BEGIN")
            self.execute("SELECT pg_advisory_xact_lock(?)", [_POSTGRES_LOCK_ID])
        else:
            self.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")

    def shrink(self) -> None:
        """Do nothing, since the server does it by itself."""

    def close(self) -> None:
        self._connection.close()


def _for_psycopg(statement: str) -> bytes:
    """Return a statement with its parameters marked as psycopg wants them."""
    return statement.replace("?", "%s").encode()


def connect(location: str, *, create: bool) -> Database:
    """Connect to a postgresql:// URL, or to a SQLite file by its path or sqlite:// URL."""
    scheme, separator, rest = location.partition("://")
    if scheme in ("postgres", "postgresql"):
        return Postgres(location)
    is_url = bool(separator)
    # A connection string must not become the name of a new file, password and all.
    if "password=" in location or (is_url and scheme != "sqlite"):
        raise InputError("--db takes the path of a SQLite file, or a postgresql:// URL")
    path = rest.removeprefix("/") if is_url else location
    return Sqlite(Path(path), create=create)
