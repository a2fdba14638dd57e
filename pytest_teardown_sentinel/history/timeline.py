"""Puts runs in the order of their commits, and gives each job one outcome per commit."""

from __future__ import annotations

import itertools
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..model.errors import InputError
from ..model.history import HistoryRun
from .identity import is_forks_branch

_USUAL_TRUNKS = ("main", "master", "trunk", "develop")
#: A job is gone after missing this many commits,
GONE_AFTER_COMMITS = 5
#: or this many of its usual gaps if that is more, since a nightly job misses most commits.
_GONE_AFTER_GAPS = 3


@dataclass(kw_only=True)
class Onset:
    """When something began to fail. Its fields are keys of the JSON output."""

    since_commit: str | None = None
    """The commit that broke it, if the history leaves no other that could have."""
    first_failed_commit: str | None = None
    last_passed_commit: str | None = None
    """Before that. It is the same commit if something outside the code has changed."""

    @staticmethod
    def between(last_passed: str | None, first_failed: str | None, *, is_next: bool) -> Onset:
        """Return an onset. `is_next` says that the commit before `first_failed` was not failing."""
        is_guilty = is_next and last_passed != first_failed
        return Onset(
            since_commit=first_failed if is_guilty else None,
            first_failed_commit=first_failed,
            last_passed_commit=last_passed,
        )


class CommitOutcome(NamedTuple):
    """How one job fared on one commit, over its shards and reruns."""

    failed: bool | None
    """None if it has no outcome: it is pending, skipped or cancelled."""
    flaked: bool
    """It failed and then passed."""
    failed_runs: list[HistoryRun]
    """One for each shard that failed and was not cleared by a rerun."""
    runs: Sequence[HistoryRun]


#: One job's outcomes, by commit.
JobRow = dict[str, CommitOutcome]
#: Says whether the test with this key passed or failed in this run.
RanTest = Callable[[HistoryRun, str], bool]


def in_order(runs: Iterable[HistoryRun]) -> list[HistoryRun]:
    """Sort runs by commit, and then by time.

    A commit's place is that of its first run, so a late rerun does not move it.
    """
    by_time = sorted(runs, key=lambda run: (run.time, run.attempt, run.key))
    places: dict[str, int] = {}
    for run in by_time:
        places.setdefault(run.commit or run.key, len(places))
    return sorted(by_time, key=lambda run: places[run.commit or run.key])


def trunk_of(runs: Iterable[HistoryRun]) -> str | None:
    """Return the main branch.

    It is one with a usual name, else the one that most pull requests are for, else the busiest
    that is not a fork's.
    """
    run_counts: Counter[str] = Counter()
    base_counts: Counter[str] = Counter()
    for run in runs:
        if run.base:
            base_counts[run.base] += 1
        if run.branch and not is_forks_branch(run.branch):
            run_counts[run.branch] += 1
    for name in _USUAL_TRUNKS:
        if name in run_counts:
            return name
    counts = base_counts or run_counts
    return max(counts, key=lambda name: counts[name], default=None)


def on_branch(
    runs: Sequence[HistoryRun], branch: str | None
) -> tuple[str | None, list[HistoryRun]]:
    """Return a branch and the runs of its commits, in order.

    The default is the trunk, with the runs that name no branch.
    """
    committed = [run for run in runs if not run.edits]
    if branch:
        return branch, in_order(run for run in committed if run.branch == branch)
    trunk = trunk_of(runs)
    return trunk, in_order(run for run in committed if run.branch in (trunk, None))


def has_stopped(seen: Sequence[int], total: int, *, fewest: int = GONE_AFTER_COMMITS) -> bool:
    """Return True if something has missed more of the last commits than is usual for it.

    Of `total` commits, it was `seen` at these places. To miss fewer than `fewest` is never unusual.
    """
    gaps = [later - earlier for earlier, later in itertools.pairwise(seen)]
    usual_gap = statistics.median(gaps) if gaps else 1
    missed = total - 1 - seen[-1]
    if usual_gap <= 1:
        return missed >= fewest
    return missed >= max(fewest, _GONE_AFTER_GAPS * usual_gap)


def commits_of(runs: Iterable[HistoryRun]) -> list[str]:
    """Return the distinct commits of these runs, in their order."""
    return list(dict.fromkeys(run.commit for run in runs if run.commit))


def short_commit(commit: str) -> str:
    """Return as much of a commit's hash as we show in a sentence."""
    return commit[:10]


def resolve(prefix: str, commits: Sequence[str]) -> str:
    """Return the one commit that begins with what the user gave, or raise `InputError`."""
    if prefix in commits:
        return prefix
    matches = [commit for commit in commits if commit.startswith(prefix.lower())]
    if not prefix or not matches:
        raise InputError(f"commit {prefix} has no runs in this history or branch")
    if len(matches) > 1:
        raise InputError(f"commit {prefix} is ambiguous; give more of its hash")
    return matches[0]


def grid(runs: Iterable[HistoryRun]) -> dict[str, JobRow]:
    """Return each job's row of outcomes, sorted by the job's name. `runs` must be in order."""
    grouped: dict[str, dict[str, list[HistoryRun]]] = {}
    for run in runs:
        if run.commit:
            grouped.setdefault(run.job, {}).setdefault(run.commit, []).append(run)
    rows = {}
    for job, runs_by_commit in sorted(grouped.items()):
        rows[job] = {commit: _outcome_of(its_runs) for commit, its_runs in runs_by_commit.items()}
    return rows


def _outcome_of(runs: Sequence[HistoryRun]) -> CommitOutcome:
    """Sum up the runs of one job on one commit. It passed only if each shard did in the end."""
    shards: dict[tuple[str, str], HistoryRun] = {}
    for run in sorted(runs, key=lambda run: run.attempt):
        shard = (run.name, run.source)
        if shard not in shards or _supersedes(run, shards[shard]):
            shards[shard] = run

    failed_runs = [run for run in shards.values() if run.conclusion == "failure"]
    if failed_runs:
        return CommitOutcome(failed=True, flaked=False, failed_runs=failed_runs, runs=runs)
    if any(run.conclusion != "success" for run in shards.values()):
        return CommitOutcome(failed=None, flaked=False, failed_runs=[], runs=runs)
    flaked = any(run.conclusion == "failure" or run.failures for run in runs)
    return CommitOutcome(failed=False, flaked=flaked, failed_runs=[], runs=runs)


def _supersedes(run: HistoryRun, earlier: HistoryRun) -> bool:
    """Return True if a run decides its shard in place of an earlier one on the same commit."""
    if run.conclusion not in ("success", "failure"):
        return False
    if earlier.conclusion != "failure" or run.attempt > earlier.attempt:
        return True
    # Only a rerun clears a failure. But several files may be ingested under one name, and neither
    # a pass of other tests nor another leg of the same matrix is a rerun.
    ran_side_by_side = run.pipeline is not None and run.pipeline == earlier.pipeline
    return run.test_set == earlier.test_set and not ran_side_by_side
