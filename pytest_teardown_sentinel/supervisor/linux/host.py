"""The exit status of a process that is neither our child nor traced."""

from __future__ import annotations

import sys

assert sys.platform == "linux"

import contextlib
import fcntl
import os
import struct

from ...system import procfs

_EXIT_CODE_FIELD = 49
#: PIDFD_GET_INFO, and the first 64 bytes of its struct: a mask, and at their end the status.
_GET_INFO, _INFO, _WANT_EXIT = 0xC040FF0B, struct.Struct("Q52xi"), 8


class Host:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._descriptor = -1
        with contextlib.suppress(OSError, AttributeError):
            self._descriptor = os.pidfd_open(pid)

    def status(self) -> int | None:
        """/proc has it until the parent reaps. After that, only Linux 6.15 and later do."""
        fields = procfs.stat_fields(self._pid)
        if fields[:1] == [b"Z"] and len(fields) > _EXIT_CODE_FIELD:
            return int(fields[_EXIT_CODE_FIELD])
        with contextlib.suppress(OSError, ValueError):
            answer = fcntl.ioctl(self._descriptor, _GET_INFO, _INFO.pack(_WANT_EXIT, 0))
            mask, status = _INFO.unpack(answer)
            return status if mask & _WANT_EXIT else None
        return None
