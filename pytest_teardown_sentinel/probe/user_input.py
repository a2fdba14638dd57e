"""Turns a bad setting or marker into a usage error that names it."""

from __future__ import annotations

import re
from typing import Any

import pytest

from . import private


def check_pattern(pattern: Any, source: str) -> None:
    """Raise a `UsageError` unless `pattern` is a regex. `source` says where the user wrote it."""
    try:
        re.compile(pattern)
    except (re.error, TypeError) as error:
        raise pytest.UsageError(f"{source}: {pattern!r} is not a valid regex: {error}") from None


def ini(config: pytest.Config, name: str, *, any_type: bool = False) -> Any:
    """Return an ini setting, or raise a `UsageError` that names it.

    With `any_type`, a TOML number does as well as the string that pytest insists on.
    """
    try:
        return config.getini(name)
    except (TypeError, ValueError, pytest.UsageError) as error:
        if any_type:
            value = private.raw_ini(config, name)
            if type(value) in (int, float):  # and not a bool
                return value
        raise pytest.UsageError(f"{name}: {error}") from None
