"""The threadleak options and marker: whether a given leak fails the run, or is accepted."""

from __future__ import annotations

import re
from typing import Any

import pytest

from ...model.structs import Struct
from ...model.text import bounded_id
from ...options import check_pattern, ini
from ..owners import Owner

MARKER = "threadleak"
_ARGUMENTS = ("enabled", "exclude", "exclude_daemons")


class Decision(Struct):
    gated: bool = False
    accepted: str | None = None
    """Why the user does not want to hear of it."""


def has_threadleak_plugin(config: pytest.Config) -> bool:
    plugins = config.pluginmanager.get_plugins()
    return any(getattr(plugin, "__name__", None) == "pytest_threadleak" for plugin in plugins)


class Policy:
    def __init__(self, config: pytest.Config) -> None:
        self._on = bool(config.getoption("threadleak", False) or ini(config, "threadleak"))
        self.exclude = ini(config, "threadleak_exclude") or ""
        self._exclude_daemons = bool(ini(config, "threadleak_exclude_daemons"))
        check_pattern(self.exclude, "threadleak_exclude")
        self.delegated = has_threadleak_plugin(config)
        """pytest-threadleak is the gate. A stricter one beside it would fail runs that passed."""

    def decide(self, owner: Owner, name: str, daemon: bool) -> Decision:
        arguments = None
        for node in (owner.item, owner.node if owner.fixture else None):
            if node is not None and (marker := node.get_closest_marker(MARKER)):
                if not marker.kwargs.get("enabled", True):
                    return Decision(accepted="its threadleak marker is disabled")
                arguments = marker.kwargs if arguments is None else arguments
        patterns = (self.exclude, (arguments or {}).get("exclude"))
        if any(pattern and re.match(pattern, name) for pattern in patterns):
            return Decision(accepted="its name is excluded")
        if daemon and (arguments or {}).get("exclude_daemons", self._exclude_daemons):
            return Decision(accepted="daemon threads are excluded")
        enabled = self._on or arguments is not None
        return Decision(gated=enabled and owner.item is not None and not self.delegated)


def check_markers(items: list[pytest.Item], *, strict: bool) -> list[str]:
    """Refuses a wrong marker. Returns the node id of everything that disables the gate."""
    disabling: dict[str, None] = {}
    parents: dict[Any, bool] = {}
    for item in items:
        parent = item.parent
        if parent not in parents:
            parents[parent] = bool(parent and parent.get_closest_marker(MARKER))
        if parents[parent] or item.own_markers:
            for node, marker in item.iter_markers_with_node(MARKER):
                if strict:
                    _check_marker(marker, node.nodeid)
                if not marker.kwargs.get("enabled", True):
                    disabling[bounded_id(node.nodeid)] = None
    return list(disabling)


def _check_marker(marker: pytest.Mark, nodeid: str) -> None:
    source = f"the threadleak marker on {bounded_id(nodeid)}"
    known = ", ".join(_ARGUMENTS)
    if marker.args:
        raise pytest.UsageError(f"{source} takes only keyword arguments ({known})")
    for name, value in marker.kwargs.items():
        if name not in _ARGUMENTS:
            raise pytest.UsageError(f"{source} has no argument {name!r}; it takes {known}")
        if name == "exclude" and value is not None:
            check_pattern(value, source)
        elif name != "exclude" and not isinstance(value, int | None):
            raise pytest.UsageError(f"{source}: {name} must be True or False, not {value!r}")
