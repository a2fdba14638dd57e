"""The plugin's entry point: it registers the options, and starts watching if the user has asked.

pytest loads this module in every run once the package is installed, so the code loads in stages:

1. *Idle*: this module, `options` and `switch`. Nothing else loads unless the plugin is named.
2. *Watching*: `start` and the probe, before the first test.
3. *Explaining*: `finish` and the analysis, in the supervisor while the tests run.

tests/project/test_architecture.py says what each stage may load. PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Generator

import pytest

from .imports import plain_imports

with plain_imports():
    from .. import hookspecs
    from ..model.spaced_values import ARGUMENT_FILE_PREFIX, spaced_options
    from . import options, switch


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    """Declare our hook, so that a conftest may implement it even when we are off."""
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    """Register the options, and start watching if we are on.

    This is the earliest hook there is. No conftest has started a thread yet, so forking is safe.
    """
    options.register(parser)
    config = pluginmanager.get_plugin("pytestconfig")
    if not isinstance(config, pytest.Config):
        return
    _check_rootdir(config)
    is_named = switch.is_named(config)
    if not is_named and not switch.is_started_by_a_test():
        return
    with plain_imports():
        from .start import activate  # the stage "watching" begins here

        activate(config, parser, is_named=is_named)


def _check_rootdir(config: pytest.Config) -> None:
    """Refuse to go on if a value of one of our options has misled pytest about the rootdir.

    We check even when we are off, since the ini file that pytest has missed may switch us on.
    """
    if not hasattr(config, "known_args_namespace"):
        return  # pytest.main() was given this plugin, so pytest will know our options in time
    args = shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))
    args += map(str, config.invocation_params.args)
    has_argument_file = any(arg.startswith(ARGUMENT_FILE_PREFIX) for arg in args)
    if not spaced_options(args) and not has_argument_file:
        return
    with plain_imports():
        from .rootdir import refuse_if_changed  # few runs come this far

        refuse_if_changed(config, args)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser
) -> Generator[None, object, object]:
    """Register the leak gate's options, after pytest-threadleak has had its chance to."""
    try:
        return (yield)
    finally:
        options.register_gate(early_config, parser)


def pytest_configure(config: pytest.Config) -> None:
    """Declare the markers, and say so if the user seems to expect us to be on when we are not."""
    config.addinivalue_line("markers", options.MARKER_HELP)
    config.addinivalue_line("markers", options.TIMEOUT_HELP)
    switch.explain_if_idle(config)
