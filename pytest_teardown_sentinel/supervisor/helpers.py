"""Programs that run apart from us: a fresh supervisor, and the readers of stacks."""

from __future__ import annotations

import os
import signal
import sys

from ..system import processes
from ..system.real import real

#: The supervisor keeps nearly all that it allocates, so collecting garbage often is wasted time.
_BOOT = (
    "import gc, sys; gc.set_threshold(200_000); sys.path += sys.argv[{end}:]; "
    "from {package}.{module} import {function} as main; main(*sys.argv[1:{end}])"
)


def import_path() -> list[str]:
    """Ours, without the folders in which a project's modules could shadow the standard library."""
    home = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    left_out = ("", os.getcwd(), os.path.dirname(os.__file__))
    return [*(str(entry) for entry in sys.path if entry not in left_out), home]


def python_command(module: str, function: str, *arguments: object) -> list[str]:
    """Calls a function of this package in a Python that nothing of the user's has set up."""
    boot = _BOOT.format(
        package=__package__, module=module, function=function, end=len(arguments) + 1
    )
    return [*processes.bare_python(), "-c", boot, *map(str, arguments), *import_path()]


def output_of(command: list[str], deadline: float) -> bytes:
    """Empty if it fails to start or takes too long. A signal to pytest's group does not end it."""
    import subprocess

    if deadline <= real.clock():
        return b""
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "DEBUGINFOD_URLS": ""},  # never wait for the network
            timeout=deadline - real.clock(),
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            preexec_fn=None if sys.platform == "win32" else _unblock_signals,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return b""


def _unblock_signals() -> None:
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
