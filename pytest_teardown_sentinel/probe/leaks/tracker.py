"""Follows what the detectors have found, and decides when to put each to the leak rules.

Nothing is judged until its owner's scope has ended and a grace period has passed. Even then, a wide
fixture may still clean it up, or a library may end it in its own time. So only what the user's code
has started itself can be a leak for a while. The rest must last to the end of the session.

Say that test_a starts a thread, and that nothing has stopped it when its grace period is over:

- If no wide fixture of the user's is set up, it is judged at the end of the next test.
- Otherwise it is only noted as having outlived its grace period. If it then ends during a wide
  fixture's teardown, it was that fixture's to clean up, and is no leak. If it has ended by itself
  before that teardown, or is still alive at the end of the session, it is judged then.
- If a library started it for test_a, it is judged only if it is alive at the end of the session.
"""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Callable
from types import FrameType

from ...journal import events
from ...journal.writer import LEAVE
from ...model.leak_rules import Ruling, Traits, judge_survivor
from ...system.real import real
from ...system.stored_text import prose
from .. import frames
from ..context import Context
from ..owners import Owner, Owners
from ..private import thread_frames
from .detector import MAX_NAME_LENGTH, Tracked
from .gate import GateSettings
from .grace import GRACE_SECONDS, GRACE_STEP, let_threads_run
from .traits import traits_of_survivor

#: How many survivors a fixture's teardown looks at. The end of the session looks at all.
_MOST_POLLED = 100

#: The innermost frame of each thread, by its ident.
_ThreadFrames = dict[int, FrameType]


class Tracker:
    """Takes each thing from `newcomers` to `survivors`, and from there to its end or judgement."""

    def __init__(self, context: Context, owners: Owners) -> None:
        self._context = context
        self._journal = context.journal
        self._owners = owners
        self.gate: GateSettings | None = None
        """None before the session starts, and where the gate is not ours to enforce."""
        self.gate_failed = False
        self.newcomers: collections.deque[Tracked] = collections.deque()
        """What has started since the last boundary. Any thread may add to it."""
        self.survivors: dict[int, Tracked] = {}
        """What was alive at a boundary, by its key. The journal knows of these."""
        self.in_grace: dict[Owner, list[Tracked]] = {}
        """The survivors that the user's code started, until their grace period is reviewed."""
        self.wide_fixtures = 0
        """How many of the user's wide fixtures are set up, and so could still clean up."""
        self._unawaited: dict[Owner, None] = {}
        """The owners in `in_grace` that `await_gated` has yet to deal with, as an ordered set."""
        self._awaited_in_vain: set[object] = set()
        """The lines whose thread did not end when we waited. We do not wait for theirs again."""
        self._judged: set[int] = set()
        self._next_review = 0.0
        self._last_cleanup = 0.0

    # At a boundary

    def admit_newcomers(self) -> None:
        """Journal the newcomers that are still alive, so that a crash can be traced to them."""
        while self.newcomers:
            tracked = self.newcomers.popleft()
            with self._context.shield:  # a fault with one must not hide the others
                if tracked.is_alive():
                    self._admit(tracked)

    def drop_ended_newcomers(self) -> None:
        """Forget the newcomers that have ended already, without waiting for a boundary."""
        # One by one, since other threads may add to the queue meanwhile.
        for _ in range(len(self.newcomers)):
            tracked = self.newcomers.popleft()
            if tracked.is_alive():
                self.newcomers.append(tracked)

    def _admit(self, tracked: Tracked) -> None:
        self.survivors[tracked.key] = tracked
        if self._is_started_by_user(tracked):
            owner = tracked.origin.owner
            self.in_grace.setdefault(owner, []).append(tracked)
            self._unawaited[owner] = None
        accepted = None
        with self._context.shield:
            tracked.on_survival()
            accepted = self._why_accepted(tracked)
        event = tracked.to_event()
        event.accepted = accepted
        self._journal.write(event)

    def _why_accepted(self, tracked: Tracked) -> str | None:
        """Return why the threadleak options and markers accept a thread, if they do."""
        if self.gate is None or tracked.kind != "thread":
            return None
        traits = Traits("thread", tracked.name(), daemon=tracked.daemon)
        return judge_survivor(traits, (), self.gate.terms_for(tracked.origin.owner)).accepted

    def _is_started_by_user(self, tracked: Tracked) -> bool:
        """Return True if the user's code started it, and not a library or another thread."""
        origin = tracked.origin
        return origin.parent is None and self._owners.is_users(origin.starter_file(), origin.owner)

    # Between tests

    def await_gated(self) -> None:
        """Wait out the grace period of each thread that would fail the gate, and then `review`."""
        for owner in list(self._unawaited):
            if owner.ended is None:
                continue
            del self._unawaited[owner]
            for tracked in self.in_grace.get(owner, ()):
                self._await_if_gated(tracked, deadline=owner.ended + GRACE_SECONDS)
        self.review()

    def _await_if_gated(self, tracked: Tracked, deadline: float) -> None:
        starting_line = tuple(tracked.origin.stack[:1])
        if starting_line in self._awaited_in_vain:
            return
        if not self._ruling(tracked, stack=[]).gated:
            return
        self._journal.write(GRACE_STEP)
        try:
            let_threads_run(tracked.is_alive, deadline)
        finally:
            self._journal.append(LEAVE)
        if tracked.is_alive():
            self._awaited_in_vain.add(starting_line)
        self._next_review = 0.0

    def review(self) -> None:
        """Forget or judge the survivors whose grace period is over. This never waits."""
        now = real.clock()
        if now < self._next_review:
            return
        due = [owner for owner in self.in_grace if _is_grace_over(owner, now)]
        current = thread_frames() if due else {}
        for owner in due:
            for tracked in self.in_grace.pop(owner):
                with self._context.shield:
                    self._end_grace(tracked, current)
        self._next_review = now
        if len(self.survivors) > _MOST_POLLED:  # finding so many stacks is too slow for every test
            self._next_review += GRACE_SECONDS

    def _end_grace(self, tracked: Tracked, current: _ThreadFrames) -> None:
        if not tracked.is_alive():
            self._forget(tracked)
            return
        tracked.outlived_grace = True
        if self.wide_fixtures == 0:
            self._judge_once(tracked, current)

    # Around a wide fixture's teardown

    def before_cleanup(self) -> None:
        """Deal with what has ended by itself, so that the teardown gets no credit for it."""
        for tracked in self._ended_survivors(_MOST_POLLED):
            if tracked.outlived_grace and tracked.origin.owner.ended is not None:
                self._judge_once(tracked, {})
            self._forget(tracked)

    def after_cleanup(self) -> None:
        """Forget what the teardown has ended. What it has told to stop gets a new grace period."""
        self._last_cleanup = real.clock()
        for tracked in self._ended_survivors(_MOST_POLLED):
            self._forget(tracked)

    def _ended_survivors(self, limit: int | None) -> list[Tracked]:
        """Return those of the newest `limit` survivors that have ended, oldest first."""
        newest = list(itertools.islice(reversed(self.survivors.values()), limit))
        return [tracked for tracked in reversed(newest) if not tracked.is_alive()]

    def _forget(self, tracked: Tracked) -> None:
        if self.survivors.pop(tracked.key, None) is not None:
            self._judged.discard(tracked.key)
            self._journal.write(events.Gone(tracked.key))

    # At the end of the session

    def conclude(self, *, everything: bool) -> None:
        """Wait out the last grace periods, and judge the survivors that are still alive.

        Unless `everything` is set, leave out those of imports and hooks, which may yet be stopped.
        """
        now = real.clock()
        candidates = self._unjudged_survivors(everything=everything)
        for tracked in candidates:
            if tracked.ends_by_itself:
                self._await_while_leak(tracked, now)
        current = thread_frames()
        for tracked in candidates:
            with self._context.shield:
                if tracked.is_alive():
                    self._judge_once(tracked, current)
        for tracked in self._ended_survivors(limit=None):
            self._forget(tracked)

    def _unjudged_survivors(self, *, everything: bool) -> list[Tracked]:
        survivors = list(self.survivors.values())
        python_threads = {tracked.os_id for tracked in survivors if tracked.kind == "thread"}
        unjudged = []
        for tracked in survivors:
            if tracked.key in self._judged:
                continue
            if tracked.kind == "native" and tracked.os_id in python_threads:
                continue  # two detectors have found the same thread
            if everything or tracked.responsible().owner.item is not None:
                unjudged.append(tracked)
        return unjudged

    def _await_while_leak(self, tracked: Tracked, now: float) -> None:
        """Wait for the rest of a survivor's grace period, unless it ends or becomes harmless."""
        owner_ended = tracked.responsible().owner.ended
        if owner_ended is None:
            owner_ended = now
        deadline = max(owner_ended, self._last_cleanup) + GRACE_SECONDS
        with self._context.shield:
            let_threads_run(functools.partial(self._would_be_leak, tracked), deadline)

    def reap(self) -> None:
        """End the leaked processes, where no supervisor will."""
        for tracked in list(self.survivors.values()):
            if self._would_be_leak(tracked):
                tracked.reap()

    # Judging

    def judge_now(self, is_wanted: Callable[[Tracked], bool]) -> None:
        """Apply the leak rules at once to all that is alive and matches `is_wanted`.

        Use it just before the evidence goes, as when asyncio cancels the tasks of a closing loop.
        """
        for _ in range(len(self.newcomers)):
            tracked = self.newcomers.popleft()
            if not is_wanted(tracked):
                self.newcomers.append(tracked)
            elif tracked.is_alive():
                self.survivors[tracked.key] = tracked
                self._journal.write(tracked.to_event())
        for tracked in list(self.survivors.values()):
            if is_wanted(tracked) and tracked.is_alive():
                self._judge_once(tracked, {})

    def _judge_once(self, tracked: Tracked, current: _ThreadFrames) -> None:
        """Journal what the leak rules say of a survivor, unless that has been done."""
        if tracked.key in self._judged:
            return
        self._judged.add(tracked.key)
        job = tracked.job()
        responsible = job or tracked.origin
        stack = stack_of(tracked, current)
        ruling = self._ruling(tracked, stack)
        fails_gate = ruling.gated and responsible.certain  # a guess never fails a run
        if fails_gate:
            self.gate_failed = True
        judgement = events.Judgement(
            key=tracked.key,
            name=prose(tracked.name(), MAX_NAME_LENGTH),
            harmless=ruling.harmless,
            accepted=ruling.accepted,
            gated=fails_gate,
            frames=frames.frame_data(stack),
            job=job.data() if job else None,
            holds_output=tracked.holds_output(),
        )
        self._journal.write(judgement)

    def _would_be_leak(self, tracked: Tracked) -> bool:
        """Return True if a survivor is alive, and is neither harmless nor accepted as it is now."""
        if not tracked.is_alive():
            return False
        ruling = self._ruling(tracked, stack_of(tracked, thread_frames()))
        return not ruling.harmless and not ruling.accepted

    def _ruling(self, tracked: Tracked, stack: frames.RawStack) -> Ruling:
        traits = traits_of_survivor(tracked, stack, self._owners)
        terms = None
        if self.gate is not None:
            terms = self.gate.terms_for(tracked.responsible().owner)
        return judge_survivor(traits, self._context.probe_config.settings.harmless, terms)


def _is_grace_over(owner: Owner, now: float) -> bool:
    return owner.ended is not None and now >= owner.ended + GRACE_SECONDS


def stack_of(tracked: Tracked, current: _ThreadFrames) -> frames.RawStack:
    """Return where a survivor is now: a thread by its frame in `current`, any other by itself."""
    if tracked.ident is not None and tracked.ident in current:
        return frames.take_stack(current[tracked.ident])
    return tracked.stack()
