"""Says how one CI job stands after a series of commits.

The simple rule is to alert when a job fails on two commits in a row. A job that fails at random
would then start and stop failing all the time, so such a job is called *flapping*, once, and
stays so until it has calmed down. With F for a failed commit and a dot for a passed one:

    . . . . . F F       failing: two in a row
    . F . F . F F       flapping: it has recovered twice, so two more failures are no news
    . F . F . FFFFFFFF  failing again: its own rate does not explain so long a streak

A flapping job is also failing if one test has failed for longer than that test's own rate explains.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ..model import stats
from .timeline import CommitOutcome, JobRow, has_stopped

#: A job that is not flapping is failing from this many failed commits in a row.
FAILING_STREAK = 2
#: Recovering twice within this many outcomes is flapping. As many passes in a row end it.
_CALM_OUTCOMES = 12


class JobState(NamedTuple):
    """How a job stands at the end of a window of commits."""

    name: Literal["ok", "failing", "flapping", "gone", "unknown"]
    """A job is "gone" only if it was failing when it was last seen."""
    streak: int = 0
    """How many of its last commits failed."""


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
    return JobState("failing" if streak >= FAILING_STREAK else "ok", streak)


def decided_commits(row: JobRow, commits: Sequence[str]) -> list[str]:
    """Return those of the commits on which a job passed or failed."""
    return [commit for commit in commits if commit in row and row[commit].failed is not None]


def state_after(row: JobRow, commits: Sequence[str]) -> JobState:
    """Return a job's state after these commits, allowing for its no longer being run."""
    outcomes = [row[commit] for commit in decided_commits(row, commits)]
    if not outcomes:
        return JobState("unknown")
    state = state_of([(bool(outcome.failed), outcome.flaked) for outcome in outcomes])
    if state.name == "flapping" and _has_a_lasting_failure(outcomes, state.streak):
        state = JobState("failing", state.streak)
    seen = [place for place, commit in enumerate(commits) if commit in row]
    if not has_stopped(seen, len(commits)):
        return state
    if state.name in ("failing", "flapping") and outcomes[-1].failed:
        return JobState("gone")
    return JobState("unknown")


def _has_a_lasting_failure(outcomes: Sequence[CommitOutcome], streak: int) -> bool:
    """Return True if one thing has failed on a job's last commits, for longer than it flakes."""
    if streak < FAILING_STREAK:
        return False
    keys_by_commit = []
    for outcome in outcomes:
        keys_by_commit.append({fault.key for run in outcome.runs for fault in run.failures})
    for key in keys_by_commit[-1]:
        has_failed = [key in keys for keys in keys_by_commit]
        length = 0
        while length < streak and has_failed[-1 - length]:
            length += 1
        earlier = has_failed[:-length]
        if length >= FAILING_STREAK and stats.is_job_broken(sum(earlier), len(earlier), length):
            return True
    return False
