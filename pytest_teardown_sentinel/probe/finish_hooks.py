"""Watches each implementation of the hooks that end a session.

That names the plugin that raises, changes the exit status, or is running when the process dies.

pluggy shows a hook call only as a whole, so we swap the function of each implementation for a
proxy. For a conftest whose `pytest_sessionfinish` sets `session.exitstatus = 3`, that journals:

    Step          pytest_sessionfinish of conftest.py
    StatusChange  from 0 to 3
    Leave

A hook wrapper runs in two stretches, before and after its `yield`. Each is a step of its own, so
the wrapper is not blamed for what the hooks inside it do.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator
from typing import Any

import pytest

from ..journal.events import Policy, StatusChange, Step
from ..journal.writer import LEAVE
from . import frames, private
from .context import Context
from .exit_status import ExitStatusSpy, FailureCountSpy, as_exit_status

_FINISH_HOOKS = ("pytest_sessionfinish", "pytest_terminal_summary", "pytest_unconfigure")
#: A wrapper of this hook can fail a run after its last test, as that of pytest-cov does. There is
#: no exit status yet, so it adds to the count of failed tests.
_LOOP_HOOK = "pytest_runtestloop"
#: These modules have no gate, or one whose answer `invocation` knows exactly.
_MODULES_WITHOUT_HIDDEN_GATES = (
    f"{private.PYTEST_IMPLEMENTATION}.",
    "xdist.",
    "pytest_rerunfailures",
    "pytest_cov.",
)
#: A function whose code has one of these names in it may be able to fail the run.
_NAMES_THAT_FAIL_A_RUN = {"exitstatus", "exit", "testsfailed"}


class HookWatcher:
    """Puts a proxy around other plugins' finishing hooks, and journals what each one does."""

    def __init__(self, context: Context, session: pytest.Session) -> None:
        self._context = context
        self._session = session
        self._watched: set[object] = set()
        self._possible_gates: list[str] = []
        self._known_status = 0
        """The status when we last looked. Any change up to then has been accounted for."""
        self._status_spy = ExitStatusSpy()
        context.patches.add(type(session), "exitstatus", self._status_spy)
        self._failure_spy = FailureCountSpy(context, session)
        context.patches.add(type(session), "testsfailed", self._failure_spy)

    def watch_all(self) -> None:
        """Watch each implementation that is new. Call it again when more plugins have come."""
        hooks = self._context.config.hook
        for hook in _FINISH_HOOKS:
            for implementation in getattr(hooks, hook).get_hookimpls():
                self._watch(hook, implementation)
        for implementation in getattr(hooks, _LOOP_HOOK).get_hookimpls():
            if _is_wrapper(implementation):
                self._watch(_LOOP_HOOK, implementation)

    def record_gates_as_judged(self) -> None:
        """Journal that each hook which may be a gate has had its say.

        Call this only if the tests were green, since a gate may not look at any other run.
        """
        for name in self._possible_gates:
            self._context.journal.write(Policy(name, judged=True))

    def _watch(self, hook: str, implementation: Any) -> None:
        """Swap the function of one of pluggy's `HookImpl`s for a proxy."""
        function = implementation.function
        module = str(getattr(function, "__module__", ""))
        is_the_probes = module.startswith(f"{__package__}.")
        if is_the_probes or implementation in self._watched:
            return
        self._watched.add(implementation)

        plugin = str(implementation.plugin_name)
        if plugin.isdigit():  # pluggy names an instance by its id()
            plugin = module
        file, line = frames.definition(function)
        step = Step(kind="hook", name=hook, file=file, line=line, plugin=plugin, module=module)
        if self._context.xdist_role != "worker" and _may_be_a_gate(implementation, step):
            self._possible_gates.append(step.label)
            self._context.journal.write(Policy(step.label))

        if _is_wrapper(implementation):
            proxy = self._wrapper_proxy(function, step)
        else:
            proxy = self._plain_proxy(function, step)
        functools.update_wrapper(proxy, function)
        if not private.replace_hook_function(implementation, proxy):
            self._context.lose_feature("name the hook that fails at the end of a session")

    def _plain_proxy(self, function: Any, step: Step) -> Callable[..., Any]:
        """Return a function that runs an ordinary hook as one step."""

        def proxy(*args: object, **kwargs: object) -> Any:
            __tracebackhide__ = True
            return self._run_step(step, functools.partial(function, *args, **kwargs))

        return proxy

    def _wrapper_proxy(self, function: Any, step: Step) -> Callable[..., Any]:
        """Return a generator function that is like `yield from`, with each stretch as a step."""

        def proxy(*args: object, **kwargs: object) -> Generator[Any, Any, Any]:
            __tracebackhide__ = True
            generator = function(*args, **kwargs)
            resume = functools.partial(next, generator)
            thrown_in = None
            while True:
                try:
                    yielded = self._run_step(step, resume, thrown_in)
                except StopIteration as stop:
                    return stop.value
                try:
                    inner_result = yield yielded
                except GeneratorExit:
                    generator.close()
                    raise
                except BaseException as error:
                    thrown_in = error
                    resume = functools.partial(generator.throw, error)
                else:
                    resume = functools.partial(generator.send, inner_result)

        return proxy

    def _run_step(
        self, step: Step, action: Callable[[], Any], thrown_in: BaseException | None = None
    ) -> Any:
        """Run one stretch of a hook, and journal what it raises or does to the status.

        `thrown_in` is an inner hook's exception. A wrapper that lets it pass is not to blame.
        """
        __tracebackhide__ = True
        journal = self._context.journal
        self._known_status = self._current_status(step)
        self._status_spy.was_assigned = False
        journal.write(step)
        self._failure_spy.watched_hooks_running += 1
        try:
            return action()
        except StopIteration:  # a wrapper has returned
            raise
        except pytest.exit.Exception as stop:
            if stop is not thrown_in:
                self._record_pytest_exit(step, stop.returncode)
            raise
        except BaseException as error:
            if error is not thrown_in:
                self._context.record_error(error, step)
            raise
        finally:
            self._failure_spy.watched_hooks_running -= 1
            self._account_for_status(step)
            journal.append(LEAVE)

    def _record_pytest_exit(self, step: Step, returncode: int | None) -> None:
        """Journal a call of `pytest.exit` that sets the status, unless a green run stays green."""
        if returncode is None:
            return
        if returncode or self._known_status:
            self._record_change(step, self._known_status, returncode)

    def _account_for_status(self, step: Step) -> None:
        """Journal what the step that is ending has done to the status.

        We then start afresh, so that a hook which calls hooks is not credited with their changes.
        """
        old = self._known_status
        new = self._current_status(step)
        was_assigned = self._status_spy.was_assigned
        self._known_status = new
        self._status_spy.was_assigned = False
        if step.name == _LOOP_HOOK:
            if old != new:  # these are counts of failures, and any at all mean status 1
                self._record_change(step, min(old, 1), min(new, 1))
            return
        has_failed_it_again = was_assigned and old != 0
        if old != new or has_failed_it_again:
            self._record_change(step, old, new)

    def _current_status(self, step: Step) -> int:
        """Return the session's exit status, or for `_LOOP_HOOK` its count of failures."""
        if step.name == _LOOP_HOOK:
            return int(self._session.testsfailed)
        return as_exit_status(self._session.exitstatus)

    def _record_change(self, step: Step, old: int, new: int) -> None:
        with self._context.shield:
            self._context.journal.write(StatusChange(step, old, int(new)))


def _is_wrapper(implementation: Any) -> bool:
    """Return True for a hook wrapper, of the new style or the old."""
    return bool(implementation.wrapper or implementation.hookwrapper)


def _may_be_a_gate(implementation: Any, step: Step) -> bool:
    """Guess whether a hook can fail a run, by what it asks for and by the names in its code."""
    if step.module.startswith(_MODULES_WITHOUT_HIDDEN_GATES):
        return False
    arguments = implementation.argnames
    is_the_projects = step.plugin.endswith("conftest.py")
    if "session" in arguments and (is_the_projects or "exitstatus" in arguments):
        return True
    code = getattr(frames.unwrap(implementation.function), "__code__", None)
    if code is None:
        return False
    return not _NAMES_THAT_FAIL_A_RUN.isdisjoint(code.co_names)
