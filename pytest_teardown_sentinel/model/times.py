"""Points in time, as people and tools really write them."""

from __future__ import annotations

import re
from datetime import datetime, timezone

_ISO = re.compile(
    r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d)?)([.,]\d+)?)? ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?$",
    re.I,
)
_LATEST = 2**34


def parse_time(value: object) -> float | None:
    """ISO 8601, where no zone means UTC, or seconds since 1970. gh's year 1 means none."""
    text = str(value).strip()
    try:
        if found := _ISO.match(text):
            day, clock, fraction, zone = found.groups()
            digits = re.sub(r"\D", "", zone or "").ljust(4, "0")
            sign = -1 if "-" in (zone or "") else 1
            offset = sign * (int(digits[:2]) * 3600 + int(digits[2:]) * 60)
            moment = datetime.fromisoformat(f"{day}T{clock or '00:00'}+00:00")
            seconds = moment.timestamp() - offset + float(f"0.{(fraction or '.0')[1:]}")
        else:
            seconds = float(text)
    except (ValueError, OverflowError):
        return None
    return seconds if 0 <= seconds < _LATEST else None


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
