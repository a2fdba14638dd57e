"""Numbers the runs that list tests, and says which of them have something in common."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Sequence

from ..model.history import HistoryRun
from ..model.times import format_time
from . import timeline
from .identity import is_collection_error
from .run_set import NO_RUNS, RunSet

#: A test has left its suite after missing so many of the suite's commits. One may still be running.
_TEST_GONE_AFTER_COMMITS = 2
#: So many of a test's runs show how often it usually runs.
_RUNS_FOR_A_HABIT = 20


class RunIndex:
    """An ordered list of runs, in which a run is known by its position.

    The *trunk* is the branch whose runs decide what is broken or fixed. Runs that name no branch
    count as its own, and runs with uncommitted edits do not.
    """

    def __init__(self, ordered_runs: Sequence[HistoryRun], trunk: str | None) -> None:
        self.runs = [run for run in ordered_runs if run.source != "job"]
        self.times = [format_time(run.time) for run in self.runs]
        self.trunk = trunk
        self.of_job: dict[str, RunSet] = defaultdict(RunSet)
        self.of_branch: dict[str | None, RunSet] = defaultdict(RunSet)
        self.of_test_set: dict[str | None, RunSet] = defaultdict(RunSet)
        self.on_trunk = NO_RUNS
        self.with_tests = NO_RUNS
        """The runs that ran to their end."""
        self.with_teardown = NO_RUNS
        """The runs that could show a teardown failure: those we watched, unless cancelled."""
        self._of_code: dict[tuple[str | None, str | None], RunSet] = defaultdict(RunSet)
        self._commit_starts: dict[str, dict[str, int]] = defaultdict(dict)
        """For each suite, the position of its first finished run of each of the trunk's commits."""

        for position, run in enumerate(self.runs):
            this_run = RunSet.of([position])
            self.of_job[run.job] |= this_run
            self.of_test_set[run.test_set] |= this_run
            if run.commit:
                self._of_code[run.commit, run.edits] |= this_run
            if run.verdict and run.conclusion != "pending":
                self.with_teardown |= this_run
            if _ran_to_its_end(run):
                self.with_tests |= this_run
            if not self._is_trunks(run):
                self.of_branch[run.branch] |= this_run
                continue
            self.on_trunk |= this_run
            if position in self.with_tests:
                self._commit_starts[run.job].setdefault(run.commit or run.key, position)

        # Job records count here, since they may know of commits on which no test has run.
        trunk_runs = [run for run in ordered_runs if self._is_trunks(run)]
        commits = timeline.commits_of(trunk_runs)
        self.previous_commit = dict(zip(commits[1:], commits, strict=False))
        self._retired_jobs = self._find_retired_jobs()

    def _is_trunks(self, run: HistoryRun) -> bool:
        return run.branch in (None, self.trunk) and not run.edits

    def _find_retired_jobs(self) -> set[str]:
        """Return the suites that have missed too many of the trunk's last commits."""
        commits: set[str] = set()
        on_trunk: dict[str, set[int]] = defaultdict(set)
        anywhere: dict[str, set[int]] = defaultdict(set)
        for run in self.runs:
            if run.commit and self._is_trunks(run):
                commits.add(run.commit)
                on_trunk[run.job].add(len(commits) - 1)
            if run.commit:
                anywhere[run.job].add(len(commits) - 1)
        retired = set()
        for job, places in anywhere.items():
            # A stale branch may still run a job that the trunk has dropped.
            if timeline.has_stopped(sorted(on_trunk[job] or places), len(commits)):
                retired.add(job)
        return retired

    def of_same_code(self, position: int) -> RunSet:
        """Return the runs of the same commit as one run, with the same edits if it had any."""
        run = self.runs[position]
        return self._of_code.get((run.commit, run.edits), NO_RUNS)

    def has_run(self, job: str, commit: str | None) -> bool:
        """Return True if a suite has run to its end on a commit of the trunk."""
        return commit in self._commit_starts[job]

    def is_gone(self, job: str, ran: RunSet) -> bool:
        """Return True if a suite is retired, or no longer has the test that ran in these runs."""
        if job in self._retired_jobs:
            return True
        ran_on_trunk = ran & self.on_trunk
        starts = self._commit_starts[job]
        last_start = next(reversed(starts.values()), 0)
        if (ran_on_trunk or ran).count_after(last_start - 1):
            return False
        positions = list(starts.values())
        latest = (ran_on_trunk or ran).latest(_RUNS_FOR_A_HABIT)
        seen = sorted({bisect.bisect_right(positions, position) - 1 for position in latest})
        if ran_on_trunk:
            return timeline.has_stopped(seen, len(positions), fewest=_TEST_GONE_AFTER_COMMITS)
        return timeline.has_stopped(seen, len(positions))


def _ran_to_its_end(run: HistoryRun) -> bool:
    """Return True if nothing shows that a run has left out tests which it was meant to have."""
    if not run.test_set or run.conclusion == "pending" or run.verdict == "aborted":
        return False
    return not any(is_collection_error(failure) for failure in run.failures)
