"""The half of an experiment that runs inside the tested process. No ordinary run loads it.

`server` forks trials from a pytest that has collected its tests. `variations` applies
--sentinel-vary, through one module for each kind of thing that it can vary.
"""

from __future__ import annotations

import os
from collections.abc import Iterable

import pytest

from ...model.attempt import AttemptInfo
from ...model.layout import WATCHED_VARIABLE
from ..context import Context
from ..environment import watch_environment
from .server import ForkServer
from .variations import Variations


def apply_variations(context: Context, settings: Iterable[str]) -> Variations:
    """Apply each NAME=VALUE, or raise a `UsageError` that names the one that is wrong."""
    variations = Variations(context)
    for setting in settings:
        try:
            variations.apply(setting)
        except (ValueError, ImportError) as error:
            raise pytest.UsageError(f"--sentinel-vary {setting}: {error}") from None
    return variations


def serve_forks(context: Context, info: AttemptInfo, plan_folder: str) -> None:
    """Make this pytest a fork server."""
    os.environ[WATCHED_VARIABLE] = str(os.getpid())  # so that a test's own pytest ignores our plan
    watch_environment(context)
    variations = apply_variations(context, info.settings.vary)
    context.register(ForkServer(context, info, variations, plan_folder))
