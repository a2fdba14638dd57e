"""Adds runs to the tables and deletes them, so that each run counts exactly once.

One run may arrive as its report, its journal, our merged.xml or pytest's JUnit file, in any order.
Most of those have the run's key. The others are files of single attempts that do not know their
run, which lists them in `HistoryRun.covers`. Of two that overlap, the more complete one stays.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..model.history import HistoryRun, is_report_key
from ..model.structs import replace
from ..model.times import SECONDS_PER_DAY
from ..system.secrets import scrub
from . import tables, test_sets
from .databases import Database
from .masking import masked_failure
from .test_sets import StoredSet

#: PostgreSQL refuses to index a text of much more than 2,000 bytes, and a character may take four.
_LONGEST_INDEXED = 500
#: So many recent bases are tried for a new test set. Each shard of each job needs its own.
_MOST_BASES = 40


@dataclass
class AddedCounts:
    """How many runs, job records and test results were new to the store."""

    runs: int = 0
    jobs: int = 0
    tests: int = 0

    def count(self, run: HistoryRun, tests: int) -> None:
        """Count a new run, which has so many tests."""
        if run.source == "job":
            self.jobs += 1
        else:
            self.runs += 1
        self.tests += tests


class _StoredRun(NamedTuple):
    """The fields of a stored run that decide whether a new run replaces it."""

    key: str
    junit_time: str | None
    completeness: int
    covers: list[str]


class _Claims:
    """The keys, timestamps and parts that a group of runs already accounts for."""

    def __init__(self) -> None:
        self._keys: set[str] = set()
        self._own_names: set[str] = set()
        self._covered: set[str] = set()

    def add(self, run: HistoryRun | _StoredRun) -> None:
        self._keys.add(run.key)
        self._own_names.update(_own_names(run))
        self._covered.update(run.covers)

    def overlap(self, run: HistoryRun | _StoredRun) -> bool:
        """Return True if a run would count something a second time.

        An equal `junit_time` alone is no overlap: the user may give one file for two commits.
        """
        if run.key in self._keys or not self._own_names.isdisjoint(run.covers):
            return True
        if not self._covered.isdisjoint(_own_names(run)):
            return True
        # What `reconcile` has made is known only by its parts. Two reports are not compared so,
        # since under a frozen clock all of them would have one timestamp.
        return not is_report_key(run.key) and not self._covered.isdisjoint(run.covers)


class RunWriter:
    """Writes to one database. Its methods must be called inside a transaction that may write."""

    def __init__(self, database: Database) -> None:
        self._db = database
        self._bases: list[tuple[str, bytes]] | None = None
        """The names and contents of the test sets on which a new one may be based."""
        self._last_days: dict[str, int] = {}
        """What we have written to sentinel_functions, so that the next file need not repeat it."""

    def add(
        self, runs: Sequence[HistoryRun], known_sets: Mapping[str, StoredSet], added: AddedCounts
    ) -> None:
        """Store the runs that add to what is stored, and count the new ones in `added`.

        Each run lists its tests, or names one of the `known_sets`.
        """
        runs = [_with_storable_keys(run) for run in runs]
        rivals = self._stored_rivals(runs)
        stored = _Claims()
        for rival in rivals:
            stored.add(rival)

        kept = _Claims()
        winners = []
        losers = []
        candidates: list[HistoryRun | _StoredRun] = [*rivals, *runs]
        # The sort is stable, so a stored run wins a tie.
        for run in sorted(candidates, key=_how_complete, reverse=True):
            if kept.overlap(run):
                losers.append(run)
            else:
                kept.add(run)
                winners.append(run)
        self._delete([run.key for run in losers if isinstance(run, _StoredRun)])

        new_runs = [run for run in winners if isinstance(run, HistoryRun)]
        sizes: dict[str | None, int] = {}  # of the sets so far, which many runs of a merge share
        self._bases = None  # another process may have pruned some since our last transaction
        for run in sorted(new_runs, key=lambda run: run.time):
            if run.test_set is None or run.test_set not in sizes:
                size = self._add_test_set(run, known_sets)
                sizes[run.test_set] = size
            self.add_functions(dict.fromkeys(run.functions, int(run.time // SECONDS_PER_DAY)))
            if not stored.overlap(run):
                added.count(run, len(run.tests) or sizes[run.test_set])
        self._insert(new_runs)

    def add_functions(self, last_days: Mapping[str, int]) -> None:
        """Note that these test functions have run, each on a day that is counted from 1970."""
        news = {name: day for name, day in last_days.items() if day > self._last_days.get(name, -1)}
        if not news:
            return
        self._db.execute_many(
            "INSERT INTO sentinel_functions VALUES (?, ?) ON CONFLICT (name) DO UPDATE "
            "SET last_day = excluded.last_day "
            "WHERE excluded.last_day > sentinel_functions.last_day",
            [[_indexable(scrub(name)), day] for name, day in news.items()],
        )
        self._last_days.update(news)

    def prune(self, before: float) -> int:
        """Delete the runs from before a time, and return how many there were."""
        old_runs = "FROM sentinel_runs WHERE time < ?"
        (row,) = self._db.execute(f"SELECT count(*) {old_runs}", [before])
        for table in ("sentinel_failures", "sentinel_covers"):
            statement = f"DELETE FROM {table} WHERE run_key IN (SELECT run_key {old_runs})"
            self._db.execute(statement, [before])
        self._db.execute(f"DELETE {old_runs}", [before])

        used_sets = "SELECT suite FROM sentinel_runs WHERE suite IS NOT NULL"
        used_bases = (
            f"SELECT base FROM sentinel_suites WHERE base IS NOT NULL AND suite IN ({used_sets})"
        )
        self._db.execute(
            f"DELETE FROM sentinel_suites WHERE suite NOT IN ({used_sets} UNION {used_bases})"
        )
        first_day = max(int(before // SECONDS_PER_DAY), 0)
        self._db.execute("DELETE FROM sentinel_functions WHERE last_day < ?", [first_day])
        self._last_days.clear()
        return int(row[0])

    def _stored_rivals(self, runs: Sequence[HistoryRun]) -> list[_StoredRun]:
        """Return the stored runs that may be the same as one of these."""
        names = list({name for run in runs for name in (*_own_names(run), *run.covers)})
        keys = set(names)
        for table, column in (("sentinel_runs", "junit_time"), ("sentinel_covers", "part")):
            rows = tables.where_in(self._db, f"SELECT run_key FROM {table}", column, names)
            keys.update(key for (key,) in rows)

        rivals = {}
        query = "SELECT run_key, junit_time, completeness FROM sentinel_runs"
        for key, junit_time, completeness in tables.where_in(self._db, query, "run_key", [*keys]):
            rivals[key] = _StoredRun(key, junit_time, completeness, covers=[])
        query = "SELECT run_key, part FROM sentinel_covers"
        for key, part in tables.where_in(self._db, query, "run_key", [*rivals]):
            rivals[key].covers.append(part)
        return list(rivals.values())

    def _delete(self, keys: Sequence[str]) -> None:
        for table in ("sentinel_runs", "sentinel_failures", "sentinel_covers"):
            self._db.execute_many(f"DELETE FROM {table} WHERE run_key = ?", [[key] for key in keys])

    def _add_test_set(self, run: HistoryRun, known_sets: Mapping[str, StoredSet]) -> int:
        """Store a run's test set unless it is there, name it in the run, and return its size."""
        known = known_sets.get(run.test_set or "")
        packed = known.packed() if known else test_sets.pack(run.tests)
        if not packed:
            run.test_set = None
            return 0
        run.test_set = hashlib.sha256(packed).hexdigest()[:32]
        query = "SELECT 1 FROM sentinel_suites WHERE suite = ?"
        if not list(self._db.execute(query, [run.test_set])):
            self._insert_test_set(run.test_set, packed)
        return test_sets.size_of(packed)

    def _insert_test_set(self, name: str, packed: bytes) -> None:
        """Write a new test set, as changes of a recent base if one is close enough."""
        statement = "INSERT INTO sentinel_suites (suite, tests, base) VALUES (?, ?, ?)"
        if self._bases is None:
            self._bases = self._recent_bases()
        for base_name, base in self._bases:
            changes = test_sets.changes_from(base, packed)
            if changes is not None:
                self._db.execute(statement, [name, changes, base_name])
                return
        self._db.execute(statement, [name, packed, None])
        self._bases = [(name, packed), *self._bases][:_MOST_BASES]

    def _recent_bases(self) -> list[tuple[str, bytes]]:
        """Return the name and the content of the bases that the latest runs use."""
        query = (
            "SELECT coalesce(sets.base, sets.suite) FROM sentinel_runs AS runs "
            "JOIN sentinel_suites AS sets ON sets.suite = runs.suite "
            "ORDER BY runs.time DESC LIMIT ?"
        )
        names = list({name for (name,) in self._db.execute(query, [_MOST_BASES])})
        query = "SELECT suite, tests FROM sentinel_suites"
        return list(tables.where_in(self._db, query, "suite", names))

    def _insert(self, runs: Sequence[HistoryRun]) -> None:
        """Write the rows of runs that are not in the tables."""
        run_rows = []
        failure_rows = []
        cover_rows: list[dict[str, object]] = []
        for run in runs:
            row = tables.row_of(run, tables.RUN_FIELDS)
            row["url"] = scrub(run.url) if run.url else None
            run_rows.append(row)
            cover_rows += [{"run_key": run.key, "part": part} for part in run.covers]
            for failure in run.failures:
                row = tables.row_of(masked_failure(failure), tables.FAILURE_FIELDS)
                row["run_key"] = run.key
                row["recovered"] = int(failure.recovered)
                failure_rows.append(row)
        tables.insert_rows(self._db, "sentinel_runs", run_rows)
        tables.insert_rows(self._db, "sentinel_failures", failure_rows)
        tables.insert_rows(self._db, "sentinel_covers", cover_rows)


def _own_names(run: HistoryRun | _StoredRun) -> list[str]:
    """Return the names by which another run's `covers` may list this one."""
    return [run.key, run.junit_time] if run.junit_time else [run.key]


def _how_complete(run: HistoryRun | _StoredRun) -> tuple[int, int]:
    return run.completeness, len(run.covers)


def _with_storable_keys(run: HistoryRun) -> HistoryRun:
    """Return a copy of a run whose keys can be compared with stored ones."""
    covers = sorted({_indexable(part) for part in run.covers})
    return replace(run, key=tables.storable_text(run.key), covers=covers)


def _indexable(text: str) -> str:
    return tables.storable_text(text)[:_LONGEST_INDEXED]
