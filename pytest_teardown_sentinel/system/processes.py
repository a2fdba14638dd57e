"""Looks at other processes, ends them, and ties them to this one.

psutil is slow to import, so /proc is read directly where there is one. What needs prctl does
nothing outside Linux.
"""

from __future__ import annotations

import contextlib
import os
import signal
import stat
import sys
from collections.abc import Iterable
from functools import cache
from typing import Any

from ..model.statuses import decode_status
from ..model.structs import Struct
from . import procfs
from .real import read_file, real, wait_while
from .secrets import masked_args, scrub

if sys.platform == "win32":
    from . import win32

_TERMINATE_SECONDS = 1.0
_EXEC_SECONDS = 0.25
_SET_PDEATHSIG = 1
_SET_CHILD_SUBREAPER = 36
_SET_PTRACER = 0x59616D61


class Snapshot(Struct):
    parent: int
    birth: float
    """With the pid, this identifies a process even after the pid has been reused."""
    state: str


def look(pid: int) -> Snapshot | None:
    """None once it has ended, even if nobody has reaped it."""
    if procfs.PRESENT:
        fields = procfs.stat_fields(pid)
        if len(fields) < 20 or (fields[0] in b"ZX" and fields[17] == b"1"):
            return None
        return Snapshot(int(fields[1]), int(fields[19]), fields[0].decode())
    import psutil

    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        if not is_gone(pid) and (status := process.status()) != psutil.STATUS_ZOMBIE:
            state = "T" if status == psutil.STATUS_STOPPED else "S"
            return Snapshot(process.ppid(), process.create_time(), state)
    return None


def is_gone(pid: int) -> bool:
    """Much cheaper than `look`, and false where it cannot tell."""
    if sys.platform == "win32":
        return win32.is_gone(pid)
    try:
        real.getpgid(pid)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def birth(pid: int) -> float:
    """Known on Linux even for a child that has already died. Infinite if it is not known."""
    if len(fields := procfs.stat_fields(pid)) >= 20:
        return int(fields[19])
    return snapshot.birth if (snapshot := look(pid)) else float("inf")


def command_line(pid: int) -> str:
    """Return a process's command line with its secrets masked. It is empty if that has gone."""
    return scrub(" ".join(masked_args(_arguments(pid))).strip())


def _arguments(pid: int) -> list[str]:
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
        snapshot = look(pid)
        return snapshot is not None and snapshot.state in "RD"

    wait_while(may_be_in_exec, real.clock() + _EXEC_SECONDS, longest_pause=0.0005)
    return content or read_file(path)


def variable(pid: int, name: str) -> str | None:
    """The value that it was started with."""
    if procfs.PRESENT:
        content = _read_after_exec(pid, "environ")
        _, found, rest = (b"\0" + content).partition(f"\0{name}=".encode())
        return rest.partition(b"\0")[0].decode(errors="surrogateescape") if found else None
    import psutil

    with contextlib.suppress(psutil.Error, OSError):
        return psutil.Process(pid).environ().get(name)
    return None


def handles(number: int) -> bool:
    """Whether this process catches or ignores the signal, if only in native code."""
    if procfs.PRESENT or sys.platform == "win32":
        return procfs.catches("self", number)
    import ctypes

    action = (ctypes.c_void_p * 32)()  # a struct sigaction begins with its handler
    ctypes.CDLL(None).sigaction(int(number), None, action)
    return action[0] is not None


def output_pipes() -> set[tuple[int, int]]:
    """Our standard output and error, where someone may be reading them to their end."""
    pipes = set()
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            status = real.fstat(descriptor)
            if stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode):
                pipes.add((status.st_dev, status.st_ino))
    return pipes


def holds_any(pid: int, pipes: set[tuple[int, int]]) -> bool:
    with contextlib.suppress(OSError):
        for name in real.listdir(f"/proc/{pid}/fd") if pipes else ():
            with contextlib.suppress(OSError):
                status = real.stat(f"/proc/{pid}/fd/{name}")
                if (status.st_dev, status.st_ino) in pipes:
                    return True
    return False


def descendants(pid: int) -> list[Any]:
    """As psutil.Process objects, which refuse to signal a process that has taken over the pid."""
    import psutil

    try:
        children = psutil.Process(pid).children(recursive=True)
        return [child for child in children if child.pid != os.getpid() and look(child.pid)]
    except psutil.Error:
        return []


def ancestors(pid: int) -> list[int]:
    """Below this process, nearest first."""
    chain: list[int] = []
    while (snapshot := look(pid)) and snapshot.parent not in (0, os.getpid(), *chain):
        pid = snapshot.parent
        chain.append(pid)
    return chain


def with_family(pid: int, born: float) -> list[Any]:
    import psutil

    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        if (snapshot := look(pid)) and snapshot.birth == born:
            return [process, *descendants(pid)]
    return []


def end(processes: Iterable[Any], *, gently: bool = True) -> None:
    """Send SIGTERM, then SIGKILL to those that stay. Without `gently`, only SIGKILL."""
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
    """The command for a Python that the user's environment and start-up files cannot disturb."""
    flags = ["-S", "-s" if "PYTHONHOME" in os.environ else "-I", "-Wignore"]
    inherited = {"-B": sys.dont_write_bytecode, "-Xutf8": sys.flags.utf8_mode}
    flags += [flag for flag, is_set in inherited.items() if is_set]
    return [sys.executable, *flags]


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


def _control(option: int, value: int) -> None:
    if function := _prctl():
        function(option, value, 0, 0, 0)


def exit_argument(status: int) -> int:
    """What to give `exit`. Windows takes an NTSTATUS signed, and others would cut it short."""
    if sys.platform == "win32":
        return status - 2**32 * (status >= 2**31)
    return decode_status(status).shell if status > 255 else status


def die_with_parent() -> None:
    if sys.platform == "linux":
        _control(_SET_PDEATHSIG, signal.SIGKILL)


def adopt_orphans(adopt: bool = True) -> None:
    _control(_SET_CHILD_SUBREAPER, adopt)


def allow_tracing_by(pid: int) -> None:
    """Under Yama only ancestors may attach. This admits that process's helpers as well."""
    _control(_SET_PTRACER, pid)
