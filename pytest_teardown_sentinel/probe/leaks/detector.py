"""One `Detector` for each kind of thing that can outlive its owner.

What starts in the process goes in, and a `Tracked` comes out for each. A detector never judges.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable

from ...journal.events import Survivor
from ...system.stored_text import prose
from ..context import Context
from ..frames import RawStack
from ..owners import Origin, Owner, Owners
from .new_ids import NewIds

_keys = itertools.count(1)


class Tracked:
    """Something that we follow from its start to its end, or to its judgement."""

    kind = ""
    """thread, native, process, task or resource"""
    ends_by_itself = True
    """So a grace period is worth waiting for."""

    def __init__(self, origin: Origin, started: float) -> None:
        self.key = next(_keys)
        self.origin = origin
        self.started = started
        self.ident: int | None = None
        self.os_id: int | None = None
        self.birth: float | None = None
        self.daemon = False
        self.joined_at_exit = False
        self.serves = False
        self.indirect = False
        self.outlived = False
        """It was seen alive when its grace period was over."""

    def alive(self) -> bool:
        raise NotImplementedError

    def name(self) -> str:
        raise NotImplementedError

    def marks(self) -> list[str]:
        """For the rules in model.leak_rules."""
        return []

    def job(self) -> Origin | None:
        """If it is a pool's and is busy, who submitted the work."""
        return None

    def stack(self) -> RawStack:
        """Where it is, if it is no thread."""
        return []

    def survived(self) -> None:
        """It is alive at the end of its owner's turn."""

    def is_pooled(self) -> bool:
        return False

    def holds_output(self) -> bool:
        return False

    def end(self) -> None:
        """For --sentinel-reap, where there is no supervisor to do it."""

    def data(self) -> Survivor:
        return Survivor(
            self.key,
            self.kind,
            prose(self.name(), 300),
            self.origin.data(),
            self.started,
            self.daemon,
            self.joined_at_exit,
            self.is_pooled(),
            self.ident,
            self.os_id,
            self.serves,
            self.birth,
            self.indirect,
        )


class Detector:
    """Hands `found` each thing of its kind once: as it starts, or else at the next `look`."""

    def __init__(self, context: Context, owners: Owners, found: Callable[[Tracked], None]) -> None:
        self._context = context
        self._owners = owners
        self._found = found
        self.judge_now: Callable[[Callable[[Tracked], bool]], None] = lambda which: None
        """Has those judged at once that something else is about to end."""

    def begin_tests(self) -> None:
        """Collection is over."""

    def enter_wide_fixture(self) -> None:
        """The setup or the teardown of one begins."""

    def leave_wide_fixture(self) -> None: ...

    def end_test(self, owner: Owner) -> None:
        """Its own fixtures have been torn down."""

    def release(self) -> None:
        """pytest is done, so let go of its objects."""

    def look(self, new: NewIds | None) -> None:
        """The owner is about to change. Only from the last teardown on can `new` be None."""

    def follows_tests(self) -> bool:
        """Whether it needs `end_test`."""
        return type(self).end_test is not Detector.end_test

    def begin_closing(self) -> None:
        """From the last teardown on, the process may die before the next `look`."""

    def is_settling(self) -> bool:
        """Whether a judgement made at this very moment would be too early."""
        return False
