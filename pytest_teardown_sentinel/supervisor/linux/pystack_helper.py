"""Prints the stacks of a process as JSON. A process of its own, since it may crash or hang.

It uses pystack's engine, which is not a documented interface. This is the only place that does.
"""

from __future__ import annotations

import json
import sys
from typing import Any

_MAX_FRAMES = 128


def main(pid: str, mode: str) -> None:
    """The mode is "native", or "peek" for Python stacks alone, without stopping the process."""
    from pystack.engine import NativeReportingMode, get_process_threads

    native = NativeReportingMode.ALL if mode == "native" else NativeReportingMode.OFF
    threads = get_process_threads(int(pid), stop_process=mode == "native", native_mode=native)
    json.dump([_describe(thread) for thread in threads], sys.stdout)


def _describe(thread: Any) -> dict[str, Any]:
    python = [
        {"function": code.scope[:200], "file": code.filename[:500], "line": code.location.lineno}
        for code in (frame.code for frame in thread.frames)
    ]
    native = [
        {
            "function": frame.symbol[:300],
            "file": frame.path[:500] if frame.linenumber else None,
            "line": frame.linenumber or None,
            "library": frame.library or None,
        }
        for frame in thread.native_frames
    ]
    return {
        "os_id": thread.tid,
        "holds_gil": thread.holds_the_gil > 0,
        "collecting": thread.is_gc_collecting == 1 and thread.holds_the_gil > 0,
        "python": python[::-1][:_MAX_FRAMES],
        "native": native[::-1][:_MAX_FRAMES],
    }
