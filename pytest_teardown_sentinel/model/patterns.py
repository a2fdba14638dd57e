"""Regexes for the modules that every run loads, most of which a clean run never uses."""

from __future__ import annotations

import re
from typing import cast


class _Lazy:
    def __init__(self, pattern: str, flags: int) -> None:
        self._source = pattern, flags

    def __getattr__(self, name: str) -> object:
        value = self.__dict__[name] = getattr(re.compile(*self._source), name)
        return value


def lazy(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Like re.compile, but it compiles on first use."""
    return cast("re.Pattern[str]", _Lazy(pattern, flags))
