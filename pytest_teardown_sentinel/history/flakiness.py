"""Ranks tests and teardown faults by how often they fail.

The store has a row for each failure, but none for a pass: a run only names the set of tests that
it had. So the runs are numbered in order, and a test's passes are worked out as a `RunSet`: the
runs that had it, in the suites where it has ever failed, less those that it failed in.

Say that a test has these runs, and that run 2 left it out:

    position    0 1 2 3 4 5
    outcome     . F   . F .

It ran in {0, 1, 3, 4, 5} and failed in {1, 4}, so it passed in {0, 3, 5}. Its record says 2
failures in 5 runs, with 1 clean run since. `flaky_status` calls it flaky, because a pass lies
between the failures. The records are sorted by the lower end of their rate's interval, here 12%,
so that 40 failures in 100 runs come before 1 in 2.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ..model import stats
from ..model.history import HistoryFailure, HistoryRun
from ..model.structs import fields_of
from ..model.times import format_time
from ..quarantine.matching import generalised
from .flaky_status import FailuresByRun, FlakyStatus, RunIndex, status_of
from .run_set import RunSet, runs_of_each
from .store import id_of

_MOST_RECENT_RUNS = 30
_MOST_SIGNATURES = 10
_SUREST_BASIS_FIRST = ("bisected", "observed", "suspected")


@dataclass(kw_only=True)
class FailureRecord:
    """How often one test or teardown has failed. Its fields are the keys of the JSON output."""

    runs: int
    failures: int
    rate: float
    rate_low: float
    rate_high: float
    status: FlakyStatus
    since_commit: str | None
    first_seen: str
    last_seen: str
    jobs: list[str]
    """The suites in which it has failed. Only their runs are counted."""
    recent: str
    """Its latest runs, oldest first: "." passed, "F" failed, "f" failed and then passed."""
    clean_runs: int
    """How many runs it has passed since it last failed."""
    clean_runs_needed: int
    """How many clean runs in a row it takes to count as fixed."""
    signatures: list[str]
    """Its distinct failures, as quarantine entries would have them."""
    key: str
    """See `HistoryFailure.key`."""
    path: str
    """Where its suite's rootdir is within the repository."""


@dataclass(kw_only=True)
class FlakyTest(FailureRecord):
    """The record of a test, with the message of its latest failure."""

    nodeid: str
    message: str


@dataclass(kw_only=True)
class FlakyTeardown(FailureRecord):
    """The record of a finding, such as a crash at exit."""

    signature: str
    """The finding's digest."""
    kind: str
    summary: str
    culprit: str | None


@dataclass
class Flakiness:
    """The record of everything that has ever failed, the worst first."""

    tests: list[FlakyTest] = field(default_factory=list)
    teardown: list[FlakyTeardown] = field(default_factory=list)


def rank(runs: Sequence[HistoryRun], test_sets: Iterable[tuple[str, Sequence[int]]]) -> Flakiness:
    """Return a record for each test and teardown that failed in these runs.

    `runs` must be in the order of `timeline.in_order`. `test_sets` is from `Store.test_sets`.
    """
    index = RunIndex([run for run in runs if run.source != "job"])
    failures_by_subject: dict[tuple[str, str, str], FailuresByRun] = {}
    for position, run in enumerate(index.runs):
        for failure in run.failures:
            subject = (failure.kind, failure.key, run.path)
            failures_by_subject.setdefault(subject, {})[position] = failure

    failed_tests = {id_of(key) for kind, key, _ in failures_by_subject if kind == "test"}
    runs_and_tests = ((index.of_test_set[name], tests) for name, tests in test_sets)
    runs_by_test = runs_of_each(failed_tests, runs_and_tests)

    result = Flakiness()
    for (kind, key, _), failures in failures_by_subject.items():
        if kind == "test":
            result.tests.append(_test_record(index, failures, runs_by_test[id_of(key)]))
        else:
            result.teardown.append(_teardown_record(index, failures))
    result.tests.sort(key=_worst_first)
    result.teardown.sort(key=_worst_first)
    return result


def by_key(result: Flakiness) -> dict[str, FailureRecord]:
    """Return the records of one suite by their keys. In several suites, a key may repeat."""
    records: list[FailureRecord] = [*result.tests, *result.teardown]
    return {record.key: record for record in records}


def _worst_first(record: FailureRecord) -> tuple[bool, float, int]:
    return record.status == "fixed", -record.rate_low, -record.failures


def _test_record(index: RunIndex, failures: FailuresByRun, ran: RunSet) -> FlakyTest:
    last = failures[max(failures)]
    # A JUnit file names a test without its file, which no command takes, so prefer a real id.
    real_ids = (failure.name for failure in failures.values() if ".py" in failure.name)
    record = _record(index, failures, ran)
    return FlakyTest(**fields_of(record), nodeid=next(real_ids, last.name), message=last.message)


def _teardown_record(index: RunIndex, failures: FailuresByRun) -> FlakyTeardown:
    last = failures[max(failures)]
    record = _record(index, failures, index.with_teardown)
    return FlakyTeardown(
        **fields_of(record),
        signature=last.key,
        kind=last.message,
        summary=last.name,
        culprit=_surest_culprit(list(failures.values())),
    )


def _record(index: RunIndex, failures: FailuresByRun, could_fail: RunSet) -> FailureRecord:
    """Count the failures and passes of a test or teardown, which could fail in those runs."""
    failed = RunSet.of(failures)
    jobs = sorted({index.runs[position].job for position in failures})
    ran = failed
    for job in jobs:
        ran |= could_fail & index.of_job[job]

    last = max(failures)
    runs = ran.count()
    clean_runs = ran.after(last).count()
    rate_low, rate_high = stats.interval(len(failures), runs)
    status, since_commit = status_of(index, failures, ran.without(failed))
    times = [index.runs[position].time for position in failures]
    signatures = [failure.signature for failure in failures.values() if failure.signature]
    return FailureRecord(
        runs=runs,
        failures=len(failures),
        rate=round(len(failures) / runs, 4),
        rate_low=rate_low,
        rate_high=rate_high,
        status=status,
        since_commit=since_commit,
        first_seen=format_time(min(times)),
        last_seen=format_time(max(times)),
        jobs=jobs,
        recent=_recent_marks(ran, failures),
        clean_runs=clean_runs,
        clean_runs_needed=stats.clean_runs_needed(len(failures), runs - clean_runs),
        signatures=generalised(signatures)[:_MOST_SIGNATURES],
        key=failures[last].key,
        path=index.runs[last].path,
    )


def _recent_marks(ran: RunSet, failures: FailuresByRun) -> str:
    """Return the text for `FailureRecord.recent`."""
    marks = ""
    for position in ran.latest(_MOST_RECENT_RUNS):
        if position not in failures:
            marks += "."
        elif failures[position].recovered:
            marks += "f"
        else:
            marks += "F"
    return marks


def _surest_culprit(failures: Sequence[HistoryFailure]) -> str | None:
    """Return the culprit with the best evidence, and its basis. The latest wins a tie."""
    for basis in _SUREST_BASIS_FIRST:
        for failure in reversed(failures):
            if failure.culprit and failure.basis == basis:
                return f"{failure.culprit} ({basis})"
    return None
