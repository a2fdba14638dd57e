"""What is known of one test so far, and the experiments that every cause needs."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Protocol

from ...model.command import TrialSpec
from ...model.forks import ForkRequest
from ...model.report import Execution
from ...model.state import StateItem, StateOrigin
from ..polluters.trials import Sighting
from ..proof import Side, Sign, compare
from ..pursuit import Pursuit
from ..runner import TrialRunner, can_be_forked
from ..target import Target
from ..trial import Trial
from ..views.view import FileEdits

#: Enough to see most chance that no pin removes. A proof makes many more.
_RUNS_ALONE = 3


@dataclass(frozen=True)
class FoundState:
    """An item that decides a test's outcome, as putting it back has shown."""

    item: StateItem
    origin: StateOrigin | None


@dataclass
class Proof:
    """A cause that experiments have shown."""

    cause: str
    failing: TrialSpec
    """It has been run in a fresh process, and has failed."""
    summary: str
    advice: str
    culprit: str | None = None
    location: str | None = None
    state: list[str] = field(default_factory=list)
    turning: TrialSpec | None = None
    """If earlier tests, or an earlier run of its own, turn its outcome round: a spec that does."""
    found_state: list[FoundState] = field(default_factory=list)
    """What those leave behind. The cause stands even if there is no time left to look for it."""
    has_rival: bool = False
    """Other tests than `culprit` do the same."""


class Cause(Protocol):
    """One step of a diagnosis, which varies one kind of thing."""

    def names(self, study: Study) -> list[str]:
        """Return the causes that it can prove for this test. With none, it is passed over."""

    def investigate(self, study: Study) -> Proof | None:
        """Run its experiments."""


class Study:
    """The evidence on one test. `known_polluters` are those proved for other tests so far."""

    def __init__(self, runner: TrialRunner, target: Target, known_polluters: list[str]) -> None:
        assert target.victim
        self.test = target.victim
        self.runner = runner
        self.target = target
        self.known_polluters = known_polluters
        self.pursuit = Pursuit(runner, target, on_trial=self._count)
        self.alone = TrialSpec((self.test,), variations=runner.pins)
        """The test alone, with every source of chance pinned."""
        self.sign_alone: Sign = "void"
        """What `alone` mostly shows."""
        self.failing_alone: TrialSpec | None = None
        """The plainest spec in which it has failed alone in a fresh process."""
        self.is_noisy = False
        """One and the same spec has both failed and passed."""
        self.signs: list[Sign] = []
        """What each run of the test has shown, in order, without the void ones."""
        self.failures: list[Execution] = []
        """The failure from each run that showed the one in question."""
        self.other_failures: list[Execution] = []
        self.hash_seeds: set[str | None] = set()
        """The hash seeds that the test has run with."""
        self.not_tried: list[str] = []
        self.edits: FileEdits = {}
        """The files that its trials run without, since earlier runs have left them."""
        self.harmful_leftovers = ""
        """The left files that may fail the test, as text for a message.

        If this is set and `edits` is empty, there was no view in which to leave them out.
        """

    @property
    def fails_alone(self) -> bool:
        return self.sign_alone == "shown"

    @property
    def has_passed(self) -> bool:
        return "clean" in self.signs

    def announce(self, step: str) -> None:
        self.runner.budget.announce(step)

    def run_alone(self) -> None:
        """Find out what the test does on its own, which every cause is compared with."""
        self.announce("running it alone")
        signs = [self.quick(self.alone) for _ in range(_RUNS_ALONE)]
        self.is_noisy = "shown" in signs and "clean" in signs
        if "clean" in signs:
            self.sign_alone = "clean"
        elif "shown" in signs:
            self.sign_alone = "shown"
            self._fail_alone_afresh()
        if self.target.failure is None and self.failures:
            self.target.failure = self.failures[0]

    def _fail_alone_afresh(self) -> None:
        """Check in a fresh process that it fails alone, since forks differ from those."""
        for spec in (replace(self.alone, variations={}), self.alone):
            if self.fresh(spec) == "shown":
                self.failing_alone = spec
                return
        if not self.pursuit.can_fork:
            self.is_noisy = True
            return
        # Either the fork server has imported another test's file, or forking itself does it.
        self.runner.close_server()
        if self.quick(self.alone) != "clean":
            self.pursuit.stop_forking()
        self.sign_alone = "clean"
        self.signs = ["clean"]
        self.failures.clear()

    def quick(self, spec: TrialSpec) -> Sign:
        """Run a spec once, in a fork if possible."""
        return self._sign(*self.pursuit.run_quickly(spec))

    def fresh(self, spec: TrialSpec) -> Sign:
        """Run a spec once, in a fresh process."""
        return self._sign(*self.pursuit.run_fresh(spec))

    def observe(self, spec: TrialSpec) -> Trial:
        """Run a spec once, for what its variations see."""
        trial, _ = self.pursuit.run_quickly(spec)
        return trial

    def sweep(self, request: ForkRequest) -> list[Sign]:
        """Run the test many times in one process, and return what each run showed."""
        trial, signs = self.pursuit.run_request(self.alone, request)
        for result, sign in zip(trial.tests, signs, strict=False):
            self._count(replace(trial, tests=[result]), sign)
        return signs

    def proves(self, failing: TrialSpec, passing: TrialSpec, *, in_forks: bool = True) -> bool:
        """Run both specs in turn. Return True if the first keeps failing and the other does not.

        Pass `in_forks=False` if the difference is not known to show in a fork.
        """
        sides: dict[Side, TrialSpec] = {"failing": failing, "passing": passing}

        def fresh(side: Side) -> Sign:
            return self.fresh(sides[side])

        def forked(side: Side) -> Sign:
            return self.quick(sides[side])

        both_fork = all(can_be_forked(spec, self.runner.pins) for spec in sides.values())
        may_fork = in_forks and both_fork and self.pursuit.can_fork
        self.announce("checking a likely cause, with and without it in turn")
        return compare(fresh, forked if may_fork else None, must_be_steady=True).ruling == "proved"

    def _sign(self, trial: Trial, sighting: Sighting) -> Sign:
        """Return what a trial says. One that repeats the test shows only a failure after a pass."""
        if sighting in ("void", "clean"):
            return sighting
        result = trial.result_of(self.test)
        if "not-repeatable" in trial.spec.variations and result:
            has_passed = any(execution.outcome == "passed" for execution in result.attempts)
            return "shown" if has_passed else "clean"
        return "shown"

    def _count(self, trial: Trial, sighting: Sighting) -> None:
        result = trial.result_of(self.test)
        failures = result.failures if result else []
        if sighting == "void":
            self.other_failures += failures[:1]
            return
        self.signs.append("clean" if sighting == "clean" else "shown")
        self.failures += failures[:1]
        self.hash_seeds.add(trial.spec.variations.get("hash-seed"))
