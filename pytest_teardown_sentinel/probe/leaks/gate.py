"""The options and the marker of the leak gate, which fails a run for a leaked thread.

They are the same as pytest-threadleak's, so that a project can move over without changing them.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pytest

from ...model.leak_rules import GateTerms
from ...system.stored_text import bounded_id
from ..owners import Owner
from ..user_input import check_pattern, ini
from . import private

MARKER = "threadleak"
_MARKER_ARGUMENTS = ("enabled", "exclude", "exclude_daemons")


class GateSettings:
    """The gate's options and ini keys. Making one raises `UsageError` if they are wrong."""

    def __init__(self, config: pytest.Config) -> None:
        self._is_on = bool(config.getoption("threadleak", False) or ini(config, "threadleak"))
        self.exclude = ini(config, "threadleak_exclude") or ""
        self._exclude_daemons = bool(ini(config, "threadleak_exclude_daemons"))
        check_pattern(self.exclude, "threadleak_exclude")
        self.delegated = private.has_threadleak_plugin(config)
        """pytest-threadleak is the gate. A stricter one beside it would fail runs that passed."""

    def terms_for(self, owner: Owner) -> GateTerms:
        """Return what these settings and the markers say about one owner's threads."""
        markers = _markers_of(owner)
        if any(_disables_gate(marker) for marker in markers):
            return GateTerms(disabled=True)

        is_on = self._is_on
        arguments: Mapping[str, Any] = {}
        if markers:
            is_on = True
            arguments = markers[0].kwargs
        is_test_or_fixture = owner.item is not None
        patterns = (self.exclude, arguments.get("exclude"))
        return GateTerms(
            gated=is_on and is_test_or_fixture and not self.delegated,
            exclude=[pattern for pattern in patterns if pattern],
            exclude_daemons=arguments.get("exclude_daemons", self._exclude_daemons),
        )


def _markers_of(owner: Owner) -> list[pytest.Mark]:
    """Return the closest marker of the owner's test, and then that of a fixture's scope."""
    nodes = [owner.item]
    if owner.fixture is not None:
        nodes.append(owner.node)
    closest = [node.get_closest_marker(MARKER) for node in nodes if node is not None]
    return [marker for marker in closest if marker is not None]


def _disables_gate(marker: pytest.Mark) -> bool:
    return not marker.kwargs.get("enabled", True)


def find_disabling_markers(items: list[pytest.Item], *, strict: bool) -> list[str]:
    """Return the node id of each test, class or module whose marker disables the gate.

    If `strict`, raise `UsageError` for a marker with wrong arguments.
    """
    disabling: dict[str, None] = {}  # an ordered set
    for item in _possibly_marked(items):
        for node, marker in item.iter_markers_with_node(MARKER):
            if strict:
                _check_marker(marker, node.nodeid)
            if _disables_gate(marker):
                disabling[bounded_id(node.nodeid)] = None
    return list(disabling)


def _possibly_marked(items: list[pytest.Item]) -> list[pytest.Item]:
    """Return the tests that may have our marker. Asking each one would slow a large suite."""
    is_marked: dict[object, bool] = {None: False}
    found = []
    for item in items:
        parent = item.parent
        if parent is not None and parent not in is_marked:
            is_marked[parent] = parent.get_closest_marker(MARKER) is not None
        if is_marked[parent] or item.own_markers:
            found.append(item)
    return found


def _check_marker(marker: pytest.Mark, nodeid: str) -> None:
    """Raise `UsageError` if a marker has an argument that is unknown or of the wrong type."""
    source = f"the threadleak marker on {bounded_id(nodeid)}"
    known = ", ".join(_MARKER_ARGUMENTS)
    if marker.args:
        raise pytest.UsageError(f"{source} takes only keyword arguments ({known})")
    for name, value in marker.kwargs.items():
        if name not in _MARKER_ARGUMENTS:
            raise pytest.UsageError(f"{source} has no argument {name!r}; it takes {known}")
        if value is None:
            continue
        if name == "exclude":
            check_pattern(value, source)
        elif not isinstance(value, int):
            raise pytest.UsageError(f"{source}: {name} must be True or False, not {value!r}")
