"""Sorts the failures of one test in one suite into bugs and signs of flakiness.

Each branch's failures fall into *stretches*, with that branch's own passes between them. A stretch
that is too long to be chance is a *breakage*: a plain bug. Any other stretch is a sign of
flakiness, and so is every failure whose code has also passed. With F for a failure and a dot for a
pass:

    main    . . F F F F . . . F .
    old           F       F
    topic   F F

The four failures of `main` are a breakage, and its last one is a sign. `old` took the breakage
from `main` and never got the cure. `topic` has a breakage of its own. So there is one sign, and it
takes two to call a test flaky.
"""

from __future__ import annotations

import bisect
from dataclasses import dataclass, field

from ..model import stats
from ..model.history import HistoryFailure
from .identity import failed_alike
from .run_index import RunIndex
from .run_set import RunSet

#: Most branches are merged or brought up to date before the trunk has run so often.
_RUNS_OF_A_USUAL_BRANCH = 20

#: How one test or teardown failed, by the position of each run that it failed in, in order.
FailuresByRun = dict[int, HistoryFailure]
#: The positions of failures on one branch that have no pass between them.
Stretch = list[int]


@dataclass
class FailureEvidence:
    """What the failures of one test in one suite show. Each list is in order."""

    proofs: list[int] = field(default_factory=list)
    """The failures whose code has also passed, in a retry or in another run."""
    signs: list[Stretch] = field(default_factory=list)
    """The stretches that speak for flakiness. A branch without a proof gives one at most."""
    breakages: list[Stretch] = field(default_factory=list)
    """The trunk's stretches that are too long to be chance."""
    ongoing: Stretch = field(default_factory=list)
    """The trunk's last stretch, unless the trunk has passed since."""


def weigh(index: RunIndex, failures: FailuresByRun, passed: RunSet) -> FailureEvidence:
    """Return what some failures show, given the runs of their suite in which the test passed."""
    return _Weighing(index, failures, passed).evidence()


def _is_too_long(stretch: Stretch, rate: float) -> bool:
    """Return True if chance does not explain a stretch, in a test that fails at this rate."""
    return len(stretch) > 1 and stats.is_test_broken(rate, len(stretch))


class _Weighing:
    """The steps of `weigh`."""

    def __init__(self, index: RunIndex, failures: FailuresByRun, passed: RunSet) -> None:
        self._index = index
        self._failures = failures
        self._passed = passed
        self._trunk_passes = passed & index.on_trunk
        self._on_trunk = [position for position in failures if position in index.on_trunk]
        self._proofs = {position for position in failures if self._has_also_passed(position)}

    def evidence(self) -> FailureEvidence:
        """Sort the trunk's stretches into breakages and signs, and add the branches' signs."""
        evidence = FailureEvidence()
        stretches = self._stretches(self._on_trunk, self._trunk_passes)
        if stretches and not self._has_ended(stretches[-1]):
            evidence.ongoing = stretches[-1]

        on_branches = self._stretches_on_branches()
        lone_failures = sorted(stretch[0] for stretch in on_branches if len(stretch) == 1)
        for stretch in stretches:
            others = len(stretches) - 1
            if not self._proofs.isdisjoint(stretch):
                others += 1  # it may still be a breakage, as by a new release of a library
            rate = self._rate_of_starts(others, bisect.bisect(lone_failures, stretch[0]))
            may_be_breakage = stretch is evidence.ongoing or self._proofs.isdisjoint(stretch)
            if may_be_breakage and _is_too_long(stretch, rate):
                evidence.breakages.append(stretch)
            else:
                evidence.signs.append(stretch)

        evidence.signs += self._signs_on_branches(on_branches, evidence)
        evidence.signs.sort(key=lambda stretch: stretch[-1])
        in_signs = {position for stretch in evidence.signs for position in stretch}
        evidence.proofs = sorted(self._proofs & in_signs)
        is_pair = len(evidence.signs) == 2 and not evidence.proofs
        if is_pair and not self._recurs(evidence.signs[0], evidence.signs):
            del evidence.signs[0]  # two different bugs, each mended at once
        return evidence

    def _has_also_passed(self, position: int) -> bool:
        if self._failures[position].recovered:
            return True
        return bool(self._index.of_same_code(position) & self._passed)

    def _stretches(self, failed: list[int], passes: RunSet) -> list[Stretch]:
        """Split one branch's failures at its passes. One that a retry cleared stands alone."""
        stretches: list[Stretch] = []
        for position in failed:
            if stretches and self._are_in_a_row(stretches[-1][-1], position, passes):
                stretches[-1].append(position)
            else:
                stretches.append([position])
        return stretches

    def _are_in_a_row(self, earlier: int, later: int, passes: RunSet) -> bool:
        if self._failures[earlier].recovered or self._failures[later].recovered:
            return False
        return not passes.any_between(earlier, later)

    def _has_ended(self, stretch: Stretch) -> bool:
        """Return True if the trunk has passed since one of its stretches."""
        last = stretch[-1]
        return self._failures[last].recovered or self._trunk_passes.count_after(last) > 0

    def _rate_of_starts(self, on_trunk: int, on_branches: int) -> float:
        """Return how often a pass is followed by a failure, given how many stretches there are.

        For a flaky test that is its failure rate. But unlike the share of failed runs, a long
        breakage hardly raises it. The trunk's own rate counts if it is higher, since many of the
        branches' failures have been set aside.
        """
        retries = sum(failure.recovered for failure in self._failures.values())
        of_trunk = on_trunk / (self._trunk_passes.count() + retries + 1)
        of_all = (on_trunk + on_branches) / (self._passed.count() + retries + 1)
        return min(max(of_trunk, of_all), 1.0)

    def _stretches_on_branches(self) -> list[Stretch]:
        """Return the other branches' stretches, without failures that the trunk had at the time."""
        failed_by_branch: dict[str | None, list[int]] = {}
        for position in self._failures:
            if position in self._index.on_trunk:
                continue
            run = self._index.runs[position]
            # A pull request for a branch that fails too has probably taken the failure from it.
            is_its_own = not run.edits and not (run.base and run.base in failed_by_branch)
            if position in self._proofs or (is_its_own and not self._trunk_shares(position)):
                failed_by_branch.setdefault(run.branch, []).append(position)
        stretches = []
        for branch, failed in failed_by_branch.items():
            stretches += self._stretches(failed, self._passed & self._index.of_branch[branch])
        return stretches

    def _trunk_shares(self, position: int) -> bool:
        """Return True if a branch's failure came from the trunk, or went to it.

        That is so if the trunk failed alike in its run before or after. It is also so if the branch
        never passed again, and the trunk's next failure is alike: it was probably merged.
        """
        following = bisect.bisect(self._on_trunk, position)
        if following > 0:
            before = self._on_trunk[following - 1]
            is_still_failing = not self._trunk_passes.any_between(before, position)
            if is_still_failing and self._is_copy(position, before):
                return True
        if following == len(self._on_trunk):
            return False
        after = self._on_trunk[following]
        if not self._is_copy(position, after):
            return False
        if not self._trunk_passes.any_between(position, after):
            return True
        return not self._passes_of_its_branch(position).count_after(position)

    def _is_copy(self, position: int, on_trunk: int) -> bool:
        """Return True if a branch's failure could be the bug that failed a run of the trunk."""
        original = self._failures[on_trunk]
        return not original.recovered and failed_alike(self._failures[position], original)

    def _passes_of_its_branch(self, position: int) -> RunSet:
        return self._passed & self._index.of_branch[self._index.runs[position].branch]

    def _signs_on_branches(
        self, stretches: list[Stretch], of_trunk: FailureEvidence
    ) -> list[Stretch]:
        """Return those of the branches' stretches that speak for flakiness."""
        rate = self._rate_of_starts(len(of_trunk.signs), on_branches=0)
        proved = []
        last_by_branch = {}
        for stretch in stretches:
            if not self._proofs.isdisjoint(stretch):
                proved.append(stretch)
                continue
            if _is_too_long(stretch, rate):
                continue
            bugs = self._inheritable_bugs(stretch, of_trunk)
            if not any(self._is_stale(stretch[0], bug) for bug in bugs):
                # Its author may break it, mend it and break it again.
                last_by_branch[self._index.runs[stretch[0]].branch] = stretch

        # Two pull requests that break a test in two ways show nothing.
        everywhere = [*of_trunk.signs, *proved, *last_by_branch.values()]
        repeated = [last for last in last_by_branch.values() if self._recurs(last, everywhere)]
        return proved + repeated

    def _inheritable_bugs(self, stretch: Stretch, of_trunk: FailureEvidence) -> list[Stretch]:
        """Return the trunk's stretches that a branch's stretch could have inherited.

        A bug that the next commit has mended looks like a flake. So the trunk's only such failure
        counts too, for as long as branches from that day are common.
        """
        failure = self._failures[stretch[0]]
        alike = [sign for sign in of_trunk.signs if failed_alike(self._failures[sign[0]], failure)]
        if len(alike) != 1 or alike[0][0] in self._proofs:
            return of_trunk.breakages
        passes = self._trunk_passes
        passes_since = passes.count_after(alike[0][-1]) - passes.count_after(stretch[0])
        if passes_since > _RUNS_OF_A_USUAL_BRANCH:
            return of_trunk.breakages
        return [*of_trunk.breakages, *alike]

    def _is_stale(self, position: int, breakage: Stretch) -> bool:
        """Return True if a branch may have been cut while the trunk had this breakage."""
        if position < breakage[0]:
            return False
        if not any(self._is_copy(position, on_trunk) for on_trunk in breakage):
            return False
        return not self._passes_of_its_branch(position).any_between(breakage[0], position)

    def _recurs(self, stretch: Stretch, stretches: list[Stretch]) -> bool:
        """Return True if another of the stretches began with the same failure as this one."""
        failure = self._failures[stretch[0]]
        others = (self._failures[other[0]] for other in stretches if other is not stretch)
        return any(failed_alike(failure, other) for other in others)
