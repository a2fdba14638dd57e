"""Holds a thread up for a moment on chosen lines of the project's code, as a busy machine would."""

from __future__ import annotations

import inspect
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
#: The built-in functions that wait for a time, and those that read a clock.
_SLEEPS = ("sleep",)
_CLOCKS = {
    *("monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns", "time", "time_ns"),
    *("now", "utcnow"),
}
_THREAD_START = threading.Thread.start.__code__
_ASYNC_CODE = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Delays:
    """The value "watch" lists the lines on which a delay could matter.

    Any other is SIDE,FILE:LINE,... for a few short delays on each line, or SIDE+Nms,FILE:LINE for a
    single one of that length. The side is "main" for the test's thread, "workers" for any other, or
    "started" for a thread that the line starts, before that does anything.
    """

    def __init__(self, hooks: VaryHooks) -> None:
        self._hooks = hooks
        self._side = "watch"
        self._lines: list[str] = []
        self._single_delay: float | None = None
        self._single_turn = threading.Lock()
        """The thread that acquires it gets the single delay."""
        self._main_thread = threading.get_ident()
        self._threads_before_test = 0
        self._visits: Counter[tuple[int, str]] = Counter()
        self._delay_so_far: defaultdict[int, float] = defaultdict(float)
        self._said: set[tuple[str, ...]] = set()
        self._late_thread: threading.Thread | None = None
        hooks.before_test.append(self._start_tracing)
        hooks.after_test.append(self._stop_tracing)

    def set(self, value: str) -> None:
        side, *self._lines = value.split(",")
        self._side, _, length = side.partition("+")
        if length:
            self._single_delay = float(length.removesuffix("ms")) / 1000

    def _start_tracing(self, nodeid: str) -> None:
        self._threads_before_test = threading.active_count()
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)
        if self._side == "watch":
            sys.setprofile(self._on_builtin_call)

    def _stop_tracing(self, nodeid: str) -> None:
        sys.settrace(None)
        sys.setprofile(None)

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        if frame.f_code is _THREAD_START:
            self._on_thread_start(frame)
        elif self._late_thread and self._late_thread.ident == threading.get_ident():
            self._delay()
        if self._single_turn.locked():  # from now on, tracing would only disturb the test
            sys.settrace(None)
        elif self._hooks.sources.is_users(frame.f_code.co_filename):
            return self._on_event
        return None

    def _on_event(self, frame: FrameType, event: str, argument: object) -> Any:
        if event == "line":
            self._on_line(frame)
        return self._on_event

    def _on_line(self, frame: FrameType) -> None:
        thread = threading.get_ident()
        side = "main" if thread == self._main_thread else "workers"
        if self._side == "watch":
            if side == "workers":
                self._say(side, "thread", frame)
            elif frame.f_code.co_flags & _ASYNC_CODE:
                self._say(side, "task", frame)
            elif threading.active_count() > self._threads_before_test:
                self._say(side, "thread", frame)
        elif side == self._side and (line := self._place_of(frame)) in self._lines:
            self._visits[thread, line] += 1
            if self._visits[thread, line] <= _DELAYED_VISITS:
                self._delay()

    def _on_thread_start(self, frame: FrameType) -> None:
        starter = self._hooks.project_frame(frame)
        if starter is None:
            return
        if self._side == "watch":
            self._say("started", "thread", starter)
        elif self._side == "started" and self._place_of(starter) in self._lines:
            self._late_thread = self._late_thread or frame.f_locals["self"]

    def _on_builtin_call(self, frame: FrameType, event: str, function: Any) -> None:
        name = getattr(function, "__name__", "") if event == "c_call" else ""
        if (name in _SLEEPS or name in _CLOCKS) and (caller := self._hooks.project_frame(frame)):
            self._say("main", "sleep" if name in _SLEEPS else "clock", caller)

    def _say(self, side: str, why: str, frame: FrameType) -> None:
        words = (side, why, self._place_of(frame), frame.f_code.co_name)
        if words not in self._said:
            self._said.add(words)
            self._hooks.say("line", *words)

    def _place_of(self, frame: FrameType) -> str:
        return f"{self._hooks.sources.short(frame.f_code.co_filename)}:{frame.f_lineno}"

    def _delay(self) -> None:
        if self._single_delay is not None:
            if self._single_turn.acquire(blocking=False) and self._single_delay:
                real.sleep(self._single_delay)
            return
        thread = threading.get_ident()
        delay = _DELAY_FOR_ONE_LINE if len(self._lines) == 1 else _DELAY_FOR_SEVERAL_LINES
        self._delay_so_far[thread] += delay
        if self._delay_so_far[thread] <= _MOST_DELAY:
            real.sleep(delay)
