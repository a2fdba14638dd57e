"""The pytest11 entry point. pytest's command line goes in, and a watched run comes out, if asked.

It loads in every pytest run, so only `start` may do real work. PYTEST_DONT_REWRITE
"""

from __future__ import annotations

from collections.abc import Generator

import pytest

from .imports import plain_imports

with plain_imports():
    from . import options, switch


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    options.register(parser)
    config = pluginmanager.get_plugin("pytestconfig")
    if isinstance(config, pytest.Config) and switch.is_named(config):
        # The earliest hook there is: no conftest has started a thread yet, so forking is safe.
        nested = switch.is_nested()
        with plain_imports():
            from .start import activate

            activate(config, parser, nested=nested)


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
    switch.explain_if_idle(config)
