"""Tells a flaky test from one that is broken, new or fixed, by when it failed and passed.

Each suite is looked at alone, since a test that always fails on one platform is not flaky. The
worst suite decides. Within a suite:

1. Unless some commit had both outcomes, which proves flakiness, the failures are reduced to
   separate evidence. All pushes to one branch are one *occasion*, as is one commit of the trunk. A
   branch's failure is dropped if it came from the trunk or went to it.
2. The failures that are left fall into *stretches*, with passes between them.
3. A last stretch that still goes on, and is too long for the earlier rate, is "broken". Otherwise
   several stretches, or both outcomes on one commit, are "flaky" until `stats.is_fixed` holds.
   A single stretch was a plain bug: "fixed" if it has ended. A single failure is "new" or "once".

For example, with F for a failure and a dot for a pass:

    main    . . .     . F F
    topic         F F

The two pushes to `topic` are one occasion. It is dropped, because `main` failed next, probably on
merging it. That leaves one stretch of two failures, which has not ended, so the test is "broken".
Had the last two runs of `main` been `F .`, one failure would be left, and the status "once".
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from ..model import stats
from ..model.history import HistoryFailure, HistoryRun
from .run_set import NO_RUNS, RunSet
from .timeline import trunk_of

#: The worst first. docs/history.md says what each means.
FlakyStatus = Literal["broken", "flaky", "new", "once", "fixed"]
#: How one test or teardown failed, by the position of each run that it failed in, in order.
FailuresByRun = dict[int, HistoryFailure]


class StatusSince(NamedTuple):
    """A status, and for "broken" and "new" the commit at which it began."""

    status: FlakyStatus
    commit: str | None = None


class RunIndex:
    """An ordered list of runs, with the sets of those that have something in common."""

    def __init__(self, runs: Sequence[HistoryRun]) -> None:
        self.runs = runs
        self.of_job: dict[str, RunSet] = defaultdict(RunSet)
        self.of_commit: dict[str | None, RunSet] = defaultdict(RunSet)
        self.of_test_set: dict[str | None, RunSet] = defaultdict(RunSet)
        self.on_trunk = NO_RUNS
        """Those that name no branch count as the trunk's."""
        self.with_teardown = NO_RUNS
        """Those that could show a teardown failure: our own reports, unless cancelled."""

        trunk = trunk_of(runs)
        for position, run in enumerate(runs):
            this_run = RunSet.of([position])
            self.of_job[run.job] |= this_run
            self.of_test_set[run.test_set] |= this_run
            if run.commit:
                self.of_commit[run.commit] |= this_run
            if run.branch in (None, trunk):
                self.on_trunk |= this_run
            if run.source == "report" and run.conclusion != "pending":
                self.with_teardown |= this_run

    def occasion_of(self, position: int) -> str | int | None:
        """Return a value that is equal for runs whose failures count only once.

        A branch that breaks a test fails on each push, between the passes of other branches. Push
        by push, that would look flaky.
        """
        run = self.runs[position]
        if position in self.on_trunk:
            return run.commit or position
        return run.branch


def status_of(index: RunIndex, failures: FailuresByRun, passed: RunSet) -> StatusSince:
    """Return the status of a test or a teardown in the worst of the suites that it failed in."""
    failures_by_job: dict[str, FailuresByRun] = {}
    for position, failure in failures.items():
        failures_by_job.setdefault(index.runs[position].job, {})[position] = failure
    statuses = [
        _status_in_suite(index, jobs_failures, passed & index.of_job[job])
        for job, jobs_failures in failures_by_job.items()
    ]
    worst = min(statuses, key=lambda found: get_args(FlakyStatus).index(found.status))
    if worst.status == "once":
        last_failures = [max(jobs_failures) for jobs_failures in failures_by_job.values()]
        occasions = {index.occasion_of(position) for position in last_failures}
        if len(occasions) > 1:  # once here and once there is twice
            return StatusSince("flaky")
    return worst


def _status_in_suite(index: RunIndex, failures: FailuresByRun, passed: RunSet) -> StatusSince:
    """Return the status from the failures and passes of one suite."""
    with_both_outcomes = _with_both_outcomes(index, failures, passed)
    failed = list(failures)
    if not with_both_outcomes:
        last_by_occasion = {index.occasion_of(position): position for position in failed}
        failed = _separate_evidence(index, sorted(last_by_occasion.values()), passed)

    stretch = _last_stretch(failed, passed)
    earlier_failures = len(failed) - len(stretch)
    clean_runs = passed.after(failed[-1]).count()

    keeps_failing = not clean_runs and len(stretch) > 1 and with_both_outcomes.isdisjoint(stretch)
    if keeps_failing:
        earlier_rate = earlier_failures / max(earlier_failures + passed.count(), 1)
        if stats.is_test_broken(earlier_rate, len(stretch)):
            return StatusSince("broken", index.runs[stretch[0]].commit)

    if with_both_outcomes or earlier_failures:
        runs_until_last_failure = len(failed) + passed.before(failed[-1]).count()
        if stats.is_fixed(len(failed), runs_until_last_failure, clean_runs):
            return StatusSince("fixed")
        return StatusSince("flaky")

    if clean_runs:
        return StatusSince("fixed" if len(stretch) > 1 else "once")

    occasion = index.occasion_of(failed[0])
    first_push = min(position for position in failures if index.occasion_of(position) == occasion)
    return StatusSince("new", index.runs[first_push].commit)


def _with_both_outcomes(index: RunIndex, failures: FailuresByRun, passed: RunSet) -> set[int]:
    """Return the positions of the failures whose code also passed, in a retry or another run."""
    positions = set()
    for position, failure in failures.items():
        same_commit = index.of_commit[index.runs[position].commit]
        if failure.recovered or same_commit & passed:
            positions.add(position)
    return positions


def _separate_evidence(index: RunIndex, failed: list[int], passed: RunSet) -> list[int]:
    """Drop the failures that are no separate evidence of flakiness.

    Those are the ones on a branch while the trunk had the same failure, and one that the trunk
    showed next, probably after merging that branch.
    """
    trunk_passes = passed & index.on_trunk
    trunk_failures: list[int] = []
    kept: list[int] = []
    for position in failed:
        trunk_is_broken = False
        if trunk_failures:
            trunk_is_broken = not trunk_passes.any_between(trunk_failures[-1], position)
        if position in index.on_trunk:
            follows_a_branch = bool(kept) and kept[-1] not in index.on_trunk
            if follows_a_branch and not trunk_is_broken:
                kept.pop()
            trunk_failures.append(position)
            kept.append(position)
        elif not trunk_is_broken:
            kept.append(position)

    # One breakage of the trunk, since mended, is no precedent for a later failure on one branch.
    if len(trunk_failures) > 1 and kept[:-1] == trunk_failures:
        was_one_breakage = not trunk_passes.any_between(trunk_failures[0], trunk_failures[-1])
        if was_one_breakage:
            return [kept[-1]]
    return kept


def _last_stretch(failed: list[int], passed: RunSet) -> list[int]:
    """Return the last of these failures, back to where a pass comes between two."""
    start = len(failed) - 1
    while start > 0 and not passed.any_between(failed[start - 1], failed[start]):
        start -= 1
    return failed[start:]
