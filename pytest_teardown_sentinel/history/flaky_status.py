"""Says whether a test is broken, flaky, new or fixed, from what `evidence` makes of its failures.

Each suite is looked at alone, since a test that always fails on one platform is not flaky. The
worst suite that still runs it decides. Only the trunk's own runs can break a test or mend it.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal, get_args

from ..model import stats
from .evidence import FailureEvidence, FailuresByRun, Stretch, weigh
from .identity import failed_alike
from .run_index import RunIndex
from .run_set import RunSet
from .timeline import Onset

#: The worst first. docs/history.md says what each means.
FlakyStatus = Literal["broken", "flaky", "new", "once", "fixed"]
_RANKS = {status: rank for rank, status in enumerate(get_args(FlakyStatus))}


@dataclass(kw_only=True)
class Standing:
    """How a test or a teardown stands."""

    status: FlakyStatus
    failed: list[int]
    """The positions of the failures that the status rests on."""
    clean_runs: int
    clean_runs_needed: int
    onset: Onset = field(default_factory=Onset)
    is_gone: bool = False
    """It no longer runs."""


class Standings:
    """Says how tests and teardowns stand after the runs of one index."""

    def __init__(self, index: RunIndex) -> None:
        self._index = index
        self._after_one_failure: dict[tuple[int, bool, RunSet], Standing] = {}
        """A cache: when a run goes badly, thousands of tests fail just there and stand alike."""

    def of(self, failures: FailuresByRun, passed: RunSet) -> Standing:
        """Return the standing of a test or teardown in the worst suite that it failed in."""
        index = self._index
        failures_by_job: dict[str, FailuresByRun] = {}
        for position, failure in failures.items():
            failures_by_job.setdefault(index.runs[position].job, {})[position] = failure
        standings = [
            self._in_job(job, jobs_failures, passed & index.of_job[job])
            for job, jobs_failures in failures_by_job.items()
        ]
        if len(standings) == 1:
            return standings[0]

        worst = min(standings, key=_worst_first)
        if worst.status == "once":
            return _across_suites(index, failures, standings) or worst
        if worst.status not in ("broken", "flaky"):
            return worst
        alike = [standing for standing in standings if standing.status == worst.status]
        failed = sorted(position for standing in alike for position in standing.failed)
        return replace(worst, failed=failed)

    def _in_job(self, job: str, failures: FailuresByRun, passed: RunSet) -> Standing:
        if len(failures) > 1:
            return self._work_out(job, failures, passed)
        ((position, failure),) = failures.items()
        key = (position, failure.recovered, passed)
        if key not in self._after_one_failure:
            self._after_one_failure[key] = self._work_out(job, failures, passed)
        return self._after_one_failure[key]

    def _work_out(self, job: str, failures: FailuresByRun, passed: RunSet) -> Standing:
        standing = _in_suite(self._index, failures, passed)
        standing.is_gone = self._index.is_gone(job, passed | RunSet.of(failures))
        return standing


def _worst_first(standing: Standing) -> tuple[bool, int, int, bool, int]:
    """Rank by status, then by how far it is from a cure, then by how well its start is known."""
    runs_to_go = standing.clean_runs_needed - standing.clean_runs
    if standing.onset.first_failed_commit:
        runs_to_go = 0
    is_vague = standing.onset.since_commit is None
    return standing.is_gone, _RANKS[standing.status], -runs_to_go, is_vague, standing.failed[0]


def _across_suites(
    index: RunIndex, failures: FailuresByRun, standings: list[Standing]
) -> Standing | None:
    """Return a flaky standing if single failures in several suites add up to flakiness."""
    by_occasion = {}
    for standing in standings:
        if standing.status == "once" and len(standing.failed) == 1 and not standing.is_gone:
            (position,) = standing.failed
            run = index.runs[position]
            occasion = (run.commit or run.key) if position in index.on_trunk else run.branch
            if not run.edits:
                by_occasion[occasion] = standing
    if len(by_occasion) < 2:
        return None
    failed = sorted(standing.failed[0] for standing in by_occasion.values())
    if not any(failed_alike(failures[failed[-1]], failures[other]) for other in failed[:-1]):
        return None
    furthest = min(by_occasion.values(), key=_worst_first)
    if _is_cured(furthest):
        return None
    return Standing(
        status="flaky",
        failed=failed,
        clean_runs=furthest.clean_runs,
        clean_runs_needed=furthest.clean_runs_needed,
    )


def _in_suite(index: RunIndex, failures: FailuresByRun, passed: RunSet) -> Standing:
    """Return the standing from the failures and passes of one suite."""
    evidence = weigh(index, failures, passed)
    trunk_passes = passed & index.on_trunk
    trunk_failures = [position for position in failures if position in index.on_trunk]
    # A test that the trunk has never run can be mended by any branch.
    curing_passes = trunk_passes if trunk_passes or trunk_failures else passed

    def standing(status: FlakyStatus, failed: list[int]) -> Standing:
        runs_so_far = len(failed) + passed.count() - passed.count_after(failed[-1])
        return Standing(
            status=status,
            failed=failed,
            clean_runs=curing_passes.count_after(failed[-1]),
            clean_runs_needed=stats.clean_runs_needed(len(failed), runs_so_far),
        )

    if evidence.breakages and evidence.breakages[-1] is evidence.ongoing:
        broken = standing("broken", _with_its_copies(evidence.ongoing, failures))
        broken.onset = _onset_on_trunk(index, evidence.ongoing[0], trunk_passes)
        return broken

    if _shows_flakiness(evidence.signs, evidence):
        flaky = standing("flaky", _positions(evidence.signs))
        if _may_be_stale(index, evidence) and _shows_flakiness(evidence.signs[:-1], evidence):
            without_it = standing("flaky", _positions(evidence.signs[:-1]))
            if _is_cured(without_it):
                flaky = without_it
        if _is_cured(flaky):
            flaky.status = "fixed"
        return flaky

    if evidence.ongoing:
        new = standing("new", evidence.ongoing)
        new.onset = _onset_on_trunk(index, evidence.ongoing[0], trunk_passes)
        return new
    if evidence.breakages and evidence.breakages[-1][-1] == trunk_failures[-1]:
        return standing("fixed", evidence.breakages[-1])
    if trunk_failures:
        return standing("once", _positions(evidence.signs) or trunk_failures)

    last = max(failures)
    if passed.count_after(last):
        return standing("once", list(failures))
    last_run = index.runs[last]
    on_its_branch = [
        position for position in failures if position in index.of_branch[last_run.branch]
    ]
    new = standing("new", on_its_branch)
    if not last_run.edits:
        new.onset = _onset_on_branch(index, on_its_branch, passed)
    return new


def _positions(stretches: list[Stretch]) -> list[int]:
    return sorted(position for stretch in stretches for position in stretch)


def _shows_flakiness(signs: list[Stretch], evidence: FailureEvidence) -> bool:
    """Return True if these signs are enough to call a test flaky."""
    is_long = any(len(stretch) > 1 for stretch in signs)  # and yet no breakage, by its rate
    return bool(evidence.proofs) or len(signs) > 1 or is_long


def _may_be_stale(index: RunIndex, evidence: FailureEvidence) -> bool:
    """Return True if the last sign is one branch's failure, which may lack the trunk's cure."""
    last = evidence.signs[-1]
    return last[-1] not in index.on_trunk and set(last).isdisjoint(evidence.proofs)


def _is_cured(standing: Standing) -> bool:
    return standing.clean_runs >= standing.clean_runs_needed


def _with_its_copies(breakage: Stretch, failures: FailuresByRun) -> list[int]:
    """Return the trunk's ongoing breakage, and the failures that branches have taken from it."""
    own = set(breakage)
    original = failures[breakage[-1]]
    later = (position for position in failures if position >= breakage[0])
    return [place for place in later if place in own or failed_alike(failures[place], original)]


def _onset_on_trunk(index: RunIndex, first: int, trunk_passes: RunSet) -> Onset:
    """Return when the trunk's stretch that has this first failure began."""
    run = index.runs[first]
    previous = index.previous_commit.get(run.commit or "")
    last_pass = trunk_passes.before(first).last()
    if last_pass is None:  # the commit is to blame only if it has added the test
        return Onset.between(None, run.commit, is_next=index.has_run(run.job, previous))
    last_passed = index.runs[last_pass].commit
    is_next = previous is not None and previous == last_passed
    return Onset.between(last_passed, run.commit, is_next=is_next)


def _onset_on_branch(index: RunIndex, failed: list[int], passed: RunSet) -> Onset:
    """Return when the failures at the end of a branch began. Its first push counts as one step."""
    own_passes = passed & index.of_branch[index.runs[failed[-1]].branch]
    last_pass = own_passes.last()
    if last_pass is None:
        has_passed_on_trunk = bool(passed & index.on_trunk)
        return Onset.between(None, index.runs[failed[0]].commit, is_next=has_passed_on_trunk)
    first = min(position for position in failed if position > last_pass)
    return Onset.between(index.runs[last_pass].commit, index.runs[first].commit, is_next=True)
