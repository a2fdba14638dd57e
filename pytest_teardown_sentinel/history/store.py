"""The history database, the same on every backend."""

from __future__ import annotations

import contextlib
import hashlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ..model.history import Failure, Run
from ..model.stored import InputError
from ..model.text import clip, first_line, without_passwords
from . import schema
from .databases import Backend, connect
from .names import job_of

_RUN_COLUMNS = (
    "run_key, source, name, conclusion, time, commit_id, branch, "
    "attempt, verdict, url, completeness, pipeline, suite"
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


@contextlib.contextmanager
def open_store(location: str, *, create: bool = False) -> Iterator[Store]:
    backend = connect(location, create=create)
    try:
        yield Store(backend, without_passwords(location), create=create)
    except backend.error as error:
        raise InputError(
            f"cannot use {without_passwords(location)}: {first_line(str(error))}"
        ) from None
    finally:
        backend.close()


class Store:
    def __init__(self, backend: Backend, name: str, *, create: bool) -> None:
        self._db = backend
        self._name = name
        version = self._version()
        if version == 0 and not create:
            raise InputError(f"there is no history in {name}. Start one with `history ingest`")
        if version < len(schema.MIGRATIONS):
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

    def add(self, runs: Sequence[Run], added: Added) -> None:
        """All or none of them. One that is already stored as completely is left alone."""
        best: dict[str, Run] = {}
        for run in sorted(runs, key=lambda run: run.completeness):
            best[str(_storable([run.key])[0])] = run
        test_sets = {
            key: b"".join(sorted(set(map(_digest, run.tests)))) for key, run in best.items()
        }
        with self.transaction(write=True):
            stored = self._completeness(list(best))
            fresh = {
                key: run for key, run in best.items() if run.completeness > stored.get(key, -1)
            }
            for table in ("sentinel_runs", "sentinel_failures"):
                replaced = [[key] for key in fresh if key in stored]
                self._db.execute_many(f"DELETE FROM {table} WHERE run_key = ?", replaced)
            self._insert(fresh, test_sets)
        for run in (run for key, run in fresh.items() if key not in stored):
            added.jobs += run.source == "job"
            added.runs += run.source != "job"
            added.tests += len(run.tests)

    def _completeness(self, keys: list[str]) -> dict[str, int]:
        known: dict[str, int] = {}
        for start in range(0, len(keys), 500):
            some = keys[start : start + 500]
            marks = ", ".join("?" * len(some))
            query = f"SELECT run_key, completeness FROM sentinel_runs WHERE run_key IN ({marks})"
            known.update(self._db.execute(query, some))
        return known

    def _insert(self, runs: dict[str, Run], test_sets: dict[str, bytes]) -> None:
        run_rows, failure_rows = [], []
        for key, run in runs.items():
            test_set = hashlib.sha256(test_sets[key]).hexdigest()[:32] if test_sets[key] else None
            if test_set:
                statement = "INSERT INTO sentinel_suites VALUES (?, ?) ON CONFLICT DO NOTHING"
                self._db.execute(statement, [test_set, test_sets[key]])
            what = (key, run.source, run.name, run.conclusion, run.time, run.commit, run.branch)
            more = (run.attempt, run.verdict, run.url, run.completeness, run.pipeline, test_set)
            run_rows.append(_storable(what + more))
            failure_rows += [
                _storable(
                    (
                        key,
                        f.kind,
                        f.key,
                        f.name,
                        f.message,
                        f.culprit,
                        int(f.recovered),
                        f.basis,
                        f.family,
                        f.signature,
                    )
                )
                for f in run.failures
            ]
        marks = ", ".join("?" * 13)
        self._db.execute_many(
            f"INSERT INTO sentinel_runs ({_RUN_COLUMNS}) VALUES ({marks})", run_rows
        )
        self._db.execute_many(
            "INSERT INTO sentinel_failures VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", failure_rows
        )

    def runs(self) -> list[Run]:
        """With their failures. Call it inside a transaction."""
        runs = {}
        for *fields, test_set in self._db.execute(f"SELECT {_RUN_COLUMNS} FROM sentinel_runs"):
            run = runs[fields[0]] = Run(*fields)
            run.job, run.test_set = job_of(run.name), test_set
        for key, *fields, recovered, basis, family, signature in self._db.execute(
            "SELECT * FROM sentinel_failures"
        ):
            kind, failure_key, name, message, culprit = fields
            runs[key].failures.append(
                Failure(
                    kind,
                    failure_key,
                    name,
                    message,
                    culprit,
                    bool(recovered),
                    basis,
                    family,
                    signature,
                )
            )
        return list(runs.values())

    def test_sets(self) -> Iterator[tuple[str, Sequence[int]]]:
        for test_set, tests in self._db.execute("SELECT suite, tests FROM sentinel_suites"):
            yield test_set, array("q", bytes(tests))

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
