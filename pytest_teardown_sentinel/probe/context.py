"""What the parts of the probe share."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import sys
import weakref
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Literal, cast

import pytest

from ..journal import doorbell, events
from ..journal.writer import Journal
from ..model.attempt import QuarantineEntry, Role, Settings
from ..model.layout import ANSWERS, JOURNAL
from ..model.signals import raised_by_handler
from ..model.sources import Sources
from ..model.structs import Struct, field
from ..model.text import first_line
from ..system import processes
from ..system.real import real
from ..system.stored_text import prose
from . import frames, private
from .patches import OnImport, Patches

if sys.platform == "win32":
    from ..system import win32

_PACKAGE = __name__.partition(".")[0]


class ProbeConfig(Struct):
    """What a process needs in order to take part in a run."""

    journal: str | None
    """None for a remote worker, whose events travel through the controller."""
    clock: float
    supervisor: int | None
    settings: Settings
    role: Role = "standalone"
    plan: str | None = None
    """The folder of the plan that the run follows."""
    narrowed: bool = False
    """That plan picks the tests."""
    hosted: bool = False
    quarantine: list[QuarantineEntry] = field(default_factory=list)
    beside: bool = False
    """The supervisor is beside this process, and not its parent. See `Supervision`."""
    retry_started: float | None = None
    """When the attempt began, since the epoch, if it may be a retry."""
    secrets_file: str | None = None
    """See `private_folder.shared_secrets_path`."""


class Shield:
    """A context that turns a fault of our own into one warning, so that it cannot fail a test."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._tripped = False

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        return error is not None and self.absorbs(error)

    def absorbs(self, error: BaseException) -> bool:
        """For `except`, where entering a context would cost too much."""
        if not isinstance(error, Exception) or raised_by_handler(error):
            return False
        if not self._tripped:
            self._tripped = True
            cause = first_line(prose(repr(error)))
            self._journal.write(events.Note(cause, fault=True))
        return True


def _sources(rootdir: str) -> Sources:
    libraries = [os.path.dirname(os.__file__)]
    for entry in (one for one in sys.path if type(one) is str and one not in ("", rootdir)):
        with contextlib.suppress(OSError):
            # `pip install --target` makes one of any name.
            site = entry.endswith(("site-packages", "dist-packages", "lib-dynload"))
            if site or any(name.endswith(".dist-info") for name in real.listdir(entry)):
                libraries.append(entry)
    own = (sys.modules[name].__path__[0] for name in ("_pytest", "pytest", "pluggy", _PACKAGE))
    beside = (os.path.join(folder, name) for folder in libraries for name in ("xdist", "execnet"))
    return Sources(rootdir, libraries, [*own, *filter(os.path.isdir, beside)])


def _reset(number: int) -> None:
    if getattr(signal.getsignal(number), "__module__", None) == __name__:
        with contextlib.suppress(ValueError):
            signal.signal(number, signal.SIG_DFL)


class Context:
    """One for each watched process. Every part of the probe writes and patches through it."""

    def __init__(self, config: pytest.Config, link: ProbeConfig, *, in_worker: bool) -> None:
        self.role: Literal["alone", "controller", "worker"] = "worker" if in_worker else "alone"
        """Its part in an xdist run. A controller is known as one only once the session starts."""
        self._config = weakref.ref(config)
        self.link = link
        self.journal = Journal(link.journal, link.clock, self._report_failed_journal)
        self.shield = Shield(self.journal)
        self.sources = _sources(str(config.rootpath))
        self.patches = Patches()
        self.on_import = OnImport(self.shield)
        self.on_closing: list[Callable[[], None]] = []
        self.on_error: Callable[[], None] = lambda: None
        self.signalled: set[int] = set()
        """The pids that this process has sent a signal to."""
        self._closing = False
        self._invited = False
        self._requests = 0
        self._recorded: list[BaseException] = []
        self.last_differences: list[str] = []
        """How the sides of the latest failed `==` differed."""
        self.blames: dict[str, str] = {}
        """For a phase of the running test whose failure is not the test's own: whose it is."""

    @property
    def config(self) -> pytest.Config:
        """Held weakly, because our patches outlive the session and must not keep it alive."""
        return cast(pytest.Config, self._config())

    @property
    def in_own_process(self) -> bool:
        """False in a child that a test forked."""
        return real.getpid() == self.journal.pid

    def register(self, *parts: object) -> None:
        for part in parts:
            name = f"teardown_sentinel.{type(part).__name__.strip('_').lower()}"
            if not self.config.pluginmanager.has_plugin(name):
                self.config.pluginmanager.register(part, name)

    def ring(self) -> bool:
        return doorbell.send(self.link.supervisor, doorbell.RING)

    def listen(self, number: int, handler: Callable[[FrameType | None], object]) -> None:
        """For the supervisor's ring. The handler gets the frame that the tests' thread is at."""
        if sys.platform == "win32":
            main, frames_now = real.ident(), private.thread_frames
            cancel = win32.on_event(number, lambda: handler(frames_now().get(main)))
            self.patches.on_undo.append(cancel)
        elif not processes.handles(number):
            with contextlib.suppress(ValueError):  # pytest runs in another thread
                signal.signal(number, lambda _, frame: handler(frame))
                self.patches.on_undo.append(functools.partial(_reset, number))

    def await_supervisor(self) -> None:
        """Go on only when it has read the journal this far, and has acted on it."""
        if self.link.supervisor and self.link.journal:
            self._requests += 1
            self.journal.write(events.Request())
            with self.shield:
                if not self.journal.failure and self.ring():
                    answers = self.link.journal.removesuffix(JOURNAL) + ANSWERS
                    doorbell.await_answer(answers, self._requests)

    def _report_failed_journal(self) -> None:
        doorbell.send(self.link.supervisor, doorbell.JOURNAL_FAILED)

    def enter_phase(self, phase: str) -> None:
        self.journal.write(events.Phase(phase, self.journal.now()))

    def lose_feature(self, feature: str) -> None:
        self.journal.write(events.Note(f"With these package versions we cannot {feature}."))

    def begin_closing(self) -> None:
        """The last teardown is about to start."""
        if self._closing or not self.in_own_process:
            return
        self._closing = True
        self.journal.stop_mapping()
        self.journal.write(events.Closing(self.journal.now()))
        while self.on_closing:
            with self.shield:
                self.on_closing.pop(0)()

    def invite_tracer(self) -> None:
        """Tracing can interrupt system calls, so it waits until the last test itself is over."""
        if self._closing and not self._invited and self.in_own_process:
            self._invited = True
            self.await_supervisor()

    def unrecorded(self, error: BaseException) -> list[BaseException]:
        return [leaf for leaf in frames.leaves(error) if not frames.is_among(leaf, self._recorded)]

    def record_error(
        self, error: BaseException, step: events.Step | None, users: Sequence[str] = ()
    ) -> None:
        """Journal an exception once, at the innermost step that it passes through."""
        with self.shield:
            if new := self.unrecorded(error):
                self._recorded += new
                if step is None:
                    self.on_error()
                raised = frames.raised(error, new[0])
                raised.t, raised.step, raised.users = self.journal.now(), step, list(users)
                self.journal.write(raised)

    def unpatch(self) -> None:
        self.patches.undo()
        self.on_import.close()

    def forget_errors(self) -> None:
        """Let go of the exceptions, and of all that their frames keep alive."""
        self._recorded.clear()
