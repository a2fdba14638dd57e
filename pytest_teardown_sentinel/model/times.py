"""Reads and writes points in time, which we keep as seconds since 1970."""

from __future__ import annotations

import re
from datetime import datetime, timezone

#: `datetime.fromisoformat` takes only some of these forms before Python 3.11.
_ISO_TIME = re.compile(
    r"(?P<day>\d{4}-\d\d-\d\d)"
    r"(?:[T ](?P<clock>\d\d:\d\d(?::\d\d)?)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?:Z|UTC|(?P<sign>[+-])(?P<hours>\d\d)(?::?(?P<minutes>\d\d))?)?",
    re.IGNORECASE,
)
#: About the year 2500. A larger number is in another unit, and might overflow a `datetime`.
_LATEST = 2**34


def parse_time(value: object) -> float | None:
    """Return the time that a value from any file states, or None if it states none.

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
