"""What --sentinel-vary's dials may do inside the tested process, without knowing pytest."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Generator
from typing import Any

import pytest

from ..model import plan
from ..system.stored_text import bounded_id
from .context import Context


class VaryHooks:
    def __init__(self, context: Context) -> None:
        self.sources, self.on_import = context.sources, context.on_import.patch
        self.before_test: list[Callable[[str], None]] = []
        self.after_test: list[Callable[[str], None]] = []
        self.repeats = 1
        """How often the last test runs."""
        self.is_last = False
        """Whether the test that is running is the last to run."""
        self.tests: list[str] = []
        self._repeating = False
        self._evidence = os.environ.get(plan.VARIABLE)

    def say(self, *words: str) -> None:
        """To whoever runs this experiment."""
        if self._evidence:
            with open(os.path.join(self._evidence, plan.EVIDENCE), "a", encoding="ascii") as file:
                file.write(json.dumps(words) + "\n")

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.tests = [bounded_id(item.nodeid) for item in session.items]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, Any, Any]:
        if nextitem is None and not self._repeating:
            self._repeating = True
            for _ in range(self.repeats - 1):  # with its parent next, only its own fixtures end
                item.ihook.pytest_runtest_protocol(item=item, nextitem=item.parent)
        self.is_last, nodeid = nextitem is None, bounded_id(item.nodeid)
        for action in self.before_test:
            action(nodeid)
        try:
            return (yield)
        finally:
            for action in self.after_test:
                action(nodeid)
