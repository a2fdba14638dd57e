"""Ranks tests and teardown signatures by how often they fail, and tells flaky from broken.

A set of runs is an int with one bit for each, in order, so that millions of passes cost no loop.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..model import stats
from ..model.history import HistoryFailure, HistoryRun
from ..model.times import format_time
from ..quarantine.matching import generalised
from .store import id_of
from .timeline import trunk_of

RECENT_RUNS = 30
_Z = 1.959964
#: A streak that the earlier rate would give less often than this is a change.
_SURPRISING = 0.01
_WORST_FIRST = ("broken", "flaky", "new", "once", "fixed")


@dataclass(kw_only=True)
class Record:
    runs: int
    failures: int
    rate: float
    rate_low: float
    rate_high: float
    status: str
    since_commit: str | None
    first_seen: str
    last_seen: str
    jobs: list[str]
    recent: str
    """Oldest first: "." passed, "F" failed, "f" failed and then passed."""
    clean_runs: int
    """Since it last failed."""
    clean_runs_needed: int
    """How many clean runs in a row it takes to count as fixed."""
    signatures: list[str]
    """Of its distinct failures, as quarantine entries would have them."""
    key: str
    path: str
    """Of its suite's rootdir within the repository."""


@dataclass(kw_only=True)
class FlakyTest(Record):
    nodeid: str
    message: str


@dataclass(kw_only=True)
class FlakyTeardown(Record):
    signature: str
    kind: str
    summary: str
    culprit: str | None


@dataclass
class Flakiness:
    tests: list[FlakyTest] = field(default_factory=list)
    teardown: list[FlakyTeardown] = field(default_factory=list)


def wilson(failures: int, runs: int) -> tuple[float, float]:
    """The 95% interval for the rate."""
    centre = failures + _Z**2 / 2
    spread = _Z * math.sqrt(failures * (runs - failures) / runs + _Z**2 / 4)
    low, high = ((centre + sign * spread) / (runs + _Z**2) for sign in (-1, 1))
    return round(max(low, 0.0), 4), round(min(high, 1.0), 4)


def rank(runs: Sequence[HistoryRun], test_sets: Iterable[tuple[str, Sequence[int]]]) -> Flakiness:
    """`runs` must be in order."""
    runs = [run for run in runs if run.source != "job"]
    judge = _Judge(runs)
    seen: dict[tuple[str, str, str], dict[int, HistoryFailure]] = {}
    by_set: dict[str | None, int] = {}
    for index, run in enumerate(runs):
        by_set[run.test_set] = by_set.get(run.test_set, 0) | 1 << index
        for failure in run.failures:
            seen.setdefault((failure.kind, failure.key, run.path), {})[index] = failure
    failing = {id_of(key) for kind, key, _ in seen if kind == "test"}
    ran = runs_of_each(failing, ((by_set.get(test_set, 0), tests) for test_set, tests in test_sets))

    result = Flakiness()
    for (kind, key, _), failures in seen.items():
        last = failures[max(failures)]
        if kind == "test":
            common = judge.common(failures, ran[id_of(key)])
            name = next((f.name for f in failures.values() if ".py" in f.name), last.name)
            result.tests.append(FlakyTest(nodeid=name, message=last.message, **common))
        else:
            culprits = [failure for failure in failures.values() if failure.culprit]
            result.teardown.append(
                FlakyTeardown(
                    signature=key,
                    kind=last.message,
                    summary=last.name,
                    culprit=_surest(culprits),
                    **judge.common(failures, judge.reports),
                )
            )
    result.tests.sort(key=_order)
    result.teardown.sort(key=_order)
    return result


def by_key(result: Flakiness) -> dict[str, Record]:
    """For the records of one suite."""
    records: list[Record] = [*result.tests, *result.teardown]
    return {record.key: record for record in records}


def runs_of_each(
    wanted: set[int], test_sets: Iterable[tuple[int, Sequence[int]]]
) -> dict[int, int]:
    """For each wanted test, the runs that had it, as bits. Each set comes with its runs.

    The sets are much alike, so only the tests that come or go are touched: between those two
    moments, a test was in every run that was added to `so_far`.
    """
    ran = dict.fromkeys(wanted, 0)
    missing, so_far = wanted, 0
    for runs, tests in itertools.chain(test_sets, [(0, ())]):
        before, missing = missing, wanted.difference(tests)
        for test in before ^ missing:
            ran[test] ^= so_far
        so_far |= runs
    return ran


def _order(record: Record) -> tuple[bool, float, int]:
    return record.status == "fixed", -record.rate_low, -record.failures


def _surest(failures: Sequence[HistoryFailure]) -> str | None:
    """Of equally sure culprits, the latest."""
    for basis in ("bisected", "observed", "suspected"):
        for failure in reversed(failures):
            if failure.basis == basis:
                return f"{failure.culprit} ({basis})"
    return None


class _Judge:
    def __init__(self, runs: Sequence[HistoryRun]) -> None:
        self._runs = runs
        self._by_job: dict[str, int] = {}
        self._by_commit: dict[str | None, int] = {}
        self._trunk = trunk_of(runs)
        self._on_trunk = sum((run.branch in (None, self._trunk)) << n for n, run in enumerate(runs))
        self.reports = 0
        """Only our own reports can show a teardown failure."""
        for index, run in enumerate(runs):
            self._by_job[run.job] = self._by_job.get(run.job, 0) | 1 << index
            if run.commit:
                self._by_commit[run.commit] = self._by_commit.get(run.commit, 0) | 1 << index
            self.reports |= (run.source == "report" and run.conclusion != "pending") << index

    def common(self, failures: dict[int, HistoryFailure], ran: int) -> dict[str, Any]:
        """Suite by suite, since a test that always fails on one platform alone is not flaky."""
        failed = sum(1 << index for index in failures)
        by_job: dict[str, list[int]] = {}
        for index in failures:
            by_job.setdefault(self._runs[index].job, []).append(index)
        ran = ran & sum(self._by_job[job] for job in by_job) | failed
        verdicts = [
            self._status(indices, ran & ~failed & self._by_job[job], failures)
            for job, indices in by_job.items()
        ]
        status, since = min(verdicts, key=lambda verdict: _WORST_FIRST.index(verdict[0]))
        if status == "once" and len({self._occasion(some[-1]) for some in by_job.values()}) > 1:
            status = "flaky"
        low, high = wilson(len(failures), ran.bit_count())
        times = [self._runs[index].time for index in failures]
        return {
            "runs": ran.bit_count(),
            "failures": len(failures),
            "rate": round(len(failures) / ran.bit_count(), 4),
            "rate_low": low,
            "rate_high": high,
            "status": status,
            "since_commit": since,
            "first_seen": format_time(min(times)),
            "last_seen": format_time(max(times)),
            "jobs": sorted(by_job),
            "recent": _recent(ran, failures),
            "clean_runs": (ran >> max(failures) + 1).bit_count(),
            "clean_runs_needed": stats.clean_runs_needed(
                len(failures), (ran & (2 << max(failures)) - 1).bit_count()
            ),
            "signatures": generalised(f.signature for f in failures.values() if f.signature)[:10],
            "key": failures[max(failures)].key,
            "path": self._runs[max(failures)].path,
        }

    def _occasion(self, index: int) -> object:
        """A branch that breaks a test fails on each push, between other branches' passes."""
        run = self._runs[index]
        return run.commit or index if run.branch in (None, self._trunk) else run.branch

    def _independent(self, indices: list[int], passed: int) -> list[int]:
        """Without branches that took the failure from the trunk, or may have brought it there."""
        kept: list[int] = []
        trunk: list[int] = []
        passed &= self._on_trunk
        for index in indices:
            is_broken = bool(trunk) and not passed >> trunk[-1] & (1 << index - trunk[-1]) - 1
            if self._on_trunk >> index & 1:
                if not is_broken and kept and kept[-1] not in trunk[-1:]:
                    kept.pop()
                trunk.append(index)
                kept.append(index)
            elif not is_broken:
                kept.append(index)
        # A breakage of the trunk that was mended is no precedent for one branch's failure.
        mended = trunk[1:] and not passed >> trunk[0] & (1 << trunk[-1] - trunk[0]) - 1
        return kept[-1:] if mended and kept[:-1] == trunk else kept

    def _status(
        self, indices: list[int], passed: int, failures: dict[int, HistoryFailure]
    ) -> tuple[str, str | None]:
        def passes_between(start: int, end: int) -> int:
            return (passed >> start & (1 << end - start) - 1).bit_count()

        def on_both_sides(index: int) -> bool:
            same_commit = self._by_commit.get(self._runs[index].commit, 0)
            return failures[index].recovered or bool(same_commit & passed)

        both = any(map(on_both_sides, indices))
        first = {self._occasion(index): index for index in reversed(indices)}
        if not both:
            indices = sorted({self._occasion(index): index for index in indices}.values())
            indices = self._independent(indices, passed)
        streak = len(indices) - 1
        while streak and not passes_between(indices[streak - 1], indices[streak]):
            streak -= 1
        length, passes_since = len(indices) - streak, (passed >> indices[-1]).bit_count()
        if not passes_since and length > 1 and not any(map(on_both_sides, indices[streak:])):
            earlier_rate = streak / (streak + passed.bit_count() or 1)
            if earlier_rate**length < _SURPRISING:
                return "broken", self._runs[indices[streak]].commit
        if both or streak:
            rate = len(indices) / (len(indices) + passes_between(0, indices[-1]))
            cured = passes_since >= 10 and (1 - rate) ** passes_since < _SURPRISING
            return "fixed" if cured else "flaky", None
        if passes_since:
            return "fixed" if length > 1 else "once", None
        return "new", self._runs[first[self._occasion(indices[0])]].commit


def _recent(ran: int, failures: dict[int, HistoryFailure]) -> str:
    marks: list[str] = []
    while ran and len(marks) < RECENT_RUNS:
        index = ran.bit_length() - 1
        ran ^= 1 << index
        marks.append("." if index not in failures else "f" if failures[index].recovered else "F")
    return "".join(reversed(marks))
