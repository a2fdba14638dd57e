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

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..model import stats
from ..model.history import HistoryFailure, HistoryRun
from ..model.structs import fields_of
from ..quarantine.matching import generalised
from .evidence import FailuresByRun
from .flaky_status import FlakyStatus, Standings
from .identity import is_collection_error
from .locating import IdFinder, names_a_file
from .run_index import RunIndex
from .run_set import RunSet, runs_of_each
from .test_sets import StoredSet, id_of
from .timeline import Onset, trunk_of

_MOST_RECENT_RUNS = 30
_MOST_SIGNATURES = 10
_SUREST_BASIS_FIRST = ("bisected", "observed", "suspected")

#: The values for the fields of a `FailureRecord`.
_Fields = dict[str, Any]


@dataclass(kw_only=True)
class FailureRecord(Onset):
    """How often one test or teardown has failed. Its fields are the keys of the JSON output.

    It has an onset only if it is broken or new.
    """

    runs: int
    failures: int
    rate: float
    rate_low: float
    rate_high: float
    status: FlakyStatus
    branch: str | None
    """The branch that the status is about. None if it is flaky, or the runs name none."""
    edited: bool
    """It has failed only in runs with uncommitted edits."""
    gone: bool
    """It no longer runs: the test was deleted or skipped, or its job or branch has ended."""
    first_seen: str
    last_seen: str
    jobs: list[str]
    """The suites in which it has failed. Only their runs are counted."""
    recent: str
    """Its latest runs on `branch`, oldest first: "." passed, "F" failed, "f" failed and passed."""
    clean_runs: int
    """How many of the trunk's runs it has passed since it last failed, in its worst suite."""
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
    """The record of a test, with the message of the latest failure that counts."""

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


class FailureTrail(NamedTuple):
    """The failures behind a record, by the positions of their runs in `Flakiness.index`."""

    failures: FailuresByRun
    decisive: list[int]
    """Those that its status rests on. The others were older bugs, or one branch's own."""


@dataclass
class Flakiness:
    """The record of everything that has ever failed, the worst first."""

    index: RunIndex
    tests: list[FlakyTest] = field(default_factory=list)
    teardown: list[FlakyTeardown] = field(default_factory=list)
    trails: dict[tuple[str, str], FailureTrail] = field(default_factory=dict)
    """By each record's key and path."""

    @property
    def records(self) -> list[FlakyTest | FlakyTeardown]:
        """Those of the teardowns, and then those of the tests."""
        return [*self.teardown, *self.tests]


def rank(
    runs: Sequence[HistoryRun], test_sets: Mapping[str, StoredSet], branch: str | None = None
) -> Flakiness:
    """Return a record for each test and teardown that failed in these runs.

    `runs` must be in the order of `timeline.in_order`. `test_sets` is from `Store.test_sets`.
    The runs of `branch`, by default the trunk, decide what is broken or fixed.
    """
    index = RunIndex(runs, branch or trunk_of(runs))
    id_finder = IdFinder()
    failures_by_subject: dict[tuple[str, str, str], FailuresByRun] = {}
    for position, run in enumerate(index.runs):
        for failure in run.failures:
            path = run.path
            if failure.kind == "test" and not run.environment:
                path = id_finder.locate(failure.name, path).path
            subject = (failure.kind, failure.key, path)
            failures_by_subject.setdefault(subject, {})[position] = failure

    ids = {key: id_of(key) for kind, key, _ in failures_by_subject if kind == "test"}
    runs_by_test = runs_of_each(set(ids.values()), _runs_and_tests(index, test_sets))
    result = Flakiness(index)
    standings = Standings(index)
    for (kind, key, path), failures in failures_by_subject.items():
        if kind != "test":
            could_fail = index.with_teardown
        elif is_collection_error(next(iter(failures.values()))):
            could_fail = _runs_of_other_code(index, failures)
        else:
            could_fail = runs_by_test[ids[key]]
        record, decisive = _record(index, standings, failures, could_fail, path)
        result.trails[key, path] = FailureTrail(failures, decisive)
        if kind == "test":
            result.tests.append(_test_record(record, failures, decisive, id_finder))
        else:
            result.teardown.append(_teardown_record(record, failures))
    result.tests.sort(key=_worst_first)
    result.teardown.sort(key=_worst_first)
    return result


def address_of(record: FlakyTest | FlakyTeardown) -> str:
    """Return the text that names one record, for `history show` and in the page's address."""
    name = record.nodeid if isinstance(record, FlakyTest) else record.signature
    return f"{record.path}/{name}" if record.path else name


def by_key(result: Flakiness) -> dict[str, FailureRecord]:
    """Return the records of one suite by their keys. In several suites, a key may repeat."""
    return {record.key: record for record in result.records}


def _runs_and_tests(
    index: RunIndex, test_sets: Mapping[str, StoredSet]
) -> list[tuple[RunSet, StoredSet]]:
    """Pair each test set with its runs. Sets that share a base are adjacent, which is quicker."""
    names = dict.fromkeys(run.test_set for run in index.runs if run.test_set)
    pairs = [(index.of_test_set[name], test_sets[name]) for name in names if name in test_sets]
    return sorted(pairs, key=lambda pair: hash(pair[1].base))


def _runs_of_other_code(index: RunIndex, failures: FailuresByRun) -> RunSet:
    """Return the runs that ran some tests, on other code than these failures.

    No run lists the files that it has collected. One of the same commit may be another shard.
    """
    runs = index.with_tests
    for position in failures:
        runs = runs.without(index.of_same_code(position))
    return runs


def _worst_first(record: FailureRecord) -> tuple[bool, bool, float, int]:
    return record.gone, record.status == "fixed", -record.rate_low, -record.failures


def _test_record(
    record: _Fields, failures: FailuresByRun, decisive: list[int], id_finder: IdFinder
) -> FlakyTest:
    last = failures[decisive[-1]]
    real_ids = (failure.name for failure in failures.values() if names_a_file(failure.name))
    nodeid = next(real_ids, None) or id_finder.locate(last.name, record["path"]).nodeid
    return FlakyTest(**record, nodeid=nodeid, message=last.message)


def _teardown_record(record: _Fields, failures: FailuresByRun) -> FlakyTeardown:
    last = failures[max(failures)]
    return FlakyTeardown(
        **record,
        signature=last.key,
        kind=last.message,
        summary=last.name,
        culprit=_surest_culprit(list(failures.values())),
    )


def _record(
    index: RunIndex, standings: Standings, failures: FailuresByRun, could_fail: RunSet, path: str
) -> tuple[_Fields, list[int]]:
    """Count the failures and passes of a test or teardown, among the runs in `could_fail`.

    Return the fields of its record, and the value for `FailureTrail.decisive`.
    """
    failed = RunSet.of(failures)
    jobs = sorted({index.runs[position].job for position in failures})
    ran = failed
    for job in jobs:
        ran |= could_fail & index.of_job[job]
    standing = standings.of(failures, ran.without(failed))

    branch = None
    shown = ran
    if standing.status != "flaky" and standing.failed[0] in index.on_trunk:
        branch = index.trunk
        shown = ran & index.on_trunk
    elif standing.status in ("new", "once"):
        branch = index.runs[standing.failed[-1]].branch
        shown = ran & index.of_branch[branch]

    runs = ran.count()
    rate_low, rate_high = stats.interval(len(failures), runs)
    times = [index.times[position] for position in failures]
    signatures = [failure.signature for failure in failures.values() if failure.signature]
    record = dict(
        fields_of(standing.onset),
        runs=runs,
        failures=len(failures),
        rate=round(len(failures) / runs, 4),
        rate_low=rate_low,
        rate_high=rate_high,
        status=standing.status,
        branch=branch,
        edited=all(index.runs[position].edits for position in failures),
        gone=standing.is_gone,
        first_seen=min(times),
        last_seen=max(times),
        jobs=jobs,
        recent=_recent_marks(shown, failures),
        clean_runs=standing.clean_runs,
        clean_runs_needed=standing.clean_runs_needed,
        signatures=generalised(signatures)[:_MOST_SIGNATURES],
        key=failures[max(failures)].key,
        path=path,
    )
    return record, standing.failed


def _recent_marks(ran: RunSet, failures: FailuresByRun) -> str:
    """Return the text for `FailureRecord.recent`."""
    newest_first = ["."] * min(ran.count(), _MOST_RECENT_RUNS)
    for position, failure in failures.items():
        age = ran.count_after(position)
        if age < len(newest_first) and position in ran:
            newest_first[age] = "f" if failure.recovered else "F"
    return "".join(reversed(newest_first))


def _surest_culprit(failures: Sequence[HistoryFailure]) -> str | None:
    """Return the culprit with the best evidence, and its basis. The latest wins a tie."""
    for basis in _SUREST_BASIS_FIRST:
        for failure in reversed(failures):
            if failure.culprit and failure.basis == basis:
                return f"{failure.culprit} ({basis})"
    return None
