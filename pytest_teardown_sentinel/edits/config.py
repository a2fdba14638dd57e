"""Sets threadleak_exclude in the text of pytest's configuration file."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable

from ..model.report import MarkerAdvice
from .python import lines_of

_SECTIONS = ("[pytest]", "[tool:pytest]", "[tool.pytest.ini_options]", "[tool.pytest]")
_KEY = re.compile(r"threadleak_exclude\s*[=:]")


def combined_pattern(existing: str, advice: Iterable[MarkerAdvice]) -> str | None:
    new = [one.pattern for one in advice if one.pattern]
    return "|".join(dict.fromkeys(filter(None, [existing, *new]))) if new else None


def setting(pattern: str, *, toml: bool) -> str:
    if toml:
        pattern = json.dumps(pattern, ensure_ascii=False) if "'" in pattern else f"'{pattern}'"
    return f"threadleak_exclude = {pattern}"


def set_exclude(text: str, pattern: str, *, toml: bool) -> str | None:
    """None if the file is laid out in a way that we cannot safely edit."""
    lines = lines_of(text)
    starts = [n for n, line in enumerate(lines) if line.partition("#")[0].strip() in _SECTIONS]
    if len(starts) != 1 or "\n" in pattern:
        return None
    newline = "\r\n" if "\r\n" in text else "\n"
    line = setting(pattern, toml=toml) + newline
    for number in range(starts[0] + 1, len(lines)):
        if lines[number].startswith("["):
            break
        if _KEY.match(lines[number].lstrip()):
            if '"""' in lines[number] or "'''" in lines[number]:
                return None
            lines[number] = line
            return "".join(lines)
    lines[starts[0]] = lines[starts[0]].rstrip("\r\n") + newline + line
    return "".join(lines)
