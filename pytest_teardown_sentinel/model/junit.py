"""A JUnit file, as read."""

from __future__ import annotations

from .report import Case
from .structs import Struct, field


class JunitFile(Struct):
    tests: list[Case] = field(default_factory=list)
    damage: str | None = None
    """It is "missing", "empty" or "cut off". The tests before a cut are kept."""
    interrupted: bool = False
    """pytest wrote a testcase with no attributes, as it does for the one that Ctrl-C ended."""
    by_pytest: bool = False
    also_in_teardown: list[Case] = field(default_factory=list)
    """The teardown errors of tests that had failed already."""
    properties: dict[str, str] = field(default_factory=dict)
    """Those that our sidecar has."""
    timestamp: str | None = None
    session: Case | None = None
    """The testcase of our own sidecar, which is not a test."""
