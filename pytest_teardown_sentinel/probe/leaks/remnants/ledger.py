"""Keeps the remnants that are in force, and journals each as it is left and as it is undone."""

from __future__ import annotations

from collections.abc import Callable

from ....journal import events
from ....journal.writer import Journal
from ....model.remnants import RemnantKind
from ....system.stored_text import prose
from ...owners import LiveOrigin
from ..detector import MAX_NAME_LENGTH, new_key
from .scene import FailureScene

#: A suite that leaves more than this has been told so, and more would only cost time.
_MOST_REMNANTS = 5_000

#: Says how a failure has touched a remnant, in words that follow the test's name, or returns None.
TouchCheck = Callable[[FailureScene], str | None]
#: Returns False if a remnant cannot be what a failure has run into, whatever its message.
RelevanceCheck = Callable[[FailureScene], bool]


class RemnantLedger:
    """The remnants of one process. The detector that adds one also removes it."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._checks: dict[int, TouchCheck | None] = {}
        self._relevance_checks: dict[int, RelevanceCheck] = {}
        self._count = 0

    def add(
        self,
        kind: RemnantKind,
        name: str,
        origin: LiveOrigin,
        check: TouchCheck | None = None,
        *,
        descriptor: int | None = None,
        place: str = "",
        is_relevant: RelevanceCheck | None = None,
    ) -> int:
        """Journal a remnant, and return its key."""
        key = new_key()
        self._count += 1
        if self._count <= _MOST_REMNANTS:
            self._checks[key] = check
            if is_relevant:
                self._relevance_checks[key] = is_relevant
            name = prose(name, MAX_NAME_LENGTH)
            place = prose(place, MAX_NAME_LENGTH)
            self._journal.write(events.Remnant(key, kind, name, origin.data(), descriptor, place))
        return key

    def remove(self, key: int | None) -> None:
        """Journal that a remnant has been undone. None stands for no remnant."""
        if key in self._checks:
            del self._checks[key]
            self._relevance_checks.pop(key, None)
            self._journal.write(events.Gone(key))

    def newest_keys(self, most: int) -> list[int]:
        """Return the keys of the latest remnants that are in force."""
        return list(self._checks)[-most:]

    def touched_by(self, scene: FailureScene) -> list[events.Touch]:
        """Return a touch for each remnant that a failure has to do with."""
        touches = []
        for key, check in list(self._checks.items()):
            if check and (how := check(scene)):
                touches.append(events.Touch(key, how))
        return touches

    def unrelated_to(self, scene: FailureScene, keys: list[int]) -> list[int]:
        """Return those of these remnants that cannot be in a failure's way."""
        checks = self._relevance_checks
        return [key for key in keys if key in checks and not checks[key](scene)]

    def release(self) -> None:
        """Let go of the program's objects."""
        self._checks.clear()
        self._relevance_checks.clear()
