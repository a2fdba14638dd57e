"""Answers, at the moment of a failure, what earlier tests have left and whether it is touched."""

from __future__ import annotations

import itertools

from ....journal import events
from ... import private
from ...context import Context
from ...owners import Owners
from ..detector import Detector, Tracked
from ..tracker import Tracker, stack_of
from .checkouts import CheckoutDetector
from .descriptors import DescriptorDetector
from .ledger import RemnantLedger
from .loops import LoopDetector
from .mocks import PatchDetector
from .scene import FailureScene
from .variables import VariableDetector

#: A run with more failures than this has a broader fault than any one leak.
_MOST_FAILURES = 300
_MOST_SURVIVORS = 50


class RemnantInspection:
    """Owns the detectors of remnants. The leak watcher drives them along with its own."""

    def __init__(self, context: Context, owners: Owners, tracker: Tracker) -> None:
        self._context = context
        self._owners = owners
        self._tracker = tracker
        self._ledger = RemnantLedger(context.journal)
        self._patches = PatchDetector(context, owners, self._ledger)
        self._descriptors = DescriptorDetector(context, owners, self._ledger)
        self._failures = 0
        self.detectors: list[Detector] = [
            self._patches,
            VariableDetector(context, owners, self._ledger),
            LoopDetector(context, owners, self._ledger),
            CheckoutDetector(context, owners, self._ledger),
            self._descriptors,
        ]

    def in_force_at(self, error: BaseException) -> events.InForce | None:
        """Return what is alive as something fails with this exception, and what that touches."""
        self._failures += 1
        if self._failures > _MOST_FAILURES:
            return None
        in_force = events.InForce()
        with self._context.shield:  # the failure is journalled whatever goes wrong here
            self._descriptors.forget_closed()
            item = self._owners.stack[-1].item
            patched = self._patches.patched_names | private.monkeypatched_names(item)
            scene = FailureScene(error, self._context.sources, patched)
            in_force.touches += self._ledger.touched_by(scene)
            newest = itertools.islice(reversed(self._tracker.survivors.values()), _MOST_SURVIVORS)
            alive = [tracked for tracked in list(newest) if tracked.is_alive()]
            in_force.alive = [tracked.key for tracked in alive]
            in_force.alive += self._ledger.newest_keys(_MOST_SURVIVORS)
            in_force.unrelated = self._ledger.unrelated_to(scene, in_force.alive)
            in_force.touches += self._users_of_patches(alive, patched)
        return in_force

    def _users_of_patches(self, alive: list[Tracked], patched: set[str]) -> list[events.Touch]:
        """Return a touch for each thread or task whose code uses what the running test patches."""
        if not patched:
            return []
        current = private.thread_frames()
        touches = []
        for tracked in alive:
            used: set[str] = set()
            for code, _ in stack_of(tracked, current):
                if self._context.sources.is_users(code.co_filename):
                    used.update(code.co_names)
            if shared := sorted(used & patched):
                how = f"had patched `{shared[0]}`, which the leaked code calls too"
                touches.append(events.Touch(tracked.key, how))
        return touches

    def release(self) -> None:
        """Let go of the program's objects."""
        self._ledger.release()
