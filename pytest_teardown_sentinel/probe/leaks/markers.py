"""Checks the threadleak markers of the collected tests, and journals them for the marker advice."""

from __future__ import annotations

import pytest

from ...journal import events
from ...journal.writer import Journal
from ...system.stored_text import bounded_id
from ..user_input import check_pattern
from .gate import MARKER, disables_gate

_MARKER_ARGUMENTS = ("enabled", "exclude", "exclude_daemons")


class MarkerRecorder:
    """The plugin that reads the markers. If `strict`, one with wrong arguments is a usage error."""

    def __init__(self, journal: Journal, *, strict: bool) -> None:
        self._journal = journal
        self._strict = strict

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """Journal the markers that disable the gate."""
        disabling = _find_disabling_markers(items, strict=self._strict)
        if disabling:
            self._journal.write(events.Markers(disabling))

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        """Journal the marked ones, which may need a marker that they share with tests that run."""
        marked = []
        for item in items:
            # Some plugins pass stand-ins for the tests that they have not collected.
            if isinstance(item, pytest.Item) and item.get_closest_marker(MARKER):
                marked.append(bounded_id(item.nodeid))
        if marked:
            self._journal.write(events.MarkersUsed(marked))


def _find_disabling_markers(items: list[pytest.Item], *, strict: bool) -> list[str]:
    """Return the node id of each test, class or module whose marker disables the gate.

    If `strict`, raise `UsageError` for a marker with wrong arguments.
    """
    disabling: dict[str, None] = {}  # an ordered set
    for item in _possibly_marked(items):
        for node, marker in item.iter_markers_with_node(MARKER):
            if strict:
                _check_marker(marker, node.nodeid)
            if disables_gate(marker):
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
