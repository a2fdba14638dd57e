"""Keeps runs in a database, in the same way on SQLite and PostgreSQL. `schema` has the tables."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence

from ..model.errors import InputError
from ..model.history import HistoryFailure, HistoryRun
from ..model.text import first_line
from ..system.secrets import mask_location
from . import schema, tables
from .databases import Database, connect
from .identity import name_suites, plain_id
from .test_sets import StoredSet
from .time_limits import mark_timeouts
from .writing import AddedCounts, RunWriter

#: Lists, with commas, the jobs in whose names a bare number is a shard.
SHARDS_VARIABLE = "TEARDOWN_SENTINEL_SHARDS"
#: SQL can select an environment but not a suite. This allows for so many jobs that share one.
_JOBS_PER_ENVIRONMENT = 50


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
        self._writer = RunWriter(database)
        self._plain_keys: dict[str, str] = {}
        """For each test that we have read with xdist's group in its key, its key without that."""
        listed = os.environ.get(SHARDS_VARIABLE, "").split(",")
        self.sharded_jobs = [job.strip() for job in listed if job.strip()]
        """The jobs in whose names a bare number is a shard."""
        version = self._version()
        if version == 0 and not create:
            raise InputError(f"there is no history in {name}. Start one with `history ingest`")
        if version < len(schema.MIGRATIONS):
            if not migrate:
                raise InputError(
                    f"{name} was written by an earlier release. "
                    "The next `history ingest` will upgrade it"
                )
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
        """Store all of these runs or none, and count the new ones in `added`."""
        with self.transaction(write=True):
            self._writer.add(runs, {}, added)

    def add_store(self, other: Store, added: AddedCounts) -> None:
        """Copy the runs of another history into this one, as `add` does."""
        with other.transaction():
            runs = {run.key: run for run in other._all_stored_runs()}
            for key, part in other._db.execute("SELECT run_key, part FROM sentinel_covers"):
                runs[key].covers.append(part)
            known_sets = other._stored_sets(None)
            last_days = dict(other._db.execute("SELECT name, last_day FROM sentinel_functions"))
        with self.transaction(write=True):
            self._writer.add(list(runs.values()), known_sets, added)
            self._writer.add_functions(last_days)

    def prune(self, before: float) -> int:
        """Delete the runs from before a time, and return how many there were."""
        with self.transaction(write=True):
            deleted = self._writer.prune(before)
        if deleted:
            self._db.shrink()
        return deleted

    # Reading

    def runs(self) -> list[HistoryRun]:
        """Return every run, with its failures and the name of its suite."""
        runs = self._all_stored_runs()
        self._drop_groups(runs)
        name_suites(runs, self.sharded_jobs)
        mark_timeouts(sorted(runs, key=lambda run: run.time))
        return runs

    def runs_like(self, run: HistoryRun, most: int) -> list[HistoryRun]:
        """Return the latest other runs of a run's suite, and fill in its own `job` and `path`."""
        condition = "WHERE environment = ? AND run_key <> ? ORDER BY time DESC LIMIT ?"
        values = tables.storable([run.environment, run.key, _JOBS_PER_ENVIRONMENT * most])
        candidates = self._select_runs(condition, values)
        name_suites([run, *candidates], self.sharded_jobs)
        runs = [other for other in candidates if other.job == run.job][:most]
        self._attach_failures(runs, only_keys=[other.key for other in runs])
        self._drop_groups(runs)
        return runs

    def test_sets(self, of: Sequence[HistoryRun] | None = None) -> dict[str, StoredSet]:
        """Return each test set by its name, or only those of some runs.

        Read the runs first: their failures show which ids an earlier release stored with a group.
        """
        names = None
        if of is not None:
            names = list({run.test_set for run in of if run.test_set})
        sets = self._stored_sets(names)
        for name in sets:
            for key_with_group, key in self._plain_keys.items():
                if sets[name].has(key_with_group):
                    sets[name] = sets[name].with_test(key)
        return sets

    def ran(self, run: HistoryRun, key: str) -> bool:
        """Return True if the test with this key passed or failed in a run."""
        return any(tests.has(key) for tests in self.test_sets([run]).values())

    def functions(self) -> list[str]:
        """Return the id of each test function that has run, without parameters."""
        return sorted(name for (name,) in self._db.execute("SELECT name FROM sentinel_functions"))

    def _drop_groups(self, runs: Iterable[HistoryRun]) -> None:
        """Take xdist's "@group" off the failed tests that an earlier release stored with it.

        Their passes are digests, which cannot be changed back, so the rows stay as they are. We
        note each such key here, and `test_sets` translates it.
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
                    self._plain_keys[failure.key] = key
                    failure.key = key
                    failure.name = name

    def _all_stored_runs(self) -> list[HistoryRun]:
        """Return every run and its failures, just as they are stored."""
        runs = self._select_runs()
        self._attach_failures(runs, only_keys=None)
        return runs

    def _select_runs(self, condition: str = "", values: Sequence[object] = ()) -> list[HistoryRun]:
        """Return the runs that meet an SQL condition, without their failures."""
        query = f"SELECT {', '.join(tables.RUN_FIELDS)} FROM sentinel_runs {condition}"
        rows = self._db.execute(query, values)
        return [HistoryRun(**tables.fields_from(row, tables.RUN_FIELDS)) for row in rows]

    def _attach_failures(self, runs: Sequence[HistoryRun], only_keys: list[str] | None) -> None:
        """Fill in the failures of these runs. Give their keys, unless they are all the runs."""
        runs_by_key = {run.key: run for run in runs}
        query = f"SELECT run_key, {', '.join(tables.FAILURE_FIELDS)} FROM sentinel_failures"
        for run_key, *row in tables.where_in(self._db, query, "run_key", only_keys):
            failure = HistoryFailure(**tables.fields_from(row, tables.FAILURE_FIELDS))
            failure.recovered = bool(failure.recovered)
            runs_by_key[run_key].failures.append(failure)

    def _stored_sets(self, names: list[str] | None) -> dict[str, StoredSet]:
        """Return these test sets by their names, or all for None."""
        query = "SELECT suite, tests, base FROM sentinel_suites"
        rows = list(tables.where_in(self._db, query, "suite", names))
        bases = {name: tests for name, tests, base in rows if base is None}
        missing = list({base for _, _, base in rows if base and base not in bases})
        for name, tests, _ in tables.where_in(self._db, query, "suite", missing):
            bases[name] = tests
        sets = {}
        for name, tests, base in rows:
            sets[name] = StoredSet(bases[base], tests) if base else StoredSet(tests)
        return sets
