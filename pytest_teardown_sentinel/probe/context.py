"""What the parts of the probe share: settings, the journal, and the line to the supervisor."""

from __future__ import annotations

import contextlib
import functools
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
from ..model.kinds import Phase
from ..model.layout import ANSWERS, JOURNAL
from ..model.structs import Struct, field
from ..system import processes
from ..system.real import real
from . import frames, private
from .import_patcher import ImportPatcher
from .library_folders import find_sources
from .patches import Patches
from .shield import Shield

if sys.platform == "win32":
    from ..system import win32

#: A process's part in an xdist run.
XdistRole = Literal["alone", "controller", "worker"]


class ProbeConfig(Struct):
    """What a process needs in order to take part in a run. An xdist worker is sent it as JSON."""

    journal: str | None
    """The journal's path. None for a remote worker, whose events travel through the controller."""
    clock: float
    """What `real.clock()` read when the run started."""
    supervisor: int | None
    """The supervisor's pid, if there is one."""
    settings: Settings
    role: Role = "standalone"
    plan: str | None = None
    """The folder of the plan that the run follows."""
    narrowed: bool = False
    """That plan picks the tests."""
    hosted: bool = False
    """A script of the user's, the host, has called pytest."""
    quarantine: list[QuarantineEntry] = field(default_factory=list)
    beside: bool = False
    """The supervisor is beside this process, and not its parent. See `Supervision`."""
    retry_started: float | None = None
    """When the attempt began, since the epoch, if it may be a retry."""
    secrets_file: str | None = None
    """See `private_folder.shared_secrets_path`."""


class Context:
    """The state of one watched process. Every part of the probe writes and patches through it."""

    def __init__(
        self, config: pytest.Config, probe_config: ProbeConfig, *, in_worker: bool
    ) -> None:
        self.xdist_role: XdistRole = "worker" if in_worker else "alone"
        """A controller is known as one only once the session starts."""
        self.probe_config = probe_config
        self.journal = Journal(
            probe_config.journal, probe_config.clock, self._report_failed_journal
        )
        self.shield = Shield(self.journal)
        self.sources = find_sources(str(config.rootpath))
        self.patches = Patches()
        self.on_import = ImportPatcher(self.shield)
        self.on_closing: list[Callable[[], None]] = []
        """Each is called once, just before the last teardown."""
        self.on_error: Callable[[], None] = lambda: None
        """Called for an exception that escapes from pytest itself, before that is journalled."""
        self.in_force_at: Callable[[BaseException], events.InForce | None] = lambda error: None
        """Says what earlier tests have left that a failure touches. The leak watcher sets it."""
        self.on_variable_set: Callable[[str], None] = lambda name: None
        """Called as an environment variable is given a value."""
        self.is_unwinding = False
        """We have interrupted a hung test, so that its fixtures are torn down. See `stuck`."""
        self.signalled: set[int] = set()
        """The pids that this process has sent a signal to. A process group's is negative."""
        self.last_differences: list[str] = []
        """How the sides of the latest failed `==` differed."""
        self.blames: dict[str, str] = {}
        """For a phase of the running test whose failure is not the test's own: whose it is."""
        self._config = weakref.ref(config)
        self._is_closing = False
        self._has_invited_tracer = False
        self._requests_made = 0
        self._recorded_errors: list[BaseException] = []

    @property
    def config(self) -> pytest.Config:
        """pytest's config. It is held weakly, since our patches outlive the session."""
        return cast(pytest.Config, self._config())

    @property
    def in_own_process(self) -> bool:
        """Whether this is still the watched process, and not a child that a test has forked."""
        return real.getpid() == self.journal.pid

    def register(self, *parts: object) -> None:
        """Register each part as a pytest plugin, unless one of its class is registered already."""
        manager = self.config.pluginmanager
        for part in parts:
            class_name = type(part).__name__.strip("_").lower()
            name = f"teardown_sentinel.{class_name}"
            if not manager.has_plugin(name):
                manager.register(part, name)

    def lose_feature(self, feature: str) -> None:
        """Tell the user that a private API has gone. `feature` completes "we cannot ..."."""
        self.journal.write(events.Note(f"With these package versions we cannot {feature}."))

    def unpatch(self) -> None:
        """Put back all that the probe has replaced, and patch no module that is imported later."""
        self.patches.undo()
        self.on_import.close()

    # Talking to the supervisor

    def ring(self) -> bool:
        """Ask the supervisor to read the journal now. Return False if it cannot be reached."""
        return doorbell.send(self.probe_config.supervisor, doorbell.RING)

    def await_supervisor(self) -> None:
        """Wait until the supervisor has read the journal this far, and has acted on it."""
        if not self.probe_config.supervisor or not self.probe_config.journal:
            return
        self._requests_made += 1
        self.journal.write(events.Request())
        with self.shield:
            if self.journal.failure:  # it will not see the request
                return
            if self.ring():
                answers = self.probe_config.journal.removesuffix(JOURNAL) + ANSWERS
                doorbell.await_answer(answers, self._requests_made)

    def await_kill(self) -> None:
        """Tell the supervisor that we are done unwinding, and wait until it has killed us."""
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, ValueError):
                stream.flush()
        self.journal.write(events.Unwound())
        self.await_supervisor()

    def listen(self, number: int, handler: Callable[[FrameType | None], object]) -> None:
        """Call `handler` whenever the supervisor sends this `doorbell` number.

        The handler gets the frame that the tests' thread is at. A signal that the program handles
        itself is left to it.
        """
        if sys.platform == "win32":
            tests_thread = real.ident()
            thread_frames = private.thread_frames

            def on_event() -> None:  # in a thread of the system's
                handler(thread_frames().get(tests_thread))

            stop_listening = win32.on_event(number, on_event)
            self.patches.on_undo.append(stop_listening)
        elif not processes.handles(number):
            with contextlib.suppress(ValueError):  # pytest does not run in the main thread
                signal.signal(number, lambda _, frame: handler(frame))
                self.patches.on_undo.append(functools.partial(_remove_our_handler, number))

    def _report_failed_journal(self) -> None:
        doorbell.send(self.probe_config.supervisor, doorbell.JOURNAL_FAILED)

    # The course of the session

    def enter_phase(self, phase: Phase) -> None:
        """Journal that the process begins this phase now."""
        self.journal.write(events.PhaseEntered(phase, self.journal.now()))

    def begin_closing(self) -> None:
        """Journal that the last teardown is about to start, and call `on_closing`, only once."""
        if self._is_closing or not self.in_own_process:
            return
        self._is_closing = True
        self.journal.stop_mapping()
        self.journal.write(events.Closing(self.journal.now()))
        while self.on_closing:
            callback = self.on_closing.pop(0)
            with self.shield:
                callback()

    def invite_tracer(self) -> None:
        """Give the supervisor time to start tracing this process, if closing has begun.

        Tracing can interrupt system calls, so call this only when the last test itself is over.
        """
        if self._is_closing and not self._has_invited_tracer and self.in_own_process:
            self._has_invited_tracer = True
            self.await_supervisor()

    # Exceptions outside the tests

    def record_error(
        self, error: BaseException, step: events.Step | None, users: Sequence[str] = ()
    ) -> None:
        """Journal an exception that has escaped from `step`, or with None, from pytest itself.

        One that passes through nested steps is journalled only for the innermost. For a fixture,
        `users` are the tests that ask for it.
        """
        with self.shield:
            new_errors = self.unrecorded(error)
            if not new_errors:
                return
            self._recorded_errors += new_errors
            if step is None:
                self.on_error()
            raised = frames.raised(error, new_errors[0])
            raised.t = self.journal.now()
            raised.step = step
            raised.users = list(users)
            raised.in_force = self.in_force_at(error)
            self.journal.write(raised)

    def unrecorded(self, error: BaseException) -> list[BaseException]:
        """Return the exception, or the members of a group, that `record_error` has not yet seen."""
        recorded = self._recorded_errors
        return [leaf for leaf in frames.leaves(error) if not frames.is_among(leaf, recorded)]

    def forget_errors(self) -> None:
        """Let go of the recorded exceptions, and of all that their frames keep alive."""
        self._recorded_errors.clear()


def _remove_our_handler(number: int) -> None:
    """Undo `Context.listen` for a signal, unless a test has set its own handler since."""
    handler = signal.getsignal(number)
    if getattr(handler, "__module__", None) == __name__:
        with contextlib.suppress(ValueError):  # not in the main thread
            signal.signal(number, signal.SIG_DFL)
