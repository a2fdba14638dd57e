"""Holds a thread up for a moment on chosen lines of the project's code, to bring out a race."""

from __future__ import annotations

import sys
import threading
from collections import Counter, defaultdict
from types import FrameType
from typing import Any

from ...system.real import real
from .hooks import VaryHooks

#: A thread is delayed only on its first visits to a line, so that a loop does not add up.
_DELAYED_VISITS = 3
_DELAY_FOR_ONE_LINE = 0.02
_DELAY_FOR_SEVERAL_LINES = 0.004
#: For one thread in all, so that a generous time limit is never what fails.
_MOST_DELAY = 0.1


class Delays:
    """The value "watch" lists the lines that run beside another thread.

    Any other is SIDE,FILE:LINE,..., where the side is "main" for the test's thread, or "workers".
    """

    def __init__(self, hooks: VaryHooks) -> None:
        self._hooks = hooks
        self._side = "watch"
        self._lines: list[str] = []
        self._main_thread = threading.get_ident()
        self._threads_before_test = 0
        self._visits: Counter[tuple[int, str]] = Counter()
        self._delay_so_far: defaultdict[int, float] = defaultdict(float)
        hooks.before_test.append(self._start_tracing)
        hooks.after_test.append(lambda nodeid: sys.settrace(None))

    def set(self, value: str) -> None:
        self._side, *self._lines = value.split(",")

    def _start_tracing(self, nodeid: str) -> None:
        self._threads_before_test = threading.active_count()
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        if self._hooks.sources.is_users(frame.f_code.co_filename):
            return self._on_event
        return None

    def _on_event(self, frame: FrameType, event: str, argument: object) -> Any:
        if event == "line":
            self._on_line(frame)
        return self._on_event

    def _on_line(self, frame: FrameType) -> None:
        thread = threading.get_ident()
        side = "main" if thread == self._main_thread else "workers"
        if side == "main" and threading.active_count() <= self._threads_before_test:
            return
        line = f"{self._hooks.sources.short(frame.f_code.co_filename)}:{frame.f_lineno}"
        self._visits[thread, line] += 1
        visits = self._visits[thread, line]
        if self._side == "watch" and visits == 1:
            self._hooks.say("line", side, line)
        elif side == self._side and line in self._lines and visits <= _DELAYED_VISITS:
            self._delay(thread)

    def _delay(self, thread: int) -> None:
        delay = _DELAY_FOR_ONE_LINE if len(self._lines) == 1 else _DELAY_FOR_SEVERAL_LINES
        self._delay_so_far[thread] += delay
        if self._delay_so_far[thread] <= _MOST_DELAY:
            real.sleep(delay)
