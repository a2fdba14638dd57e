"""The detector of what a project itself says that it holds, through pytest_sentinel_resources."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..context import Context
from ..owners import Origin, Owner, Owners
from .detector import Detector, Tracked
from .new_ids import NewIds


class Resource(Tracked):
    kind = "resource"
    ends_by_itself = False

    def __init__(self, name: str, origin: Origin, started: float) -> None:
        super().__init__(origin, started)
        self._name = name
        self.held = True

    def alive(self) -> bool:
        return self.held

    def name(self) -> str:
        return self._name


class Resources(Detector):
    def __init__(self, context: Context, owners: Owners, found: Callable[[Tracked], None]) -> None:
        super().__init__(context, owners, found)
        self._hook: Any = context.config.hook.pytest_sentinel_resources
        self._held: dict[str, Resource] = {}
        self._closing = False

    def begin_closing(self) -> None:
        self._closing = True

    def look(self, new: NewIds | None) -> None:
        if self._closing:
            self._ask()

    def follows_tests(self) -> bool:
        return bool(self._hook and self._hook.get_hookimpls())

    def end_test(self, owner: Owner) -> None:
        self._ask()

    def begin_tests(self) -> None:
        self._ask()

    enter_wide_fixture = leave_wide_fixture = begin_tests

    def _ask(self) -> None:
        """Never while a test's own fixtures are set up: they may mock what the hook uses."""
        if not self.follows_tests():
            return
        answers = ([one] if isinstance(one, str) else one for one in self._hook())
        names = dict.fromkeys(str(name) for answer in answers for name in answer)
        for name in self._held.keys() - names.keys():
            self._held.pop(name).held = False
        for name in (name for name in names if name not in self._held):
            origin = Origin(self._owners.current, [])
            self._held[name] = Resource(name, origin, self._context.journal.now())
            self._found(self._held[name])

    def release(self) -> None:
        self._hook = None
