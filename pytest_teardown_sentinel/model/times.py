"""Reads and writes points in time, which we keep as seconds since 1970."""

from __future__ import annotations

import math
import re
from datetime import datetime, timezone

from .errors import InputError

SECONDS_PER_DAY = 86_400
#: How pytest writes the timestamp of a JUnit file. With its microseconds, no other has the same.
PYTESTS_TIMESTAMP = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}(?:[+-][\d:]{5,8})?"
#: `datetime.fromisoformat` takes only some of these forms before Python 3.11.
_ISO_TIME = re.compile(
    r"(?P<day>\d{4}-\d\d-\d\d)"
    r"(?:[T ](?P<clock>\d\d:\d\d(?::\d\d)?)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?:Z|UTC|(?P<sign>[+-])(?P<hours>\d\d)(?::?(?P<minutes>\d\d))?)?",
    re.IGNORECASE,
)
#: About the year 2500. A larger number is in another unit, and might overflow a `datetime`.
_LATEST = 2**34
#: Another program's number is a time only if, in one of these units, it is between the years 2001
#: and 2106. No two units can both fit, and digits such as 20260301 fit none.
_UNITS_PER_SECOND = (1, 10**3, 10**6, 10**9)
_EARLIEST_OF_OTHERS = 10**9
_LATEST_OF_OTHERS = 2**32


def parse_time(value: object) -> float | None:
    """Return the time that a value of ours states, or None if it states none.

    It may be ISO 8601, where no zone means UTC, or seconds since 1970. Nothing before 1970 counts,
    because `gh` writes the year 1 for a time that has not come yet.
    """
    text = str(value).strip()
    found = _ISO_TIME.fullmatch(text)
    try:
        seconds = _seconds_of(found) if found else float(text)
    except (ValueError, OverflowError):
        return None
    if 0 <= seconds < _LATEST:
        return seconds
    return None


def parse_foreign_time(value: object) -> float | None:
    """Return the time that another program or the user states, or None if it states none.

    A number may count seconds, milliseconds, microseconds or nanoseconds since 1970. Raise
    `InputError` for one that is none of those.
    """
    try:
        number = float(str(value))
    except ValueError:
        return parse_time(value)
    if number == 0 or math.isnan(number):  # how programs write a time that is missing
        return None
    for units in _UNITS_PER_SECOND:
        if _EARLIEST_OF_OTHERS <= number / units < _LATEST_OF_OTHERS:
            return number / units
    raise InputError(
        f"{str(value)[:40]} is no time since 2001, in seconds or smaller units since 1970. "
        "Write it as 2026-01-31T12:00:00Z"
    )


def format_time(seconds: float) -> str:
    """Return a time in UTC, such as "2026-01-31T12:00:00Z"."""
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def _seconds_of(found: re.Match[str]) -> float:
    """Return the time in a match of `_ISO_TIME`. Raise `ValueError` if there is no such moment."""
    clock = found["clock"] or "00:00"
    as_if_utc = datetime.fromisoformat(f"{found['day']}T{clock}+00:00")
    offset = int(found["hours"] or 0) * 3600 + int(found["minutes"] or 0) * 60
    if found["sign"] == "-":
        offset = -offset
    fraction = float(f"0.{found['fraction'] or 0}")
    return as_if_utc.timestamp() - offset + fraction
