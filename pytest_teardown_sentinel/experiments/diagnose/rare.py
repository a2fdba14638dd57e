"""Chance that the screens are too few to meet, and zones on the real clock.

A *sweep* repeats the test hundreds of times in one process, each time with other values. That costs
little more than the test itself. Whatever it finds is then proved as a screen's finding is.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from datetime import date

from ...model.command import TrialSpec
from ...model.forks import ForkRequest
from ..proof import Sign
from .chance import ZONES, Screens, has_clock, source_named
from .moments import moments
from .study import Proof, Study

#: So many runs miss a failure that comes once in a hundred less than one time in a hundred.
_MOST_RUNS = 600
_FIRST_BATCH = 10
#: A sweep ends after so long, or after this share of the time that is left if that is longer.
_FEWEST_SECONDS = 5.0
_SHARE_OF_THE_BUDGET = 0.15
_MOST_FALSE_STARTS = 3
_SYSTEM_RANDOM_SUMMARY = (
    "It depends on the random bytes of uuid4, secrets or os.urandom: "
    "it fails if we seed those with {bad}, not with {good}."
)
_SYSTEM_RANDOM_ADVICE = "Use fixed values in the test, or assert only what holds for every draw."


def _sweep(study: Study, spec_for: Callable[[int], TrialSpec]) -> Iterator[tuple[TrialSpec, Sign]]:
    """Run the test alone under one spec after another, and yield each with what it showed."""
    seconds = max(_FEWEST_SECONDS, _SHARE_OF_THE_BUDGET * study.runner.budget.seconds_left)
    began = time.monotonic()
    done = 0
    size = _FIRST_BATCH
    while size > 0:
        specs = [spec_for(number) for number in range(done, done + size)]
        request = ForkRequest(tests=[study.test] * size)
        request.vary_each = [_settings_of(spec) for spec in specs]
        # What a failure leaves behind, such as Hypothesis's example, might fail the later runs.
        request.stop_when = "passed" if study.fails_alone else "failed"
        signs = study.sweep(request)
        if not signs or signs[0] == "void":
            return
        yield from zip(specs, signs, strict=False)
        done += len(signs)
        spent = time.monotonic() - began
        affordable = int((seconds - spent) / spent * done)
        size = min(4 * done, _MOST_RUNS - done, affordable)


def _settings_of(spec: TrialSpec) -> list[str]:
    """Return what a spec sets, as a running process can. Its hash seed stays."""
    return [f"{name}={value}" for name, value in spec.variations.items() if name != "hash-seed"]


class RareDraws:
    """Sweeps the seeds of `random`, numpy and Hypothesis, and that of `os.urandom` with them."""

    def names(self, study: Study) -> list[str]:
        return [] if study.sign_alone == "void" else ["random-seed"]

    def investigate(self, study: Study) -> Proof | None:
        study.announce("repeating it with hundreds of seeds")

        def spec_for(number: int) -> TrialSpec:
            seed = str(number + 1)
            return study.alone.varied("random-seed", seed).varied("urandom", seed)

        latest: dict[Sign, TrialSpec] = {}
        false_starts = 0
        for spec, sign in _sweep(study, spec_for):
            latest[sign] = spec
            if "shown" not in latest or "clean" not in latest:
                continue
            if proof := _prove_draws(study, latest["shown"], latest["clean"]):
                return proof
            latest.clear()
            false_starts += 1
            if false_starts >= _MOST_FALSE_STARTS:
                break
        return None


def _prove_draws(study: Study, failing: TrialSpec, passing: TrialSpec) -> Proof | None:
    """Prove that a seed decides it, and say whether that is the one of `os.urandom`."""
    if study.quick(failing) != "shown":
        return None
    source = source_named("random-seed")
    other_bytes = failing.varied("urandom", passing.variations["urandom"])
    if study.quick(other_bytes) == "clean":
        if not study.proves(failing, other_bytes):
            return None
        bad = failing.variations["urandom"]
        summary = _SYSTEM_RANDOM_SUMMARY.format(bad=bad, good=other_bytes.variations["urandom"])
        return Proof(source.name, failing, summary, _SYSTEM_RANDOM_ADVICE)
    failing = failing.varied("urandom", None)
    passing = passing.varied("urandom", None)
    return source.proof(failing, passing) if study.proves(failing, passing) else None


class RareMoments:
    """Sweeps dates, hours and zones together."""

    def names(self, study: Study) -> list[str]:
        return ["clock", "timezone"] if has_clock() and study.sign_alone != "void" else []

    def investigate(self, study: Study) -> Proof | None:
        study.announce("repeating it at hundreds of dates and hours, in five zones")
        dates = moments(date.today())

        def spec_for(number: int) -> TrialSpec:
            spec = study.alone.varied("clock", dates[number % len(dates)])
            # The screens have had the same moments, each in the zone before this one.
            return spec.varied("timezone", ZONES[(number + 1) % len(ZONES)])

        screens = Screens(range(0), in_forks=study.pursuit.can_fork)
        false_starts = 0
        for spec, sign in _sweep(study, spec_for):
            if sign in (study.sign_alone, "void"):
                continue
            if study.quick(spec) == sign and (proof := screens.attribute(study, spec)):
                return proof
            false_starts += 1
            if false_starts >= _MOST_FALSE_STARTS:
                break
        return None


class ZonesOnTheRealClock:
    """Tries each zone in a fresh process whose clock is left alone.

    A moved clock does not reach a child process, a database or the times of files. So it may hide
    what a zone does, or fail the test in another way.
    """

    def names(self, study: Study) -> list[str]:
        return ["timezone"] if has_clock() and study.sign_alone != "void" else []

    def investigate(self, study: Study) -> Proof | None:
        study.announce("trying other zones on the real clock")
        usual = study.alone.varied("clock", None)
        for zone in ZONES:
            elsewhere = usual.varied("timezone", zone)
            if study.fresh(elsewhere) in (study.sign_alone, "void"):
                continue
            failing = usual if study.fails_alone else elsewhere
            passing = elsewhere if study.fails_alone else usual
            if study.proves(failing, passing, in_forks=False):
                return source_named("timezone").proof(failing, passing)
        return None
