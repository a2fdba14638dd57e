"""The cause `timing`: a race between threads, which a short delay on one line brings out."""

from __future__ import annotations

from collections.abc import Sequence

from ...model.command import TrialSpec
from .study import Proof, Study

#: Lines are first delayed in groups, and then one by one within a group that fails.
_LINES_IN_A_GROUP = 8
_MOST_GROUPS = 12
_THREAD_ON = {"workers": "a thread that it starts", "main": "the test's thread"}


class Timing:
    """Delays each line of the project's code that runs beside another thread."""

    def names(self, study: Study) -> list[str]:
        return ["timing"] if study.has_passed else []

    def investigate(self, study: Study) -> Proof | None:
        study.announce("holding its threads up")
        seen = study.observe(study.alone.varied("timing", "watch")).said("line")
        for side in _THREAD_ON:
            lines = list(dict.fromkeys(line for where, line in seen if where == side))
            for start in range(0, len(lines), _LINES_IN_A_GROUP)[:_MOST_GROUPS]:
                group = lines[start : start + _LINES_IN_A_GROUP]
                if study.quick(_delayed(study, side, group)) != "shown":
                    continue
                if proof := _prove_a_line(study, side, group):
                    return proof
        return None


def _prove_a_line(study: Study, side: str, lines: Sequence[str]) -> Proof | None:
    for line in lines:
        delayed = _delayed(study, side, [line])
        if study.quick(delayed) == "shown" and study.proves(delayed, study.alone):
            return Proof(
                "timing",
                failing=delayed,
                summary=f"It is a race: it fails if {_THREAD_ON[side]} is delayed.",
                advice="Wait for the event itself, not for a time, or take a lock there.",
                location=line,
            )
    return None


def _delayed(study: Study, side: str, lines: Sequence[str]) -> TrialSpec:
    return study.alone.varied("timing", ",".join([side, *lines]))
