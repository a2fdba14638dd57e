"""Says whether each failure on a commit is that commit's doing.

Nothing is excused without evidence. A job's failure is first put down to the CI service or to a
teardown, if its verdict says so. Otherwise each thing that failed in it is compared with other
commits, and the one that most needs the author's attention decides for the job. Its reason
then lists the others.

Say that `test_a` fails on a pull request's commit:

- If it fails alike on the commit's base, the trunk is broken.
- Else, if the same job failed alike on an unrelated commit in the last 14 days, it is flaky.
  Earlier pushes to the same pull request are not unrelated. Nor is a branch that only took the
  failure from a broken trunk, or one that keeps failing, since this one may be cut from that. One
  stretch of a broken trunk is a bug that was fixed.
- Else it is new.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from ..model.history import HistoryFailure, HistoryRun
from ..model.structs import replace
from ..model.text import count_of, first_line
from ..model.times import SECONDS_PER_DAY
from ..render import words
from . import timeline
from .identity import failed_alike, is_stacked
from .job_records import records_of_reports
from .locating import IdFinder
from .timeline import RanTest, short_commit

#: What most needs its author's attention comes first. docs/history.md says what each means.
TriageCategory = Literal["new", "unknown", "teardown", "broken-trunk", "infra", "flaky"]

#: How the name of a branch of GitHub's merge queue begins.
_MERGE_QUEUE = "gh-readonly-queue/"
#: An older failure may have been fixed since, so it excuses nothing.
_RECENT_DAYS = 14
_LONGEST_NAME = 150


class _Assessment(NamedTuple):
    """The judgement of one failure in a job. The most urgent one makes the `TriagedJob`."""

    category: TriageCategory
    reason: str
    excused: bool
    name: str | None = None
    """What failed, unless it is the job as a whole."""


@dataclass
class TriagedJob:
    """A job that failed on the commit, and why we think so."""

    job: str
    category: TriageCategory
    reason: str
    url: str | None = None
    excused: bool = True
    """Something shows that the commit has not caused it."""


@dataclass
class Triage:
    """The jobs that failed on a commit, the most urgent first."""

    commit: str
    failures: list[TriagedJob]


def triage(runs: Sequence[HistoryRun], commit: str, base: str | None, ran: RanTest) -> Triage:
    """Return a category for each job that failed on a commit.

    `commit` and `base` may be prefixes. The default base is the last commit before it on the
    branch that it is for.
    """
    runs = timeline.in_order(run for run in runs if not run.edits)
    commits = timeline.commits_of(runs)
    asked = timeline.resolve(commit, commits)
    base = timeline.resolve(base, commits) if base else None
    tested_commits = _tested_commits(runs)
    commit = tested_commits.get(asked, asked)
    runs = timeline.in_order(_on_commit(run, tested_commits) for run in runs)
    other_commits = _OtherCommits(runs, commit, base)

    own_runs = [run for run in runs if run.commit == commit]
    records = records_of_reports(own_runs)
    # A report says why its job failed, so that job's record is not listed beside it.
    explained = {record.key for record in records.values()}
    own_runs = [run for run in own_runs if run.key not in explained]
    red_runs = [run for run in own_runs if run.conclusion == "failure"]
    failures = []
    for job, row in timeline.grid(own_runs).items():
        failed_runs = row[commit].failed_runs
        if not failed_runs:
            failed_runs = _not_really_rerun([run for run in own_runs if run.job == job], ran)

        candidates = []
        for run in failed_runs:
            url = records.get(run.key, run).url
            candidates += [(assessment, url) for assessment in other_commits.assess(run)]
        if candidates:
            candidates.sort(key=lambda candidate: _urgency(candidate[0]))
            worst, url = candidates[0]
            reason = _reason_for_job([assessment for assessment, _ in candidates])
            failures.append(TriagedJob(job, worst.category, reason, url, worst.excused))
        elif any(run.job == job for run in red_runs):
            reason = "It passed when it was run again on this commit."
            failures.append(TriagedJob(job, "flaky", reason))
    return Triage(asked, sorted(failures, key=_urgency))


def _reason_for_job(assessments: Sequence[_Assessment]) -> str:
    """Return the reason of the first assessment, and name what else has failed."""
    first, *rest = assessments
    others: dict[str, str] = {}
    for other in rest:
        if other.name and other.name != first.name:
            short_name = first_line(other.name, _LONGEST_NAME)
            others.setdefault(other.name, f"{short_name} ({other.category})")
    if not others:
        return first.reason
    return f"{first.reason} Also failed: {words.some(list(others.values()))}."


def _urgency(triaged: TriagedJob | _Assessment) -> tuple[bool, int]:
    return triaged.excused, get_args(TriageCategory).index(triaged.category)


def _tested_commits(runs: Sequence[HistoryRun]) -> dict[str, str]:
    """Return the commit that was tested, for each that only job records name.

    For a pull request GitHub tests a merge commit, while its records name the branch's own.
    """
    with_tests = [run for run in runs if run.source != "job"]
    commits_by_pipeline = {run.pipeline: run.commit for run in with_tests if run.pipeline}
    known = {run.commit for run in with_tests}
    tested = {}
    for run in runs:
        merge = commits_by_pipeline.get(run.pipeline or "")
        if run.commit and merge and run.commit not in known:
            tested[run.commit] = merge
    return tested


def _on_commit(run: HistoryRun, tested_commits: dict[str, str]) -> HistoryRun:
    """Return a run with the commit that it has really tested."""
    if run.commit in tested_commits:
        return replace(run, commit=tested_commits[run.commit])
    return run


def _not_really_rerun(runs: Sequence[HistoryRun], ran: RanTest) -> list[HistoryRun]:
    """Return the failed runs of a job whose green rerun skipped a test that they failed."""
    green_runs = [run for run in runs if run.conclusion == "success" and run.source != "job"]
    if not green_runs:
        return []

    def was_skipped(failure: HistoryFailure) -> bool:
        return failure.kind == "test" and not any(ran(run, failure.key) for run in green_runs)

    red_runs = [run for run in runs if run.conclusion == "failure"]
    return [run for run in red_runs if any(was_skipped(failure) for failure in run.failures)]


class _OtherCommits:
    """What the rest of the history shows about the failures of one commit."""

    def __init__(self, runs: Sequence[HistoryRun], commit: str, base: str | None) -> None:
        self._trunk = timeline.trunk_of(runs)
        self._id_finder = IdFinder()
        self._places = {sha: place for place, sha in enumerate(timeline.commits_of(runs))}
        self._runs_by_subject: dict[tuple[str, str], list[HistoryRun]] = {}
        self._runs_by_job_and_branch: dict[tuple[str, str | None], list[HistoryRun]] = {}
        for run in runs:
            self._runs_by_job_and_branch.setdefault((run.job, run.branch), []).append(run)
            if run.commit != commit:
                for failure in run.failures:
                    self._runs_by_subject.setdefault(_subject(run, failure), []).append(run)

        start = next(position for position, run in enumerate(runs) if run.commit == commit)
        earlier_runs = runs[:start]
        target = runs[start].base
        if not any(run.branch == target for run in earlier_runs):
            target = None
        self._is_backport = target not in (None, self._trunk)
        if base:
            base_runs = [run for run in runs if run.commit == base]
        else:
            base_branch = target or self._trunk
            base_runs = [run for run in earlier_runs if run.branch in (base_branch, None)]
        self._base_rows = timeline.grid(base_runs)

    def assess(self, run: HistoryRun) -> list[_Assessment]:
        """Return one assessment of a failed run as a whole, or else one for each failure in it."""
        failures = [failure for failure in run.failures if not failure.recovered]
        if run.verdict == "infra":
            line = first_line(failures[0].message) if failures else "it never got a runner"
            return [_Assessment("infra", f"The CI service failed: {line}", excused=True)]
        if not failures:
            reason = "Nothing says why it failed. Try `teardown-sentinel explain` on its log."
            return [_Assessment("unknown", reason, excused=False)]
        if run.verdict == "teardown-failure":
            return [self._assess_teardown(run, failure) for failure in failures]
        return [self._assess_failure(run, failure) for failure in failures]

    def _assess_teardown(self, run: HistoryRun, failure: HistoryFailure) -> _Assessment:
        commits = {other.commit for other in self._runs_with(run, failure)}
        seen = "on no other commit"
        if commits:
            seen = f"also on {count_of(len(commits), 'other commit')}"
        reason = f"No test failed. {first_line(failure.name)}; seen {seen}."
        return self._assess_failure(run, failure)._replace(category="teardown", reason=reason)

    def _assess_failure(self, run: HistoryRun, failure: HistoryFailure) -> _Assessment:
        """Decide between a broken trunk, a flake and a new failure."""
        whole_name = failure.name
        if failure.kind == "test":
            whole_name = self._id_finder.locate(whole_name, run.path).nodeid
        name = first_line(whole_name, _LONGEST_NAME)
        is_broken_at = self._broken_bases(run, failure)
        base = next(reversed(is_broken_at), None)
        if base and is_broken_at[base]:
            reason = f"{name} also fails on its base, {short_commit(base)}."
            return _Assessment("broken-trunk", reason, excused=True, name=whole_name)

        commits = self._unrelated_commits(run, failure, is_broken_at)
        if commits and not _was_one_breakage(commits, is_broken_at):
            unrelated = count_of(len(commits), "unrelated commit")
            reason = f"{name} also failed on {unrelated} in the {_RECENT_DAYS} days before."
            return _Assessment("flaky", reason, excused=True, name=whole_name)
        reason = f"{name} fails here; this job has no run on a base commit to compare with."
        if base:
            reason = f"{name} fails here; it did not on its base, {short_commit(base)}."
        return _Assessment("new", reason, excused=False, name=whole_name)

    def _runs_with(self, run: HistoryRun, failure: HistoryFailure) -> list[HistoryRun]:
        """Return the runs of other commits in which the same thing failed, in any way."""
        return self._runs_by_subject.get(_subject(run, failure), [])

    def _broken_bases(self, run: HistoryRun, failure: HistoryFailure) -> dict[str, bool]:
        """Return whether the job had this failure on each commit up to the base, in order."""
        is_broken_at = {}
        for commit, outcome in self._base_rows.get(run.job, {}).items():
            if outcome.failed is not None:
                is_broken_at[commit] = any(
                    _was_failed_by(failure, base_run) for base_run in outcome.failed_runs
                )
        return is_broken_at

    def _unrelated_commits(
        self, run: HistoryRun, failure: HistoryFailure, is_broken_at: dict[str, bool]
    ) -> set[str | None]:
        """Return the commits that had this failure without having this commit's change."""
        others = []
        for other in self._runs_with(run, failure):
            if not self._is_unrelated(other, run) or self._has_inherited(other, is_broken_at):
                continue
            if self._may_share_a_bug(other, run, failure):
                continue
            if any(failed_alike(failure, candidate) for candidate in other.failures):
                others.append(other)

        is_merging = run.branch == self._trunk or (run.branch or "").startswith(_MERGE_QUEUE)
        branches = {other.branch for other in others} - {self._trunk, None}
        if is_merging and len(branches) == 1:  # that may be this very change, before its merge
            others = [other for other in others if other.branch not in branches]
        return {other.commit for other in others}

    def _is_unrelated(self, other: HistoryRun, run: HistoryRun) -> bool:
        """Return True for a recent run of the same job, on code that lacks `run`'s change.

        Any later run may have that change, from a merge or from a branch on top of it.
        """
        is_recent = 0 <= run.time - other.time <= _RECENT_DAYS * SECONDS_PER_DAY
        if other.job != run.job or not is_recent:
            return False
        if other.branch == self._trunk and self._is_backport:  # it may be the original
            return False
        if is_stacked(other, run, self._trunk):
            return False
        if other.branch != run.branch:
            return True
        # The trunk's earlier commits are other changes, but a branch's are this one's beginnings.
        return run.branch in (self._trunk, None)

    def _may_share_a_bug(self, other: HistoryRun, run: HistoryRun, failure: HistoryFailure) -> bool:
        """Return True if another branch still fails, and it or `run`'s has done so twice in a row.

        That looks like a bug, and one branch may have been cut from the other.
        """
        others_streak = self._commits_still_failing(other, failure)
        if other.commit not in others_streak:
            return False
        return len(others_streak) > 1 or len(self._commits_still_failing(run, failure)) > 1

    def _commits_still_failing(self, run: HistoryRun, failure: HistoryFailure) -> set[str | None]:
        """Return the commits of a side branch that have had a failure since it last passed."""
        commits: set[str | None] = set()
        if run.branch in (self._trunk, None):
            return commits
        for branch_run in self._runs_by_job_and_branch[run.job, run.branch]:
            if _was_failed_by(failure, branch_run):
                commits.add(branch_run.commit)
            elif branch_run.conclusion in ("success", "failure"):
                commits.clear()
        return commits

    def _has_inherited(self, other: HistoryRun, is_broken_at: dict[str, bool]) -> bool:
        """Return True if a run was on a branch whose base had the same failure."""
        if other.commit is None or other.commit in is_broken_at:
            return False
        place = self._places.get(other.commit, 0)
        earlier_bases = [commit for commit in is_broken_at if self._places[commit] < place]
        return bool(earlier_bases) and is_broken_at[earlier_bases[-1]]


def _was_one_breakage(commits: set[str | None], is_broken_at: dict[str, bool]) -> bool:
    """Return True if these commits are one unbroken stretch of failures on the base branch.

    That is no flake, but a bug that has been fixed.
    """
    places = []
    for place, (commit, is_broken) in enumerate(is_broken_at.items()):
        if is_broken and commit in commits:
            places.append(place)
    if len(commits) < 2 or len(places) != len(commits):
        return False
    return places[-1] - places[0] + 1 == len(places)


def _subject(run: HistoryRun, failure: HistoryFailure) -> tuple[str, str]:
    """Return a value that is equal wherever the same test or fault has failed, in any way.

    A captured log line may be vague, so it counts as the same only within one job.
    """
    job = run.job if failure.kind == "log" else ""
    return job, failure.key


def _was_failed_by(failure: HistoryFailure, run: HistoryRun) -> bool:
    """Return True if another run of the same job had this failure, and no retry cleared it."""
    for candidate in run.failures:
        is_same_subject = _subject(run, candidate) == _subject(run, failure)
        if is_same_subject and not candidate.recovered and failed_alike(failure, candidate):
            return True
    return False
