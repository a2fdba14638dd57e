"""Splits this process in two: the child carries on as pytest, and we become its supervisor.

We stay in this interpreter only if nothing but pytest has touched it, which saves starting another.
Otherwise we exec a fresh one, so that nothing of coverage, a profiler or gevent runs twice.
"""

from __future__ import annotations

import sys

assert sys.platform != "win32"

import contextlib
import json
import os
import posix  # not os, whose fork and execve coverage and gevent may have patched
import signal
from typing import TYPE_CHECKING, NoReturn

from ..folder.opening import OpenAttempt, release
from ..model.layout import HANDOVER_VARIABLE, WATCHED_VARIABLE
from ..model.signals import stop_requests, watched_signals
from ..system import processes, procfs
from ..system.real import HAS_LIBFAKETIME, real, time_may_be_faked
from . import helpers
from .relay import Relay

if TYPE_CHECKING:
    from .backend import Backend

#: A run that takes longer to reach its first test can afford a supervisor that needs less memory.
_SHORT_START_SECONDS = 2.0
_PID_DESCRIPTOR = 3


def can_fork() -> bool:
    return len(procfs.thread_ids()) == 1 and not procfs.has_sanitizer()


def split(run: OpenAttempt, *, may_fork: bool, pristine: bool = False) -> OpenAttempt:
    """Returns only in a forked child. A spawned one starts over, and finds `inherited_attempt`."""
    supervisor, fork = os.getpid(), may_fork and can_fork()
    # With SIGCHLD ignored, the kernel would throw the child's exit status away.
    ignored_children = signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN
    if ignored_children:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # Blocked from here on, no signal is lost while the supervisor starts.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, watched_signals())
    processes.adopt_orphans()
    handover = json.dumps([run.folder, run.clock, supervisor, ignored_children])
    # This witness looks like pytest, so it must be older than the child not to count as a leak.
    stays = fork and pristine and not time_may_be_faked()
    relay = Relay(bound=True) if stays else None
    if relay:
        from ..journal import trap, writer  # noqa: F401 - once, for both processes
    try:
        if fork:
            child = posix.fork()
        else:
            environment = {**os.environ, HANDOVER_VARIABLE: handover}
            environment.pop(WATCHED_VARIABLE, None)
            argv = [sys.executable, *sys.orig_argv[1:]]
            child = posix.posix_spawn(sys.executable, argv, environment, setsigmask=mask)
    except OSError:
        if relay:
            relay.close()
        processes.adopt_orphans(False)
        _restore_signals(mask, ignored_children)
        raise
    if child:
        _become_supervisor(run, child, relay)
    if relay:
        relay.witness = None
        relay.close()
    release(run)
    os.environ[HANDOVER_VARIABLE] = handover
    _bind_to(supervisor)
    _restore_signals(mask, ignored_children)
    return OpenAttempt(run.folder, run.clock, supervisor=supervisor)


def inherited_attempt() -> OpenAttempt | None:
    """For a spawned child, and for any that has replaced itself with a new pytest through exec."""
    if (handover := os.environ.get(HANDOVER_VARIABLE)) is None:
        return None
    folder, clock, supervisor, ignored_children = json.loads(handover)
    if os.getppid() != supervisor:  # handed down by a test that has changed the environment
        return None
    _bind_to(supervisor)
    _restore_signals(None, ignored_children)
    return OpenAttempt(folder, clock, supervisor=supervisor)


def _bind_to(supervisor: int) -> None:
    processes.die_with_parent()
    if os.getppid() != supervisor:  # it was killed before that took effect
        os.kill(os.getpid(), signal.SIGKILL)


def _restore_signals(mask: set[int] | None, ignored_children: bool) -> None:
    if ignored_children:
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    if mask is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _fresh_environment() -> dict[str, str]:
    """Return the supervisor's environment, which preloads no sanitizer and no false clock."""
    environment = dict(os.environ)
    if HAS_LIBFAKETIME or procfs.has_sanitizer():
        environment.pop("LD_PRELOAD", None)
    return environment


def _become_supervisor(run: OpenAttempt, child: int, relay: Relay | None) -> NoReturn:
    command = helpers.python_command("launch", "as_parent", child, run.folder)
    if relay:
        from .main import leave_pytest, supervise

        leave_pytest()
        backend = _backend(child, relay.follow(child))
        if _rings_soon():
            supervise(backend, run.folder)
        relay.close()
    if run.lock is not None:
        os.set_inheritable(run.lock, True)
    with contextlib.suppress(OSError):
        posix.execve(command[0], command, _fresh_environment())
    as_parent(str(child), run.folder)


def _rings_soon() -> bool:
    """Whether any signal comes. It is left pending for the loop."""
    from . import loop  # noqa: F401 - while the child is busy anyway

    deadline = real.clock() + _SHORT_START_SECONDS
    while real.clock() < deadline:
        if sys.platform == "linux" and signal.sigtimedwait({signal.SIGURG}, 0.05):
            return True
        if signal.sigpending():
            return True
    return False


def as_parent(child: str, run_folder: str) -> NoReturn:
    relay = Relay(bound=True).follow(int(child))  # first, so that it witnesses as much as possible
    from .main import supervise

    supervise(_backend(int(child), relay), run_folder)


def start_beside(run: OpenAttempt) -> int:
    """Returns the pid of a supervisor for this process, which goes on as it is.

    It is not our child, since a test may wait for all of those.
    """
    command = helpers.python_command("launch", "beside", os.getpid(), run.folder)
    reader, writer = os.pipe()
    with open(reader, "rb") as answer:
        try:
            starter = posix.posix_spawn(
                command[0],
                command,
                _fresh_environment(),
                file_actions=[
                    (os.POSIX_SPAWN_DUP2, writer, _PID_DESCRIPTOR),
                    (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                ],
                setsigmask=watched_signals(),
                setsigdef=[signal.SIGCHLD],
            )
        finally:
            os.close(writer)
        pid = answer.readline()
    with contextlib.suppress(ChildProcessError):
        posix.waitpid(starter, 0)
    if not pid:
        raise OSError(0, f"{command[0]} did not run it")
    return int(pid)


def beside(host: str, run_folder: str) -> NoReturn:
    os.closerange(_PID_DESCRIPTOR + 1, 4096)
    if posix.fork():
        os._exit(0)
    from .main import supervise

    backend = _backend(int(host), None)
    os.write(_PID_DESCRIPTOR, b"%d\n" % os.getpid())
    os.close(_PID_DESCRIPTOR)
    supervise(backend, run_folder)


def call(command: list[str], environment: dict[str, str], quiet: bool) -> tuple[int, int | None]:
    """Its return code, and the signal that asked us to stop. `quiet` sends its output to stderr."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD, *stop_requests()})
    try:
        actions = [(os.POSIX_SPAWN_DUP2, 2, 1)] if quiet else []
        child = os.posix_spawn(
            command[0], command, environment, file_actions=actions, setsigmask=mask
        )
        relay = Relay(bound=False).follow(child)
        code = os.waitstatus_to_exitcode(relay.wait())
        relay.close()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return code, relay.asked_to_stop


def _backend(child: int, relay: Relay | None) -> Backend:
    if sys.platform == "linux" and procfs.PRESENT:
        from .linux import Linux

        return Linux(child, relay)
    if sys.platform == "darwin":
        from .macos import MacOS

        return MacOS(child, relay)
    from .posix import Posix

    return Posix(child, relay)
