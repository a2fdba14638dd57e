"""Linux process controls that the os module lacks. They do nothing elsewhere."""

from __future__ import annotations

import signal
import sys
from functools import cache
from typing import Any

_SET_PDEATHSIG = 1
_SET_CHILD_SUBREAPER = 36
_SET_PTRACER = 0x59616D61


@cache
def _prctl() -> Any:
    if sys.platform != "linux":
        return None
    try:
        import ctypes

        function = ctypes.CDLL(None).prctl
    except (ImportError, OSError, AttributeError):
        return None
    function.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]
    return function


def _set(option: int, value: int) -> None:
    if function := _prctl():
        function(option, value, 0, 0, 0)


def die_with_parent() -> None:
    _set(_SET_PDEATHSIG, signal.SIGKILL)


def adopt_orphans(adopt: bool = True) -> None:
    _set(_SET_CHILD_SUBREAPER, adopt)


def allow_tracing_by(pid: int) -> None:
    """Under Yama only ancestors may attach. This admits that process's helpers as well."""
    _set(_SET_PTRACER, pid)
