"""Which jobs keep failing, and what has changed since a commit."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..model.history import HistoryRun
from . import timeline
from .identity import job_key
from .timeline import Cell

#: Recovering twice within this many outcomes is flapping. As many passes in a row end it.
_CALM = 12
#: A flapping job is failing once its own rate would give such a streak this rarely.
_SURPRISING = 0.002
#: A job is gone after missing this many commits, or three of its usual gaps if that is more.
_GONE_AFTER = 5


@dataclass
class Failing:
    job: str
    since_commit: str
    commits: int
    signature: str | None
    url: str | None
    moved: bool = False
    """Its crash keeps its place in the run and changes its stack, as a memory fault does."""


@dataclass
class Flapping:
    job: str
    failures: int
    commits: int
    new: bool = True


@dataclass
class Group:
    """Jobs that broke on the same commit in the same way."""

    since_commit: str
    signature: str
    jobs: list[str]


@dataclass
class Alerts:
    branch: str | None
    commits: int
    since: str | None = None
    failing: list[Failing] = field(default_factory=list)
    flapping: list[Flapping] = field(default_factory=list)
    groups: list[Group] = field(default_factory=list)
    started: list[str] = field(default_factory=list)
    stopped: list[str] = field(default_factory=list)
    gone: list[str] = field(default_factory=list)


class State(NamedTuple):
    name: str
    """ok, failing, flapping, gone (while failing) or unknown"""
    streak: int = 0


def state_of(outcomes: Sequence[tuple[bool, bool]]) -> State:
    """From (failed, flaked) for each commit that has an outcome, oldest first."""
    flapping, streak, clean, bad = False, 0, 0, 0
    last_recovery = -_CALM - 1
    for index, (failed, flaked) in enumerate(outcomes):
        if not failed and (streak or flaked):
            flapping |= index - last_recovery <= _CALM
            last_recovery = index
        streak = streak + 1 if failed else 0
        clean = 0 if failed or flaked else clean + 1
        bad += failed or flaked
        flapping &= clean < _CALM
    if flapping:
        rate = (bad - streak + 1) / (len(outcomes) - streak + 2)
        return State("failing" if rate**streak < _SURPRISING else "flapping", streak)
    return State("failing" if streak >= 2 else "ok" if outcomes else "unknown", streak)


def _job_state(row: dict[str, Cell], commits: Sequence[str]) -> State:
    present = [index for index, commit in enumerate(commits) if commit in row]
    cells = (row[commits[index]] for index in present)
    state = state_of([(cell.failed, cell.flaked) for cell in cells if cell.failed is not None])
    if state.name in ("failing", "flapping"):
        usual = statistics.median([b - a for a, b in itertools.pairwise(present)] or [1])
        if len(commits) - 1 - present[-1] >= max(_GONE_AFTER, 3 * usual):
            outcomes = [row[commits[index]].failed for index in present]
            failed_last = [failed for failed in outcomes if failed is not None][-1]
            return State("gone" if failed_last else "unknown")
    return state


def on_branch(
    runs: Sequence[HistoryRun], branch: str | None
) -> tuple[str | None, list[HistoryRun]]:
    """By default the trunk, with the runs that name no branch."""
    chosen = branch or timeline.trunk_of(runs)
    wanted = (chosen,) if branch else (chosen, None)
    return chosen, timeline.in_order(run for run in runs if run.branch in wanted)


def find_alerts(
    runs: Sequence[HistoryRun], branch: str | None, window: int, since: str | None
) -> Alerts:
    branch, runs = on_branch(runs, branch)
    commits = timeline.commits_of(runs)
    since = timeline.resolve(since, commits) if since else None
    now = commits[-window:]
    then = commits[: commits.index(since) + 1][-window:] if since else []
    wanted = {*now, *then}
    alerts = Alerts(branch, len(now), since)
    families: dict[str, str | None] = {}
    recent = set(now[-_GONE_AFTER:])
    # A job that fails before pytest starts leaves no report, but its record shows that it runs.
    running = {job_key(run.job) for run in runs if run.source == "job" and run.commit in recent}
    reported = {run.job for run in runs if run.source != "job" and job_key(run.job) in running}
    for job, row in timeline.grid(run for run in runs if run.commit in wanted).items():
        state, before = _job_state(row, now), _job_state(row, then)
        outcomes = [commit for commit in now if commit in row and row[commit].failed is not None]
        if state.name == "failing":
            streak = outcomes[-state.streak :]
            latest = row[streak[-1]].failures[0]
            alerts.failing.append(
                Failing(job, streak[0], len(streak), _signature(latest), latest.url)
            )
            crashes = [f for c in streak for r in row[c].failures for f in r.failures if f.family]
            if len({f.family for f in crashes}) == 1:
                families[job] = crashes[0].family
                alerts.failing[-1].moved = len({f.key for f in crashes}) > 1
            if since and before.name != "failing":
                alerts.started.append(job)
        elif state.name == "flapping":
            failures = sum(bool(row[commit].failed or row[commit].flaked) for commit in outcomes)
            alerts.flapping.append(
                Flapping(job, failures, len(outcomes), before.name != "flapping")
            )
        elif state.name == "gone" or (before.name == "failing" and not any(c in row for c in now)):
            if before.name != "gone" and job not in reported:
                alerts.gone.append(job)
        elif before.name == "failing" and outcomes and not row[outcomes[-1]].failed:
            alerts.stopped.append(job)
    alerts.groups = _groups(alerts.failing, families)
    return alerts


def _signature(run: HistoryRun) -> str | None:
    return min((one.name for one in run.failures if not one.recovered), default=None)


def _groups(failing: Sequence[Failing], families: dict[str, str | None]) -> list[Group]:
    groups: dict[tuple[str, str], Group] = {}
    for one in failing:
        if one.signature:
            key = one.since_commit, families.get(one.job) or one.signature
            groups.setdefault(key, Group(one.since_commit, one.signature, [])).jobs.append(one.job)
    return [group for group in groups.values() if len(group.jobs) > 1]
