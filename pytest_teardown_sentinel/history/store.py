"""The history database, the same on every backend."""

from __future__ import annotations

import contextlib
import hashlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..model.errors import InputError
from ..model.history import HistoryFailure, HistoryRun
from ..model.text import clip, first_line
from ..system.secrets import mask_addresses, mask_location, scrub
from . import schema
from .databases import Backend, connect
from .identity import identify
from .time_limits import mark_timeouts

_RUN_COLUMNS = (
    "run_key, source, name, conclusion, time, commit_id, branch, "
    "attempt, verdict, url, completeness, pipeline, duration, environment, base, suite"
)


@dataclass
class Added:
    runs: int = 0
    jobs: int = 0
    tests: int = 0


def _digest(key: str) -> bytes:
    return hashlib.blake2b(key.encode("utf-8", "backslashreplace"), digest_size=8).digest()


def id_of(key: str) -> int:
    """As `Store.test_sets` gives it."""
    return array("q", _digest(key))[0]


def _storable(values: Iterable[object]) -> list[object]:
    """PostgreSQL refuses zero bytes in text, and both backends refuse lone surrogates."""
    return [clip(v, 4_000).replace("\0", "\\x00") if isinstance(v, str) else v for v in values]


def _scrubbed(failure: HistoryFailure) -> HistoryFailure:
    """Return a failure as it may be kept, whichever kind of file it has come from.

    A test's id stays as it is, since commands and quarantine entries must be able to name it.
    """

    def clean(text: str) -> str:
        return mask_addresses(scrub(text))

    kept = replace(failure, message=clean(failure.message))
    if failure.signature:
        kept.signature = clean(failure.signature)
    if failure.kind != "test":
        kept.key = clean(failure.key)
        kept.name = clean(failure.name)
    return kept


@contextlib.contextmanager
def open_store(location: str, *, create: bool = False, migrate: bool = True) -> Iterator[Store]:
    backend = connect(location, create=create)
    try:
        yield Store(backend, mask_location(location), create=create, migrate=migrate)
    except backend.error as error:
        raise InputError(
            f"cannot use {mask_location(location)}: {first_line(str(error))}"
        ) from None
    finally:
        backend.close()


class Store:
    def __init__(self, backend: Backend, name: str, *, create: bool, migrate: bool) -> None:
        self._db = backend
        self._name = name
        version = self._version()
        if version == 0 and not create:
            raise InputError(f"there is no history in {name}. Start one with `history ingest`")
        if version < len(schema.MIGRATIONS):
            if not migrate:
                raise InputError(f"{name} is an earlier release's, until the next `history ingest`")
            self._migrate()

    @contextlib.contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[None]:
        self._db.begin(write=write)
        try:
            yield
        except BaseException:
            with contextlib.suppress(self._db.error):
                self._db.execute("ROLLBACK")
            raise
        self._db.execute("COMMIT")

    def _version(self) -> int:
        if not self._db.has_table("sentinel_schema"):
            return 0
        version = max(
            (row[0] for row in self._db.execute("SELECT version FROM sentinel_schema")), default=0
        )
        if version > len(schema.MIGRATIONS):
            raise InputError(
                f"{self._name} has schema version {version} and this release knows up to "
                f"{len(schema.MIGRATIONS)}; upgrade pytest-teardown-sentinel"
            )
        return int(version)

    def _migrate(self) -> None:
        with self.transaction(write=True):
            self._db.execute(
                "CREATE TABLE IF NOT EXISTS sentinel_schema (version INTEGER NOT NULL)"
            )
            for version in range(self._version(), len(schema.MIGRATIONS)):  # another may have won
                for statement in schema.MIGRATIONS[version].split(";"):
                    self._db.execute(statement.format(bytes=self._db.bytes_type))
                self._db.execute("INSERT INTO sentinel_schema VALUES (?)", [version + 1])

    def add_store(self, other: Store, added: Added) -> None:
        with other.transaction():
            runs, sets = other._stored_runs(), dict(other._sets(None))
        self.add(runs, added, sets)

    def add(
        self, runs: Sequence[HistoryRun], added: Added, sets: dict[str, bytes] | None = None
    ) -> None:
        """All or none of them. One that is already stored as completely is left alone."""
        sets = sets or {}
        best: dict[str, HistoryRun] = {}
        for run in sorted(runs, key=lambda run: run.completeness):
            best[str(_storable([run.key])[0])] = run
        test_sets = {
            key: sets.get(run.test_set or "") or b"".join(sorted(set(map(_digest, run.tests))))
            for key, run in best.items()
        }
        with self.transaction(write=True):
            selection = "run_key, completeness FROM sentinel_runs"
            stored = dict(self._where_in(selection, "run_key", list(best)))
            fresh = {
                key: run for key, run in best.items() if run.completeness > stored.get(key, -1)
            }
            for table in ("sentinel_runs", "sentinel_failures"):
                replaced = [[key] for key in fresh if key in stored]
                self._db.execute_many(f"DELETE FROM {table} WHERE run_key = ?", replaced)
            self._insert(fresh, test_sets)
        for key, run in ((key, run) for key, run in fresh.items() if key not in stored):
            added.jobs += run.source == "job"
            added.runs += run.source != "job"
            added.tests += len(run.tests) or len(test_sets[key]) // 8

    def _insert(self, runs: dict[str, HistoryRun], test_sets: dict[str, bytes]) -> None:
        run_rows, failure_rows = [], []
        for key, run in runs.items():
            test_set = hashlib.sha256(test_sets[key]).hexdigest()[:32] if test_sets[key] else None
            if test_set:
                statement = "INSERT INTO sentinel_suites VALUES (?, ?) ON CONFLICT DO NOTHING"
                self._db.execute(statement, [test_set, test_sets[key]])
            what = (key, run.source, run.name, run.conclusion, run.time, run.commit, run.branch)
            url = scrub(run.url) if run.url else None
            more = (run.attempt, run.verdict, url, run.completeness, run.pipeline)
            rest = (run.duration, run.environment, run.base, test_set)
            run_rows.append(_storable((*what, *more, *rest)))
            for f in map(_scrubbed, run.failures):
                said = (key, f.kind, f.key, f.name, f.message, f.culprit, int(f.recovered))
                failure_rows.append(_storable((*said, f.basis, f.family, f.signature)))
        marks = ", ".join("?" * 16)
        self._db.execute_many(
            f"INSERT INTO sentinel_runs ({_RUN_COLUMNS}) VALUES ({marks})", run_rows
        )
        self._db.execute_many(
            "INSERT INTO sentinel_failures VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", failure_rows
        )

    def runs(self) -> list[HistoryRun]:
        """With their failures and suites. Call it inside a transaction."""
        runs = self._stored_runs()
        identify(runs)
        mark_timeouts(sorted(runs, key=lambda run: run.time))
        return runs

    def runs_like(self, run: HistoryRun, most: int) -> list[HistoryRun]:
        """The latest others of its suite."""
        query = "WHERE environment = ? AND run_key <> ? ORDER BY time DESC LIMIT ?"
        runs = self._rows(query, [*_storable([run.environment, run.key]), 50 * most])
        identify([run, *runs])
        return self._with_failures([one for one in runs if one.job == run.job][:most], some=True)

    def _stored_runs(self) -> list[HistoryRun]:
        return self._with_failures(self._rows("", []), some=False)

    def _rows(self, condition: str, values: list[object]) -> list[HistoryRun]:
        rows = self._db.execute(f"SELECT {_RUN_COLUMNS} FROM sentinel_runs {condition}", values)
        return [HistoryRun(*fields, test_set=test_set) for *fields, test_set in rows]  # type: ignore[misc]

    def _with_failures(self, runs: list[HistoryRun], *, some: bool) -> list[HistoryRun]:
        by_key = {run.key: run for run in runs}
        rows = self._where_in("* FROM sentinel_failures", "run_key", [*by_key] if some else None)
        for key, *fields in rows:
            by_key[key].failures.append(failure := HistoryFailure(*fields))
            failure.recovered = bool(failure.recovered)
        return runs

    def _where_in(self, selection: str, column: str, keys: list[str] | None) -> Iterator[Any]:
        if keys is None:
            yield from self._db.execute(f"SELECT {selection}")
        for start in range(0, len(keys or ()), 500):
            some = (keys or [])[start : start + 500]
            marks = ", ".join("?" * len(some))
            yield from self._db.execute(f"SELECT {selection} WHERE {column} IN ({marks})", some)

    def _sets(self, names: list[str] | None) -> Iterator[tuple[str, bytes]]:
        rows = self._where_in("suite, tests FROM sentinel_suites", "suite", names)
        return ((name, bytes(tests)) for name, tests in rows)

    def test_sets(
        self, of: Sequence[HistoryRun] | None = None
    ) -> Iterator[tuple[str, Sequence[int]]]:
        names = None if of is None else list({run.test_set or "" for run in of})
        return ((name, array("q", tests)) for name, tests in self._sets(names))

    def ran(self, run: HistoryRun, key: str) -> bool:
        return any(id_of(key) in tests for _, tests in self.test_sets([run]))

    def prune(self, before: float) -> int:
        """Delete the runs from before that time. Returns how many there were."""
        old = "FROM sentinel_runs WHERE time < ?"
        with self.transaction(write=True):
            ((count,),) = self._db.execute(f"SELECT count(*) {old}", [before])
            self._db.execute(
                f"DELETE FROM sentinel_failures WHERE run_key IN (SELECT run_key {old})", [before]
            )
            self._db.execute(f"DELETE {old}", [before])
            used = "SELECT suite FROM sentinel_runs WHERE suite IS NOT NULL"
            self._db.execute(f"DELETE FROM sentinel_suites WHERE suite NOT IN ({used})")
        return int(count)
