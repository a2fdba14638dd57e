"""Journals fixture teardowns, so that a death or an error there is put on the right fixture.

pytest tears every fixture down within some test's teardown, and blames that test for whatever goes
wrong. It has no hook around one fixture's teardown, so we wrap `FixtureDef.finish`.

Here and in `leaks`, a `fixture` is pytest's FixtureDef, and a wide one is not function-scoped.
"""

from __future__ import annotations

import dis
import functools
import inspect
from collections.abc import Callable
from typing import Any, Literal

import pytest

from ..journal.events import Step
from ..journal.writer import LEAVE, encode
from ..system.stored_text import bounded_id
from . import frames, private
from .context import Context

#: The kind of a fixture's `Step`: "fixture" stands for its teardown.
FixtureStepKind = Literal["setup", "fixture"]

_NOT_ERRORS = (
    KeyboardInterrupt,
    pytest.exit.Exception,
    pytest.skip.Exception,
    pytest.xfail.Exception,
)

#: Words in the names of the instructions that call, import, yield, loop or enter a `with`.
_ACTIVE_INSTRUCTIONS = ("CALL", "IMPORT", "YIELD", "JUMP", "ITER", "WITH")


class StepLines(dict[Any, bytes]):
    """The journal's line that begins a step of each fixture, encoded at its first look-up.

    The line is empty for a fixture that is not `wanted`.
    """

    def __init__(
        self, context: Context, kind: FixtureStepKind, wanted: Callable[[Any], bool]
    ) -> None:
        self._context = context
        self._kind = kind
        self._wanted = wanted

    def __missing__(self, fixture: Any) -> bytes:
        self[fixture] = b""
        with self._context.shield:
            if self._wanted(fixture):
                self[fixture] = encode(_step_of(fixture, self._kind))
        return self[fixture]


class Fixtures:
    """Makes a step in the journal of each fixture's teardown, and records what that raises."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._teardown_lines = StepLines(context, "fixture", _is_teardown_worth_a_step)
        self._wide_errors = _WideFixtureErrors(context)
        self.before_teardown: Callable[[Any], None] = lambda fixture: None
        """Called before each teardown that gets a step. The leak watcher sets it."""
        self.after_teardown: Callable[[Any], None] = lambda fixture: None
        """Called after it, even if it raised."""
        self._watch_teardowns()

    def release(self) -> None:
        """Let go of pytest's objects, once it is done."""
        self._teardown_lines.clear()
        self._wide_errors.pending.clear()

    def _watch_teardowns(self) -> None:
        context = self._context
        fixture_class = private.fixture_class()
        if fixture_class is None:
            context.lose_feature("tell a fixture's teardown from the last test's")
            return
        original = fixture_class.finish

        @functools.wraps(original)
        def finish(fixture: Any, request: Any) -> None:
            __tracebackhide__ = True
            line = b""
            # pytest also finishes fixtures that are not set up, and a test may run its own pytest.
            if fixture.cached_result is not None and request.config is context.config:
                line = self._teardown_lines[fixture]
            if not line:
                original(fixture, request)
                return
            self._enter(fixture, line)
            try:
                original(fixture, request)
            except BaseException as error:
                self._record_error(error, fixture, request)
                raise
            finally:
                self._leave(fixture)

        context.patches.replace(fixture_class, "finish", finish)

    def _enter(self, fixture: Any, line: bytes) -> None:
        with self._context.shield:
            self.before_teardown(fixture)
        self._context.journal.append(line)
        if fixture.scope != "function":
            self._context.invite_tracer()

    def _leave(self, fixture: Any) -> None:
        self._context.journal.append(LEAVE)
        with self._context.shield:
            self.after_teardown(fixture)

    def _record_error(self, error: BaseException, fixture: Any, request: Any) -> None:
        # unittest's SkipTest is known by its name, so that we need not import unittest.
        if isinstance(error, _NOT_ERRORS) or type(error).__name__ == "SkipTest":
            return
        users = []
        with self._context.shield:
            self._context.register(self._wide_errors)
            if fixture.scope != "function":
                # The others came from fixtures that depend on this one, and were torn down first.
                own_errors = self._context.unrecorded(error)
                if own_errors:
                    self._wide_errors.pending += own_errors
                    users = _tests_using(fixture, request)
        self._context.record_error(error, _step_of(fixture, "fixture"), users)


class _WideFixtureErrors:
    """The plugin that clears a test of blame if its teardown failed only in wide fixtures.

    It is registered at the first teardown error, so that other runs do not pay for the hook.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self.pending: list[BaseException] = []
        """What wide fixtures have raised, and pytest has yet to report."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        self._context.blames.pop("teardown", None)
        if call.excinfo is None:
            return
        if call.when == "teardown" and frames.is_among(call.excinfo.value, self.pending):
            self._context.blames["teardown"] = "fixture"
        self.pending.clear()
        self._context.forget_errors()


def is_setup_worth_a_step(fixture: Any) -> bool:
    """Return False for a fixture that can start nothing: one of pytest's, or a mere value."""
    return not _is_pytests_own(fixture) and not _is_a_mere_value(fixture)


def _is_a_mere_value(fixture: Any) -> bool:
    """Return True for a function-scoped fixture that calls nothing, like `return request.param`.

    A test may have many of those, and their steps would cost more than they do.
    """
    function = fixture.func
    if fixture.scope != "function" or not inspect.isfunction(function):
        return False
    for instruction in dis.get_instructions(function):
        if any(word in instruction.opname for word in _ACTIVE_INSTRUCTIONS):
            return False
    return True


def _is_pytests_own(fixture: Any) -> bool:
    """Return True for a fixture of pytest's, unless it calls the user's xunit or unittest setup."""
    module = str(getattr(frames.unwrap(fixture.func), "__module__", ""))
    return module.startswith("_pytest.") and not fixture.argname.startswith(("_xunit", "_unittest"))


def _step_of(fixture: Any, kind: FixtureStepKind) -> Step:
    function = frames.unwrap(fixture.func)
    file, line = frames.definition(function)
    return Step(
        kind=kind,
        name=bounded_id(fixture.argname),
        file=file,
        line=line,
        scope=fixture.scope,
        plugin=bounded_id(str(getattr(function, "__qualname__", ""))),
    )


def _is_teardown_worth_a_step(fixture: Any) -> bool:
    """Return True for a wide fixture, and for any other of the user's that can have a teardown.

    The step of a function-scoped fixture costs two writes in every test.
    """
    if fixture.scope != "function":
        return True
    if not is_setup_worth_a_step(fixture):
        return False
    function = frames.unwrap(fixture.func)
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        return True
    return "request" in fixture.argnames  # so it can add a finalizer


def _tests_using(fixture: Any, request: Any) -> list[str]:
    """Return the tests that use this instance of a fixture. A retry must run one to exercise it."""
    users = [item for item in request.session.items if _uses(item, fixture, request)]
    return [bounded_id(item.nodeid) for item in users]


def _uses(item: pytest.Item, fixture: Any, request: Any) -> bool:
    """Return True if a test uses the instance of the fixture that was made for `request`."""
    if fixture.argname not in getattr(item, "fixturenames", ()):
        return False
    if request.node not in item.listchain():  # it is in another class, module or package
        return False
    if not item.nodeid.startswith(fixture.baseid):  # it gets another fixture of that name
        return False
    callspec = getattr(item, "callspec", None)
    parameter_indices = getattr(callspec, "indices", {})
    if fixture.argname not in parameter_indices:
        return True
    return bool(parameter_indices[fixture.argname] == request.param_index)
