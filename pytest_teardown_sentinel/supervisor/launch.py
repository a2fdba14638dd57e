"""Starts a supervisor on POSIX. `windows.launch` has the same public functions.

`split` makes this process the supervisor of a child that carries on as pytest:

- The child is forked where that is safe. Otherwise the whole command is spawned again, and the
  new pytest finds its attempt through `inherited_attempt`.
- The supervisor stays in this interpreter if nothing but pytest has touched it, which saves
  starting another. Otherwise it execs a fresh one, so that nothing of coverage, a profiler or
  gevent runs twice.

A program that has called `pytest.main()` cannot be split, and uses `start_beside`.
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
from .main import load_supervisor
from .relay import SignalRelay

if TYPE_CHECKING:
    from .backend import Backend

#: A run that takes longer to reach its first test can afford a fresh, smaller supervisor.
_SHORT_START_SECONDS = 2.0
_SIGNAL_POLL_SECONDS = 0.05
#: A supervisor that starts beside a host writes its pid to this descriptor when it is ready.
_PID_DESCRIPTOR = 3
_DESCRIPTOR_LIMIT = 4096


# In pytest's process


def can_fork() -> bool:
    """Return True if forking is safe: on Linux, with one thread and no sanitizer."""
    return len(procfs.thread_ids()) == 1 and not procfs.has_sanitizer()


def split(run: OpenAttempt, *, may_fork: bool, pristine: bool = False) -> OpenAttempt:
    """Start a child that carries on as pytest, and become its supervisor.

    This returns only in a forked child. If no child can be started, it raises OSError and leaves
    the process as it was. `pristine` says that nothing but pytest has touched this interpreter.
    """
    supervisor = os.getpid()
    will_fork = may_fork and can_fork()

    # With SIGCHLD ignored, the kernel would throw the child's exit status away.
    ignored_sigchld = signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN
    if ignored_sigchld:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # Blocked from here on, no signal is lost while the supervisor starts.
    original_mask = signal.pthread_sigmask(signal.SIG_BLOCK, watched_signals())
    processes.adopt_orphans()

    def restore_signals() -> None:
        if ignored_sigchld:
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, original_mask)

    handover = json.dumps([run.folder, run.clock, supervisor, ignored_sigchld])
    relay = None
    if will_fork and pristine and not time_may_be_faked():
        # We may stay in this interpreter. The relay's witness then has pytest's command line, so
        # it must be older than the child not to be taken for a leak.
        relay = SignalRelay(child_dies_with_us=True)
    try:
        child = posix.fork() if will_fork else _spawn_pytest(handover, original_mask)
    except OSError:
        if relay:
            relay.close()
        processes.adopt_orphans(False)
        restore_signals()
        raise
    if child:
        _become_supervisor(run, child, relay)

    # Only a forked child gets here.
    if relay:
        relay.forget_witness()
        relay.close()
    release(run)
    os.environ[HANDOVER_VARIABLE] = handover
    _die_with(supervisor)
    restore_signals()
    return OpenAttempt(run.folder, run.clock, supervisor=supervisor)


def _spawn_pytest(handover: str, signal_mask: set[int]) -> int:
    """Start this process's own command again, and return the child's pid."""
    environment = {**os.environ, HANDOVER_VARIABLE: handover}
    environment.pop(WATCHED_VARIABLE, None)
    command = [sys.executable, *sys.orig_argv[1:]]
    return posix.posix_spawn(sys.executable, command, environment, setsigmask=signal_mask)


def inherited_attempt() -> OpenAttempt | None:
    """Return the attempt that this process's parent already supervises, if any.

    There is one in a child that `split` has spawned, and in a child that has replaced itself with
    a new pytest through exec.
    """
    handover = os.environ.get(HANDOVER_VARIABLE)
    if handover is None:
        return None
    folder, clock, supervisor, ignored_sigchld = json.loads(handover)
    if os.getppid() != supervisor:  # the variable was meant for an ancestor of ours
        return None
    _die_with(supervisor)
    if ignored_sigchld:
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    return OpenAttempt(folder, clock, supervisor=supervisor)


def _die_with(supervisor: int) -> None:
    """Have this process killed if its parent, the supervisor, is."""
    processes.die_with_parent()
    if os.getppid() != supervisor:  # it was killed before that took effect
        os.kill(os.getpid(), signal.SIGKILL)


def start_beside(run: OpenAttempt) -> int:
    """Start a supervisor for this process, which goes on as it is. Return the supervisor's pid.

    A test may wait for all of its process's children, so the supervisor must not be one. It is
    the child of a starter that exits at once.
    """
    command = helpers.python_command("launch", "_main_beside_host", os.getpid(), run.folder)
    read_end, write_end = os.pipe()
    with open(read_end, "rb") as pipe:
        try:
            starter = posix.posix_spawn(
                command[0],
                command,
                _supervisor_environment(),
                file_actions=[
                    (os.POSIX_SPAWN_DUP2, write_end, _PID_DESCRIPTOR),
                    (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                ],
                setsigmask=watched_signals(),
                setsigdef=[signal.SIGCHLD],
            )
        finally:
            os.close(write_end)
        pid_line = pipe.readline()
    with contextlib.suppress(ChildProcessError):
        posix.waitpid(starter, 0)
    if not pid_line:
        raise OSError(0, f"{command[0]} did not run it")
    return int(pid_line)


def _supervisor_environment() -> dict[str, str]:
    """Return the environment for a fresh supervisor, which preloads no sanitizer or false clock."""
    environment = dict(os.environ)
    if HAS_LIBFAKETIME or procfs.has_sanitizer():
        environment.pop("LD_PRELOAD", None)
    return environment


# In a command that runs pytest


def call(command: list[str], environment: dict[str, str], quiet: bool) -> tuple[int, int | None]:
    """Run a command to its end, passing on any request to stop.

    Return its return code, and the number of the last signal that asked us to stop, if any.
    `quiet` sends its standard output to standard error.
    """
    original_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD, *stop_requests()})
    try:
        file_actions = [(os.POSIX_SPAWN_DUP2, 2, 1)] if quiet else []
        child = os.posix_spawn(
            command[0], command, environment, file_actions=file_actions, setsigmask=original_mask
        )
        relay = SignalRelay(child_dies_with_us=False)
        relay.set_child(child)
        return_code = os.waitstatus_to_exitcode(relay.wait_for_child())
        relay.close()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, original_mask)
    return return_code, relay.last_stop_request


# In the supervisor's process


def _become_supervisor(run: OpenAttempt, child: int, relay: SignalRelay | None) -> NoReturn:
    """Supervise the child, in this interpreter if there is a `relay` and pytest starts quickly."""
    command = helpers.python_command("launch", "_main_as_parent", child, run.folder)
    if relay:
        helpers.clean_interpreter()
        relay.set_child(child)
        supervise = load_supervisor(_create_backend(child, relay), run.folder)
        if _signal_comes_soon():
            supervise()
        relay.close()
    if run.lock is not None:
        os.set_inheritable(run.lock, True)
    with contextlib.suppress(OSError):
        posix.execve(command[0], command, _supervisor_environment())
    _main_as_parent(str(child), run.folder)  # exec has failed, so this interpreter must do


def _signal_comes_soon() -> bool:
    """Return True if pytest rings before its first test, or anything else happens, in good time.

    Only the ring (SIGURG) is consumed, which is harmless: the loop begins by reading the journals.
    """
    deadline = real.clock() + _SHORT_START_SECONDS
    while real.clock() < deadline:
        if sys.platform == "linux" and signal.sigtimedwait({signal.SIGURG}, _SIGNAL_POLL_SECONDS):
            return True
        if signal.sigpending():
            return True
    return False


def _main_as_parent(child: str, attempt_folder: str) -> NoReturn:
    """Supervise our child. A fresh interpreter starts here after `split`."""
    # The relay comes first, so that its witness misses as few signals as possible.
    relay = SignalRelay(child_dies_with_us=True)
    relay.set_child(int(child))
    supervise = load_supervisor(_create_backend(int(child), relay), attempt_folder)
    supervise()


def _main_beside_host(host: str, attempt_folder: str) -> NoReturn:
    """Detach from the host, and supervise it. The starter of `start_beside` starts here."""
    os.closerange(_PID_DESCRIPTOR + 1, _DESCRIPTOR_LIMIT)
    if posix.fork():
        os._exit(0)
    backend = _create_backend(int(host), None)
    os.write(_PID_DESCRIPTOR, b"%d\n" % os.getpid())
    os.close(_PID_DESCRIPTOR)
    supervise = load_supervisor(backend, attempt_folder)
    supervise()


def _create_backend(child: int, relay: SignalRelay | None) -> Backend:
    """Return the back end for this system. A back end can be imported only on its own system."""
    if sys.platform == "linux" and procfs.PRESENT:
        from .linux.backend import LinuxBackend

        return LinuxBackend(child, relay)
    if sys.platform == "darwin":
        from .macos.backend import MacOSBackend

        return MacOSBackend(child, relay)
    from .generic import GenericBackend

    return GenericBackend(child, relay)
