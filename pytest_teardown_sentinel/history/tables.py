"""Converts runs and failures to the rows of `schema` and back, and selects rows by many keys."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..model.text import clip
from .databases import Database

#: For each column of sentinel_runs, the field of `HistoryRun` that it holds.
RUN_FIELDS = {
    "run_key": "key",
    "source": "source",
    "name": "name",
    "conclusion": "conclusion",
    "time": "time",
    "commit_id": "commit",
    "branch": "branch",
    "attempt": "attempt",
    "verdict": "verdict",
    "url": "url",
    "completeness": "completeness",
    "pipeline": "pipeline",
    "duration": "duration",
    "environment": "environment",
    "base": "base",
    "suite": "test_set",
    "edits": "edits",
    "junit_time": "junit_time",
}
#: The same for sentinel_failures and `HistoryFailure`. The table also has a `run_key`.
FAILURE_FIELDS = {
    "kind": "kind",
    "failure_key": "key",
    "name": "name",
    "message": "message",
    "culprit": "culprit",
    "recovered": "recovered",
    "basis": "basis",
    "family": "family",
    "signature": "signature",
    "victim": "victim",
    "stack": "stack",
    "arguments": "arguments",
}
_LONGEST_VALUE = 4_000
#: Old versions of SQLite take fewer than 1,000 parameters in a statement.
_MOST_PARAMETERS = 500


def row_of(value: object, fields_by_column: dict[str, str]) -> dict[str, object]:
    """Return the fields of a run or a failure, by the names of their columns."""
    return {column: getattr(value, name) for column, name in fields_by_column.items()}


def fields_from(row: Sequence[Any], fields_by_column: dict[str, str]) -> dict[str, Any]:
    """Return a row's values, by the names of their fields."""
    return dict(zip(fields_by_column.values(), row, strict=True))


def insert_rows(database: Database, table: str, rows: Sequence[dict[str, object]]) -> None:
    """Insert rows that all have the same columns, in the same order."""
    if not rows:
        return
    columns = list(rows[0])
    statement = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({_marks(columns)})"
    database.execute_many(statement, [storable(row.values()) for row in rows])


def where_in(database: Database, query: str, column: str, keys: list[str] | None) -> Iterator[Any]:
    """Yield the rows of a query that have one of the keys in a column, or all for None."""
    if keys is None:
        yield from database.execute(query)
        return
    for start in range(0, len(keys), _MOST_PARAMETERS):
        batch = keys[start : start + _MOST_PARAMETERS]
        yield from database.execute(f"{query} WHERE {column} IN ({_marks(batch)})", batch)


def storable(values: Iterable[object]) -> list[object]:
    """Return values with each text among them made `storable_text`."""
    return [storable_text(value) if isinstance(value, str) else value for value in values]


def storable_text(text: str) -> str:
    """Limit a text, and escape what is refused: lone surrogates, and in PostgreSQL zero bytes."""
    return clip(text, _LONGEST_VALUE).replace("\0", "\\x00")


def _marks(values: Sequence[object]) -> str:
    """Return "?, ?, ?", with one mark for each value."""
    return ", ".join("?" for _ in values)
