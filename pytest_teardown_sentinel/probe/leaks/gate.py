"""The options and the marker of the leak gate, which fails a run for a leaked thread.

They are the same as pytest-threadleak's, so that a project can move over without changing them.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pytest

from ...model.leak_rules import GateTerms
from ..owners import Owner
from ..user_input import check_pattern, ini
from . import private

MARKER = "threadleak"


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
        if any(disables_gate(marker) for marker in markers):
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


def disables_gate(marker: pytest.Mark) -> bool:
    """Return True for `threadleak(enabled=False)`."""
    return not marker.kwargs.get("enabled", True)
