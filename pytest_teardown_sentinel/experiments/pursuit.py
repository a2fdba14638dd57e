"""Runs trials in pursuit of one target, and says of each whether it showed that.

This is the `Trials` of the search for polluters, on real processes.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

from ..model import nodeids
from ..model.command import TrialSpec
from ..model.forks import ForkRequest
from ..model.kinds import EXIT_PHASES
from .polluters.trials import ScanResult, Selection, Sighting
from .proof import Sign
from .runner import FRESH_MARGIN, NO_PAUSE, SLOWNESS_FACTOR, Pause, TrialRunner, can_be_forked
from .target import Target
from .trial import Trial

#: A fork may hang just because it has lost a thread, so it gets less time.
_FORKED_MARGIN = 30.0
#: A test's result is known before the exit, so a trial need not wait long for that.
_EXIT_SECONDS = 10.0
#: A shorter pause cannot be told from the noise in a test's duration.
_SHORTEST_PAUSE = 0.05
#: A scan may spend this share of its tests' time on the victim, or else this many seconds.
_VICTIMS_SHARE = 0.25
_VICTIMS_SECONDS = 2.0
_FEWEST_STOPS = 8
#: What pytest itself takes for any test.
_SECONDS_PER_TEST = 0.001
_OPPOSITE: dict[Sighting, Sighting] = {"shown": "clean", "clean": "shown", "void": "void"}


class Pursuit:
    """The trials for one target. `on_trial` is told of each, with what it showed."""

    def __init__(
        self,
        runner: TrialRunner,
        target: Target,
        *,
        jobs: int = 1,
        hang_seconds: float = 3.0,
        on_trial: Callable[[Trial, Sighting], None] | None = None,
    ) -> None:
        self.runner = runner
        self.target = target
        self.jobs = jobs
        self.seeks_a_pass = False
        """The victim fails alone, so the search is for the tests that make it pass."""
        self.seconds_for_victim = _VICTIMS_SECONDS
        """What a scan may spend on repeating the victim, however quick its other tests are."""
        self.has_skipped_stops = False
        """A scan that was to run the victim after each test has had no time for that."""
        self._hang_seconds = hang_seconds
        self._on_trial = on_trial
        self._durations = {nodeid: test.duration for nodeid, test in runner.recorded.items()}
        self._trusts_forks = False
        self._is_repeatable: bool | None = None
        self._needs_pins = False
        self._shown_in_forks: set[tuple[str, ...]] = set()

    # Trials of any spec

    def run_fresh(self, spec: TrialSpec) -> tuple[Trial, Sighting]:
        """Run a spec in a fresh process."""
        return self._run_all_fresh([(spec, NO_PAUSE)])[0]

    def run_quickly(self, spec: TrialSpec, pause: Pause = NO_PAUSE) -> tuple[Trial, Sighting]:
        """Run a spec in a fork if possible, and else fresh."""
        may_fork = self.can_fork and can_be_forked(spec, self.runner.pins)
        if not may_fork or not self.runner.can_fork_for(spec):
            return self._run_all_fresh([(spec, pause)])[0]
        trial = self._fork(spec, ForkRequest(tests=list(spec.tests)), pause)
        sighting = self.target.sighting_in(trial, self.runner.recorded)
        if sighting != "void" or self._trusts_forks:
            self._trusts_forks = True
            self._tell(trial, sighting)
            return trial, sighting
        # The first fork has shown nothing. If a fresh process does better, forks are of no use.
        trial, sighting = self._run_all_fresh([(spec, pause)])[0]
        self._trusts_forks = True
        if sighting != "void":
            self.stop_forking()
        return trial, sighting

    def run_request(self, spec: TrialSpec, request: ForkRequest) -> tuple[Trial, list[Sign]]:
        """Run tests in one process, and return what each run of the victim among them showed.

        The victim may come more than once. `on_trial` is not told.
        """
        trial = self._fork(spec, request)
        results = [result for result in trial.tests if result.nodeid == self.target.victim]
        return trial, [self.target.sign_of(result) for result in results]

    def stop_forking(self) -> None:
        """Run every further trial in a process of its own, since forks behave otherwise."""
        self.runner.can_fork = False
        self.runner.close_server()

    def _run_all_fresh(self, jobs: list[tuple[TrialSpec, Pause]]) -> list[tuple[Trial, Sighting]]:
        self._set_time_limits(jobs[0][0])
        results = []
        for trial in self.runner.all_fresh(jobs):
            sighting = self.target.sighting_in(trial, self.runner.recorded)
            self._tell(trial, sighting)
            results.append((trial, sighting))
        return results

    def _fork(self, spec: TrialSpec, request: ForkRequest, pause: Pause = NO_PAUSE) -> Trial:
        finding = self.target.finding
        request.whole_exit = finding is not None
        request.pause = pause.seconds
        request.victim_last = pause.before_last_test
        return self.runner.forked(spec, request, self._longest_silence(spec) + pause.seconds)

    def _longest_silence(self, spec: TrialSpec) -> float:
        """Return how long a fork may go without finishing a test before it counts as hung."""
        finding = self.target.finding
        slowest = self._slowest(spec.tests)
        if finding and finding.kind == "hang":
            return self._seconds_until_hung(slowest)
        if slowest is not None:
            return _FORKED_MARGIN + SLOWNESS_FACTOR * slowest
        return FRESH_MARGIN if len(spec.tests) > 1 else _FORKED_MARGIN

    def _seconds_until_hung(self, slowest: float | None) -> float:
        """Return when a test shows the hang that is pursued. Other tests may just be slow."""
        if slowest is None:
            return self._hang_seconds
        return self._hang_seconds + 2 * slowest

    def _tell(self, trial: Trial, sighting: Sighting) -> None:
        for test in trial.tests:
            if test.outcome != "not_run":
                self._durations.setdefault(test.nodeid, test.duration)
        if self._on_trial:
            self._on_trial(trial, sighting)

    def _set_time_limits(self, spec: TrialSpec) -> None:
        limits = self.runner.limits
        finding = self.target.finding
        slowest = self._slowest(spec.tests)
        if slowest is not None:
            limits.allow_for(slowest)
        if finding is None:
            limits.longest_exit_timeout = _EXIT_SECONDS
        elif finding.kind == "hang" and finding.mid_run:
            limits.test_timeout = self._seconds_until_hung(slowest)
        elif finding.kind == "hang" and finding.phase in EXIT_PHASES:
            limits.exit_timeout = self._hang_seconds
        elif finding.kind == "hang":
            limits.teardown_timeout = self._hang_seconds

    def _slowest(self, tests: Sequence[str]) -> float | None:
        """Return the longest that one of the tests has taken, or None if some is yet to run."""
        finding = self.target.finding
        if finding and finding.kind == "hang":  # the victim's own time is that of its hang
            tests = [test for test in tests if test != self.target.victim]
        if any(test not in self._durations for test in tests):
            return None
        return max((self._durations[test] for test in tests), default=0.0)

    def seconds_for(self, tests: Sequence[str]) -> float:
        """Return how long some tests take, as far as that is known."""
        return sum(self._durations.get(test, 0.0) + _SECONDS_PER_TEST for test in tests)

    # What the search for polluters asks

    @property
    def can_fork(self) -> bool:
        return self.runner.can_fork and self.target.shows_in_a_fork

    def announce(self, step: str, tests: Sequence[str] = ()) -> None:
        self.runner.budget.announce(step, self.seconds_for(tests))

    def spec_of(self, selection: Selection) -> TrialSpec:
        """Return the spec of a selection's fresh trials."""
        return self._spec(selection, pinned=self._needs_pins)

    def fresh(self, selections: Sequence[Selection]) -> list[Sighting]:
        jobs = [(self.spec_of(selection), self._pause(selection)) for selection in selections]
        sightings = []
        for selection, (trial, sighting) in zip(selections, self._run_all_fresh(jobs), strict=True):
            sighting = self._for_the_search(selection, trial, sighting)
            # A command without pins is shorter and proves more, so they come in only if needed.
            if sighting == "clean" and selection.tests in self._shown_in_forks:
                self._needs_pins = True
            sightings.append(sighting)
        return sightings

    def forked(self, selection: Selection) -> Sign:
        spec = self._spec(selection, pinned=True)
        trial, sighting = self.run_quickly(spec, self._pause(selection))
        sighting = self._for_the_search(selection, trial, sighting)
        if sighting == "moved" or sighting == "shown":
            self._shown_in_forks.add(selection.tests)
            return "shown"
        return sighting

    def victim_is_repeatable(self) -> bool:
        """Return True if the victim, run twice in one process, does not show the target."""
        victim = self.target.victim
        if victim is None or self.target.finding:
            return False
        if self._is_repeatable is None:
            spec = self._spec(Selection(), pinned=True)
            trial = self._fork(spec, ForkRequest(tests=[victim, victim]))
            signs = [self._as_sought(self.target.sign_of(result)) for result in trial.tests]
            self._is_repeatable = signs == ["clean", "clean"]
        return self._is_repeatable

    def scan(self, selection: Selection, *, after_each: bool) -> ScanResult | None:
        victim = self.target.victim
        if victim is None or not self.victim_is_repeatable():
            return None
        stops = self._stops(selection.tests, after_each=after_each)
        tests = []
        for start, stop in zip([0, *stops], stops, strict=False):
            tests += [*selection.tests[start:stop], victim]
        stop_when: Literal["passed", "failed"] = "passed" if self.seeks_a_pass else "failed"
        spec = self._spec(selection, pinned=True)
        trial = self._fork(spec, ForkRequest(tests=tests, stop_when=stop_when))
        clean = 0
        results = [result for result in trial.tests if result.nodeid == victim]
        for stop, result in zip(stops, results, strict=False):
            sighting = self.target.sign_of(result)
            self._tell(replace(trial, tests=[result]), sighting)
            sign = self._as_sought(sighting)
            if sign == "shown":
                return ScanResult(clean, stop)
            if sign == "clean":
                clean = stop
        for test in trial.tests:
            self._durations.setdefault(test.nodeid, test.duration)
        return ScanResult(clean, None)

    def _stops(self, tests: Sequence[str], *, after_each: bool) -> list[int]:
        """Return after how many of the tests a scan is to run the victim, each time."""
        assert self.target.victim
        stops = []
        for count, (test, following) in enumerate(itertools.pairwise(tests), start=1):
            if after_each or nodeids.file_of(test) != nodeids.file_of(following):
                stops.append(count)
        allowance = max(_VICTIMS_SHARE * self.seconds_for(tests), self.seconds_for_victim)
        most = max(int(allowance / self.seconds_for([self.target.victim])), _FEWEST_STOPS)
        step = len(stops) // most + 1
        if after_each and step > 1:
            self.has_skipped_stops = True
        return [*stops[step - 1 :: step], len(tests)]

    def _spec(self, selection: Selection, *, pinned: bool) -> TrialSpec:
        tests = selection.tests
        if self.target.victim:
            tests = (*tests, self.target.victim)
        return TrialSpec(tests, selection.imports, self.runner.pins if pinned else {})

    def _pause(self, selection: Selection) -> Pause:
        lacking = self.seconds_for(selection.as_long_as) - self.seconds_for(selection.tests)
        if lacking < _SHORTEST_PAUSE:
            return NO_PAUSE
        return Pause(lacking, before_last_test=self.target.victim is not None)

    def _for_the_search(self, selection: Selection, trial: Trial, sighting: Sighting) -> Sighting:
        """Turn what a trial showed of the target into what it says of the search's question."""
        sighting = self._as_sought(sighting)
        for stand_in in selection.stand_ins:
            result = trial.result_of(stand_in)
            has_run = result is not None and result.outcome not in ("skipped", "not_run")
            if sighting == "clean" and not has_run:
                return "void"
        return sighting

    def _as_sought(self, sighting: Sighting) -> Sighting:
        """Swap "shown" and "clean" while the search is for the tests that make the victim pass."""
        return _OPPOSITE[sighting] if self.seeks_a_pass else sighting
