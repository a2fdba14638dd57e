"""The date and the time of day, through time-machine."""

from __future__ import annotations

import importlib.util
from datetime import date, datetime, timedelta, timezone
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..study import Study

RANK = 32
SUMMARY = "It depends on the date or the time of day: it fails at {bad}, not at {good}."
ADVICE = "Freeze the clock in the test, and do arithmetic on dates with timedelta."


def values(study: Study) -> list[str | None]:
    if importlib.util.find_spec("time_machine") is None:
        study.not_tried.append("clock, which needs the `diagnose` extra")
        return [None]
    today = date.today()
    leap = next(year for year in range(today.year + 1, today.year + 5) if year % 4 == 0)
    week = [f"{today + timedelta(days)}T12:00:00Z" for days in range(1, 8)]
    year = today.year + 1
    edges = [f"{year}-01-31T12:00:00Z", f"{today.year}-12-31T23:30:00Z", f"{leap}-02-29T12:00:00Z"]
    edges += [f"{year}-01-01T00:00:30Z", f"{year}-07-15T06:09:59Z", f"{year}-03-01T18:59:00Z"]
    return [study.recorded.started if study.recorded else None, *edges[:3], *week, *edges[3:]]


def turn(value: str, bench: Any) -> None:
    import time_machine

    moment = datetime.fromisoformat(value.removesuffix("Z")).replace(tzinfo=timezone.utc)
    time_machine.travel(moment.timestamp(), tick=True).start()
