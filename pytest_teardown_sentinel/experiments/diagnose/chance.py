"""The causes that are one source of chance each: seeds, the clock, the zone and the order of files.

A *screen* gives all of them other values at once, which takes far fewer runs than one at a time.
Say that the test passes when pinned, and fails with seed 3, on a Sunday, in India. Each source is
then put back in turn. It still fails with the pinned seed and zone, but not on the pinned day. So
the clock is the candidate, and those two days are compared.
"""

from __future__ import annotations

import importlib.util
from dataclasses import dataclass
from datetime import date

from ...model.command import TrialSpec
from ...model.report import Attempt
from ..proof import Sign
from .moments import moments
from .study import Proof, Study
from .zones import in_other_zone

_SEEDS = [str(seed) for seed in range(1, 65)]
#: In POSIX's form, which needs no zone database. Los Angeles, UTC, Kiritimati, India and Berlin.
#: Windows takes exactly three letters for the name before the offset.
ZONES = ["PST8PDT", "UTC0", "LIN-14", "IST-5:30", "CET-1CEST"]
#: After so many runs that turned out to be chance, more screens would only find more of those.
_MOST_FALSE_STARTS = 4


@dataclass(frozen=True)
class ChanceSource:
    """One source of chance, and the values that screens give it in turn."""

    name: str
    values: list[str]
    summary: str
    """With `{bad}` and `{good}` for two values."""
    advice: str

    def proof(self, failing: TrialSpec, passing: TrialSpec) -> Proof:
        """Return the proof from two specs that differ in this source, and have been compared."""
        bad = failing.variations.get(self.name, "this machine's own")
        good = passing.variations.get(self.name, "this machine's own")
        return Proof(self.name, failing, self.summary.format(bad=bad, good=good), self.advice)


def has_clock() -> bool:
    """Return True if the package that moves the clock is installed."""
    return importlib.util.find_spec("time_machine") is not None


def pins_for(attempt: Attempt | None) -> dict[str, str]:
    """Return the value that each source keeps while others vary: the failed run's, if known."""
    attempt = attempt or Attempt("incomplete")
    pins = {
        "hash-seed": str(attempt.hash_seed or 0),
        "random-seed": str(attempt.random_seed or 0),
        "file-order": "sorted",
    }
    if attempt.started and has_clock():
        pins["clock"] = attempt.started
    if attempt.timezone:
        pins["timezone"] = attempt.timezone
    return pins


def chance_sources() -> list[ChanceSource]:
    """Return every source that a screen varies."""
    return [
        ChanceSource(
            "hash-seed",
            _SEEDS,
            "It depends on the order of a set: it fails with PYTHONHASHSEED={bad}, "
            "not with {good}.",
            "Sort the set before its order can matter, or compare as sets.",
        ),
        ChanceSource(
            "random-seed",
            _SEEDS,
            "It depends on random numbers: it fails if we seed them with {bad}, not with {good}.",
            "Give the generator a seed, or assert only what holds for every draw.",
        ),
        ChanceSource(
            "clock",
            moments(date.today()),
            "It depends on the date or the time of day: it fails at {bad}, not at {good}.",
            "Freeze the clock in the test, and do arithmetic on dates with timedelta.",
        ),
        ChanceSource(
            "timezone",
            ZONES,
            "It depends on the local time zone: it fails in {bad}, not in {good}.",
            "Use aware datetimes, and pass a time zone wherever a timestamp becomes a date.",
        ),
        ChanceSource(
            "file-order",
            ["reversed", "shuffled-1", "shuffled-2"],
            "It depends on the order of a folder's files: it fails with {bad}, not with {good}.",
            "Sort what os.listdir, os.scandir, glob or iterdir returns.",
        ),
    ]


def source_named(name: str) -> ChanceSource:
    return next(source for source in chance_sources() if source.name == name)


class Screens:
    """The screens with these numbers, in forks or in fresh processes.

    Only a fresh process can have another hash seed, or see what an import makes of the others.
    """

    def __init__(self, numbers: range, *, in_forks: bool) -> None:
        self._numbers = numbers
        self._in_forks = in_forks
        left_out = set()
        if in_forks:
            left_out.add("hash-seed")
        if not has_clock():
            left_out.add("clock")
        self._sources = [source for source in chance_sources() if source.name not in left_out]

    def names(self, study: Study) -> list[str]:
        if study.sign_alone == "void" or (self._in_forks and not study.pursuit.can_fork):
            return []
        return [source.name for source in self._sources]

    def investigate(self, study: Study) -> Proof | None:
        if not has_clock():
            study.not_tried.append("clock, which needs the `diagnose` extra")
        where = "" if self._in_forks else ", in fresh processes"
        study.announce(f"trying other seeds, dates, zones and orders of files{where}")
        false_starts = 0
        for number in self._numbers:
            spec = study.alone
            for source in self._sources:
                spec = spec.varied(source.name, source.values[number % len(source.values)])
            if not self._turns(study, spec):
                continue
            if proof := self.attribute(study, spec):
                return proof
            false_starts += 1
            if false_starts >= _MOST_FALSE_STARTS:
                study.is_noisy = True
                break
        return None

    def _run(self, study: Study, spec: TrialSpec) -> Sign:
        return study.quick(spec) if self._in_forks else study.fresh(spec)

    def _turns(self, study: Study, spec: TrialSpec) -> bool:
        """Return True if the test does under a spec the opposite of what it does when pinned."""
        return self._run(study, spec) not in (study.sign_alone, "void")

    def attribute(self, study: Study, spec: TrialSpec) -> Proof | None:
        """Find the source through which a screen has turned the outcome round, and prove it."""
        needed = []
        for source in self._sources:
            put_back = _pinned(study, spec, source)
            if self._turns(study, put_back):
                spec = put_back
            else:
                needed.append(source)
        names = [source.name for source in needed]
        if "timezone" in names and has_clock():
            # A zone also moves the local date and hour. If it does no more, it is not the cause.
            same_local_time = in_other_zone(spec, study.alone.variations.get("timezone"))
            if self._turns(study, same_local_time):
                spec = same_local_time
                needed = [source for source in self._sources if source.name == "clock"]
        for source in reversed(needed):
            pinned = _pinned(study, spec, source)
            failing = pinned if study.fails_alone else spec
            passing = spec if study.fails_alone else pinned
            if study.proves(failing, passing, in_forks=self._in_forks):
                return source.proof(failing, passing)
        return None


def _pinned(study: Study, spec: TrialSpec, source: ChanceSource) -> TrialSpec:
    return spec.varied(source.name, study.alone.variations.get(source.name))
