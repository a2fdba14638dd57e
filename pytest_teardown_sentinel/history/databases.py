"""What differs between SQLite and PostgreSQL."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol

from ..model.errors import InputError
from ..model.text import first_line
from ..system.secrets import mask_location, scrub_error_about

_WAIT_SECONDS = 120
_LOCK_ID = 0x5E471E1


class Backend(Protocol):
    """Statements mark their parameters with "?"."""

    bytes_type: str
    error: type[Exception]

    def execute(self, statement: str, values: Sequence[object] = ()) -> Iterable[Any]: ...
    def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None: ...
    def has_table(self, name: str) -> bool: ...
    def close(self) -> None: ...

    def begin(self, *, write: bool) -> None:
        """Writers take turns, and a reader sees one moment."""


class Sqlite:
    bytes_type = "BLOB"
    error: type[Exception] = sqlite3.Error

    def __init__(self, path: Path, *, create: bool) -> None:
        if create:
            path.parent.mkdir(parents=True, exist_ok=True)
        elif not path.exists():
            raise InputError(f"there is no history at {path}. Start one with `history ingest`")
        try:
            self._connection = sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None)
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

    def close(self) -> None:
        self._connection.close()


class Postgres:
    bytes_type = "BYTEA"

    def __init__(self, url: str) -> None:
        try:
            import psycopg
        except ImportError:
            raise InputError("PostgreSQL needs psycopg: install our `postgres` extra") from None
        self.error: type[Exception] = psycopg.Error
        try:
            # A pooler hands our connection on, so nothing may stay prepared on it. And without
            # an encoding of ours, an SQL_ASCII database would give bytes for text.
            self._connection = psycopg.connect(
                url,
                autocommit=True,
                connect_timeout=15,
                prepare_threshold=None,
                client_encoding="utf8",
            )
        except (psycopg.Error, ValueError) as error:
            reason = first_line(scrub_error_about(url, str(error)), 2_000)
            raise InputError(f"cannot connect to {mask_location(url)}: {reason}") from None

    def execute(self, statement: str, values: Sequence[object] = ()) -> Iterable[Any]:
        return self._connection.execute(statement.replace("?", "%s").encode(), values or None)

    def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        self._connection.cursor().executemany(statement.replace("?", "%s").encode(), rows)

    def has_table(self, name: str) -> bool:
        query = "SELECT 1 FROM pg_class WHERE relname = ? AND pg_table_is_visible(oid)"
        return bool(list(self.execute(query, [name])))

    def begin(self, *, write: bool) -> None:
        self.execute("BEGIN" if write else "BEGIN ISOLATION LEVEL REPEATABLE READ")
        if write:
            self.execute("SELECT pg_advisory_xact_lock(?)", [_LOCK_ID])

    def close(self) -> None:
        self._connection.close()


def connect(location: str, *, create: bool) -> Backend:
    scheme, is_url, rest = location.partition("://")
    if scheme in ("postgres", "postgresql"):
        return Postgres(location)
    if "password=" in location or (is_url and scheme != "sqlite"):
        raise InputError("--db takes the path of a SQLite file, or a postgresql:// URL")
    return Sqlite(Path(rest.removeprefix("/") if is_url else location), create=create)
