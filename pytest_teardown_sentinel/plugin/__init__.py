"""The pytest11 entry point. pytest's command line goes in, and a watched run comes out, if asked.

It loads in every pytest run, so only `start` may do real work. PYTEST_DONT_REWRITE
"""

from __future__ import annotations

from collections.abc import Generator

import pytest

from .imports import plain_imports

with plain_imports():
    from .. import hookspecs
    from . import options, switch


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    options.register(parser)
    config = pluginmanager.get_plugin("pytestconfig")
    if not isinstance(config, pytest.Config):
        return
    if (named := switch.is_named(config)) or switch.is_started_by_a_test():
        # The earliest hook there is: no conftest has started a thread yet, so forking is safe.
        nested = switch.is_nested()
        with plain_imports():
            from .start import activate

            activate(config, parser, nested=nested, silent=not named)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser
) -> Generator[None, object, object]:
    try:
        return (yield)
    finally:  # this late, pytest-threadleak has registered the same options if it ever will
        options.register_gate(early_config, parser)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", options.MARKER_HELP)
    config.addinivalue_line("markers", options.TIMEOUT_HELP)
    switch.explain_if_idle(config)
