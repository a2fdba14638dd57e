"""Journals the interpreter's shutdown, and any os._exit on the way there."""

from __future__ import annotations

import atexit
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

from ..system.handlers import is_handler
from ..system.real import real
from . import frames
from .context import Context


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
                    context.journal.write("exit-call", frames=stack, ident=ident)
            original(*args, **kwargs)

        context.patches.replace_builtin(os, "_exit", exit_now)

    def follow(self) -> None:
        """pytest is done. Python will now join threads, run atexit handlers, and finalise."""
        context = self._context
        context.enter_phase("thread-join")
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
