"""The pytest11 entry point. It loads in every pytest run, so it does almost nothing.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import pytest

from .imports import plain_imports

with plain_imports():
    from . import naming, options


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    options.register(parser)
    config = pluginmanager.get_plugin("pytestconfig")
    if isinstance(config, pytest.Config) and naming.is_named(config):
        # The earliest hook there is: no conftest has started a thread yet, so forking is safe.
        with plain_imports():
            from .activation import activate
        activate(config, parser)


def pytest_configure(config: pytest.Config) -> None:
    naming.explain_if_idle(config)
