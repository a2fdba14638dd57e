"""Text and points in time, as people and tools really write them."""

from __future__ import annotations

import codecs
import contextlib
import json
import re
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from ..model.stored import InputError

MAX_BYTES = 256 * 2**20
_DECLARED = re.compile(rb"""(?i)\s*<\?xml[^>]{0,100}encoding\s*=\s*["'](?!utf)([\w.-]{1,40})""")
_ISO = re.compile(
    r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d)?)([.,]\d+)?)? ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?$",
    re.I,
)
_LATEST = 2**34


def _in_code_page(error: Any) -> tuple[str, int]:
    """Bytes that are not Unicode are in the code page that the file names, else in Windows's."""
    if named := _DECLARED.match(error.object):
        with contextlib.suppress(LookupError, ValueError):
            rest = error.object[error.start :].decode(named[1].decode(), "replace")
            return rest, len(error.object)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(__name__, _in_code_page)


def read_text(path: Path) -> str:
    """Raises FileNotFoundError as it is, since a missing file can be news about the run."""
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > MAX_BYTES
            data = b"" if too_large else file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise
    except OSError as error:
        raise InputError(str(error.strerror)) from None
    if too_large or len(data) > MAX_BYTES:
        raise InputError(f"it is larger than the limit of {MAX_BYTES // 2**20} MiB")
    return data.decode(json.detect_encoding(data), errors=__name__)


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
