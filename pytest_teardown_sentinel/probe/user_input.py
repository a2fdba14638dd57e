"""Turns a bad setting or marker into a usage error that names it."""

from __future__ import annotations

import re
from typing import Any

import pytest


def check_pattern(pattern: Any, source: str) -> None:
    try:
        re.compile(pattern)
    except (re.error, TypeError) as error:
        raise pytest.UsageError(f"{source}: {pattern!r} is not a valid regex: {error}") from None


def ini(config: pytest.Config, name: str) -> Any:
    try:
        return config.getini(name)
    except (TypeError, ValueError, pytest.UsageError) as error:
        raise pytest.UsageError(f"{name}: {error}") from None
