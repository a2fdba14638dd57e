"""Journals the signals that the process sends itself, so that a death can be traced to a sender."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..journal.events import Sent
from ..model.signals import signal_name
from ..system.real import real
from .context import Context
from .owners import Owners

#: A test that signals itself in a loop must not fill the journal.
_MAX_EVENTS = 1_000


def watch_signals(context: Context, owners: Owners) -> None:
    """Wrap the functions with which Python code can send a signal."""
    recorder = _SignalRecorder(context, owners)
    _wrap_sender(context, os, "kill", recorder.before_kill)
    _wrap_sender(context, os, "killpg", recorder.before_killpg)
    _wrap_sender(context, signal, "raise_signal", recorder.before_raise_signal)


def _wrap_sender(
    context: Context, module: ModuleType, name: str, before: Callable[..., None]
) -> None:
    """Have `before` called with a function's arguments first, since the call may never return."""
    original = getattr(module, name, None)
    if original is None:  # not on this platform
        return

    def send(*args: Any) -> Any:
        __tracebackhide__ = True
        with context.shield:
            before(*args)
        return original(*args)

    context.patches.replace_builtin(module, name, send)


class _SignalRecorder:
    """Takes note of each signal that is about to be sent.

    Its methods accept any arguments at all. It is for the real function to refuse wrong ones.
    """

    def __init__(self, context: Context, owners: Owners) -> None:
        self._context = context
        self._owners = owners
        self._events_written = 0

    def before_kill(self, pid: object = None, number: object = None, *_: object) -> None:
        """Remember the receiver, and journal the signal if it will reach this process."""
        if type(pid) is not int or not isinstance(number, int):
            return
        if not number:  # signal 0 only asks whether a process exists
            return
        context = self._context
        context.signalled.add(pid)
        to_group = _is_our_group(pid)
        reaches_us = to_group or pid == context.journal.pid
        if reaches_us and context.in_own_process and self._events_written < _MAX_EVENTS:
            self._events_written += 1
            origin = self._owners.origin().data()
            context.journal.write(Sent(signal_name(number), origin, to_group))

    def before_killpg(self, group: object = None, number: object = None, *_: object) -> None:
        if type(group) is int:
            self.before_kill(-group, number)

    def before_raise_signal(self, number: object = None, *_: object) -> None:
        self.before_kill(self._context.journal.pid, number)


def _is_our_group(pid: int) -> bool:
    """Return True if `os.kill` takes this pid to mean our own process group."""
    if pid == 0:
        return True
    return sys.platform != "win32" and -pid == real.getpgid(0)
