"""Follows whose turn it is, and looks around for leaks whenever that changes.

`Owners.stack` holds the owners whose code is running. For a test that has one fixture, it goes:

    session                     between tests
    session, test               from `pytest_runtest_setup`
    session, test, fixture      during the fixture's setup, and again during its teardown
    session                     from `pytest_runtest_logfinish`
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator
from typing import Any

import pytest

from ...journal import events
from ...journal.writer import LEAVE
from ...system.real import real
from ..context import Context
from ..fixtures import Fixtures, StepLines, is_setup_worth_a_step
from ..owners import LiveOrigin, Owner, Owners
from ..private import has_xdist_workers
from .children import ChildDetector
from .detector import Detector, OnFound, Tracked
from .gate import GateSettings
from .gate_wait import GateWait
from .grace import GRACE_STEP, let_threads_run
from .markers import MarkerRecorder
from .native_threads import NativeThreadDetector
from .new_ids import IdWatcher
from .pools import PoolJobDetector
from .remnants.inspection import RemnantInspection
from .resources import ResourceDetector
from .state import StateDetector
from .tasks import TaskDetector
from .threadleak import ThreadleakFailures
from .threads import ThreadDetector
from .tracker import Tracker

#: The key in xdist's `workeroutput` by which a worker tells the controller that the gate failed.
_GATE_FAILED = "teardown_sentinel_gate_failed"
#: A test that starts more than this many things has them checked on the way, to bound our memory.
_MAX_UNCHECKED = 5_000
#: The longest that we wait for a detector that `is_settling`.
_SETTLING_SECONDS = 0.1


def _make_detectors(
    context: Context, owners: Owners, tracker: Tracker, found: OnFound
) -> list[Detector]:
    """Return one detector of each kind. Making them puts their wrappers in place."""
    return [
        ThreadDetector(context, owners, found),
        PoolJobDetector(context, owners),
        NativeThreadDetector(context, owners, found),
        ChildDetector(context, owners, found),
        TaskDetector(context, owners, found, tracker.judge_now),
        ResourceDetector(context, owners, found),
        StateDetector(context, owners),
    ]


def _is_requested_by_code(fixture: Any, current: Owner) -> bool:
    """Return True for a fixture that running code asks for, through `getfixturevalue`.

    Before any other, only pytest and plugins' hooks have run since the last boundary. What those
    have started is put down to the fixture.
    """
    if current.kind != "test":
        return True
    return fixture.argname not in getattr(current.item, "fixturenames", ())


class LeakWatcher:
    """The plugin that keeps `Owners.stack` up to date, and drives the detectors and the tracker."""

    def __init__(self, context: Context, owners: Owners, fixtures: Fixtures) -> None:
        self._context = context
        self._owners = owners
        self._fixtures = fixtures
        self._tracker = Tracker(context, owners)
        self._ids = IdWatcher()
        self._closing = False
        self._detectors = _make_detectors(context, owners, self._tracker, self._found)
        self._remnants = RemnantInspection(context, owners, self._tracker)
        self._detectors += self._remnants.detectors
        self._test_followers: list[Detector] = []
        self._fixture_owners: dict[Any, Owner] = {}
        """The owner that stands for each fixture that is set up."""
        self._function_fixtures: list[Owner] = []
        """The function-scoped ones among those, whose scope ends with the running test."""
        self._setup_lines = StepLines(context, "setup", is_setup_worth_a_step)
        self.on_boundary: Callable[[], None] = lambda: None
        """Called at each boundary, while the owner whose turn ends is still the current one."""

        fixtures.before_teardown = self._before_teardown
        fixtures.after_teardown = self._after_teardown
        context.in_force_at = self._remnants.in_force_at
        context.on_closing.append(self._begin_closing)

    # Looking around

    def _found(self, tracked: Tracked) -> None:
        """Take over something that a detector has found. Any thread may call this."""
        newcomers = self._tracker.newcomers
        newcomers.append(tracked)
        if tracked.os_id is not None:
            self._ids.explained.add(tracked.os_id)
        if self._closing:
            self._tracker.admit_newcomers()
        elif len(newcomers) % _MAX_UNCHECKED == 0:
            self._tracker.drop_ended_newcomers()

    def _boundary(self) -> None:
        """Put whatever is new down to the current owner, before the turn changes."""
        try:  # not `with shield`, which would cost every test two more calls
            new = self._ids.look() if self._ids.gauge.moved() else None
            if new is not None or self._closing:
                for detector in self._detectors:
                    detector.look(new)
            self.on_boundary()
        except Exception as error:
            if not self._context.shield.absorbs(error):
                raise
        if self._tracker.newcomers:
            self._tracker.admit_newcomers()

    def _tell_detectors(self, tell: Callable[[Detector], None]) -> None:
        """Call `tell` with each detector, so that a fault in one does not reach the others."""
        for detector in self._detectors:
            with self._context.shield:
                tell(detector)

    # Start-up and collection

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """Read the gate's settings, and find out whether this is xdist's controller."""
        context = self._context
        config = session.config
        has_workers = has_xdist_workers(config)
        if context.probe_config.role == "silent":  # its gate is not ours to enforce
            if has_workers:
                context.xdist_role = "controller"
            return

        gate = GateSettings(config)
        self._tracker.gate = gate
        context.register(MarkerRecorder(context.journal, strict=not gate.delegated))
        if gate.delegated:
            context.register(ThreadleakFailures(context, self._tracker.newcomers))
        if has_workers:
            self._boundary()
            context.xdist_role = "controller"  # from here on, each worker follows its own children
        inifile = str(config.inipath) if config.inipath else None
        context.journal.write(events.Gate(gate.exclude, inifile))

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        """Give the import of each test file a turn of its own."""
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
    def pytest_collection_modifyitems(self) -> None:
        """Keep what the plugins have started during collection from the first test."""
        self._boundary()

    # Tests. These hooks run for every test, so they make few calls.

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        self._tell_detectors(lambda detector: detector.begin_tests())
        self._test_followers = [
            detector for detector in self._detectors if detector.follows_tests()
        ]
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """Begin a test's turn."""
        if len(self._owners.stack) > 1:  # a plugin runs the test again, or tests side by side
            self._end_turn()
        self._owners.stack.append(Owner("test", item))

    def pytest_runtest_logfinish(self) -> None:
        """End a test's turn."""
        stack = self._owners.stack
        if len(stack) > 1:  # else the test was reported without having been set up here
            try:
                for detector in self._test_followers:
                    detector.end_test(stack[1])
            except Exception as error:
                if not self._context.shield.absorbs(error):
                    raise
        self._end_turn()

    def _end_turn(self) -> None:
        """End the scope of the running test and of its own fixtures."""
        self._boundary()
        now = real.clock()
        stack = self._owners.stack
        while len(stack) > 1:
            stack.pop().ended = now
        while self._function_fixtures:
            self._function_fixtures.pop().ended = now
        if self._tracker.in_grace:
            with self._context.shield:
                self._context.register(GateWait(self._context, self._tracker))
                self._tracker.review()

    # Fixtures

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, Any]:
        """Give a fixture's setup a turn of its own, and a step in the journal."""
        is_wide = fixturedef.scope != "function"
        step_line = self._setup_lines[fixturedef]  # empty for one that can start nothing
        if not is_wide and not step_line:
            return (yield)

        stack = self._owners.stack
        owner = Owner("fixture", stack[-1].item, fixturedef, request.node)
        if not is_wide:
            self._function_fixtures.append(owner)
        elif step_line:
            self._tracker.wide_fixtures += 1
        if step_line:
            if is_wide or _is_requested_by_code(fixturedef, stack[-1]):
                self._boundary()
            self._context.journal.append(step_line)
        self._fixture_owners[fixturedef] = owner
        if is_wide:
            self._tell_detectors(lambda detector: detector.enter_wide_fixture())
        stack.append(owner)
        try:
            return (yield)
        finally:
            if is_wide:
                self._tell_detectors(lambda detector: detector.leave_wide_fixture())
            if step_line:
                self._context.journal.append(LEAVE)
                self._boundary()
            if owner in stack:  # a plugin may have ended the test's turn meanwhile
                stack.remove(owner)

    def _before_teardown(self, fixture: Any) -> None:
        """Give the turn back to a fixture, for its teardown."""
        if fixture.scope != "function":
            self._boundary()
            self._tracker.before_cleanup()
            self._tell_detectors(lambda detector: detector.enter_wide_fixture())
        owner = self._fixture_owners.get(fixture)
        if owner is not None:
            self._owners.stack.append(owner)

    def _after_teardown(self, fixture: Any) -> None:
        """End a fixture's turn. If it is a wide one, its scope ends too."""
        owner = self._fixture_owners.pop(fixture, None)
        is_wide = fixture.scope != "function"
        if is_wide:
            self._tell_detectors(lambda detector: detector.leave_wide_fixture())
        if owner is None:
            return
        if is_wide:
            self._boundary()
            owner.ended = real.clock()
            if self._setup_lines[fixture]:
                self._tracker.wide_fixtures -= 1
                self._tracker.after_cleanup()
        if owner in self._owners.stack:
            self._owners.stack.remove(owner)

    # The end of the session

    def _begin_closing(self) -> None:
        """Journal everything as it starts from now on, since the process may die at any moment."""
        self._closing = True
        self._boundary()
        for detector in self._detectors:
            detector.begin_closing()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Learn whether the gate has failed in an xdist worker that has finished."""
        output = getattr(node, "workeroutput", {})  # a worker that crashed has none
        if output.get(_GATE_FAILED):
            self._tracker.gate_failed = True

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Judge what the tests and fixtures have left, and fail the run if the gate says so."""
        self._end_turn()
        # For a remote worker, this is the last chance to tell the controller anything.
        is_remote_worker = self._context.probe_config.journal is None
        self._conclude(everything=is_remote_worker)
        if self._context.xdist_role == "worker":
            session.config.__dict__["workeroutput"][_GATE_FAILED] = self._tracker.gate_failed
        elif self._tracker.gate_failed and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def finish(self) -> None:
        """Once pytest is done, judge what imports and hooks have left, and release its objects."""
        self._boundary()
        self._conclude(everything=True)
        with self._context.shield:
            self._owners.release()
        self._fixtures.release()
        self._tell_detectors(lambda detector: detector.release())
        self._remnants.release()
        self._fixture_owners.clear()
        self._function_fixtures.clear()
        self._setup_lines.clear()

    def _conclude(self, *, everything: bool) -> None:
        """Have the tracker judge the survivors, within a step that announces our wait."""
        context = self._context
        if not self._tracker.survivors or not context.in_own_process:
            return
        context.journal.write(GRACE_STEP)
        with context.shield:
            for detector in self._detectors:
                let_threads_run(detector.is_settling, real.clock() + _SETTLING_SECONDS)
            self._tracker.conclude(everything=everything)
            if everything and self._must_reap():
                self._tracker.reap()
        context.journal.append(LEAVE)

    def _must_reap(self) -> bool:
        """Return True if --sentinel-reap is on, and no supervisor above us will see to it."""
        probe_config = self._context.probe_config
        is_supervised_by_parent = probe_config.supervisor is not None and not probe_config.beside
        return probe_config.settings.reap and not is_supervised_by_parent

    def unfinished_jobs(self) -> list[events.Job]:
        """Return the jobs that the workers of thread pools and process pools have now."""
        origins: dict[int | None, LiveOrigin | None] = {}
        for tracked in list(self._tracker.survivors.values()):
            if tracked.is_alive():
                origins[tracked.ident] = tracked.job()
        origins.update(self._owners.jobs.items())
        return [events.Job(origin.data(), ident) for ident, origin in origins.items() if origin]

    def left_running(self) -> list[int | None]:
        """Return the kernel's ids of the threads and processes that are the run's, not its host's.

        A pool's worker belongs to whoever's job it has at this moment, whoever started it.
        """
        host = self._owners.host
        os_ids = []
        for tracked in list(self._tracker.survivors.values()):
            if tracked.origin.owner is host:
                continue
            if not tracked.is_pooled() or tracked.job() is not None:
                os_ids.append(tracked.os_id)

        jobs = list(self._owners.jobs.items())  # a copy, since the workers go on changing it
        busy_for_run = {ident for ident, job in jobs if job.owner is not host}
        for thread in threading.enumerate():
            if thread.ident in busy_for_run:
                os_ids.append(thread.native_id)
        return os_ids

    def close(self) -> None:
        """Close our file in /proc, in a process that goes on after the run."""
        self._ids.gauge.close()
