"""The detector of what a project itself says that it holds, through `pytest_sentinel_resources`."""

from __future__ import annotations

from typing import Any

from ..context import Context
from ..owners import LiveOrigin, Owner, Owners
from .detector import Detector, OnFound, Tracked
from .new_ids import NewIds


class NamedResource(Tracked):
    """A name that the project's hook has returned. It is alive until the hook leaves it out."""

    kind = "resource"
    ends_by_itself = False  # we do not call the hook while we wait

    def __init__(self, name: str, origin: LiveOrigin, started: float) -> None:
        super().__init__(origin, started)
        self._name = name
        self.held = True

    def is_alive(self) -> bool:
        return self.held

    def name(self) -> str:
        return self._name


class ResourceDetector(Detector):
    """Calls the hook after each test and around wide fixtures.

    It does not while a test's own fixtures are set up, since they may mock what the hook uses.
    """

    def __init__(self, context: Context, owners: Owners, found: OnFound) -> None:
        self._context = context
        self._owners = owners
        self._found = found
        self._hook: Any = context.config.hook.pytest_sentinel_resources
        """None once pytest is done."""
        self._held: dict[str, NamedResource] = {}
        self._closing = False

    def begin_tests(self) -> None:
        self._update()

    def enter_wide_fixture(self) -> None:
        self._update()

    def leave_wide_fixture(self) -> None:
        self._update()

    def follows_tests(self) -> bool:
        return self._is_hook_implemented()

    def end_test(self, owner: Owner) -> None:
        self._update()

    def begin_closing(self) -> None:
        self._closing = True

    def look(self, new: NewIds | None) -> None:
        if self._closing:
            self._update()

    def release(self) -> None:
        self._hook = None

    def _is_hook_implemented(self) -> bool:
        return self._hook is not None and bool(self._hook.get_hookimpls())

    def _update(self) -> None:
        """Call the hook. End the resources that it no longer names, and follow the new ones."""
        if not self._is_hook_implemented():
            return
        names = self._ask_for_names()
        for name in self._held.keys() - names:
            self._held.pop(name).held = False
        for name in names:
            if name not in self._held:
                origin = LiveOrigin(self._owners.current, [])
                resource = NamedResource(name, origin, self._context.journal.now())
                self._held[name] = resource
                self._found(resource)

    def _ask_for_names(self) -> list[str]:
        """Return the names from all of the hook's implementations. Each may give one or several."""
        names = []
        for answer in self._hook():
            if isinstance(answer, str):
                names.append(str(answer))
            else:
                names.extend(str(name) for name in answer)
        return names
