"""A program that prints another process's stacks as JSON, in the form of `events.ThreadDump`.

It runs apart from the supervisor, since it may crash or hang. It uses pystack's engine, which is
not a documented interface, and is the only place that does.
"""

from __future__ import annotations

import json
import sys
from typing import Any

from pystack.engine import NativeReportingMode, get_process_threads

_MAX_FRAMES = 128
_MAX_FUNCTION_LENGTH = 200
_MAX_SYMBOL_LENGTH = 300
_MAX_PATH_LENGTH = 500


def print_all_stacks(pid: str) -> None:
    """Print the Python and native stacks. The process is stopped while they are read."""
    _print_threads(
        get_process_threads(int(pid), stop_process=True, native_mode=NativeReportingMode.ALL)
    )


def print_python_stacks(pid: str) -> None:
    """Print the Python stacks alone, while the process runs on."""
    _print_threads(
        get_process_threads(int(pid), stop_process=False, native_mode=NativeReportingMode.OFF)
    )


def _print_threads(threads: Any) -> None:
    json.dump([_thread_fields(thread) for thread in threads], sys.stdout)


def _thread_fields(thread: Any) -> dict[str, Any]:
    """Return one of pystack's threads as the fields of a `ThreadDump`."""
    python = [_python_frame_fields(frame) for frame in thread.frames]
    native = [_native_frame_fields(frame) for frame in thread.native_frames]
    # pystack lists the outermost frame first.
    python.reverse()
    native.reverse()
    holds_gil = thread.holds_the_gil > 0  # it is -1 where pystack cannot tell
    return {
        "os_id": thread.tid,
        "holds_gil": holds_gil,
        # That flag is the interpreter's, and the thread that collects is the one with the GIL.
        "collecting": holds_gil and thread.is_gc_collecting == 1,
        "python": python[:_MAX_FRAMES],
        "native": native[:_MAX_FRAMES],
    }


def _python_frame_fields(frame: Any) -> dict[str, Any]:
    return {
        "function": frame.code.scope[:_MAX_FUNCTION_LENGTH],
        "file": frame.code.filename[:_MAX_PATH_LENGTH],
        "line": frame.code.location.lineno,
    }


def _native_frame_fields(frame: Any) -> dict[str, Any]:
    return {
        "function": frame.symbol[:_MAX_SYMBOL_LENGTH],
        "file": frame.path[:_MAX_PATH_LENGTH] if frame.linenumber else None,
        "line": frame.linenumber or None,
        "library": frame.library or None,
    }
