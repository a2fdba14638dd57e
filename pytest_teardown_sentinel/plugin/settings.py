"""Reads and checks the plugin's options. The command line wins over the ini file."""

from __future__ import annotations

import argparse
from typing import Any

import pytest

from ..model.attempt import Settings
from ..probe.user_input import check_pattern, ini
from .options import VALUED_OPTIONS, ValuedOption


def read_settings(config: pytest.Config, given: argparse.Namespace) -> Settings:
    """Return the settings, or raise a `UsageError` that names the one that is wrong."""
    values: dict[str, Any] = {}
    for option in VALUED_OPTIONS:
        value = _value_of(option, config, given)
        if value is not None:
            values[option.name] = value
    settings = Settings(**values)
    settings.reap = bool(given.sentinel_reap or ini(config, "sentinel_reap"))
    settings.harmless = [*ini(config, "sentinel_harmless"), *(given.sentinel_harmless or ())]
    settings.vary = [*ini(config, "sentinel_vary"), *(given.sentinel_vary or ())]
    for pattern in settings.harmless:
        check_pattern(pattern, "--sentinel-harmless")
    return settings


def _value_of(option: ValuedOption, config: pytest.Config, given: argparse.Namespace) -> object:
    """Return an option's checked value, or None if the user has not set it."""
    source = option.flag
    text = getattr(given, option.key)
    if text is None:
        source = option.key
        text = ini(config, option.key, any_type=True)
    if text is None:
        return None
    try:
        return option.parse(str(text).strip())
    except ValueError as expected:
        raise pytest.UsageError(f"{source}: expected {expected}, got {text!r}") from None
