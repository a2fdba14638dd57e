"""Points faulthandler at a file of the run, so that the supervisor gets the Python stacks.

The supervisor prints what pytest's faulthandler would have printed, so the user loses nothing.

Over the life of a process:

* Before the conftests load, we journal descriptors through which the supervisor can read the real
  stderr and pytest's captured output.
* Once pytest has turned faulthandler on, we redirect it: to the trap if one can be set (see
  `journal.trap`), and else to the dump file. Two signals now dump the stacks too.
* pytest turns faulthandler off as it ends. `rearm` turns it on again for the interpreter's exit.
* If the supervisor stands beside a host, `stand_down` undoes it all while that host goes on with
  its own work, and `take_over` brings it back for the exit.
"""

from __future__ import annotations

import contextlib
import faulthandler
import os
import signal
import stat
import sys
from collections.abc import Generator

import pytest

from ..journal import doorbell, events, trap
from ..model.layout import DUMP, JOURNAL, TRAP
from ..model.signals import signal_number
from ..system import processes
from ..system.real import duplicate_high, open_high, real
from .context import Context

if sys.platform == "win32":
    from ..system import win32

_STDOUT = 1
_STDERR = 2
#: The signals that `faulthandler.enable` takes over.
_FAULTHANDLER_SIGNALS = ("SIGSEGV", "SIGFPE", "SIGABRT", "SIGBUS", "SIGILL")


class FaulthandlerControl:
    """Decides where faulthandler writes, and for which signals, in a supervised process."""

    def __init__(self, context: Context, journal_path: str) -> None:
        self._context = context
        stem = journal_path.removesuffix(JOURNAL)
        self._dump_path = stem + DUMP
        self._trap_path = stem + TRAP
        self._inodes: dict[int, int] = {}
        """The inode behind each descriptor of ours. A test may close one and reuse its number."""
        self._dump_descriptor: int | None = None
        self._dumping_signals: list[int] = []
        self._is_redirected = False
        self._stderr = self._hold(duplicate_high(_STDERR))
        context.journal.write(events.Stderr(self._stderr))
        # Again before the last teardown, since a test may have closed the file or reset a signal.
        context.on_closing.append(self._dump_on_signals)
        context.patches.after_fork(self._give_faulthandler_back, in_child=True)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_load_initial_conftests(self) -> Generator[None, object, object]:
        """Tell the supervisor where pytest captures output, which a crash would take with it."""
        with contextlib.suppress(OSError):
            if self._is_stderr_captured():
                stderr = self._hold(duplicate_high(_STDERR))
                stdout = self._hold(duplicate_high(_STDOUT))
                self._context.journal.write(events.Capture(stderr, stdout))
        return (yield)

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self) -> None:
        """Redirect faulthandler, now that pytest has had its chance to turn that on."""
        with contextlib.suppress(OSError):
            if faulthandler.is_enabled():
                self._redirect()
                self._set_trap()
        self._dump_on_signals()

    def rearm(self) -> None:
        """Point faulthandler at the dump file after pytest has turned it off.

        If the program has a handler of its own for a crash, that stays in charge.
        """
        if not faulthandler.is_enabled() and _has_crash_handler():
            return
        with contextlib.suppress(OSError):
            if sys.platform == "win32" and not faulthandler.is_enabled():
                win32.keep_status_of_abort()
            self._redirect()

    def stand_down(self) -> None:
        """Give the process back as it was to the host that has called pytest."""
        self._stderr = _STDERR
        self._context.journal.write(events.Stderr(_STDERR))
        self._give_faulthandler_back()
        while self._inodes:
            descriptor, inode = self._inodes.popitem()
            with contextlib.suppress(OSError):
                if real.fstat(descriptor).st_ino == inode:
                    real.close(descriptor)
        self._dump_descriptor = None

    def take_over(self) -> None:
        """Undo `stand_down`, since the host has begun to exit."""
        self.rearm()
        self._dump_on_signals()

    def _hold(self, descriptor: int) -> int:
        """Remember that a descriptor is ours to close, and return it."""
        self._inodes[descriptor] = real.fstat(descriptor).st_ino
        return descriptor

    def _is_stderr_captured(self) -> bool:
        """Return True if stderr now goes to another file than it did at the start."""
        current = real.fstat(_STDERR)
        original = real.fstat(self._stderr)
        return stat.S_ISREG(current.st_mode) and current.st_ino != original.st_ino

    def _dump_file(self) -> int:
        """Return a descriptor of the dump file. It is opened anew if a test has closed it."""
        descriptor = self._dump_descriptor
        if descriptor is not None:
            with contextlib.suppress(OSError):
                if real.fstat(descriptor).st_ino == real.stat(self._dump_path).st_ino:
                    return descriptor
        self._dump_descriptor = open_high(self._dump_path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        return self._hold(self._dump_descriptor)

    def _redirect(self) -> None:
        faulthandler.enable(self._dump_file())
        self._is_redirected = True

    def _set_trap(self) -> None:
        """Make a crash in mid-run wait until the supervisor can take its native stacks."""
        probe_config = self._context.probe_config
        if probe_config.settings.native_stacks == "off" or not probe_config.supervisor:
            return
        descriptor = trap.make(self._trap_path, probe_config.supervisor)
        if descriptor:
            faulthandler.enable(self._hold(descriptor))

    def _dump_on_signals(self) -> None:
        """Dump the stacks when the supervisor asks for them, and on a SIGTERM.

        A SIGTERM to the process group may end a hang before the supervisor can look.
        """
        with contextlib.suppress(OSError):
            self._dump_on(doorbell.DUMP_STACKS, chain=False)
            if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
                self._dump_on(signal.SIGTERM, chain=True)

    def _dump_on(self, number: int, *, chain: bool) -> None:
        """Dump the stacks on a signal, unless the program handles that itself.

        faulthandler does so even while another thread holds the GIL, unlike a handler written in
        Python. With `chain`, the signal then has its usual effect.
        """
        is_ours = number in self._dumping_signals
        if sys.platform == "win32":  # which has no `faulthandler.register`
            if number == doorbell.DUMP_STACKS and not is_ours:
                self._context.listen(
                    number, lambda _: faulthandler.dump_traceback(self._dump_file())
                )
                self._dumping_signals.append(number)
        elif is_ours or not processes.handles(number):
            faulthandler.register(number, self._dump_file(), chain=chain)
            self._dumping_signals.append(number)

    def _give_faulthandler_back(self) -> None:
        """Let faulthandler write to stderr again, and give up our signals."""
        with contextlib.suppress(OSError, ValueError):
            if self._is_redirected and faulthandler.is_enabled():
                faulthandler.enable(self._stderr)
            while self._dumping_signals:
                _stop_dumping_on(self._dumping_signals.pop())
        self._is_redirected = False


def _has_crash_handler() -> bool:
    """Return True if something in this process handles one of faulthandler's signals."""
    for name in _FAULTHANDLER_SIGNALS:
        number = signal_number(name)
        if number and processes.handles(number):
            return True
    return False


def _stop_dumping_on(number: int) -> None:
    """Undo `faulthandler.register`, but keep any handler that a test has set since."""
    if sys.platform != "win32":
        handler = signal.getsignal(number)
        faulthandler.unregister(number)
        if handler not in (signal.SIG_DFL, None):
            signal.signal(number, handler)
