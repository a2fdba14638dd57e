"""Python interpreters for the supervisor and its helper programs, free of the user's set-up.

The user's interpreter may have start-up files, import hooks, tracers, and project modules that
shadow the standard library. Our code gets either a new one without them, or this one cleaned.
"""

from __future__ import annotations

import gc
import os
import signal
import subprocess
import sys
import warnings

from ..system import processes
from ..system.real import real

#: We keep nearly all that we allocate, so collecting garbage often would be wasted time.
_GC_THRESHOLD = 200_000


def import_path() -> list[str]:
    """Return the folders that another Python needs on its path to import this package.

    The working directory is left out, since a project's modules could shadow ours there. So is
    the standard library, which that Python finds by itself.
    """
    left_out = ("", os.getcwd(), _standard_library())
    folders = [str(entry) for entry in sys.path if entry not in left_out]
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    return [*folders, os.path.dirname(package)]


def _standard_library() -> str:
    return os.path.dirname(os.__file__)


def python_command(module: str, function: str, *arguments: object) -> list[str]:
    """Return the command that calls a function of the supervisor's package in a new Python.

    The function gets its arguments as strings. The import path follows them on the command line.
    """
    path_start = 1 + len(arguments)
    statements = [
        "import gc, sys",
        f"gc.set_threshold({_GC_THRESHOLD})",
        f"sys.path += sys.argv[{path_start}:]",
        f"from {__package__}.{module} import {function}",
        f"{function}(*sys.argv[1:{path_start}])",
    ]
    code = "; ".join(statements)
    return [*processes.bare_python(), "-c", code, *map(str, arguments), *import_path()]


def clean_interpreter() -> None:
    """Undo what pytest and the user have set up here, for a supervisor that stays in this Python.

    Call this before importing the rest of the supervisor.
    """
    gc.freeze()  # a collection would copy every page that a forked child shares with us
    gc.set_threshold(_GC_THRESHOLD)
    gc.enable()
    sys.settrace(None)
    sys.setprofile(None)
    warnings.simplefilter("ignore")
    # Python's own finders are classes. Those that others add, like pytest's, are instances.
    sys.meta_path[:] = [finder for finder in sys.meta_path if isinstance(finder, type)]
    sys.path[:] = [_standard_library(), *import_path()]


def output_of(command: list[str], deadline: float) -> bytes:
    """Run a helper program and return its output, or nothing if it cannot start or is too slow.

    It gets a process group of its own, so that a signal to pytest's group does not end it.
    """
    if deadline <= real.clock():
        return b""
    try:
        finished = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "DEBUGINFOD_URLS": ""},  # never wait for symbols from the network
            timeout=deadline - real.clock(),
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            preexec_fn=None if sys.platform == "win32" else _unblock_signals,
        )
    except (OSError, subprocess.SubprocessError):
        return b""
    return finished.stdout


def _unblock_signals() -> None:
    """Clear the signal mask that a helper inherits from the supervisor."""
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
