"""Splits this process in two: the child carries on as pytest, and we become its supervisor.

The supervisor is a fresh interpreter, so nothing that coverage, a profiler or gevent set up in
this one runs twice.
"""

from __future__ import annotations

import json
import os
import signal
import sys
from typing import NoReturn

from ..model.layout import WATCHED_VARIABLE
from ..model.signals import watched_signals
from ..runs.start import OpenRun, release
from ..system import processes, procfs

if sys.platform != "win32":
    import posix  # not os, whose fork and execve coverage and gevent may have patched

_HANDOVER_VARIABLE = "TEARDOWN_SENTINEL_HANDOVER"
#: The supervisor keeps nearly all that it allocates, so collecting garbage often is wasted time.
_BOOT = (
    "import gc, sys; gc.set_threshold(200_000); sys.path += sys.argv[3:]; "
    f"from {__package__}.main import main; main(*sys.argv[1:3])"
)


def can_fork() -> bool:
    return len(procfs.thread_ids()) == 1 and not procfs.has_sanitizer()


def split(run: OpenRun, *, may_fork: bool) -> OpenRun:
    """Returns only in a forked child. A spawned one starts over, and finds `inherited_run`."""
    supervisor = os.getpid()
    sanitized = procfs.has_sanitizer()
    fork = may_fork and not sanitized and len(procfs.thread_ids()) == 1
    # With SIGCHLD ignored, the kernel would throw the child's exit status away.
    ignored_children = signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN
    if ignored_children:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # Blocked from here on, no signal is lost while the supervisor starts.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, watched_signals())
    processes.adopt_orphans()
    handover = json.dumps([run.folder, run.clock, supervisor, ignored_children])
    try:
        if fork:
            child = posix.fork()
        else:
            environment = {**os.environ, _HANDOVER_VARIABLE: handover}
            environment.pop(WATCHED_VARIABLE, None)
            argv = [sys.executable, *sys.orig_argv[1:]]
            child = posix.posix_spawn(sys.executable, argv, environment, setsigmask=mask)
    except OSError:
        processes.adopt_orphans(False)
        _restore_signals(mask, ignored_children)
        raise
    if child:
        _become_supervisor(run, child, sanitized)
    release(run)
    os.environ[_HANDOVER_VARIABLE] = handover
    _bind_to(supervisor)
    _restore_signals(mask, ignored_children)
    return OpenRun(run.folder, run.clock, supervisor=supervisor)


def inherited_run() -> OpenRun | None:
    """For a spawned child, and for any that has replaced itself with a new pytest through exec."""
    if (handover := os.environ.get(_HANDOVER_VARIABLE)) is None:
        return None
    folder, clock, supervisor, ignored_children = json.loads(handover)
    if os.getppid() != supervisor:  # handed down by a test that has changed the environment
        return None
    _bind_to(supervisor)
    _restore_signals(None, ignored_children)
    return OpenRun(folder, clock, supervisor=supervisor)


def _bind_to(supervisor: int) -> None:
    processes.die_with_parent()
    if os.getppid() != supervisor:  # it was killed before that took effect
        os.kill(os.getpid(), signal.SIGKILL)


def _restore_signals(mask: set[int] | None, ignored_children: bool) -> None:
    if ignored_children:
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    if mask is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _become_supervisor(run: OpenRun, child: int, sanitized: bool) -> NoReturn:
    if run.lock is not None:
        os.set_inheritable(run.lock, True)
    environment = dict(os.environ)
    if sanitized:
        environment.pop("LD_PRELOAD", None)
    home = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    not_libraries = ("", os.getcwd(), os.path.dirname(os.__file__))
    path = [*(str(entry) for entry in sys.path if entry not in not_libraries), home]
    arguments = [str(child), run.folder]
    try:
        posix.execve(
            sys.executable, [*processes.bare_python(), "-c", _BOOT, *arguments, *path], environment
        )
    except OSError:
        from .main import main

        main(*arguments)
