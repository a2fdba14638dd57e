"""Keeps runs in a database, in the same way on SQLite and PostgreSQL. `schema` has the tables."""

from __future__ import annotations

import contextlib
import hashlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..model.errors import InputError
from ..model.history import HistoryFailure, HistoryRun
from ..model.text import clip, first_line
from ..system.secrets import mask_location, scrub
from . import schema
from .databases import Database, connect
from .identity import identify, plain_id
from .masking import masked_failure
from .time_limits import mark_timeouts

#: For each column of sentinel_runs, the field of `HistoryRun` that it holds.
_RUN_FIELDS = {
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
}
#: The same for sentinel_failures and `HistoryFailure`. The table also has a `run_key`.
_FAILURE_FIELDS = {
    "kind": "kind",
    "failure_key": "key",
    "name": "name",
    "message": "message",
    "culprit": "culprit",
    "recovered": "recovered",
    "basis": "basis",
    "family": "family",
    "signature": "signature",
}
#: A stored test set is the digests of its tests' keys, each of this size, sorted and joined.
_DIGEST_BYTES = 8
#: Reads one such digest as one number.
_DIGEST_TYPECODE = "q"
_LONGEST_VALUE = 4_000
#: Old versions of SQLite take fewer than 1,000 parameters in a statement.
_MOST_PARAMETERS = 500
#: SQL can select an environment but not a suite. This allows for so many jobs that share one.
_JOBS_PER_ENVIRONMENT = 50


@dataclass
class AddedCounts:
    """How many runs, job records and test results were new to the store."""

    runs: int = 0
    jobs: int = 0
    tests: int = 0


def id_of(key: str) -> int:
    """Return the number that stands for a test's key in `Store.test_sets`."""
    return array(_DIGEST_TYPECODE, _digest(key))[0]


@contextlib.contextmanager
def open_store(location: str, *, create: bool = False, migrate: bool = True) -> Iterator[Store]:
    """Open the history at a path or URL. Any error of the database becomes an `InputError`."""
    name = mask_location(location)
    database = connect(location, create=create)
    try:
        yield Store(database, name, create=create, migrate=migrate)
    except database.error as error:
        raise InputError(f"cannot use {name}: {first_line(str(error))}") from None
    finally:
        database.close()


class Store:
    """An open history. Its readers must be called inside `transaction`; its writers begin one."""

    def __init__(self, database: Database, name: str, *, create: bool, migrate: bool) -> None:
        self._db = database
        self._name = name
        self._plain_ids: dict[int, int] = {}
        """For each test that we have read with xdist's group in its key, its id without that."""
        version = self._version()
        if version == 0 and not create:
            raise InputError(f"there is no history in {name}. Start one with `history ingest`")
        if version < len(schema.MIGRATIONS):
            if not migrate:
                raise InputError(f"{name} is an earlier release's, until the next `history ingest`")
            self._migrate()

    @contextlib.contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[None]:
        """Run a block as one transaction, which is undone if the block raises."""
        self._db.begin(write=write)
        try:
            yield
        except BaseException:
            with contextlib.suppress(self._db.error):
                self._db.execute("ROLLBACK")
            raise
        self._db.execute("COMMIT")

    # The schema

    def _version(self) -> int:
        """Return the schema's version, or 0 if there is none. Refuse one that is too new."""
        if not self._db.has_table("sentinel_schema"):
            return 0
        rows = self._db.execute("SELECT version FROM sentinel_schema")
        version = max((row[0] for row in rows), default=0)
        if version > len(schema.MIGRATIONS):
            raise InputError(
                f"{self._name} has schema version {version} and this release knows up to "
                f"{len(schema.MIGRATIONS)}; upgrade pytest-teardown-sentinel"
            )
        return int(version)

    def _migrate(self) -> None:
        """Bring the schema up to date."""
        with self.transaction(write=True):
            self._db.execute(
                "CREATE TABLE IF NOT EXISTS sentinel_schema (version INTEGER NOT NULL)"
            )
            # Ask again, since another process may have migrated it while we waited for our turn.
            for version in range(self._version(), len(schema.MIGRATIONS)):
                for statement in schema.MIGRATIONS[version].split(";"):
                    self._db.execute(statement.format(bytes=self._db.bytes_type))
                self._db.execute("INSERT INTO sentinel_schema VALUES (?)", [version + 1])

    # Writing

    def add(self, runs: Sequence[HistoryRun], added: AddedCounts) -> None:
        """Store all of these runs or none, and count the new ones in `added`.

        A run replaces a stored one with the same key only if it is more complete.
        """
        self._add(runs, added, known_sets={})

    def add_store(self, other: Store, added: AddedCounts) -> None:
        """Copy the runs of another history into this one, as `add` does."""
        with other.transaction():
            runs = other._all_stored_runs()
            known_sets = dict(other._stored_sets(None))
        self._add(runs, added, known_sets)

    def _add(
        self, runs: Sequence[HistoryRun], added: AddedCounts, known_sets: dict[str, bytes]
    ) -> None:
        """Store runs, each of which lists its tests or names one of the `known_sets`."""
        most_complete: dict[str, HistoryRun] = {}
        for run in sorted(runs, key=lambda run: run.completeness):
            most_complete[_storable_text(run.key)] = run
        test_sets = {}
        for key, run in most_complete.items():
            test_sets[key] = known_sets.get(run.test_set or "") or _packed(run.tests)

        with self.transaction(write=True):
            query = "SELECT run_key, completeness FROM sentinel_runs"
            stored = dict(self._where_in(query, "run_key", list(most_complete)))
            to_write = {}
            for key, run in most_complete.items():
                if key not in stored or run.completeness > stored[key]:
                    to_write[key] = run
            replaced = [[key] for key in to_write if key in stored]
            self._db.execute_many("DELETE FROM sentinel_runs WHERE run_key = ?", replaced)
            self._db.execute_many("DELETE FROM sentinel_failures WHERE run_key = ?", replaced)
            self._insert(to_write, test_sets)

        for key, run in to_write.items():
            if key in stored:
                continue
            if run.source == "job":
                added.jobs += 1
            else:
                added.runs += 1
            added.tests += len(run.tests) or len(test_sets[key]) // _DIGEST_BYTES

    def _insert(self, runs: dict[str, HistoryRun], test_sets: dict[str, bytes]) -> None:
        """Write the rows of runs that are not in the tables. Both arguments are by run key."""
        run_rows = []
        failure_rows = []
        for key, run in runs.items():
            row = _row_of(run, _RUN_FIELDS)
            row["run_key"] = key
            row["url"] = scrub(run.url) if run.url else None
            row["suite"] = self._insert_test_set(test_sets[key])
            run_rows.append(row)
            for failure in run.failures:
                row = _row_of(masked_failure(failure), _FAILURE_FIELDS)
                row["run_key"] = key
                row["recovered"] = int(failure.recovered)
                failure_rows.append(row)
        self._insert_rows("sentinel_runs", run_rows)
        self._insert_rows("sentinel_failures", failure_rows)

    def _insert_test_set(self, packed: bytes) -> str | None:
        """Store a test set unless it is there, and return its name. An empty one has none."""
        if not packed:
            return None
        name = hashlib.sha256(packed).hexdigest()[:32]
        statement = "INSERT INTO sentinel_suites VALUES (?, ?) ON CONFLICT DO NOTHING"
        self._db.execute(statement, [name, packed])
        return name

    def _insert_rows(self, table: str, rows: Sequence[dict[str, object]]) -> None:
        """Insert rows that all have the same columns, in the same order."""
        if not rows:
            return
        columns = list(rows[0])
        statement = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({_marks(columns)})"
        self._db.execute_many(statement, [_storable(row.values()) for row in rows])

    def prune(self, before: float) -> int:
        """Delete the runs from before a time, and return how many there were."""
        old_runs = "FROM sentinel_runs WHERE time < ?"
        used_sets = "SELECT suite FROM sentinel_runs WHERE suite IS NOT NULL"
        with self.transaction(write=True):
            (row,) = self._db.execute(f"SELECT count(*) {old_runs}", [before])
            self._db.execute(
                f"DELETE FROM sentinel_failures WHERE run_key IN (SELECT run_key {old_runs})",
                [before],
            )
            self._db.execute(f"DELETE {old_runs}", [before])
            self._db.execute(f"DELETE FROM sentinel_suites WHERE suite NOT IN ({used_sets})")
        return int(row[0])

    # Reading

    def runs(self) -> list[HistoryRun]:
        """Return every run, with its failures and the name of its suite."""
        runs = self._all_stored_runs()
        self._drop_groups(runs)
        identify(runs)
        mark_timeouts(sorted(runs, key=lambda run: run.time))
        return runs

    def runs_like(self, run: HistoryRun, most: int) -> list[HistoryRun]:
        """Return the latest other runs of a run's suite, and fill in its own `job` and `path`."""
        condition = "WHERE environment = ? AND run_key <> ? ORDER BY time DESC LIMIT ?"
        values = _storable([run.environment, run.key, _JOBS_PER_ENVIRONMENT * most])
        candidates = self._select_runs(condition, values)
        identify([run, *candidates])
        runs = [other for other in candidates if other.job == run.job][:most]
        self._attach_failures(runs, only_keys=[other.key for other in runs])
        self._drop_groups(runs)
        return runs

    def test_sets(
        self, of: Sequence[HistoryRun] | None = None
    ) -> Iterator[tuple[str, Sequence[int]]]:
        """Yield the name and the tests' ids of each test set, or only of those of some runs.

        Read the runs first: their failures show which ids an earlier release stored with a group.
        """
        names = None
        if of is not None:
            names = list({run.test_set for run in of if run.test_set})
        for name, packed in self._stored_sets(names):
            ids = array(_DIGEST_TYPECODE, packed)
            if self._plain_ids:
                with_group = self._plain_ids.keys() & ids
                ids.extend(self._plain_ids[test] for test in with_group)
            yield name, ids

    def ran(self, run: HistoryRun, key: str) -> bool:
        """Return True if the test with this key passed or failed in a run."""
        return any(id_of(key) in ids for _, ids in self.test_sets([run]))

    def _drop_groups(self, runs: Iterable[HistoryRun]) -> None:
        """Take xdist's "@group" off the failed tests that an earlier release stored with it.

        Their passes are digests, which cannot be changed back, so the rows stay as they are. We
        note each such digest here, and `test_sets` translates it.
        """
        for run in runs:
            for failure in run.failures:
                if failure.kind != "test" or "@" not in failure.name:
                    continue
                # `reconcile` makes reports from JUnit too, whose ids name no file.
                names_a_file = ".py::" in failure.name
                name = plain_id(failure.name, from_junit=not names_a_file)
                group = failure.name.removeprefix(name)
                if group:
                    key = failure.key.removesuffix(group)
                    self._plain_ids[id_of(failure.key)] = id_of(key)
                    failure.key = key
                    failure.name = name

    def _all_stored_runs(self) -> list[HistoryRun]:
        """Return every run and its failures, just as they are stored."""
        runs = self._select_runs()
        self._attach_failures(runs, only_keys=None)
        return runs

    def _select_runs(self, condition: str = "", values: Sequence[object] = ()) -> list[HistoryRun]:
        """Return the runs that meet an SQL condition, without their failures."""
        query = f"SELECT {', '.join(_RUN_FIELDS)} FROM sentinel_runs {condition}"
        rows = self._db.execute(query, values)
        return [HistoryRun(**_fields_from(row, _RUN_FIELDS)) for row in rows]

    def _attach_failures(self, runs: Sequence[HistoryRun], only_keys: list[str] | None) -> None:
        """Fill in the failures of these runs. Give their keys, unless they are all the runs."""
        runs_by_key = {run.key: run for run in runs}
        query = f"SELECT run_key, {', '.join(_FAILURE_FIELDS)} FROM sentinel_failures"
        for run_key, *row in self._where_in(query, "run_key", only_keys):
            failure = HistoryFailure(**_fields_from(row, _FAILURE_FIELDS))
            failure.recovered = bool(failure.recovered)
            runs_by_key[run_key].failures.append(failure)

    def _stored_sets(self, names: list[str] | None) -> Iterator[tuple[str, bytes]]:
        """Yield the name and the packed digests of these test sets, or of all for None."""
        query = "SELECT suite, tests FROM sentinel_suites"
        for name, packed in self._where_in(query, "suite", names):
            yield name, bytes(packed)

    def _where_in(self, query: str, column: str, keys: list[str] | None) -> Iterator[Any]:
        """Yield the rows of a query that have one of the keys in a column, or all for None."""
        if keys is None:
            yield from self._db.execute(query)
            return
        for start in range(0, len(keys), _MOST_PARAMETERS):
            batch = keys[start : start + _MOST_PARAMETERS]
            yield from self._db.execute(f"{query} WHERE {column} IN ({_marks(batch)})", batch)


def _digest(key: str) -> bytes:
    encoded = key.encode("utf-8", "backslashreplace")
    return hashlib.blake2b(encoded, digest_size=_DIGEST_BYTES).digest()


def _packed(keys: Iterable[str]) -> bytes:
    """Return the stored form of the set of the tests with these keys."""
    digests = {_digest(key) for key in keys}
    return b"".join(sorted(digests))


def _row_of(value: object, fields_by_column: dict[str, str]) -> dict[str, object]:
    """Return the fields of a run or a failure, by the names of their columns."""
    return {column: getattr(value, name) for column, name in fields_by_column.items()}


def _fields_from(row: Sequence[Any], fields_by_column: dict[str, str]) -> dict[str, Any]:
    """Return a row's values, by the names of their fields."""
    return dict(zip(fields_by_column.values(), row, strict=True))


def _marks(values: Sequence[object]) -> str:
    """Return "?, ?, ?", with one mark for each value."""
    return ", ".join("?" for _ in values)


def _storable(values: Iterable[object]) -> list[object]:
    return [_storable_text(value) if isinstance(value, str) else value for value in values]


def _storable_text(text: str) -> str:
    """Limit a text, and escape what is refused: lone surrogates, and in PostgreSQL zero bytes."""
    return clip(text, _LONGEST_VALUE).replace("\0", "\\x00")
