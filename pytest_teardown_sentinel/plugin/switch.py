"""Decides whether the user switched the plugin on. Being installed is not enough."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence

import pytest

from ..model.layout import OUTER_VARIABLE, WATCHED_VARIABLE
from . import options
from .imports import plain_imports

NAME = "teardown_sentinel"
named_key = pytest.StashKey[bool]()


def is_named(config: pytest.Config) -> bool:
    if is_nested() and not _is_xdist_worker():
        # A pytest that a watched test started inherits PYTEST_ADDOPTS without asking for us.
        mentions = _plugin_arguments([str(arg) for arg in config.invocation_params.args])
    else:
        early = getattr(config, "known_args_namespace", None)
        mentions = [
            *os.environ.get("PYTEST_PLUGINS", "").split(","),
            *getattr(early, "plugins", ()),
        ]
    ours = [name for name in map(str.strip, mentions) if name in (NAME, f"no:{NAME}")]
    config.stash[named_key] = ours[-1:] == [NAME]
    return config.stash[named_key]


def is_nested() -> bool:
    """A watched pytest that replaces itself through exec keeps its pid, and is not nested."""
    watched = os.environ.get(WATCHED_VARIABLE)
    already_running = f"{__name__.partition('.')[0]}.probe.install" in sys.modules
    return watched is not None and (watched != str(os.getpid()) or already_running)


def is_started_by_a_test() -> bool:
    """Of a watched run, and in a process of its own."""
    in_process = f"{__name__.partition('.')[0]}.probe.install" in sys.modules
    return OUTER_VARIABLE in os.environ and not in_process


def _is_xdist_worker() -> bool:
    if "PYTEST_XDIST_WORKER" not in os.environ:
        return False
    with plain_imports():
        from ..probe.private import worker_input

    return worker_input() is not None


def _plugin_arguments(args: Sequence[str]) -> list[str]:
    pairs = zip(args, [*args[1:], ""], strict=False)
    return [following if arg == "-p" else arg[2:] for arg, following in pairs if arg[:2] == "-p"]


def explain_if_idle(config: pytest.Config) -> None:
    """Say so when the user seems to count on a plugin that is not switched on."""
    if config.stash.get(named_key, False) or hasattr(config, "workerinput"):
        return
    if WATCHED_VARIABLE in os.environ:
        return
    if _listed_in_pytest_plugins(config.pluginmanager.get_plugins()):
        cause = "pytest_plugins is read too late to switch it on"
    elif flag := options.first_flag_given(config):
        cause = f"{flag} does not switch it on"
    else:
        return
    print(
        f"teardown-sentinel is off: {cause}. Add -p {NAME}, or put that in addopts.",
        file=sys.stderr,
    )


def _listed_in_pytest_plugins(plugins: Iterable[object]) -> bool:
    for plugin in plugins:
        listed = getattr(plugin, "__dict__", {}).get("pytest_plugins")
        if listed and NAME in (listed.split(",") if isinstance(listed, str) else listed):
            return True
    return False
