"""Notes the signals that the process sends, so that a death can be traced to its sender."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable
from typing import Any

from ..journal.events import Sent
from ..model.signals import signal_name
from ..system.real import real
from .context import Context
from .owners import Owners

_MOST_EVENTS = 1_000


def watch_signals(context: Context, owners: Owners) -> None:
    left = [_MOST_EVENTS]

    def note(pid: object, number: object) -> None:
        """`pid` is as kill takes it."""
        if type(pid) is not int or not isinstance(number, int) or not number:
            return
        context.signalled.add(pid)
        to_group = pid == 0 or (sys.platform != "win32" and -pid == real.getpgid(0))
        if (to_group or pid == context.journal.pid) and context.in_own_process and left[0]:
            left[0] -= 1
            context.journal.write(Sent(signal_name(number), owners.origin().data(), to_group))

    def wrap(module: Any, name: str, target: Callable[..., tuple[object, object]]) -> None:
        if (original := getattr(module, name, None)) is None:
            return

        def send(*args: Any) -> Any:
            __tracebackhide__ = True
            with context.shield:
                note(*target(*args, None, None))
            return original(*args)

        context.patches.replace_builtin(module, name, send)

    wrap(os, "kill", lambda pid, number, *_: (pid, number))
    wrap(os, "killpg", lambda group, number, *_: (-group if type(group) is int else None, number))
    wrap(signal, "raise_signal", lambda number, *_: (context.journal.pid, number))
