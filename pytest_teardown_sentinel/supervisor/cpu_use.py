"""Tells a spinning process from a blocked one by its CPU use, where /proc is not there to say."""

from __future__ import annotations

import psutil

from ..system.real import real
from .backend import MainThreadActivity

_SAMPLE_SECONDS = 0.1
_SPINNING_PERCENT = 20


def activity_from_cpu_use(pid: int) -> MainThreadActivity:
    """Watch a process for a moment, and return whether it spins. What it waits for is not seen."""
    try:
        process = psutil.Process(pid)
        process.cpu_percent()  # the first call only starts the measurement
        real.sleep(_SAMPLE_SECONDS)
        return MainThreadActivity(spinning=process.cpu_percent() > _SPINNING_PERCENT)
    except psutil.Error:
        return MainThreadActivity()
