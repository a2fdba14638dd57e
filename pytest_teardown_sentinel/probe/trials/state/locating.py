"""Finds the line that changes an item, by looking at the item after each line of the project."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

from ....model.sources import Sources
from ....model.state import FixtureSite, StateItem, StateOrigin
from ....system.real import real
from .inventory import Inventory

#: Once looking has taken so long, it is done only between fixtures and tests.
_SECONDS_FOR_LINES = 5.0


class Locator:
    """Traces the tests' thread, and keeps where each item last departed from its old value."""

    def __init__(self, inventory: Inventory, items: list[StateItem], sources: Sources) -> None:
        self.origins: dict[tuple[str, ...], StateOrigin] = {}
        self.test = ""
        self.fixture: FixtureSite | None = None
        """The one that is being set up."""
        self._inventory = inventory
        self._items = items
        self._sources = sources
        self._running_lines: list[str] = []
        self._seconds_spent = 0.0

    def start(self) -> None:
        sys.settrace(self._on_call)

    def stop(self) -> None:
        sys.settrace(None)
        self.look()

    def look(self) -> None:
        """Put any change since the last look down to the line, fixture and test that have run."""
        if any(item.kind == "table" for item in self._items):
            self._inventory.add_new_tables()
        for item in self._items:
            if not self._inventory.has_changed(item):
                self.origins.pop(item.address, None)
            elif item.address not in self.origins:
                self.origins[item.address] = StateOrigin(
                    address=list(item.address),
                    test=self.test,
                    fixture=self.fixture,
                    lines=self._running_lines,
                )

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        if not self._sources.is_users(frame.f_code.co_filename):
            return None
        return self._on_event(frame, event, argument)

    def _on_event(self, frame: FrameType, event: str, argument: object) -> Any:
        if self._seconds_spent > _SECONDS_FOR_LINES:
            self._running_lines = []
            sys.settrace(None)
            return None
        began = real.clock()
        self.look()
        self._running_lines = self._lines_of(frame.f_back if event == "return" else frame)
        self._seconds_spent += real.clock() - began
        return self._on_event

    def _lines_of(self, frame: FrameType | None) -> list[str]:
        lines = []
        while frame:
            file = frame.f_code.co_filename
            if self._sources.is_users(file):
                lines.append(f"{self._sources.short(file)}:{frame.f_lineno}")
            frame = frame.f_back
        return lines[::-1]
