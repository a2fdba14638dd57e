"""Says what a job keeps failing on, and since when.

A red job may have one failure that stays, and others that come and go:

    commit      c1 c2 c3 c4
    test_a      .  F  .  F      flaky
    test_z      .  .  F  F      broken

The job has failed on three commits, but it keeps failing on `test_z`, and `c3` is to blame.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..model.history import HistoryFailure
from ..model.structs import fields_of
from .job_states import FAILING_STREAK, decided_commits
from .locating import IdFinder
from .timeline import CommitOutcome, JobRow, Onset, RanTest


@dataclass(kw_only=True)
class FailingJob(Onset):
    """A job that has failed on each of its last commits.

    The onset is that of `signature` if that `persists`, and else the job's own.
    """

    job: str
    commits: int
    signature: str | None
    """The name of the failure in its latest run that has lasted longest."""
    persists: bool = False
    """That failure was on the commit before, too."""
    url: str | None
    moved: bool = False
    """Its crash keeps its place in the run and changes its stack, as a memory fault does."""


def describe_failing(
    job: str, row: JobRow, commits: Sequence[str], ran: RanTest, id_finder: IdFinder
) -> tuple[FailingJob, str | None]:
    """Describe a job whose latest outcome is a failure. `commits` are all of its branch's.

    Return also a text that is equal for jobs which fail in the same way, if we know how it fails.
    """
    streak = []
    for commit in reversed(decided_commits(row, commits)):
        if not row[commit].failed:
            break
        streak.append(commit)
    failures_by_commit = {commit: _failures_of(row[commit]) for commit in reversed(streak)}
    latest = failures_by_commit[streak[0]]

    identity = _most_lasting(failures_by_commit)
    failure = latest[identity] if identity else None
    lasting = []  # the last commits in a row that had this failure, the latest first
    for commit in streak:
        if identity in failures_by_commit[commit]:
            lasting.append(commit)
        elif _rules_out(row[commit], failure, ran):
            break
    persists = len(lasting) >= FAILING_STREAK
    first = lasting[-1] if persists else streak[-1]
    onset = _onset(row, commits, first, failure if persists else None, ran)

    failed_runs = row[streak[0]].failed_runs
    run = next((run for run in failed_runs if failure in run.failures), failed_runs[0])
    failing = FailingJob(
        **fields_of(onset), job=job, commits=len(streak), signature=None, url=run.url
    )
    if identity and failure:
        failing.signature = failure.name
        if failure.kind == "test":
            failing.signature = id_finder.locate(failure.name, run.path).nodeid
        failing.persists = persists
        keys = {failures_by_commit[commit][identity].key for commit in lasting}
        failing.moved = len(keys) > 1
    return failing, identity


def _failures_of(outcome: CommitOutcome) -> dict[str, HistoryFailure]:
    """Return what failed on a commit, by what stays the same when it fails again."""
    failures = {}
    for run in outcome.failed_runs:
        for failure in run.failures:
            if not failure.recovered:
                failures[failure.family or failure.key] = failure
    return failures


def _most_lasting(failures_by_commit: dict[str, dict[str, HistoryFailure]]) -> str | None:
    """Return the identity of the latest commit's failure that goes back furthest without a gap."""
    latest, *earlier = reversed(failures_by_commit.values())
    survivors = set(latest)
    for failures in filter(None, earlier):
        if survivors.isdisjoint(failures):
            break
        survivors.intersection_update(failures)
    return min(survivors, key=lambda identity: latest[identity].name, default=None)


def _rules_out(outcome: CommitOutcome, failure: HistoryFailure | None, ran: RanTest) -> bool:
    """Return True if a commit that does not show a failure also could not have hidden it.

    A job that fails while it installs, or stops at its first failed test, may hide any.
    """
    if outcome.failed is False:
        return True
    if outcome.failed is None or failure is None:
        return False
    if failure.kind == "test":
        return any(ran(run, failure.key) for run in outcome.runs)
    if failure.kind == "teardown":
        return all(
            run.verdict in ("test-failure", "teardown-failure") for run in outcome.failed_runs
        )
    return False


def _onset(
    row: JobRow, commits: Sequence[str], first: str, failure: HistoryFailure | None, ran: RanTest
) -> Onset:
    """Return the onset of a failure that was first seen on `first`, or with None, the job's."""
    earlier = commits[: commits.index(first)]
    for commit in reversed(earlier):
        if commit in row and _rules_out(row[commit], failure, ran):
            return Onset.between(commit, first, is_next=commit == earlier[-1])
    return Onset.between(None, first, is_next=False)
