"""Learns each secret at the moment when it enters the environment.

Conftests load `.env` files and fixtures set tokens. Looking only when a test has failed would be
too late: `mock.patch.dict` has undone its change by then, and a crash leaves no time to look.
"""

from __future__ import annotations

import os
from os import fsdecode  # bound now, since a test may mock it
from typing import Any

from ..system import secrets
from ..system.private_folder import share_secret
from .context import Context

#: pytest sets this three times for each test, so it is passed over at once.
_CURRENT_TEST = "PYTEST_CURRENT_TEST" if os.name == "nt" else b"PYTEST_CURRENT_TEST"


def watch_environment(context: Context) -> None:
    """Wrap `os.putenv`, which every assignment to `os.environ` calls."""
    original = os.putenv
    secrets_file = context.probe_config.secrets_file

    def putenv(name: Any, value: Any, /) -> None:
        __tracebackhide__ = True
        original(name, value)
        if type(name) is type(_CURRENT_TEST) and name == _CURRENT_TEST:
            return
        with context.shield:
            context.on_variable_set(fsdecode(name))
            new_secrets = secrets.learn_variable(fsdecode(name), fsdecode(value))
            if secrets_file:  # the run's other processes have to mask them too
                for secret in new_secrets:
                    share_secret(secrets_file, secret)

    context.patches.replace_builtin(os, "putenv", putenv)
