"""Journals the interpreter's shutdown: its phases, each atexit handler, and any `os._exit`.

Python has no hook for most of the phases, so we infer where each one begins:

    host          pytest has returned to a script that called it, and which may go on.
    thread-join   pytest has returned, or that script has ended. Python waits for threads.
    atexit        Python calls a marker that we have registered last, and that so runs first.
    finalize      Python lets go of that marker, once all the handlers have run.

The analysis knows this file by its path: a thread with a frame in here is the main one. So the
wrapper around each atexit handler has to stay in it.
"""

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

#: Returns the kernel's ids of the threads and processes that a session has left at work.
_LeftRunning = Callable[[], Iterable[int | None]]

#: One for each session that a host has run in this process. All else that runs is the host's own.
_left_by_sessions: list[_LeftRunning] = []
#: The run whose supervisor stands beside this process, and waits for its exit.
_awaiting_exit: list[Context] = []
#: Stands in `ExitCall.ident` when the calling thread says nothing about who is to blame.
_NO_THREAD = 0


def release_earlier_run() -> None:
    """Dismiss the supervisor of the host's last session, since the exit belongs to a new one."""
    while _awaiting_exit:
        context = _awaiting_exit.pop()
        if _is_still_recorded(context):
            context.journal.write(events.Released())
        context.journal.abandon()


class ShutdownRecorder:
    """Follows the process from pytest's return to its end, and journals each phase."""

    def __init__(self, context: Context) -> None:
        self._context = context
        # Bound before `watch_exit_handlers` wraps it, or a test mocks it.
        self._register_at_exit = atexit.register
        _watch_os_exit(context)

    def leave_pytest(self, left_running: _LeftRunning) -> None:
        """Journal what follows pytest: the exit, or else a host, which may take all its time."""
        if self._context.probe_config.hosted:
            _left_by_sessions.append(left_running)
            self._context.enter_phase("host")
        else:
            self._follow_exit()

    def await_hosts_exit(self, take_over: Callable[[], None]) -> None:
        """If there is a host, arrange to call `take_over` and to follow the exit when it ends."""
        probe_config = self._context.probe_config
        if not probe_config.hosted:
            return
        if probe_config.beside:
            _awaiting_exit.append(self._context)
        private.before_joining_threads(lambda: self._follow_hosts_exit(take_over))

    def _follow_hosts_exit(self, take_over: Callable[[], None]) -> None:
        """Follow the exit that the host has begun, unless nobody is waiting for it any more."""
        context = self._context
        if context.probe_config.beside:
            is_awaited = context in _awaiting_exit and _is_still_recorded(context)
            if not is_awaited:
                context.journal.abandon()
                return
        with context.shield:
            context.journal.write(_what_python_waits_for())
            take_over()
        self._follow_exit()

    def _follow_exit(self) -> None:
        """Journal that Python is about to join threads, and prepare to see the later phases."""
        context = self._context
        context.enter_phase("thread-join")
        if context.probe_config.beside:  # only now does the supervisor start to trace the host
            context.await_supervisor()
        else:
            context.ring()
        marker = _AtexitMarker(when_called=self._enter_atexit, when_released=self._enter_finalize)
        self._register_at_exit(marker)

    def _enter_atexit(self) -> None:
        self._context.enter_phase("atexit")

    def _enter_finalize(self) -> None:
        self._context.enter_phase("finalize")
        # Our patches would keep modules alive that Python is about to destroy.
        self._context.unpatch()


class _AtexitMarker:
    """An atexit handler that tells when it is called, and when atexit lets go of it."""

    def __init__(self, when_called: Callable[[], None], when_released: Callable[[], None]) -> None:
        self._when_called = when_called
        self._when_released = when_released

    def __call__(self) -> None:
        self._when_called()

    def __del__(self) -> None:
        self._when_released()


def _is_still_recorded(context: Context) -> bool:
    """Return True if we may still write to a finished session's journal.

    A host may have deleted the reports, and we must not bring their folder back.
    """
    return context.in_own_process and exists(context.probe_config.journal or "")


def _what_python_waits_for() -> events.HostExit:
    """Return the threads and processes that hold the exit up, the tests' apart from the host's."""
    left_by_tests: set[int | None] = set()
    for left_running in _left_by_sessions:
        left_by_tests.update(left_running())

    threads = set()
    for thread in threading.enumerate():
        if thread is not threading.main_thread() and thread.native_id and not thread.daemon:
            threads.add(thread.native_id)

    hosts_children = []
    for child in _multiprocessing_children():
        if not child.daemon and child.pid not in left_by_tests:
            hosts_children.append(child.pid)

    return events.HostExit(
        runs_threads=list(threads & left_by_tests),
        own_threads=list(threads - left_by_tests),
        own_children=hosts_children,
    )


def _multiprocessing_children() -> list[Any]:
    """Return the live children of `multiprocessing`, without importing that if nobody has."""
    active_children = getattr(sys.modules.get("multiprocessing"), "active_children", None)
    if active_children is None:
        return []
    return list(active_children())


# os._exit


def _watch_os_exit(context: Context) -> None:
    """Wrap `os._exit`, which ends the process with no other trace of who called it."""
    original = os._exit

    def exit_now(*args: Any, **kwargs: Any) -> None:
        if context.in_own_process:
            with context.shield:
                context.journal.write(_exit_call_event(args))
        original(*args, **kwargs)

    context.patches.replace_builtin(os, "_exit", exit_now)


def _exit_call_event(args: tuple[object, ...]) -> events.ExitCall:
    """Return the event for the call of `os._exit` that this thread is making."""
    stack = frames.frame_data(frames.take_stack())
    # Whoever installed a signal handler need not be whoever it interrupts.
    ident = _NO_THREAD if _is_in_signal_handler() else real.ident()
    event = events.ExitCall(stack, ident)
    for arg in args:
        if isinstance(arg, int):
            event.code = int(arg)
            break
    return event


def _is_in_signal_handler() -> bool:
    """Return True if a signal handler that is not ours is on this thread's stack."""
    stack = traceback.walk_stack(private.frame_above(0))
    return any(is_handler(frame) for frame, _ in stack)


# atexit handlers


def watch_exit_handlers(context: Context, owners: Owners) -> None:
    """Wrap `atexit.register`, so that each handler registered from now on runs as a step."""
    original = atexit.register

    def register(function: Any, /, *args: object, **kwargs: object) -> Any:
        __tracebackhide__ = True
        handler = function
        if callable(function):  # else atexit must raise its own error
            with context.shield:
                handler = _WatchedExitHandler(function, context, owners.origin().data())
        original(handler, *args, **kwargs)
        return function

    context.patches.replace_builtin(atexit, "register", register)


class _WatchedExitHandler:
    """Runs an atexit handler as a step of the journal.

    It compares equal to its function, so that `atexit.unregister` still finds it. It has the same
    repr too, which Python prints if the handler raises.
    """

    def __init__(
        self, function: Callable[..., Any], context: Context, origin: events.Origin
    ) -> None:
        self._function = function
        self._journal = context.journal
        self._step = _exit_handler_step(function, origin)

    def __call__(self, /, *args: object, **kwargs: object) -> None:
        self._journal.write(self._step)
        try:
            self._function(*args, **kwargs)
        except BaseException as error:
            if error.__traceback__ is not None:  # keep this frame out of what Python prints
                error.__traceback__ = error.__traceback__.tb_next
            raise
        finally:
            self._journal.append(LEAVE)

    def __eq__(self, other: object) -> bool:
        return self._function is other or self._function == other

    def __hash__(self) -> int:
        return hash(self._function)

    def __repr__(self) -> str:
        return repr(self._function)


def _exit_handler_step(handler: Callable[..., Any], origin: events.Origin) -> events.Step:
    """Return the step for an atexit handler, which may be any callable object."""
    function = frames.unwrap(handler)
    name = getattr(function, "__qualname__", None)
    if not isinstance(name, str):
        name = type(function).__name__
    module = getattr(function, "__module__", None) or ""
    file, line = frames.definition(function)
    return events.Step(
        kind="atexit",
        name=clip(name, frames.MAX_NAME),
        file=file,
        line=line,
        module=clip(str(module), frames.MAX_NAME),
        origin=origin,
    )
