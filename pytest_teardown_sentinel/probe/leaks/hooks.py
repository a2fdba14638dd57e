"""Follows whose turn it is, and looks around for leaks whenever that changes."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any

import pytest

from ...model.text import bounded_id
from ...system.journal import encode
from ...system.real import real
from ..context import Context
from ..fixtures import Fixtures, describe, is_pytests
from ..owners import Origin, Owner, Owners
from .children import ChildWatcher
from .judge import Judge, wait_while
from .policy import MARKER, Policy, check_markers
from .sweep import Sweeper
from .threadleak import ThreadleakPlugin
from .threads import ThreadWatcher
from .tracked import Tracked

_GATE_FAILED = "teardown_sentinel_gate_failed"
#: A test that starts more than this many has them checked on the way, to bound our memory.
_MAX_UNCHECKED = 5_000
_WAKING_SECONDS = 0.1


class Leaks:
    def __init__(
        self, context: Context, owners: Owners, fixtures: Fixtures, *, in_worker: bool
    ) -> None:
        self._context = context
        self._owners = owners
        self._fixtures = fixtures
        self._in_worker = in_worker
        self._judge = Judge(context, owners)
        self._threads = ThreadWatcher(context, owners, self._found)
        children = ChildWatcher(context, owners, self._found)
        self._sweeper = Sweeper(context, owners, children, self._found, in_worker=in_worker)
        self._fixture_owners: dict[Any, Owner] = {}
        self._function_fixtures: list[Owner] = []
        self._announcements: dict[Any, bytes] = {}
        self._closing = False
        self.on_boundary: Callable[[], None] = lambda: None
        fixtures.before_teardown = self._before_teardown
        fixtures.after_teardown = self._after_teardown
        context.on_closing.append(self._journal_at_once)

    def _found(self, tracked: Tracked) -> None:
        new = self._judge.new
        new.append(tracked)
        self._sweeper.explained.add(tracked.os_id)
        if self._closing:
            self._judge.admit()
        elif len(new) % _MAX_UNCHECKED == 0:
            for _ in range(len(new)):
                if (oldest := new.popleft()).alive():
                    new.append(oldest)

    def _boundary(self) -> None:
        """Whatever is new belongs to the current owner."""
        with self._context.shield:
            self._sweeper.sweep()
            if self._judge.new:
                self._judge.admit()
            self.on_boundary()

    def _journal_at_once(self) -> None:
        """From the last teardown on, the process may die before there is another boundary."""
        self._closing = True
        self._boundary()
        self._threads.on_job = self._journal_job
        for ident, origin in list(self._owners.jobs.items()):
            self._journal_job(ident, origin)

    def _journal_job(self, ident: int, origin: Origin | None) -> None:
        self._context.journal.write("job", ident=ident, origin=origin and origin.data())

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        policy = self._judge.policy = Policy(session.config)
        if policy.delegated:
            self._context.register(ThreadleakPlugin(self._context, self._judge))
        if session.config.pluginmanager.has_plugin("dsession"):
            self._boundary()
            self._sweeper.finds_processes = False  # each worker follows its own
        inifile = session.config.inipath
        self._context.journal.write(
            "gate", exclude=policy.exclude, inifile=inifile and str(inifile)
        )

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
        policy = self._judge.policy
        if disabling := check_markers(items, strict=not (policy and policy.delegated)):
            self._context.journal.write("markers", ids=disabling)
        self._boundary()

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        """They may need a marker that they share with the tests that do run."""
        marked = (item for item in items if isinstance(item, pytest.Item))
        if ids := [bounded_id(item.nodeid) for item in marked if item.get_closest_marker(MARKER)]:
            self._context.journal.write("marker-used", ids=ids)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if len(self._owners.stack) > 1:  # a plugin runs the test again, or tests side by side
            self.pytest_runtest_logfinish()
        self._owners.stack.append(Owner("test", item))

    def pytest_runtest_logfinish(self) -> None:
        self._boundary()
        stack, now = self._owners.stack, real.clock()
        while len(stack) > 1:
            stack.pop().ended = now
        while self._function_fixtures:
            self._function_fixtures.pop().ended = now
        if self._judge.timed:
            with self._context.shield:
                self._context.register(_GateWait(self._context, self._judge))
                self._judge.review(wait=False)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, Any]:
        stack = self._owners.stack
        owner = Owner("fixture", stack[-1].item, fixturedef, request.node)
        announcement = self._announcement(fixturedef)
        if fixturedef.scope == "function":
            self._function_fixtures.append(owner)
        elif announcement:
            self._judge.wide_fixtures += 1
        if announcement:
            self._boundary()
            self._context.journal.append(announcement)
        self._fixture_owners[fixturedef] = owner
        stack.append(owner)
        try:
            return (yield)
        finally:
            if announcement:
                self._context.journal.append(b'{"e":"leave"}\n')
                self._boundary()
            self._leave(owner)

    def _announcement(self, fixture: Any) -> bytes:
        """The journal's line for its setup. Empty for pytest's own, which start and end nothing."""
        if fixture not in self._announcements:
            self._announcements[fixture] = b""
            with self._context.shield:
                if not is_pytests(fixture):
                    self._announcements[fixture] = encode("enter", **describe(fixture, "setup"))
        return self._announcements[fixture]

    def _leave(self, owner: Owner) -> None:
        if owner in self._owners.stack:
            self._owners.stack.remove(owner)

    def _before_teardown(self, fixture: Any) -> None:
        if fixture.scope != "function":
            self._boundary()
            self._judge.before_cleanup()
        if owner := self._fixture_owners.get(fixture):
            self._owners.stack.append(owner)

    def _after_teardown(self, fixture: Any) -> None:
        owner = self._fixture_owners.pop(fixture, None)
        if owner and fixture.scope != "function":
            self._boundary()
            owner.ended = real.clock()
            if self._announcement(fixture):
                self._judge.wide_fixtures -= 1
                self._judge.after_cleanup()
        if owner:
            self._leave(owner)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._judge.gate_failed |= getattr(node, "workeroutput", {}).get(_GATE_FAILED, False)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self.pytest_runtest_logfinish()
        remote = self._context.link.journal is None  # its last chance to tell the controller
        self._conclude(everything=remote)
        if self._in_worker:
            session.config.__dict__["workeroutput"][_GATE_FAILED] = self._judge.gate_failed
        elif self._judge.gate_failed and session.exitstatus == 0:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def finish(self) -> None:
        """pytest is done, so what imports and hooks started has had its chance to end too."""
        self._boundary()
        self._conclude(everything=True)
        with self._context.shield:
            self._owners.release()
        self._fixtures.release()
        for held in (self._fixture_owners, self._function_fixtures, self._announcements):
            held.clear()

    def _conclude(self, *, everything: bool) -> None:
        context = self._context
        if not self._judge.survivors or not context.in_own_process:
            return
        context.journal.write("enter", kind="grace", name="the wait for leaked threads")
        with context.shield:
            wait_while(self._threads.job_is_on_its_way, real.clock() + _WAKING_SECONDS)
            self._judge.conclude(lambda owner: everything or owner.item is not None)
            if everything and context.link.settings.get("reap") and not context.link.supervisor:
                self._judge.reap()
        context.journal.write("leave")

    def close(self) -> None:
        self._sweeper.gauge.close()


class _GateWait:
    """Waits for a gated thread before the next test, outside the time that plugins limit.

    Registered when first needed, so that other runs do not pay for the hook.
    """

    def __init__(self, context: Context, judge: Judge) -> None:
        self._context = context
        self._judge = judge

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        with self._context.shield:
            self._judge.review(wait=True)
        return (yield)
