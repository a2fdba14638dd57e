"""Points faulthandler at a file of the run, so that the supervisor gets the Python stacks.

The supervisor prints what pytest's faulthandler would have printed, so the user loses nothing.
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

_HANDLED = ("SIGSEGV", "SIGFPE", "SIGABRT", "SIGBUS", "SIGILL")


class Dumps:
    def __init__(self, context: Context, journal_path: str) -> None:
        self._context = context
        self._path = journal_path.removesuffix(JOURNAL) + DUMP
        self._held: dict[int, int] = {}
        """The inode behind each descriptor of ours."""
        self._stderr = self._hold(duplicate_high(2))
        context.journal.write(events.Stderr(self._stderr))
        self._trap_path = journal_path.removesuffix(JOURNAL) + TRAP
        self._descriptor: int | None = None
        self._registered: list[int] = []
        self._redirected = False
        context.on_closing.append(self._dump_on_sigterm)
        context.patches.after_fork(self._let_go, in_child=True)

    def _hold(self, descriptor: int) -> int:
        self._held[descriptor] = real.fstat(descriptor).st_ino
        return descriptor

    def _file(self) -> int:
        """Opened anew if a test has closed it."""
        with contextlib.suppress(OSError):
            known = self._descriptor
            if known is not None and real.fstat(known).st_ino == real.stat(self._path).st_ino:
                return known
        self._descriptor = open_high(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        return self._hold(self._descriptor)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_load_initial_conftests(self) -> Generator[None, object, object]:
        """pytest has begun to capture. A crash would take the captured last words with it."""
        with contextlib.suppress(OSError):
            captured, original = real.fstat(2), real.fstat(self._stderr)
            if stat.S_ISREG(captured.st_mode) and captured.st_ino != original.st_ino:
                copies = (self._hold(duplicate_high(descriptor)) for descriptor in (2, 1))
                self._context.journal.write(events.Capture(*copies))
        return (yield)

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self) -> None:
        with contextlib.suppress(OSError):
            if faulthandler.is_enabled():
                self._redirect()
                self._set_trap()
        self._dump_on_sigterm()

    def _set_trap(self) -> None:
        link = self._context.link
        wanted = link.settings.native_stacks != "off" and self._context.role != "controller"
        if (
            wanted
            and link.supervisor
            and (descriptor := trap.make(self._trap_path, link.supervisor))
        ):
            faulthandler.enable(self._hold(descriptor))

    def _redirect(self) -> None:
        faulthandler.enable(self._file())
        self._redirected = True

    def _register(self, number: int, *, chain: bool) -> None:
        """Works even while another thread holds the GIL, unlike a handler written in Python."""
        if sys.platform == "win32":
            if number == doorbell.DUMP_STACKS and number not in self._registered:
                self._context.listen(number, lambda _: faulthandler.dump_traceback(self._file()))
                self._registered.append(number)
        elif number in self._registered or not processes.handles(number):
            faulthandler.register(number, self._file(), chain=chain)
            self._registered.append(number)

    def _dump_on_sigterm(self) -> None:
        """A signal to the process group may end a hang before the supervisor can look."""
        with contextlib.suppress(OSError):
            self._register(doorbell.DUMP_STACKS, chain=False)
            if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
                self._register(signal.SIGTERM, chain=True)

    def rearm(self) -> None:
        """pytest has turned faulthandler off. A program's own handlers must stay in charge."""
        numbers = filter(None, map(signal_number, _HANDLED))
        if faulthandler.is_enabled() or not any(map(processes.handles, numbers)):
            with contextlib.suppress(OSError):
                self._redirect()

    def stand_down(self) -> None:
        """pytest's host gets its process back as it was."""
        self._stderr = 2
        self._context.journal.write(events.Stderr(2))
        self._let_go()
        while self._held:
            descriptor, inode = self._held.popitem()
            with contextlib.suppress(OSError):
                if real.fstat(descriptor).st_ino == inode:
                    real.close(descriptor)
        self._descriptor = None

    def take_over(self) -> None:
        """The host has begun to exit."""
        self.rearm()
        self._dump_on_sigterm()

    def _let_go(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            if self._redirected and faulthandler.is_enabled():
                faulthandler.enable(self._stderr)
            while self._registered:
                number = self._registered.pop()
                if sys.platform != "win32":
                    handler = signal.getsignal(number)
                    faulthandler.unregister(number)
                    if handler not in (signal.SIG_DFL, None):  # a test has set its own since
                        signal.signal(number, handler)
        self._redirected = False
