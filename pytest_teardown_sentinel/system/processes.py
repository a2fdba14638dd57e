"""Looks at other processes, ends them, and ties them to this one.

The tested process uses this module too, and psutil and ctypes are slow to import. So /proc is read
directly where there is one, and those two are imported only by the functions that need them. What
needs prctl does nothing outside Linux.
"""

from __future__ import annotations

import contextlib
import math
import os
import signal
import stat
import sys
from collections.abc import Iterable
from functools import cache
from typing import Any

from ..model.statuses import decode_status
from ..model.structs import Struct
from ..model.text import address_text
from . import procfs
from .real import read_file, real, wait_while
from .secrets import masked_args, scrub

if sys.platform == "win32":
    from . import win32

#: How long a process may take to go after a signal, and to get through a call of exec.
_TERMINATE_SECONDS = 1.0
_EXEC_SECONDS = 0.25
# Options of prctl(2).
_SET_PDEATHSIG = 1
_SET_CHILD_SUBREAPER = 36
_SET_PTRACER = 0x59616D61
# Positions in `procfs.stat_fields`.
_STATE = 0
_PARENT = 1
_THREAD_COUNT = 17
_START_TIME = 19


class ProcessStatus(Struct):
    """How a living process stood at one moment."""

    parent: int
    birth: float
    """With the pid, this identifies a process even after the pid has been reused."""
    state: str
    """Linux's letter for it, such as "R" for running or "T" for stopped."""


def look(pid: int) -> ProcessStatus | None:
    """Return a process's status, or None once it has ended, even if nobody has reaped it."""
    if not procfs.PRESENT:
        return _look_with_psutil(pid)
    fields = procfs.stat_fields(pid)
    if len(fields) <= _START_TIME:
        return None
    # It also shows as a zombie when only its main thread has ended.
    if fields[_STATE] in b"ZX" and fields[_THREAD_COUNT] == b"1":
        return None
    return ProcessStatus(int(fields[_PARENT]), int(fields[_START_TIME]), fields[_STATE].decode())


def peer_of(pid: int, descriptor: int) -> str:
    """Return the address that a process's TCP socket is connected to, or "" for anything else."""
    import psutil

    with contextlib.suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        list_connections = getattr(process, "net_connections", None) or process.connections
        for connection in list_connections("tcp"):
            if connection.fd == descriptor:
                return address_text(connection.raddr)
    return ""


def _look_with_psutil(pid: int) -> ProcessStatus | None:
    import psutil

    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        if not is_gone(pid) and (status := process.status()) != psutil.STATUS_ZOMBIE:
            state = "T" if status == psutil.STATUS_STOPPED else "S"
            return ProcessStatus(process.ppid(), _steady_birth(process), state)
    return None


def _steady_birth(process: Any) -> float:
    """Return when a `psutil.Process` began, by a number that a step of the clock leaves alone.

    On macOS, psutil 7.2 adds such a step to `create_time()`. The time by which psutil itself tells
    processes apart stays as it was, but is private.
    """
    _, born = getattr(process, "_ident", (None, None))
    return float(born or process.create_time())


def is_gone(pid: int) -> bool:
    """Return True if a process surely no longer exists. This is much cheaper than `look`."""
    if sys.platform == "win32":
        return win32.is_gone(pid)
    try:
        real.getpgid(pid)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def birth(pid: int) -> float:
    """Return when a process began, as `ProcessStatus.birth`, or infinity if that is not known.

    On Linux it is known even for a child that has already died.
    """
    fields = procfs.stat_fields(pid)
    if len(fields) > _START_TIME:
        return int(fields[_START_TIME])
    status = look(pid)
    return status.birth if status else math.inf


def command_line(pid: int) -> str:
    """Return a process's command line with its secrets masked. It is empty if that has gone."""
    return scrub(" ".join(masked_args(_arguments(pid))).strip())


def _arguments(pid: int) -> list[str]:
    """Return a process's arguments, or only its name if it has wiped them."""
    if procfs.PRESENT:
        line = _read_after_exec(pid, "cmdline") or read_file(f"/proc/{pid}/comm")
        return line.decode(errors="replace").split("\0")
    import psutil

    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).cmdline()
    return []


def _read_after_exec(pid: int, name: str) -> bytes:
    """Read a process's command line or environment, which are empty while it calls exec."""
    path = f"/proc/{pid}/{name}"
    content = b""

    def may_be_in_exec() -> bool:
        nonlocal content
        content = read_file(path)
        if content or not real.access(path, os.R_OK):
            return False
        status = look(pid)
        return status is not None and status.state in "RD"

    wait_while(may_be_in_exec, real.clock() + _EXEC_SECONDS, longest_pause=0.0005)
    return content or read_file(path)


def variable(pid: int, name: str) -> str | None:
    """Return the value of an environment variable that a process was started with."""
    if procfs.PRESENT:
        content = _read_after_exec(pid, "environ")
        _, found, rest = (b"\0" + content).partition(f"\0{name}=".encode())
        if not found:
            return None
        return rest.partition(b"\0")[0].decode(errors="surrogateescape")
    import psutil

    with contextlib.suppress(psutil.Error, OSError):
        return psutil.Process(pid).environ().get(name)
    return None


def handles(number: int) -> bool:
    """Return True if this process catches or ignores the signal, if only in native code."""
    if procfs.PRESENT or sys.platform == "win32":
        return procfs.catches("self", number)
    import ctypes

    action = (ctypes.c_void_p * 32)()  # a struct sigaction begins with its handler
    ctypes.CDLL(None).sigaction(int(number), None, action)
    return action[0] is not None


def output_pipes() -> set[tuple[int, int]]:
    """Return the device and inode of our stdout and stderr, if someone reads them to their end."""
    pipes = set()
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            status = real.fstat(descriptor)
            if stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode):
                pipes.add((status.st_dev, status.st_ino))
    return pipes


def holds_any(pid: int, pipes: set[tuple[int, int]]) -> bool:
    """Return True if a process has one of our `output_pipes` open. Only Linux can tell."""
    if not pipes:
        return False
    try:
        descriptors = real.listdir(f"/proc/{pid}/fd")
    except OSError:
        return False
    for descriptor in descriptors:
        with contextlib.suppress(OSError):
            status = real.stat(f"/proc/{pid}/fd/{descriptor}")
            if (status.st_dev, status.st_ino) in pipes:
                return True
    return False


def descendants(pid: int) -> list[Any]:
    """Return a process's living descendants, apart from this process.

    They are `psutil.Process` objects, which refuse to signal a process that has taken over the pid.
    """
    import psutil

    try:
        children = psutil.Process(pid).children(recursive=True)
        return [child for child in children if child.pid != os.getpid() and look(child.pid)]
    except psutil.Error:
        return []


def ancestors(pid: int) -> list[int]:
    """Return a process's parent, its parent and so on, stopping short of this process."""
    chain: list[int] = []
    status = look(pid)
    while status and status.parent not in (0, os.getpid(), *chain):
        chain.append(status.parent)
        status = look(status.parent)
    return chain


def starter() -> int:
    """Return the pid of the program that started this one.

    On Windows that is not the parent: pytest.exe and a virtual environment's python.exe are
    launchers, which start the next program as their child and wait for it.
    """
    if sys.platform == "win32":
        launchers = os.path.normcase(os.path.realpath(os.path.join(sys.prefix, "Scripts")))
        for pid in ancestors(os.getpid()):
            folder = os.path.dirname(os.path.realpath(win32.program_of(pid)))
            if os.path.normcase(folder) != launchers:
                return pid
    return os.getppid()


def with_family(pid: int, born: float) -> list[Any]:
    """Return a process and its `descendants`, or nothing if its pid has since been reused."""
    import psutil

    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        status = look(pid)
        if status and status.birth == born:
            return [process, *descendants(pid)]
    return []


def end(processes: Iterable[Any], *, gently: bool = True) -> None:
    """End processes with SIGTERM, then SIGKILL for those that stay. Or not `gently`, at once."""
    import psutil

    staying = list(processes)

    def any_stays() -> bool:
        staying[:] = [process for process in staying if look(process.pid)]
        return bool(staying)

    actions = ("terminate", "kill") if gently else ("kill",)
    for action in actions:
        for process in staying:
            with contextlib.suppress(psutil.Error):
                getattr(process, action)()
        wait_while(any_stays, real.clock() + _TERMINATE_SECONDS)


def await_exit(popen: Any, seconds: float | None) -> None:
    """Wait for a `Popen` to end, for `seconds` at most. A stopped clock defeats its own timeout."""
    if seconds is None:
        popen.wait()
    else:
        wait_while(lambda: popen.poll() is None, real.clock() + seconds)


def bare_python() -> list[str]:
    """Return the command for a Python that the user's settings cannot disturb."""
    isolation = "-s" if "PYTHONHOME" in os.environ else "-I"  # with -I it would not find itself
    command = [sys.executable, "-S", isolation, "-Wignore"]
    if sys.dont_write_bytecode:
        command.append("-B")
    if sys.flags.utf8_mode:
        command.append("-Xutf8")
    return command


@cache
def _prctl() -> Any:
    """Return the C function prctl, or None where it cannot be had."""
    if sys.platform != "linux":
        return None
    try:
        import ctypes

        function = ctypes.CDLL(None).prctl
    except (ImportError, OSError, AttributeError):
        return None
    function.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]
    return function


def _set_option(option: int, value: int) -> None:
    """Set one of prctl's options for this process, where there is prctl."""
    if function := _prctl():
        function(option, value, 0, 0, 0)


def exit_argument(status: int) -> int:
    """Return the number to pass to `exit` for a status, which may be an NTSTATUS."""
    if sys.platform == "win32":
        return status - 2**32 if status >= 2**31 else status  # Windows takes it signed
    if status > 255:  # the others would keep only its last byte
        return decode_status(status).shell
    return status


def die_with_parent() -> None:
    """Have Linux kill this process when its parent ends."""
    if sys.platform == "linux":
        _set_option(_SET_PDEATHSIG, signal.SIGKILL)


def adopt_orphans(adopt: bool = True) -> None:
    """Make this process the parent of each descendant whose own parent ends, or stop that."""
    _set_option(_SET_CHILD_SUBREAPER, adopt)


def allow_tracing_by(pid: int) -> None:
    """Let a process and its children attach to this one. Yama admits only ancestors otherwise."""
    _set_option(_SET_PTRACER, pid)
