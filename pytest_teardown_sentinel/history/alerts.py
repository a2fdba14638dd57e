"""Finds the CI jobs that keep failing, and what has changed since a commit.

The simple rule is to alert when a job fails on two commits in a row. A job that fails at random
would then start and stop failing all the time, so such a job is called *flapping*, once, and
stays so until it has calmed down. With F for a failed commit and a dot for a passed one:

    . . . . . F F       failing: two in a row
    . F . F . F F       flapping: it has recovered twice, so two more failures are no news
    . F . F . FFFFFFFF  failing again: its own rate does not explain so long a streak

What has changed since a commit is found by working out each job's state twice, for the latest
window of commits and for the window that ended at that commit.
"""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..model import stats
from ..model.history import HistoryFailure, HistoryRun
from . import timeline
from .identity import job_key
from .timeline import JobRow

#: A job that is not flapping is failing from this many failed commits in a row.
_FAILING_STREAK = 2
#: Recovering twice within this many outcomes is flapping. As many passes in a row end it.
_CALM_OUTCOMES = 12
#: A job is gone after missing this many commits,
_GONE_AFTER_COMMITS = 5
#: or this many of its usual gaps if that is more, since a nightly job misses most commits.
_GONE_AFTER_GAPS = 3


@dataclass
class FailingJob:
    """A job that has failed on each of its last commits."""

    job: str
    since_commit: str
    commits: int
    signature: str | None
    """The name of what failed in its latest run."""
    url: str | None
    moved: bool = False
    """Its crash keeps its place in the run and changes its stack, as a memory fault does."""


@dataclass
class FlappingJob:
    """A job that fails and recovers by turns."""

    job: str
    failures: int
    commits: int
    new: bool = True
    """It was not flapping yet at the commit that we compare with."""


@dataclass
class SharedBreakage:
    """Jobs that broke on the same commit in the same way."""

    since_commit: str
    signature: str
    jobs: list[str]


@dataclass
class Alerts:
    """The jobs that need attention on a branch. docs/history.md says what each list means."""

    branch: str | None
    commits: int
    since: str | None = None
    failing: list[FailingJob] = field(default_factory=list)
    flapping: list[FlappingJob] = field(default_factory=list)
    groups: list[SharedBreakage] = field(default_factory=list)
    started: list[str] = field(default_factory=list)
    stopped: list[str] = field(default_factory=list)
    gone: list[str] = field(default_factory=list)


class JobState(NamedTuple):
    """How a job stands at the end of a window of commits."""

    name: Literal["ok", "failing", "flapping", "gone", "unknown"]
    """A job is "gone" only if it was failing when it was last seen."""
    streak: int = 0
    """How many of its last commits failed."""


def on_branch(
    runs: Sequence[HistoryRun], branch: str | None
) -> tuple[str | None, list[HistoryRun]]:
    """Return a branch and its runs, in order. By default: the trunk, with runs that name none."""
    if branch:
        return branch, timeline.in_order(run for run in runs if run.branch == branch)
    trunk = timeline.trunk_of(runs)
    return trunk, timeline.in_order(run for run in runs if run.branch in (trunk, None))


def find_alerts(
    runs: Sequence[HistoryRun], branch: str | None, window: int, since: str | None
) -> Alerts:
    """Return the alerts for a branch's last `window` commits, and the changes after `since`."""
    branch, runs = on_branch(runs, branch)
    commits = timeline.commits_of(runs)
    now = commits[-window:]
    then = []
    alerts = Alerts(branch, len(now))
    if since:
        alerts.since = timeline.resolve(since, commits)
        until_since = commits[: commits.index(alerts.since) + 1]
        then = until_since[-window:]

    wanted = {*now, *then}
    still_running = _running_without_reports(runs, now)
    crash_families: dict[str, str] = {}
    for job, row in timeline.grid(run for run in runs if run.commit in wanted).items():
        state = _job_state(row, now)
        before = _job_state(row, then)
        decided = _decided_commits(row, now)
        was_failing = before.name == "failing"
        has_run = any(commit in row for commit in now)
        if state.name == "failing":
            streak = decided[-state.streak :]
            failing = _failing_job(job, row, streak)
            crashes = _crashes(row, streak)
            if family := _only_family(crashes):
                crash_families[job] = family
                failing.moved = len({crash.key for crash in crashes}) > 1
            alerts.failing.append(failing)
            if since and not was_failing:
                alerts.started.append(job)
        elif state.name == "flapping":
            bad = [commit for commit in decided if row[commit].failed or row[commit].flaked]
            is_new = before.name != "flapping"
            alerts.flapping.append(FlappingJob(job, len(bad), len(decided), new=is_new))
        elif state.name == "gone" or (was_failing and not has_run):
            if before.name != "gone" and job not in still_running:
                alerts.gone.append(job)
        elif was_failing and decided and not row[decided[-1]].failed:
            alerts.stopped.append(job)
    alerts.groups = _shared_breakages(alerts.failing, crash_families)
    return alerts


def state_of(outcomes: Sequence[tuple[bool, bool]]) -> JobState:
    """Return a job's state, given (failed, flaked) for each of its commits, oldest first."""
    if not outcomes:
        return JobState("unknown")
    is_flapping = False
    last_recovery = None
    streak = 0
    clean_streak = 0
    bad_outcomes = 0
    for position, (failed, flaked) in enumerate(outcomes):
        has_recovered = not failed and (streak > 0 or flaked)
        if has_recovered:
            if last_recovery is not None and position - last_recovery <= _CALM_OUTCOMES:
                is_flapping = True
            last_recovery = position
        streak = streak + 1 if failed else 0
        if failed or flaked:
            bad_outcomes += 1
            clean_streak = 0
        else:
            clean_streak += 1
        if clean_streak >= _CALM_OUTCOMES:
            is_flapping = False

    if is_flapping:
        is_broken = stats.is_job_broken(
            earlier_failures=bad_outcomes - streak,
            earlier_runs=len(outcomes) - streak,
            streak=streak,
        )
        return JobState("failing" if is_broken else "flapping", streak)
    return JobState("failing" if streak >= _FAILING_STREAK else "ok", streak)


def _decided_commits(row: JobRow, commits: Sequence[str]) -> list[str]:
    """Return those of the commits on which a job passed or failed."""
    return [commit for commit in commits if commit in row and row[commit].failed is not None]


def _job_state(row: JobRow, commits: Sequence[str]) -> JobState:
    """Return a job's state after these commits, allowing for its no longer being run."""
    outcomes = [row[commit] for commit in _decided_commits(row, commits)]
    state = state_of([(bool(outcome.failed), outcome.flaked) for outcome in outcomes])
    if state.name in ("failing", "flapping") and _has_stopped_running(row, commits):
        return JobState("gone" if outcomes[-1].failed else "unknown")
    return state


def _has_stopped_running(row: JobRow, commits: Sequence[str]) -> bool:
    """Return True if a job has missed more of the last commits than is usual for it."""
    positions = [position for position, commit in enumerate(commits) if commit in row]
    gaps = [later - earlier for earlier, later in itertools.pairwise(positions)]
    usual_gap = statistics.median(gaps) if gaps else 1
    missed = len(commits) - 1 - positions[-1]
    return missed >= max(_GONE_AFTER_COMMITS, _GONE_AFTER_GAPS * usual_gap)


def _running_without_reports(runs: Sequence[HistoryRun], commits: Sequence[str]) -> set[str]:
    """Return the suites whose CI job has run lately, whether or not it left a report.

    A job that fails before pytest starts leaves none, but its record shows that it is not gone.
    """
    recent = set(commits[-_GONE_AFTER_COMMITS:])
    recorded = {job_key(run.job) for run in runs if run.source == "job" and run.commit in recent}
    suites = {run.job for run in runs if run.source != "job"}
    return {suite for suite in suites if job_key(suite) in recorded}


def _failing_job(job: str, row: JobRow, streak: Sequence[str]) -> FailingJob:
    latest = row[streak[-1]].failed_runs[0]
    names = [failure.name for failure in latest.failures if not failure.recovered]
    return FailingJob(
        job=job,
        since_commit=streak[0],
        commits=len(streak),
        signature=min(names, default=None),
        url=latest.url,
    )


def _crashes(row: JobRow, commits: Sequence[str]) -> list[HistoryFailure]:
    """Return the crashes in a job's failed runs on these commits."""
    crashes = []
    for commit in commits:
        for run in row[commit].failed_runs:
            crashes += [failure for failure in run.failures if failure.family]
    return crashes


def _only_family(crashes: Sequence[HistoryFailure]) -> str | None:
    """Return the family of these crashes if they all have the same. See `fault.family_of`."""
    families = {crash.family for crash in crashes}
    return families.pop() if len(families) == 1 else None


def _shared_breakages(
    failing_jobs: Sequence[FailingJob], crash_families: dict[str, str]
) -> list[SharedBreakage]:
    """Group the jobs that began to fail on one commit, with one failure or one family of crash."""
    groups: dict[tuple[str, str], SharedBreakage] = {}
    for failing in failing_jobs:
        if not failing.signature:
            continue
        key = (failing.since_commit, crash_families.get(failing.job, failing.signature))
        if key not in groups:
            groups[key] = SharedBreakage(failing.since_commit, failing.signature, jobs=[])
        groups[key].jobs.append(failing.job)
    return [group for group in groups.values() if len(group.jobs) > 1]
