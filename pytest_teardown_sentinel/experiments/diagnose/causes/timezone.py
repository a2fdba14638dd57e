"""The local time zone."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..study import Study

RANK = 33
SUMMARY = "It depends on the local time zone: it fails in {bad}, not in {good}."
ADVICE = "Use aware datetimes, and pass a time zone wherever a timestamp becomes a date."
#: In POSIX's form, which needs no zone database. Los Angeles, Kiritimati, India and Berlin.
_ZONES = ("PST8PDT", "UTC0", "LINT-14", "IST-5:30", "CET-1CEST")


def values(study: Study) -> list[str | None]:
    return [study.recorded.timezone if study.recorded else None, *_ZONES]
