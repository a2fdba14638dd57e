"""The dates and times at which a test is tried."""

from __future__ import annotations

import calendar
import random
from datetime import date, datetime, time, timedelta

#: Enough for a failure that takes one hour of the day in one of five zones.
_COUNT = 600


def moments(today: date) -> list[str]:
    """Return moments in UTC, each different, those at which most mistakes show first.

    After the edges of the calendar come days of the next twelve months, at every hour.
    """
    chosen = [*_commonest(today), *_edges(today)]
    chance = random.Random(0)
    while len(set(chosen)) < _COUNT:
        day = today + timedelta(days=chance.randrange(1, 366))
        chosen.append(datetime.combine(day, time(len(chosen) % 24, chance.randrange(60))))
    return [f"{moment.isoformat()}Z" for moment in dict.fromkeys(chosen)]


def _commonest(today: date) -> list[datetime]:
    """Return each weekday, and the ends of a day, a month, a year and February."""
    year = today.year + 1
    week = [datetime.combine(today + timedelta(days), time(12)) for days in range(1, 8)]
    return [
        datetime(year, 1, 31, 12),
        datetime(today.year, 12, 31, 23, 30),
        datetime(_next_leap_year(today), 2, 29, 12),
        *week,
        datetime(year, 1, 1, 0, 0, 30),
        datetime(year, 7, 15, 6, 9, 59),
        datetime(year, 3, 1, 18, 59),
    ]


def _edges(today: date) -> list[datetime]:
    """Return the days around each month's end, a leap day, and the changes to summer time."""
    year = today.year + 1
    days = []
    for near_leap in range(_next_leap_year(today) - 1, _next_leap_year(today) + 2):
        days += [date(near_leap, 2, 28), date(near_leap, 3, 1)]
    for month in range(1, 13):
        days += [date(year, month, 1), date(year, month, calendar.monthrange(year, month)[1])]
    for month in (3, 10, 11):  # on one of their Sundays the clocks change, in America or Europe
        _, last_day = calendar.monthrange(year, month)
        in_month = [date(year, month, day) for day in range(1, last_day + 1)]
        days += [day for day in in_month if day.weekday() == calendar.SUNDAY]
    return [datetime.combine(day, time(12)) for day in days]


def _next_leap_year(today: date) -> int:
    return next(year for year in range(today.year + 1, today.year + 9) if calendar.isleap(year))
