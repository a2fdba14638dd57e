"""Turns a bad setting or marker into a usage error that names it."""

from __future__ import annotations

import re
from typing import Any

import pytest

from . import private


def check_pattern(pattern: Any, source: str) -> None:
    try:
        re.compile(pattern)
    except (re.error, TypeError) as error:
        raise pytest.UsageError(f"{source}: {pattern!r} is not a valid regex: {error}") from None


def ini(config: pytest.Config, name: str, *, any_type: bool = False) -> Any:
    """With `any_type`, a TOML number does as well as a string."""
    try:
        return config.getini(name)
    except (TypeError, ValueError, pytest.UsageError) as error:
        if any_type and type(value := private.raw_ini(config, name)) in (int, float):
            return value
        raise pytest.UsageError(f"{name}: {error}") from None
