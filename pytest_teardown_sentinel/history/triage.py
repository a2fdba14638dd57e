"""Is each failure on a commit that commit's doing? Without evidence, nothing is excused."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..identity.failure import failure_key
from ..model.history import HistoryFailure, HistoryRun
from ..model.text import count_of, first_line
from . import timeline
from .identity import job_key

_MERGE_QUEUE = "gh-readonly-queue/"
_RECENT_SECONDS = 14 * 86_400
#: For a job with several failures, the one that most needs its author's attention decides.
_MOST_URGENT_FIRST = ("new", "unknown", "teardown", "broken-trunk", "infra", "flaky")


@dataclass
class Judged:
    job: str
    category: str
    reason: str
    url: str | None = None


@dataclass
class Triage:
    commit: str
    failures: list[Judged]


def triage(
    runs: Sequence[HistoryRun],
    commit: str,
    base: str | None,
    ran: Callable[[HistoryRun, str], bool],
) -> Triage:
    """`ran` says whether the test with that key passed or failed in that run."""
    runs = timeline.in_order(runs)
    commits = timeline.commits_of(runs)
    commit = timeline.resolve(commit, commits)
    evidence = _Evidence(runs, commit, timeline.resolve(base, commits) if base else None)
    own = [run for run in runs if run.commit == commit]
    failures = []
    reported = {
        job_key(run.job) for run in own if run.source != "job" and run.conclusion == "failure"
    }
    for job, row in timeline.grid(own).items():
        failed = row[commit].failures
        explained = job_key(job) in reported  # a report explains its job's bare record
        bare = [run for run in failed if run.source == "job" and not run.failures]
        if bare and explained:
            failed = [run for run in failed if run not in bare]
            if not failed:
                continue
        failed = failed or _skipped_since([run for run in own if run.job == job], ran)
        judged = [Judged(job, *found, run.url) for run in failed for found in evidence.judge(run)]
        if judged:
            failures.append(min(judged, key=lambda one: _MOST_URGENT_FIRST.index(one.category)))
        elif any(run.job == job and run.conclusion == "failure" for run in own):
            failures.append(Judged(job, "flaky", "It passed when it was run again on this commit."))
    failures.sort(key=lambda one: _MOST_URGENT_FIRST.index(one.category))
    return Triage(commit, failures)


def _skipped_since(
    runs: Sequence[HistoryRun], ran: Callable[[HistoryRun, str], bool]
) -> list[HistoryRun]:
    """The failed runs with a test that no green rerun has run."""
    green = [run for run in runs if run.conclusion == "success" and run.source != "job"]

    def passed_later(failure: HistoryFailure) -> bool:
        return failure.kind != "test" or any(ran(run, failure.key) for run in green)

    failed = (run for run in runs if run.conclusion == "failure" and green)
    return [run for run in failed if not all(map(passed_later, run.failures))]


class _Evidence:
    def __init__(self, runs: Sequence[HistoryRun], commit: str, base: str | None) -> None:
        self._trunk = timeline.trunk_of(runs)
        self._seen: dict[tuple[str, str], list[HistoryRun]] = {}
        for run in runs:
            for failure in run.failures if run.commit != commit else ():
                self._seen.setdefault(_identity(run, failure), []).append(run)
        self._place = {commit: index for index, commit in enumerate(timeline.commits_of(runs))}
        start = next(index for index, run in enumerate(runs) if run.commit == commit)
        target = runs[start].base
        target = target if any(run.branch == target for run in runs[:start]) else None
        on_trunk = [run for run in runs[:start] if run.branch in (target or self._trunk, None)]
        self._backport = target not in (None, self._trunk)
        self._bases = timeline.grid(
            [run for run in runs if run.commit == base] if base else on_trunk
        )

    def judge(self, run: HistoryRun) -> list[tuple[str, str]]:
        failures = [failure for failure in run.failures if not failure.recovered]
        if run.verdict == "infra":
            line = first_line(failures[0].message) if failures else "it never got a runner"
            return [("infra", f"The CI service failed: {line}")]
        if run.verdict == "teardown-failure" and failures:
            others = len(
                {other.commit for other in self._seen.get(_identity(run, failures[0]), ())}
            )
            seen = f"also on {count_of(others, 'other commit')}" if others else "on no other commit"
            return [("teardown", f"No test failed. {first_line(failures[0].name)}; seen {seen}.")]
        if not failures:
            return [("unknown", "Nothing says why it failed. Try `explain` on its log.")]
        return [self._judge_failure(run, failure) for failure in failures]

    def _judge_failure(self, run: HistoryRun, failure: HistoryFailure) -> tuple[str, str]:
        what, identity = first_line(failure.name, 150), _identity(run, failure)
        broken = {
            commit: any(_suffers(failed, identity, failure) for failed in cell.failures)
            for commit, cell in self._bases.get(run.job, {}).items()
            if cell.failed is not None
        }
        base = next(reversed(broken), None)
        if base and broken[base]:
            return "broken-trunk", f"{what} also fails on its base, {base[:10]}."
        others = [
            other
            for other in self._seen.get(identity, ())
            if self._is_unrelated(other, run) and not self._inherited(other, broken)
            if any(one.key == failure.key and _alike(one, failure) for one in other.failures)
        ]
        merging = run.branch == self._trunk or (run.branch or "").startswith(_MERGE_QUEUE)
        branches = {other.branch for other in others} - {self._trunk, None}
        if merging and len(branches) == 1:  # that may be this very change, before its merge
            others = [other for other in others if other.branch not in branches]
        elsewhere = {other.commit for other in others}
        if elsewhere and not _was_one_breakage(elsewhere, broken):
            unrelated = count_of(len(elsewhere), "unrelated commit")
            return "flaky", f"{what} also failed on {unrelated} within 14 days."
        contrast = f"it did not on its base, {base[:10]}" if base else "no base has run"
        return "new", f"{what} fails here; {contrast}."

    def _is_unrelated(self, other: HistoryRun, run: HistoryRun) -> bool:
        """A recent run of the same job, on code that lacks the change that `run` tests."""
        if other.job != run.job or abs(other.time - run.time) > _RECENT_SECONDS:
            return False
        # On the trunk, that may be this change once merged, or the original of a backport.
        if other.branch == self._trunk and (other.time > run.time or self._backport):
            return False
        earlier_on_trunk = run.branch in (self._trunk, None) and other.time < run.time
        return other.branch != run.branch or earlier_on_trunk

    def _inherited(self, other: HistoryRun, broken: dict[str, bool]) -> bool:
        """Whether it ran on a branch whose base had the same failure."""
        earlier = [c for c in broken if self._place[c] < self._place.get(other.commit or "", 0)]
        return other.commit not in broken and bool(earlier) and broken[earlier[-1]]


def _was_one_breakage(commits: set[str | None], broken: dict[str, bool]) -> bool:
    """One unbroken stretch of failures on the trunk is no flake: it has been fixed."""
    places = [index for index, one in enumerate(broken) if broken[one] and one in commits]
    return len(places) == len(commits) > 1 and places[-1] - places[0] < len(places)


def _suffers(run: HistoryRun, identity: tuple[str, str], failure: HistoryFailure) -> bool:
    same = (one for one in run.failures if _identity(run, one) == identity)
    return any(_alike(one, failure) and not one.recovered for one in same)


def _alike(one: HistoryFailure, other: HistoryFailure) -> bool:
    """JUnit files and old rows do not say how a test failed."""
    if not one.signature or not other.signature:
        return True
    return failure_key(one.signature, "broad") == failure_key(other.signature, "broad")


def _identity(run: HistoryRun, failure: HistoryFailure) -> tuple[str, str]:
    """A captured log line may be vague, so it counts as the same only within one job."""
    return run.job if failure.kind == "log" else "", failure.key
