"""Journals the interpreter's shutdown: its phases, each atexit handler, and any os._exit."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from typing import Any

from ..journal import events
from ..journal.writer import LEAVE
from ..model.signals import is_handler
from ..model.text import clip
from ..system.real import exists, real
from . import frames, private
from .context import Context
from .owners import Owners

#: Each gives what a session of this process has left at work. All else is its host's.
_left_running: list[Callable[[], Iterable[int | None]]] = []
#: The run whose supervisor stands beside this process, and waits for its exit.
_awaiting_exit: list[Context] = []


def release_earlier_run() -> None:
    while _awaiting_exit:
        context = _awaiting_exit.pop()
        if _still_recorded(context):
            context.journal.write(events.Released())
        context.journal.abandon()


def _still_recorded(context: Context) -> bool:
    """A host may have deleted the reports, and we must not bring their folder back."""
    return context.in_own_process and exists(context.link.journal or "")


def _what_python_waits_for() -> events.HostExit:
    left = {os_id for session in _left_running for os_id in session()}
    others = (one for one in threading.enumerate() if one is not threading.main_thread())
    threads = {one.native_id for one in others if one.native_id and not one.daemon}
    children: list[Any] = getattr(sys.modules.get("multiprocessing"), "active_children", list)()
    own_children = [one.pid for one in children if not one.daemon and one.pid not in left]
    return events.HostExit(list(threads & left), list(threads - left), own_children)


class Shutdown:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._register = atexit.register
        original = os._exit

        def exit_now(*args: Any, **kwargs: Any) -> None:
            if context.in_own_process:
                with context.shield:
                    stack = frames.frame_data(frames.take_stack())
                    # Whoever installed a signal handler need not be whoever it interrupts.
                    in_handler = any(
                        is_handler(frame) for frame, _ in traceback.walk_stack(sys._getframe())
                    )
                    ident = 0 if in_handler else real.ident()
                    code = next((int(one) for one in args if isinstance(one, int)), None)
                    context.journal.write(events.ExitCall(stack, ident, code))
            original(*args, **kwargs)

        context.patches.replace_builtin(os, "_exit", exit_now)

    def leave_pytest(self, left_running: Callable[[], Iterable[int | None]]) -> None:
        """A script that called it may go on, for as long as it likes."""
        context = self._context
        if context.link.hosted:
            _left_running.append(left_running)
            context.enter_phase("host")
        else:
            self._follow_exit()

    def await_hosts_exit(self, take_over: Callable[[], None]) -> None:
        context = self._context
        if context.link.hosted:
            _awaiting_exit.extend([context] * context.link.beside)
            private.before_joining_threads(lambda: self._follow_hosts_exit(take_over))

    def _follow_hosts_exit(self, take_over: Callable[[], None]) -> None:
        context = self._context
        if context.link.beside and not (context in _awaiting_exit and _still_recorded(context)):
            context.journal.abandon()
            return
        with context.shield:
            context.journal.write(_what_python_waits_for())
            take_over()
        self._follow_exit()

    def _follow_exit(self) -> None:
        """Python will now join threads, run atexit handlers, and finalise."""
        context = self._context
        context.enter_phase("thread-join")
        if context.link.beside:  # only now is the host traced
            context.await_supervisor()
        else:
            context.ring()
        # Registered last, so it runs first. atexit lets go of it once all handlers have run.
        self._register(_Marker(lambda: context.enter_phase("atexit"), self._finalize))

    def _finalize(self) -> None:
        """Our patches would keep modules alive that Python is about to destroy."""
        self._context.enter_phase("finalize")
        self._context.unpatch()


class _Marker:
    def __init__(self, when_called: Callable[[], None], when_released: Callable[[], None]) -> None:
        self._when_called = when_called
        self._when_released = when_released

    def __call__(self) -> None:
        self._when_called()

    def __del__(self) -> None:
        self._when_released()


def watch_exit_handlers(context: Context, owners: Owners) -> None:
    original = atexit.register

    def register(function: Any, /, *args: object, **kwargs: object) -> Any:
        __tracebackhide__ = True
        handler = function
        if callable(function):
            with context.shield:
                handler = _Handler(function, context, owners.origin().data())
        original(handler, *args, **kwargs)
        return function

    context.patches.replace_builtin(atexit, "register", register)


class _Handler:
    """Compares equal to its function, so that atexit.unregister still finds it."""

    def __init__(
        self, function: Callable[..., Any], context: Context, origin: events.Origin
    ) -> None:
        self._function = function
        self._journal = context.journal
        inner = frames.unwrap(function)
        name = getattr(inner, "__qualname__", None)
        self._step = events.Step(
            "atexit",
            clip(name if isinstance(name, str) else type(inner).__name__, 200),
            *frames.definition(inner),
            module=clip(str(getattr(inner, "__module__", None) or ""), 200),
            origin=origin,
        )

    def __call__(self, /, *args: object, **kwargs: object) -> None:
        self._journal.write(self._step)
        try:
            self._function(*args, **kwargs)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise
        finally:
            self._journal.append(LEAVE)

    def __eq__(self, other: object) -> bool:
        return self._function is other or self._function == other

    def __hash__(self) -> int:
        return hash(self._function)

    def __repr__(self) -> str:
        return repr(self._function)
