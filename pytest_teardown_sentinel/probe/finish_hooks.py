"""Watches each implementation of the hooks that end a session.

That names the plugin that raises, changes the exit status, or is running when the process dies.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Generator
from typing import Any

import pytest

from ..journal.events import Policy, StatusChange, Step
from ..journal.writer import LEAVE
from . import frames, private
from .context import Context

_FINISH_HOOKS = ("pytest_sessionfinish", "pytest_terminal_summary", "pytest_unconfigure")
#: These count a test's own failure.
_COUNTING_HOOKS = ("pytest_runtest_logreport", "pytest_runtest_makereport", "pytest_collectreport")


class HookWatcher:
    def __init__(self, context: Context, session: pytest.Session) -> None:
        self._context = context
        self._session = session
        self._watched: set[object] = set()
        self._status = 0
        self._assignments = _Assignments()
        self._gates: list[str] = []
        context.patches.add(type(session), "exitstatus", self._assignments)
        self._failure_count = _FailureCount(context, session)
        context.patches.add(type(session), "testsfailed", self._failure_count)

    def close(self, *, green: bool) -> None:
        """A hook that fails runs may look only at those that were green."""
        for name in self._gates if green else ():
            self._context.journal.write(Policy(name, judged=True))

    def watch_all(self) -> None:
        """Call again after more plugins have been registered."""
        hooks = self._context.config.hook
        for name in _FINISH_HOOKS:
            for implementation in getattr(hooks, name).get_hookimpls():
                self._watch(name, implementation)
        # Wrappers of the loop can fail a run after its last test, as pytest-cov does.
        for implementation in hooks.pytest_runtestloop.get_hookimpls():
            if implementation.wrapper or implementation.hookwrapper:
                self._watch("pytest_runtestloop", implementation)

    def _watch(self, hook: str, implementation: Any) -> None:
        function = implementation.function
        module = str(getattr(function, "__module__", ""))
        if implementation in self._watched or module.startswith(f"{__package__}."):
            return
        self._watched.add(implementation)
        name = str(implementation.plugin_name)
        plugin = module if name.isdigit() else name  # pluggy names an instance by its id()
        step = Step("hook", hook, *frames.definition(function), plugin=plugin, module=module)
        if self._context.role != "worker" and _may_be_a_gate(implementation, step):
            self._gates.append(step.label)
            self._context.journal.write(Policy(step.label))
        is_wrapper = implementation.wrapper or implementation.hookwrapper
        proxy = (self._wrapper_proxy if is_wrapper else self._plain_proxy)(function, step)
        if not private.replace_hook_function(implementation, functools.wraps(function)(proxy)):
            self._context.lose_feature("name the hook that fails at the end of a session")

    def _plain_proxy(self, function: Any, step: Step) -> Callable[..., Any]:
        def proxy(*args: object, **kwargs: object) -> Any:
            __tracebackhide__ = True
            return self._run(step, functools.partial(function, *args, **kwargs))

        return proxy

    def _wrapper_proxy(self, function: Any, step: Step) -> Callable[..., Any]:
        def proxy(*args: object, **kwargs: object) -> Generator[Any, Any, Any]:
            __tracebackhide__ = True
            generator = function(*args, **kwargs)
            resume = functools.partial(next, generator)
            passing = None
            while True:
                try:
                    value = self._run(step, resume, passing)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume = functools.partial(generator.send, (yield value))
                except GeneratorExit:
                    generator.close()
                    raise
                except BaseException as error:
                    resume, passing = functools.partial(generator.throw, error), error

        return proxy

    def _run(
        self, step: Step, action: Callable[[], Any], passing: BaseException | None = None
    ) -> Any:
        """Run one stretch of a hook. `passing` is an exception that only travels through it."""
        __tracebackhide__ = True
        journal = self._context.journal
        self._status, self._assignments.made = self._current_status(step), False
        journal.write(step)
        self._failure_count.inside_hooks += 1
        try:
            return action()
        except StopIteration:
            raise
        except pytest.exit.Exception as stop:
            code = stop.returncode
            if stop is not passing and code is not None and (code or self._status):
                self._record_change(step, self._status, code)
            raise
        except BaseException as error:
            if error is not passing:
                self._context.record_error(error, step)
            raise
        finally:
            self._failure_count.inside_hooks -= 1
            # A hook that calls hooks must not be credited with what the inner ones changed.
            before, self._status = self._status, self._current_status(step)
            assigned, self._assignments.made = self._assignments.made, False
            if step.name == "pytest_runtestloop":  # pytest-cov counts a miss as one more failure
                if before != self._status:
                    self._record_change(step, min(before, 1), min(self._status, 1))
            elif before != self._status or (assigned and before):
                self._record_change(step, before, self._status)
            journal.append(LEAVE)

    def _current_status(self, step: Step) -> int:
        if step.name == "pytest_runtestloop":
            return int(self._session.testsfailed)
        status = self._session.exitstatus
        return int(status) if isinstance(status, int) else int(status is not None)

    def _record_change(self, step: Step, old: int, new: int) -> None:
        with self._context.shield:
            self._context.journal.write(StatusChange(step, old, int(new)))


class _Assignments:
    """Sees a hook fail a run that has failed already. With no `__get__`, reading is unchanged."""

    made = False

    def __set__(self, session: pytest.Session, status: object) -> None:
        session.__dict__["exitstatus"], self.made = status, True


class _FailureCount:
    """Sees a fixture or a plugin fail the session by adding to `session.testsfailed`.

    Beside a failed test that leaves no other trace, since the status is 1 either way.
    """

    def __init__(self, context: Context, session: pytest.Session) -> None:
        self.inside_hooks = 0
        """How many hooks are running whose effect on the status `HookWatcher` sees by itself."""
        self._context = context
        self._session_id = id(session)

    def __set__(self, session: pytest.Session, count: int) -> None:
        before = session.__dict__.get("testsfailed", 0)
        session.__dict__["testsfailed"] = count
        if id(session) != self._session_id or self.inside_hooks:
            return
        with self._context.shield:
            caller = sys._getframe(1)
            code = caller.f_code
            if count > before and code.co_name not in _COUNTING_HOOKS:
                file = os.path.basename(code.co_filename)
                step = Step("hook", code.co_name, code.co_filename, caller.f_lineno, plugin=file)
                self._context.journal.write(StatusChange(step, 0, 1))


def _may_be_a_gate(implementation: Any, step: Step) -> bool:
    """Guess whether a hook can fail a run, by what it asks for and the names in its code.

    What pytest's own gate and those of pytest-cov and pytest-rerunfailures say is known exactly.
    """
    if step.module.startswith(("_pytest.", "xdist.", "pytest_rerunfailures", "pytest_cov.")):
        return False
    arguments = implementation.argnames
    if "session" in arguments and (
        step.plugin.endswith("conftest.py") or "exitstatus" in arguments
    ):
        return True
    code = getattr(frames.unwrap(implementation.function), "__code__", None)
    return not {"exitstatus", "exit", "testsfailed"}.isdisjoint(code.co_names if code else ())
