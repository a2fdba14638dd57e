"""Follows whose turn it is, and looks around for leaks whenever that changes."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Generator
from typing import Any

import pytest

from ...journal import events
from ...journal.writer import LEAVE, Journal
from ...model import layout
from ...system.real import real
from ...system.stored_text import bounded_id
from ..context import Context
from ..fixtures import Fixtures, StepLines, is_pytests
from ..owners import Origin, Owner, Owners
from .children import Children
from .detector import Detector, Tracked
from .gate import MARKER, Policy, ThreadleakPlugin, check_markers
from .new_ids import IdWatcher
from .resources import Resources
from .state import State
from .tasks import Tasks
from .threads import Threads
from .tracker import GRACE_STEP, Tracker, let_threads_run

DETECTORS: tuple[type[Detector], ...] = (Threads, Children, Tasks, Resources, State)
_GATE_FAILED = "teardown_sentinel_gate_failed"
#: A test that starts more than this many has them checked on the way, to bound our memory.
_MAX_UNCHECKED = 5_000
_WAKING_SECONDS = 0.1


class LeakWatcher:
    def __init__(self, context: Context, owners: Owners, fixtures: Fixtures) -> None:
        self._context = context
        self._owners = owners
        self._fixtures = fixtures
        self._tracker = Tracker(context, owners)
        self._detectors = [detector(context, owners, self._found) for detector in DETECTORS]
        for detector in self._detectors:
            detector.judge_now = self._tracker.judge_now
        self._ends: list[Callable[[Owner], None]] = []
        self._forked_by: Origin | None = None
        context.patches.after_fork(self._note_fork, in_child=True)
        self._ids = IdWatcher()
        self._fixture_owners: dict[Any, Owner] = {}
        self._function_fixtures: list[Owner] = []
        # pytest's own fixtures start and end nothing.
        self._announcements = StepLines(context, "setup", lambda one: not is_pytests(one))
        self._closing = False
        self.on_boundary: Callable[[], None] = lambda: None
        fixtures.before_teardown = self._before_teardown
        fixtures.after_teardown = self._after_teardown
        context.on_closing.append(self._journal_at_once)

    def _found(self, tracked: Tracked) -> None:
        new = self._tracker.new
        new.append(tracked)
        self._ids.explained.add(tracked.os_id)
        if self._closing:
            self._tracker.admit()
        elif len(new) % _MAX_UNCHECKED == 0:
            for _ in range(len(new)):
                if (oldest := new.popleft()).alive():
                    new.append(oldest)

    def _boundary(self) -> None:
        """Whatever is new belongs to the current owner."""
        try:
            new = self._ids.look() if self._ids.gauge.moved() else None
            if new or self._closing:
                for detector in self._detectors:
                    detector.look(new)
            self.on_boundary()
        except Exception as error:
            if not self._context.shield.absorbs(error):
                raise
        if self._tracker.new:
            self._tracker.admit()

    def _note_fork(self) -> None:
        with self._context.shield:
            self._forked_by = self._owners.origin() if self._owners.stack[-1].item else None

    def _report_running_on(self, origin: Origin) -> None:
        """In a forked child that has come back to pytest's loop. The journal is its parent's."""
        self._forked_by, link = None, self._context.link
        if link.journal and link.journal != os.devnull:
            path = os.path.join(os.path.dirname(link.journal), layout.FORKS + layout.JOURNAL)
            Journal(path, link.clock, lambda: None).write(events.RanOn(origin.data()))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        self._tell(lambda detector: detector.begin_tests())
        self._ends = [one.end_test for one in self._detectors if one.follows_tests()]
        return (yield)

    def _tell(self, moment: Callable[[Detector], None]) -> None:
        for detector in self._detectors:
            with self._context.shield:
                moment(detector)

    def _journal_at_once(self) -> None:
        """From the last teardown on, the process may die before there is another boundary."""
        self._closing = True
        self._boundary()
        for detector in self._detectors:
            detector.begin_closing()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        if self._context.link.role == "silent":  # its gate is not ours to enforce
            has_workers = session.config.pluginmanager.has_plugin("dsession")
            self._context.role = "controller" if has_workers else self._context.role
            return
        policy = self._tracker.policy = Policy(session.config)
        if policy.delegated:
            self._context.register(ThreadleakPlugin(self._context, self._tracker.new))
        if session.config.pluginmanager.has_plugin("dsession"):
            self._boundary()
            self._context.role = "controller"  # from here on, each worker follows its own
        inifile = session.config.inipath
        self._context.journal.write(events.Gate(policy.exclude, str(inifile) if inifile else None))

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        if not isinstance(collector, pytest.File):
            return (yield)
        self._boundary()
        self._owners.stack.append(Owner("import", node=collector))
        try:
            return (yield)
        finally:
            self._boundary()
            self._owners.stack.pop()

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        policy = self._tracker.policy
        if disabling := check_markers(items, strict=bool(policy and not policy.delegated)):
            self._context.journal.write(events.Markers(disabling))
        self._boundary()

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        """They may need a marker that they share with the tests that do run."""
        marked = (item for item in items if isinstance(item, pytest.Item))
        if ids := [bounded_id(item.nodeid) for item in marked if item.get_closest_marker(MARKER)]:
            self._context.journal.write(events.MarkersUsed(ids))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if len(self._owners.stack) > 1:  # a plugin runs the test again, or tests side by side
            self._end_turn()
        self._owners.stack.append(Owner("test", item))

    def pytest_runtest_logfinish(self) -> None:
        if self._forked_by:
            self._report_running_on(self._forked_by)
        if len(self._owners.stack) > 1:
            try:
                for end_test in self._ends:
                    end_test(self._owners.stack[1])
            except Exception as error:
                if not self._context.shield.absorbs(error):
                    raise
        self._end_turn()

    def _end_turn(self) -> None:
        self._boundary()
        stack, now = self._owners.stack, real.clock()
        while len(stack) > 1:
            stack.pop().ended = now
        while self._function_fixtures:
            self._function_fixtures.pop().ended = now
        if self._tracker.timed:
            with self._context.shield:
                self._context.register(_GateWait(self._context, self._tracker))
                self._tracker.review()

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, Any]:
        stack = self._owners.stack
        owner = Owner("fixture", stack[-1].item, fixturedef, request.node)
        announcement = self._announcements[fixturedef]
        if fixturedef.scope == "function":
            self._function_fixtures.append(owner)
        elif announcement:
            self._tracker.wide_fixtures += 1
        if announcement:
            self._boundary()
            self._context.journal.append(announcement)
        self._fixture_owners[fixturedef] = owner
        if wide := fixturedef.scope != "function":
            self._tell(lambda detector: detector.enter_wide_fixture())
        stack.append(owner)
        try:
            return (yield)
        finally:
            if wide:
                self._tell(lambda detector: detector.leave_wide_fixture())
            if announcement:
                self._context.journal.append(LEAVE)
                self._boundary()
            self._leave(owner)

    def _leave(self, owner: Owner) -> None:
        if owner in self._owners.stack:
            self._owners.stack.remove(owner)

    def _before_teardown(self, fixture: Any) -> None:
        if fixture.scope != "function":
            self._boundary()
            self._tracker.before_cleanup()
            self._tell(lambda detector: detector.enter_wide_fixture())
        if owner := self._fixture_owners.get(fixture):
            self._owners.stack.append(owner)

    def _after_teardown(self, fixture: Any) -> None:
        owner = self._fixture_owners.pop(fixture, None)
        if fixture.scope != "function":
            self._tell(lambda detector: detector.leave_wide_fixture())
        if owner and fixture.scope != "function":
            self._boundary()
            owner.ended = real.clock()
            if self._announcements[fixture]:
                self._tracker.wide_fixtures -= 1
                self._tracker.after_cleanup()
        if owner:
            self._leave(owner)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._tracker.gate_failed |= getattr(node, "workeroutput", {}).get(_GATE_FAILED, False)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._end_turn()
        remote = self._context.link.journal is None  # its last chance to tell the controller
        self._conclude(everything=remote)
        if self._context.role == "worker":
            session.config.__dict__["workeroutput"][_GATE_FAILED] = self._tracker.gate_failed
        elif self._tracker.gate_failed and session.exitstatus == 0:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def left_running(self) -> list[int | None]:
        """A pool's worker is whoever's job it has at this moment, whoever started it."""
        owners, survivors = self._owners, self._tracker.survivors.values()
        started = (one for one in survivors if one.origin.owner is not owners.host)
        jobs = {i for i, job in list(owners.jobs.items()) if job.owner is not owners.host}
        return [
            *(one.os_id for one in started if not one.is_pooled() or one.job()),
            *(thread.native_id for thread in threading.enumerate() if thread.ident in jobs),
        ]

    def finish(self) -> None:
        """pytest is done, so what imports and hooks started has had its chance to end too."""
        self._boundary()
        self._conclude(everything=True)
        with self._context.shield:
            self._owners.release()
        self._fixtures.release()
        self._tell(lambda detector: detector.release())
        for held in (self._fixture_owners, self._function_fixtures, self._announcements):
            held.clear()

    def _conclude(self, *, everything: bool) -> None:
        context = self._context
        if not self._tracker.survivors or not context.in_own_process:
            return
        context.journal.write(GRACE_STEP)
        with context.shield:
            for detector in self._detectors:
                let_threads_run(detector.is_settling, real.clock() + _WAKING_SECONDS)
            self._tracker.conclude(lambda owner: everything or owner.item is not None)
            link = context.link
            if everything and link.settings.reap and (link.beside or not link.supervisor):
                self._tracker.reap()
        context.journal.append(LEAVE)

    def close(self) -> None:
        self._ids.gauge.close()


class _GateWait:
    """Waits for a gated thread before the next test, outside the time that plugins limit.

    Registered when first needed, so that other runs do not pay for the hook.
    """

    def __init__(self, context: Context, tracker: Tracker) -> None:
        self._context = context
        self._tracker = tracker

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        with self._context.shield:
            self._tracker.await_gated()
        return (yield)
