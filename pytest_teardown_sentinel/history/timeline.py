"""Puts runs in the order of their commits, and gives each job one outcome per commit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..model.errors import InputError
from ..model.history import HistoryRun

_TRUNKS = ("main", "master", "trunk", "develop")


class Cell(NamedTuple):
    """One job on one commit, over its shards and reruns."""

    failed: bool | None
    """None if it has no outcome: it is pending, skipped or cancelled."""
    flaked: bool
    """It failed and then passed."""
    failures: list[HistoryRun]


def in_order(runs: Iterable[HistoryRun]) -> list[HistoryRun]:
    """A commit's place is that of its first run, so a late rerun does not move it."""
    by_time = sorted(runs, key=lambda run: (run.time, run.attempt, run.key))
    place: dict[str, int] = {}
    for run in by_time:
        place.setdefault(run.commit or run.key, len(place))
    return sorted(by_time, key=lambda run: place[run.commit or run.key])


def trunk_of(runs: Iterable[HistoryRun]) -> str | None:
    branches = Counter(run.branch for run in runs if run.branch and ":" not in run.branch)
    usual = (name for name in _TRUNKS if name in branches)
    return next(usual, None) or max(branches, key=branches.__getitem__, default=None)


def commits_of(runs: Iterable[HistoryRun]) -> list[str]:
    return list(dict.fromkeys(run.commit for run in runs if run.commit))


def resolve(prefix: str, commits: Sequence[str]) -> str:
    if prefix in commits:
        return prefix
    matches = [commit for commit in commits if prefix and commit.startswith(prefix.lower())]
    if len(matches) != 1:
        problem = "is ambiguous" if matches else "has no runs in this history or branch"
        raise InputError(f"commit {prefix} {problem}")
    return matches[0]


def grid(runs: Iterable[HistoryRun]) -> dict[str, dict[str, Cell]]:
    """By job, then by commit. `runs` must be in order."""
    grouped: dict[str, dict[str, list[HistoryRun]]] = {}
    for run in runs:
        if run.commit:
            grouped.setdefault(run.job, {}).setdefault(run.commit, []).append(run)
    return {
        job: {c: cell_of(some) for c, some in row.items()} for job, row in sorted(grouped.items())
    }


def cell_of(runs: Sequence[HistoryRun]) -> Cell:
    shards: dict[tuple[str, str], HistoryRun] = {}
    for run in sorted(runs, key=lambda run: run.attempt):
        known = shards.setdefault((run.name, run.source), run)
        if run.conclusion in ("success", "failure"):
            # Several files may be ingested under one name. A pass of other tests is no rerun.
            side_by_side = run.pipeline is not None and run.pipeline == known.pipeline
            rerun = run.attempt > known.attempt or (
                run.test_set == known.test_set and not side_by_side
            )
            if rerun or known.conclusion != "failure":
                shards[run.name, run.source] = run
    failures = [run for run in shards.values() if run.conclusion == "failure"]
    conclusions = {run.conclusion for run in shards.values()}
    if not failures and conclusions != {"success"}:
        return Cell(None, False, [])
    flaked = not failures and any(run.conclusion == "failure" or run.failures for run in runs)
    return Cell(bool(failures), flaked, failures)
