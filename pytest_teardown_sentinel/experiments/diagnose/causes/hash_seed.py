"""The order of a set, which follows PYTHONHASHSEED."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..study import Study

RANK = 30
SUMMARY = "It depends on the order of a set: it fails with PYTHONHASHSEED={bad}, not with {good}."
ADVICE = "Sort the set before its order can matter, or compare as sets."


def values(study: Study) -> list[str | None]:
    recorded = study.recorded.hash_seed if study.recorded else None
    return [str(recorded or 0), *map(str, range(1, 65))]
