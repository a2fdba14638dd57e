"""The cause `timing`: the test fails if a thread, a task or the test itself is held up.

One trial lists the lines on which that could matter: those that sleep or read a clock, those of
other threads and of tasks, and those that run beside another thread. Each is then delayed in turn.

Any test with a time limit fails after a long enough delay. So the delay is one that a busy machine
really causes, unless there is a known failure that a longer one has to bring back.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...model.command import TrialSpec
from .study import Proof, Study

#: In milliseconds. A container that has used up its share of the processor is stopped for up to
#: 100 ms, which is the default period of Linux's limit on that.
_BUSY_MACHINE_DELAY = 120
_LONGEST_DELAY = 2_500
_MOST_LINES_SINGLY = 30
_MOST_LINES_WITH_A_LONG_DELAY = 10
#: Further lines are delayed in groups, and then one by one within a group that fails.
_LINES_IN_A_GROUP = 8
_MOST_GROUPS = 12
_STEPS_TO_THE_MARGIN = 7
_RACE_ADVICE = "Wait for the event itself, not for a time, or take a lock there."
_CLOCK_ADVICE = "Give the test a clock that it controls, or allow for a slow machine."


@dataclass(frozen=True)
class _Place:
    """A line on which a delay could matter."""

    side: str
    """See the variation `Delays`."""
    why: str
    """It is in a "thread" or beside one, is in a "task", or calls a "sleep" or a "clock"."""
    line: str
    function: str

    @property
    def who_is_late(self) -> str:
        if self.side == "started":
            return f"the thread that `{self.function}` starts"
        if self.why == "sleep":
            return f"the sleep in `{self.function}`"
        return f"`{self.function}`"


class Timing:
    """Delays each line that could matter: as a busy machine would, or with `long`, for longer."""

    def __init__(self, *, long: bool = False) -> None:
        self._is_long = long

    def names(self, study: Study) -> list[str]:
        if self._is_long and study.target.failure is None:
            return []
        return ["timing"] if study.has_passed else []

    def investigate(self, study: Study) -> Proof | None:
        study.announce("holding its threads, tasks and timers up")
        seen = study.observe(study.alone.varied("timing", "watch")).said("line")
        places = [_Place(*words) for words in seen]
        likeliest = _likeliest_first(places)
        if self._is_long:
            return _delay_each(study, likeliest[:_MOST_LINES_WITH_A_LONG_DELAY], _LONGEST_DELAY)
        proof = _delay_each(study, likeliest[:_MOST_LINES_SINGLY], _BUSY_MACHINE_DELAY)
        return proof or _delay_in_groups(study, places)


def _likeliest_first(places: Sequence[_Place]) -> list[_Place]:
    """Return one place for each line. The first line of a thread's or task's function leads."""
    first_of_function: dict[tuple[str, str], _Place] = {}
    for place in places:
        if place.side == "workers" or place.why == "task":
            first_of_function.setdefault((place.side, place.function), place)
    ranked = [
        *first_of_function.values(),
        *(place for place in places if place.side == "started"),
        *(place for place in places if place.why == "sleep"),
        *(place for place in places if place.side == "workers"),
        *(place for place in places if place.why == "clock"),
        *places,
    ]
    by_line: dict[tuple[str, str], _Place] = {}
    for place in ranked:
        by_line.setdefault((place.side, place.line), place)
    return list(by_line.values())


def _delay_each(study: Study, places: Sequence[_Place], delay: int) -> Proof | None:
    for place in places:
        late = _delayed_once(study, place, delay)
        # The other side is traced too, since tracing alone slows a test down.
        if study.quick(late) == "shown" and study.proves(late, _delayed_once(study, place, 0)):
            margin = _margin(study, place, delay)
            return Proof(
                "timing",
                failing=late,
                summary=f"It fails if {place.who_is_late} is {margin:,} ms late.",
                advice=_CLOCK_ADVICE if place.why in ("sleep", "clock") else _RACE_ADVICE,
                location=place.line,
            )
    return None


def _margin(study: Study, place: _Place, failing: int) -> int:
    """Return about the shortest delay that fails the test, by halving from one that does."""
    passing = 0
    for _ in range(_STEPS_TO_THE_MARGIN):
        middle = (passing + failing) // 2
        if middle == passing:
            break
        if study.quick(_delayed_once(study, place, middle)) == "shown":
            failing = middle
        else:
            passing = middle
    return failing


def _delay_in_groups(study: Study, places: Sequence[_Place]) -> Proof | None:
    """Look for a race that needs several threads to be held up, or a later visit to a line."""
    for group in _groups(places):
        if study.quick(_delayed_often(study, group)) != "shown":
            continue
        for place in group:
            late = _delayed_often(study, [place])
            if study.quick(late) == "shown" and study.proves(late, _delayed_once(study, place, 0)):
                # The 20 ms are `_DELAY_FOR_ONE_LINE` in probe/trials/delays.py.
                summary = f"It fails if {place.who_is_late} is 20 ms late a few times."
                return Proof("timing", late, summary, _RACE_ADVICE, location=place.line)
    return None


def _groups(places: Sequence[_Place]) -> Iterator[list[_Place]]:
    for side in ("workers", "main"):
        lines = list({place.line: place for place in places if place.side == side}.values())
        for start in range(0, len(lines), _LINES_IN_A_GROUP)[:_MOST_GROUPS]:
            yield lines[start : start + _LINES_IN_A_GROUP]


def _delayed_once(study: Study, place: _Place, milliseconds: int) -> TrialSpec:
    return study.alone.varied("timing", f"{place.side}+{milliseconds}ms,{place.line}")


def _delayed_often(study: Study, places: Sequence[_Place]) -> TrialSpec:
    lines = [place.line for place in places]
    return study.alone.varied("timing", ",".join([places[0].side, *lines]))
