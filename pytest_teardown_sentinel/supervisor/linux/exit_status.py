"""Reads the exit status of a process that is neither our child nor traced, such as a host."""

from __future__ import annotations

import sys

assert sys.platform == "linux"

import contextlib
import fcntl
import os
import struct

from ...system import procfs

# Indexes into `procfs.stat_fields`.
_STATE_FIELD = 0
_EXIT_CODE_FIELD = 49

_PIDFD_GET_INFO = 0xC040FF0B
_PIDFD_INFO_EXIT = 8
#: The first 64 bytes of `struct pidfd_info`: a mask of what is wanted or given, and the status.
_PIDFD_INFO = struct.Struct("Q52xi")


class ExitStatusReader:
    """Keeps hold of a process, to ask for its status later. Create it while the process lives."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._pidfd: int | None = None
        with contextlib.suppress(OSError, AttributeError):  # the kernel or Python may lack it
            self._pidfd = os.pidfd_open(pid)

    def wait_status(self) -> int | None:
        """Return the wait status of the ended process, or None if it is no longer to be had.

        /proc has it until the parent reaps the process. After that, only Linux 6.15 and later do.
        """
        fields = procfs.stat_fields(self._pid)
        if len(fields) > _EXIT_CODE_FIELD and fields[_STATE_FIELD] == b"Z":
            return int(fields[_EXIT_CODE_FIELD])
        return self._status_from_pidfd()

    def _status_from_pidfd(self) -> int | None:
        """Return the wait status that the kernel keeps for holders of a pidfd, if it does."""
        if self._pidfd is None:
            return None
        try:
            answer = fcntl.ioctl(
                self._pidfd, _PIDFD_GET_INFO, _PIDFD_INFO.pack(_PIDFD_INFO_EXIT, 0)
            )
        except OSError:
            return None
        mask, status = _PIDFD_INFO.unpack(answer)
        if not mask & _PIDFD_INFO_EXIT:
            return None
        return int(status)
