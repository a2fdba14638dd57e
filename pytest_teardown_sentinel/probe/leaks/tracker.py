"""Follows what the detectors found, and decides when to put each to the leak rules.

Nothing is judged until its owner's scope has ended and a grace period has passed. Even then, a
wider fixture may still clean it up, or a library may end it in its own time. So only what the
user's code started itself can be a leak for a while; the rest must last to the end of the session.
"""

from __future__ import annotations

import collections
import functools
import itertools
import sys
from collections.abc import Callable, Iterable
from types import FrameType

from ...journal import events
from ...journal.writer import LEAVE
from ...model.leak_rules import Ruling, Traits, judge
from ...system.real import real, wait_while
from ...system.stored_text import prose
from .. import frames, private
from ..context import Context
from ..owners import Origin, Owner, Owners
from .detector import Tracked
from .gate import Policy

GRACE_SECONDS = 0.4
#: Announces a wait of ours, so that the supervisor can time it.
GRACE_STEP = events.Step("grace", "the wait for leaked threads")
#: How many survivors a fixture's teardown looks at. The end of the session looks at all.
_MOST_POLLED = 100


class Tracker:
    def __init__(self, context: Context, owners: Owners) -> None:
        self._context = context
        self._journal = context.journal
        self._owners = owners
        self.policy: Policy | None = None
        self.gate_failed = False
        self.new: collections.deque[Tracked] = collections.deque()
        self.survivors: dict[int, Tracked] = {}
        """Those that were alive at a boundary. The journal knows of them."""
        self.timed: dict[Owner, list[Tracked]] = {}
        """Survivors that the user's code started, whose grace period is yet to end."""
        self._unwaited: dict[Owner, None] = {}
        self._next_review = 0.0
        self.wide_fixtures = 0
        """How many of the user's wider fixtures are set up, and so could still clean up."""
        self._last_cleanup = 0.0
        self._judged: set[int] = set()
        self._slow_lines: set[object] = set()

    def admit(self) -> None:
        """Journal the newcomers that are still alive, so that a crash can be traced to them."""
        while self.new:
            tracked = self.new.popleft()
            with self._context.shield:  # a fault with one must not hide the others
                if tracked.alive():
                    self.survivors[tracked.key] = tracked
                    if self._is_direct(tracked):
                        self.timed.setdefault(tracked.origin.owner, []).append(tracked)
                        self._unwaited[tracked.origin.owner] = None
                    with self._context.shield:
                        tracked.survived()
                    self._journal.write(tracked.data())

    def _is_direct(self, tracked: Tracked) -> bool:
        origin = tracked.origin
        return self._owners.is_users(origin.starter_file(), origin.owner) and not origin.parent

    def await_gated(self) -> None:
        """Between tests, give each thread that would fail the gate its grace period."""
        for owner in list(self._unwaited):
            if owner.ended is None:
                continue
            del self._unwaited[owner]
            for tracked in self.timed.get(owner, ()):
                self._await_if_gated(tracked, owner.ended + GRACE_SECONDS)
        self.review()

    def _await_if_gated(self, tracked: Tracked, deadline: float) -> None:
        line = tuple(tracked.origin.stack[:1])
        if line in self._slow_lines or not self._ruling(tracked, []).gated:
            return
        self._journal.write(GRACE_STEP)
        try:
            let_threads_run(tracked.alive, deadline)
        finally:
            self._journal.append(LEAVE)
        if tracked.alive():
            self._slow_lines.add(line)
        self._next_review = 0.0

    def review(self) -> None:
        """Between tests. With many threads, finding their stacks is too slow to do every time."""
        if (now := real.clock()) < self._next_review:
            return
        current: dict[int, FrameType] = {}
        for owner in [o for o in self.timed if o.ended and now >= o.ended + GRACE_SECONDS]:
            current = current or private.thread_frames()
            for tracked in self.timed.pop(owner):
                with self._context.shield:
                    if not tracked.alive():
                        self._forget(tracked)
                        continue
                    tracked.outlived = True
                    if not self.wide_fixtures:
                        self._judge(tracked, current)
        self._next_review = now + (GRACE_SECONDS if len(self.survivors) > _MOST_POLLED else 0)

    def before_cleanup(self) -> None:
        """A wider fixture's teardown begins. It gets no credit for what has ended by itself."""
        for tracked in self._ended():
            if tracked.outlived and tracked.origin.owner.ended is not None:
                self._judge(tracked, {})
            self._forget(tracked)

    def after_cleanup(self) -> None:
        self._last_cleanup = real.clock()
        for tracked in self._ended():
            self._forget(tracked)

    def _ended(self, most: int | None = _MOST_POLLED) -> list[Tracked]:
        newest = list(itertools.islice(reversed(self.survivors.values()), most))
        return [tracked for tracked in reversed(newest) if not tracked.alive()]

    def _forget(self, tracked: Tracked) -> None:
        if self.survivors.pop(tracked.key, None):
            self._judged.discard(tracked.key)
            self._journal.write(events.Gone(tracked.key))

    def conclude(self, wanted: Callable[[Owner], bool]) -> None:
        """Judge all that are left, of the owners whose time is up."""
        now = real.clock()
        python_ids = {t.os_id for t in self.survivors.values() if t.kind == "thread"}
        candidates = [
            tracked
            for tracked in self.survivors.values()
            if tracked.key not in self._judged
            and wanted((tracked.job() or tracked.origin).owner)
            and not (tracked.kind == "native" and tracked.os_id in python_ids)
        ]
        for tracked in (one for one in candidates if one.ends_by_itself):
            ended = (tracked.job() or tracked.origin).owner.ended or now
            deadline = max(ended, self._last_cleanup) + GRACE_SECONDS
            with self._context.shield:
                let_threads_run(functools.partial(self._is_suspect, tracked), deadline)
        current = private.thread_frames()
        for tracked in candidates:
            with self._context.shield:
                if tracked.alive():
                    self._judge(tracked, current)
        for tracked in self._ended(None):
            self._forget(tracked)

    def judge_now(self, which: Callable[[Tracked], bool]) -> None:
        for _ in range(len(self.new)):
            if not which(tracked := self.new.popleft()):
                self.new.append(tracked)
                continue
            if tracked.alive():
                self.survivors[tracked.key] = tracked
                self._journal.write(tracked.data())
        for tracked in [one for one in self.survivors.values() if which(one) and one.alive()]:
            self._judge(tracked, {})

    def _is_suspect(self, tracked: Tracked) -> bool:
        if not tracked.alive():
            return False
        ruling = self._ruling(tracked, _stack_of(tracked, private.thread_frames()))
        return not ruling.harmless and not ruling.accepted

    def _judge(self, tracked: Tracked, current: dict[int, FrameType]) -> None:
        if tracked.key in self._judged:
            return
        self._judged.add(tracked.key)
        job, stack = tracked.job(), _stack_of(tracked, current)
        ruling = self._ruling(tracked, stack)
        gated = ruling.gated and (job or tracked.origin).certain
        self.gate_failed |= gated
        judgement = events.Judgement(
            tracked.key,
            prose(tracked.name(), 300),
            ruling.harmless,
            ruling.accepted,
            gated,
            frames.frame_data(stack),
            job.data() if job else None,
            tracked.holds_output(),
        )
        self._journal.write(judgement)

    def _ruling(self, tracked: Tracked, stack: frames.RawStack) -> Ruling:
        origin = tracked.job() or tracked.origin
        traits = Traits(
            tracked.kind,
            tracked.name(),
            tracked.origin.starter_file(),
            [code.co_name for code, _ in stack],
            [*tracked.marks(), *self._origin_marks(tracked, origin)],
            tracked.daemon,
        )
        terms = self.policy.terms(origin.owner) if self.policy else None
        return judge(traits, self._context.link.settings.harmless, terms)

    def _origin_marks(self, tracked: Tracked, origin: Origin) -> Iterable[str]:
        sources = self._owners.sources
        if origin.owner is self._owners.host:
            yield "host"
        if tracked.daemon and not sources.is_users(tracked.origin.starter_file()):
            yield "library-daemon"
        if any(code.co_name == "<module>" for code, _ in origin.full_stack()):
            yield "importing"
        for code, _ in origin.full_stack():
            if self._owners.is_users(code.co_filename, origin.owner):
                return
            if (
                code.co_name == "<module>"
                and tracked.daemon
                and sources.is_installed(code.co_filename)
            ):
                yield "on-import"
        # A session that a test runs in this process calls the plugins' hooks again.
        hooks = ("pytest_configure", "pytest_sessionstart")
        if origin.stack and (origin.owner.kind != "test" or origin.stack[-1][0].co_name in hooks):
            yield "plugin"

    def reap(self) -> None:
        """Where no supervisor will: end the leaked processes."""
        for tracked in list(self.survivors.values()):
            if self._is_suspect(tracked):
                tracked.end()


def _stack_of(tracked: Tracked, current: dict[int, FrameType]) -> frames.RawStack:
    frame = current.get(tracked.ident or 0)
    return frames.take_stack(frame) if frame else tracked.stack()


def _sleep(seconds: float) -> None:
    """Sleep, and under gevent yield too: a thread is then a greenlet, which runs only if we do."""
    monkey = sys.modules.get("gevent.monkey")
    if monkey and monkey.is_module_patched("threading"):
        sys.modules["gevent"].sleep(seconds)
    else:
        real.sleep(seconds)


def let_threads_run(still: Callable[[], bool], deadline: float) -> None:
    """Wait while `still()` is true, until `deadline` at most."""
    wait_while(still, deadline, longest_pause=GRACE_SECONDS, sleep=_sleep)
