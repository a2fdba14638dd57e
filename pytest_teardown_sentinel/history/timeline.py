"""Puts runs in the order of their commits, and gives each job one outcome per commit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..model.errors import InputError
from ..model.history import HistoryRun
from .identity import is_forks_branch

_USUAL_TRUNKS = ("main", "master", "trunk", "develop")


class CommitOutcome(NamedTuple):
    """How one job fared on one commit, over its shards and reruns."""

    failed: bool | None
    """None if it has no outcome: it is pending, skipped or cancelled."""
    flaked: bool
    """It failed and then passed."""
    failed_runs: list[HistoryRun]
    """One for each shard that failed and was not cleared by a rerun."""


#: One job's outcomes, by commit.
JobRow = dict[str, CommitOutcome]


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
    """Return the main branch: one with a usual name, else the busiest that is not a fork's."""
    run_counts: Counter[str] = Counter()
    for run in runs:
        if run.branch and not is_forks_branch(run.branch):
            run_counts[run.branch] += 1
    for name in _USUAL_TRUNKS:
        if name in run_counts:
            return name
    return max(run_counts, key=lambda name: run_counts[name], default=None)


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
        raise InputError(f"commit {prefix} is ambiguous")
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
        return CommitOutcome(failed=True, flaked=False, failed_runs=failed_runs)
    if any(run.conclusion != "success" for run in shards.values()):
        return CommitOutcome(failed=None, flaked=False, failed_runs=[])
    flaked = any(run.conclusion == "failure" or run.failures for run in runs)
    return CommitOutcome(failed=False, flaked=flaked, failed_runs=[])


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
