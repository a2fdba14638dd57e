"""Finds the CI jobs that need attention on a branch, and what has changed since a commit.

`job_states` has the rule for one job. What has changed since a commit is found by working out each
job's state twice, for the latest window of commits and for the window that ended at that commit.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..model.history import HistoryRun
from . import timeline
from .identity import job_key
from .job_failures import FailingJob, describe_failing
from .job_records import records_of_reports
from .job_states import FAILING_STREAK, decided_commits, state_after
from .locating import IdFinder
from .timeline import JobRow, Onset, RanTest


@dataclass
class FlappingJob:
    """A job that fails and recovers by turns."""

    job: str
    failures: int
    commits: int
    new: bool = True
    """It was not flapping yet at the commit that we compare with."""


@dataclass
class RecoveredJob:
    """A job that kept failing within the window, and passes now."""

    job: str
    commit: str
    """The first on which it passed again."""
    failed_commits: int


@dataclass(kw_only=True)
class SharedBreakage(Onset):
    """Jobs that broke on the same commit in the same way."""

    signature: str
    jobs: list[str]


@dataclass
class Alerts:
    """The jobs that need attention on a branch. docs/history.md says what each list means."""

    branch: str | None
    commits: int
    since: str | None = None
    failing: list[FailingJob] = field(default_factory=list)
    red: list[FailingJob] = field(default_factory=list)
    """Their latest run failed, but they do not count as failing, or not yet."""
    flapping: list[FlappingJob] = field(default_factory=list)
    groups: list[SharedBreakage] = field(default_factory=list)
    started: list[str] = field(default_factory=list)
    stopped: list[str] = field(default_factory=list)
    recovered: list[RecoveredJob] = field(default_factory=list)
    gone: list[str] = field(default_factory=list)


def find_alerts(
    runs: Sequence[HistoryRun], branch: str | None, window: int, since: str | None, ran: RanTest
) -> Alerts:
    """Return the alerts for a branch's last `window` commits, and the changes after `since`."""
    branch, runs = timeline.on_branch(runs, branch)
    commits = timeline.commits_of(runs)
    now = commits[-window:]
    then = []
    alerts = Alerts(branch, len(now))
    if since:
        alerts.since = timeline.resolve(since, commits)
        until_since = commits[: commits.index(alerts.since) + 1]
        then = until_since[-window:]

    rows = timeline.grid(runs)
    records = records_of_reports(runs)
    duplicates = _duplicate_rows(runs, records, rows, now)
    still_running = _running_without_reports(runs, now)
    id_finder = IdFinder()
    ways_of_failing = {}
    for job, row in rows.items():
        if job in duplicates:
            continue
        state = state_after(row, now)
        before = state_after(row, then)
        decided = decided_commits(row, now)
        was_failing = before.name == "failing"
        if state.name == "gone" or (was_failing and row.keys().isdisjoint(now)):
            if before.name != "gone" and job not in still_running:
                alerts.gone.append(job)
            continue

        if state.streak:
            failing, way = describe_failing(job, row, commits, ran, id_finder)
            ways_of_failing[job] = way
            failing.url = failing.url or _url_of_record(row[decided[-1]].failed_runs, records)
            if state.name == "failing":
                alerts.failing.append(failing)
            else:
                alerts.red.append(failing)
        if state.name == "failing":
            if since and not was_failing:
                alerts.started.append(job)
        elif state.name == "flapping":
            bad = [commit for commit in decided if row[commit].failed or row[commit].flaked]
            is_new = before.name != "flapping"
            alerts.flapping.append(FlappingJob(job, len(bad), len(decided), new=is_new))
        elif decided and not row[decided[-1]].failed:
            if was_failing:
                alerts.stopped.append(job)
            if state.name == "ok" and (recovery := _last_recovery(job, row, commits, now)):
                alerts.recovered.append(recovery)
    alerts.groups = _shared_breakages(alerts.failing, ways_of_failing)
    return alerts


def _duplicate_rows(
    runs: Sequence[HistoryRun],
    records: Mapping[str, HistoryRun],
    rows: Mapping[str, JobRow],
    commits: Sequence[str],
) -> set[str]:
    """Return the rows to keep quiet about, since another row is of the same CI job.

    A job's reports say more than its records. But if it has last failed without a red report, as
    it does before pytest starts, its records speak for it.
    """
    suites_by_job: dict[str, set[str]] = {}
    for run in runs:
        if run.key in records and records[run.key].job != run.job:
            suites_by_job.setdefault(records[run.key].job, set()).add(run.job)
    explained = {record.key for record in records.values()}

    quiet = set()
    for job, suites in suites_by_job.items():
        row = rows.get(job, {})
        failed = [commit for commit in decided_commits(row, commits) if row[commit].failed]
        if not failed or all(run.key in explained for run in row[failed[-1]].failed_runs):
            quiet.add(job)
            continue
        since_then = commits[commits.index(failed[-1]) :]
        for suite in suites:
            if not decided_commits(rows.get(suite, {}), since_then):
                quiet.add(suite)
    return quiet


def _url_of_record(runs: Sequence[HistoryRun], records: Mapping[str, HistoryRun]) -> str | None:
    """Return the address of the CI job in which one of these reports was made, if we know it."""
    return next((records[run.key].url for run in runs if run.key in records), None)


def _running_without_reports(runs: Sequence[HistoryRun], commits: Sequence[str]) -> set[str]:
    """Return the suites whose CI job has run lately, whether or not it left a report.

    A job that fails before pytest starts leaves none, but its record shows that it is not gone.
    """
    recent = set(commits[-timeline.GONE_AFTER_COMMITS :])
    recorded = {job_key(run.job) for run in runs if run.source == "job" and run.commit in recent}
    suites = {run.job for run in runs if run.source != "job"}
    return {suite for suite in suites if job_key(suite) in recorded}


def _last_recovery(
    job: str, row: JobRow, commits: Sequence[str], window: Sequence[str]
) -> RecoveredJob | None:
    """Return when a job last passed after it had kept failing, if that is in the window."""
    recovery = None
    streak = 0
    for commit in decided_commits(row, commits):
        if row[commit].failed:
            streak += 1
            continue
        if streak >= FAILING_STREAK:
            recovery = RecoveredJob(job, commit, streak)
        streak = 0
    if recovery and recovery.commit in window:
        return recovery
    return None


def _shared_breakages(
    failing_jobs: Sequence[FailingJob], ways_of_failing: Mapping[str, str | None]
) -> list[SharedBreakage]:
    """Group the jobs that began to fail on one commit, with one failure or one family of crash."""
    groups: dict[tuple[str | None, ...], SharedBreakage] = {}
    # The job that knows best when it began speaks for its group.
    for failing in sorted(failing_jobs, key=lambda failing: failing.since_commit is None):
        if not failing.signature or not failing.persists:
            continue
        key = (failing.first_failed_commit, ways_of_failing[failing.job])
        if key not in groups:
            groups[key] = SharedBreakage(
                since_commit=failing.since_commit,
                first_failed_commit=failing.first_failed_commit,
                last_passed_commit=failing.last_passed_commit,
                signature=failing.signature,
                jobs=[],
            )
        groups[key].jobs.append(failing.job)
    return [group for group in groups.values() if len(group.jobs) > 1]
