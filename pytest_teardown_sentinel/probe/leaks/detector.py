"""The two base classes: a `Detector` notices one kind of thing, and makes a `Tracked` of each.

A detector never judges. To add one, list it in `watcher._make_detectors`, and put its exemptions
in `model.leak_rules`.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import ClassVar

from ...journal.events import Survivor
from ...model.leak_rules import LeakMark, SurvivorKind
from ...system.stored_text import prose
from ..frames import RawStack
from ..owners import LiveOrigin, Owner
from .new_ids import NewIds

#: The most that the journal keeps of a name or a command line.
MAX_NAME_LENGTH = 300
#: The attribute in which we note on a future or a task who made it.
ORIGIN_ATTRIBUTE = "_teardown_sentinel_origin"

#: The attribute in which we note on every task which test was running when it was made.
DURING_ATTRIBUTE = "_teardown_sentinel_during"

#: Gives the number by which the journal refers to a survivor or a remnant.
new_key = itertools.count(1).__next__


class Tracked:
    """Something that we follow from its start to its end, or to its judgement.

    The attributes that are not explained here are as in `events.Survivor`.
    """

    kind: ClassVar[SurvivorKind]
    ends_by_itself: ClassVar[bool] = True
    """It can end while we do nothing, so a grace period is worth waiting for."""

    def __init__(self, origin: LiveOrigin, started: float) -> None:
        self.key = new_key()
        self.origin = origin
        self.started = started
        self.ident: int | None = None
        self.os_id: int | None = None
        self.birth: float | None = None
        self.daemon = False
        self.joined_at_exit = False
        self.serves = False
        self.indirect = False
        self.outlived_grace = False
        """It was seen alive when its grace period was over."""

    def is_alive(self) -> bool:
        """Return True if it is still there, and bring its ids up to date if so."""
        raise NotImplementedError

    def name(self) -> str:
        """Return its name or command line. Once it has ended, return the last that was seen."""
        raise NotImplementedError

    def marks(self) -> list[LeakMark]:
        """Return what the leak rules should know of it, beyond its name and its stacks."""
        return []

    def job(self) -> LiveOrigin | None:
        """Return who submitted its work, if it belongs to a pool and is busy."""
        return None

    def responsible(self) -> LiveOrigin:
        """Return who it works for now: who submitted its job, or else who started it."""
        return self.job() or self.origin

    def stack(self) -> RawStack:
        """Return where it is now. A thread need not, since its stack is found by its ident."""
        return []

    def is_pooled(self) -> bool:
        """Return True for a thread pool's worker, or the thread that manages a process pool."""
        return False

    def holds_output(self) -> bool:
        """Return True for a process that keeps pytest's output open."""
        return False

    def on_survival(self) -> None:
        """Do the work that only a survivor is worth. Called once, before it is journalled."""

    def reap(self) -> None:
        """End it if it is a process, for --sentinel-reap where there is no supervisor to do so."""

    def to_event(self) -> Survivor:
        """Return the journal's record of it."""
        return Survivor(
            key=self.key,
            kind=self.kind,
            name=prose(self.name(), MAX_NAME_LENGTH),
            origin=self.origin.data(),
            t=self.started,
            daemon=self.daemon,
            joined_at_exit=self.joined_at_exit,
            pooled=self.is_pooled(),
            ident=self.ident,
            os_id=self.os_id,
            serves=self.serves,
            birth=self.birth,
            indirect=self.indirect,
        )


#: A detector calls this once for each thing: as it starts, or else at the next `look`.
OnFound = Callable[[Tracked], None]


class Detector:
    """The moments of a session at which a detector can act. Each does nothing by default."""

    def begin_tests(self) -> None:
        """Called when collection is over."""

    def enter_wide_fixture(self) -> None:
        """Called before the setup and before the teardown of a wide fixture."""

    def leave_wide_fixture(self) -> None:
        """Called after each of those, even if it raised."""

    def follows_tests(self) -> bool:
        """Return True to have `end_test` called, which costs time in every test."""
        return False

    def end_test(self, owner: Owner) -> None:
        """Called when a test's own fixtures have been torn down."""

    def look(self, new: NewIds | None) -> None:
        """Called at a boundary if there are `new` ids, and at each after `begin_closing`."""

    def begin_closing(self) -> None:
        """Called before the last teardown. From then on the process may die before any boundary."""

    def is_settling(self) -> bool:
        """Return True if a judgement made at this very moment would be too early."""
        return False

    def release(self) -> None:
        """Let go of pytest's objects, once it is done."""
