"""Decides whether the user has switched the plugin on. Being installed is not enough."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence

import pytest

from ..model.layout import OUTER_VARIABLE, WATCHED_VARIABLE
from . import options
from .imports import plain_imports

NAME = "teardown_sentinel"
_is_named_key = pytest.StashKey[bool]()
#: Whether this process has had a watched session, which a later one may be inside of.
_has_watched = False


def note_watching() -> None:
    """Remember that this process has a watched session."""
    global _has_watched
    _has_watched = True


def is_named(config: pytest.Config) -> bool:
    """Return True if the last mention of the plugin is `-p teardown_sentinel` or the like."""
    if is_nested() and not _is_xdist_worker():
        # A pytest that a watched test started inherits PYTEST_ADDOPTS without asking for us.
        mentions = _plugin_arguments([str(arg) for arg in config.invocation_params.args])
    else:
        early_options = getattr(config, "known_args_namespace", None)
        mentions = os.environ.get("PYTEST_PLUGINS", "").split(",")
        mentions += getattr(early_options, "plugins", ())
    named = False
    for mention in mentions:
        if mention.strip() == NAME:
            named = True
        elif mention.strip() == f"no:{NAME}":
            named = False
    config.stash[_is_named_key] = named
    return named


def is_nested() -> bool:
    """Return True if this pytest is inside a watched run, in the same process or in a child.

    A watched pytest that replaces itself through exec keeps its pid, and is not nested.
    """
    watched_pid = os.environ.get(WATCHED_VARIABLE)
    if watched_pid is None:
        return False
    return watched_pid != str(os.getpid()) or _has_watched


def is_started_by_a_test() -> bool:
    """Return True if a test of a watched run has started this pytest, in a process of its own."""
    return OUTER_VARIABLE in os.environ and not _has_watched


def _is_xdist_worker() -> bool:
    """Return True in a worker itself, and not in a process that only inherits its variables."""
    if "PYTEST_XDIST_WORKER" not in os.environ:
        return False
    with plain_imports():
        from ..probe.private import worker_input  # an idle plugin never comes this far

    return worker_input() is not None


def _plugin_arguments(args: Sequence[str]) -> list[str]:
    """Return the value of each `-p NAME` and `-pNAME`."""
    names = []
    for arg, following in zip(args, [*args[1:], ""], strict=False):
        if arg == "-p":
            names.append(following)
        elif arg.startswith("-p"):
            names.append(arg.removeprefix("-p"))
    return names


def explain_if_idle(config: pytest.Config) -> None:
    """Print a hint when the user seems to count on the plugin, but has not switched it on."""
    if config.stash.get(_is_named_key, False):
        return
    if hasattr(config, "workerinput") or WATCHED_VARIABLE in os.environ:
        return
    if _is_listed_in_pytest_plugins(config.pluginmanager.get_plugins()):
        cause = "pytest_plugins is read too late to switch it on"
    elif flag := options.first_flag_given(config):
        cause = f"{flag} does not switch it on"
    else:
        return
    print(
        f"teardown-sentinel is off: {cause}. Add -p {NAME}, or put that in addopts.",
        file=sys.stderr,
    )


def _is_listed_in_pytest_plugins(plugins: Iterable[object]) -> bool:
    """Return True if a conftest or another plugin names us in its `pytest_plugins`."""
    for plugin in plugins:
        listed = getattr(plugin, "__dict__", {}).get("pytest_plugins") or ()
        if isinstance(listed, str):
            listed = listed.split(",")
        if NAME in listed:
            return True
    return False
