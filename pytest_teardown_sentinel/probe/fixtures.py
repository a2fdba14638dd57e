"""Journals fixture teardowns, so that a death or an error there is put on the right fixture."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import pytest

from ..journal.events import Step
from ..journal.writer import LEAVE, encode
from ..system.stored_text import bounded_id
from . import frames, private
from .context import Context

_NOT_ERRORS = (
    KeyboardInterrupt,
    pytest.exit.Exception,
    pytest.skip.Exception,
    pytest.xfail.Exception,
)


class StepLines(dict[Any, bytes]):
    """The journal's line for a step of each fixture, encoded once. Empty unless it is `wanted`."""

    def __init__(self, context: Context, kind: str, wanted: Callable[[Any], bool]) -> None:
        self._context, self._kind, self._wanted = context, kind, wanted

    def __missing__(self, fixture: Any) -> bytes:
        self[fixture] = b""
        with self._context.shield:
            if self._wanted(fixture):
                self[fixture] = encode(_describe(fixture, self._kind))
        return self[fixture]


class Fixtures:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._lines = StepLines(context, "fixture", _is_worth_a_step)
        self._wide = _WideErrors(context)
        self.before_teardown: Callable[[Any], None] = lambda fixture: None
        self.after_teardown: Callable[[Any], None] = lambda fixture: None
        fixture_class = private.fixture_class()
        if fixture_class is None:
            context.lose_feature("tell a fixture's teardown from the last test's")
            return
        original = fixture_class.finish

        @functools.wraps(original)
        def finish(fixture: Any, request: Any) -> None:
            __tracebackhide__ = True
            ours = fixture.cached_result is not None and request.config is context.config
            if not ours or not (line := self._lines[fixture]):
                original(fixture, request)
                return
            self._enter(fixture, line)
            try:
                original(fixture, request)
            except BaseException as error:
                self._record(error, fixture, request)
                raise
            finally:
                self._leave(fixture)

        context.patches.replace(fixture_class, "finish", finish)

    def release(self) -> None:
        self._lines.clear()
        self._wide.errors.clear()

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

    def _record(self, error: BaseException, fixture: Any, request: Any) -> None:
        if isinstance(error, _NOT_ERRORS) or type(error).__name__ == "SkipTest":
            return
        users = []
        with self._context.shield:
            self._context.register(self._wide)
            if fixture.scope != "function" and (own := self._context.unrecorded(error)):
                self._wide.errors += own
                users = _users(fixture, request)
        self._context.record_error(error, _describe(fixture, "fixture"), users)


class _WideErrors:
    """Marks a teardown report that holds nothing but wider fixtures' errors.

    Registered at the first teardown error, so that other runs do not pay for the hook.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self.errors: list[BaseException] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        self._context.blames.pop("teardown", None)
        if call.excinfo is None:
            return
        if call.when == "teardown" and frames.is_among(call.excinfo.value, self.errors):
            self._context.blames["teardown"] = "fixture"
        self.errors.clear()
        self._context.forget_errors()


def _describe(fixture: Any, kind: str) -> Step:
    function = frames.unwrap(fixture.func)
    return Step(
        kind,
        bounded_id(fixture.argname),
        *frames.definition(function),
        scope=fixture.scope,
        plugin=bounded_id(str(getattr(function, "__qualname__", ""))),
    )


def is_pytests(fixture: Any) -> bool:
    """pytest's own, and not one of those through which it calls unittest's and nose's methods."""
    module = str(getattr(frames.unwrap(fixture.func), "__module__", ""))
    return module.startswith("_pytest.") and not fixture.argname.startswith(("_xunit", "_unittest"))


def _is_worth_a_step(fixture: Any) -> bool:
    """A function-scoped one costs two writes in every test, so it must have a teardown."""
    if fixture.scope != "function":
        return True
    function = frames.unwrap(fixture.func)
    yields = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
    return not is_pytests(fixture) and (yields or "request" in fixture.argnames)


def _users(fixture: Any, request: Any) -> list[str]:
    """The tests that ask for this fixture. A retry must run one of them to exercise it."""
    users, index = [], request.param_index
    for item in request.session.items:
        if (
            fixture.argname in getattr(item, "fixturenames", ())
            and request.node in item.listchain()
            and item.nodeid.startswith(fixture.baseid)
            and getattr(getattr(item, "callspec", None), "indices", {}).get(fixture.argname, index)
            == index
        ):
            users.append(bounded_id(item.nodeid))
    return users
