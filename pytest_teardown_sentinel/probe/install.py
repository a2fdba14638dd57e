"""Puts the parts of the probe together for one process, and takes them apart when pytest ends.

Most parts are pytest plugins. pluggy calls the one that was registered last first, so the order of
registration matters.
"""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path

import pytest

from ..journal import events
from ..model.layout import OUTER_VARIABLE, WATCHED_VARIABLE
from ..system import processes
from ..system.real import real
from . import private
from .context import Context, ProbeConfig
from .dumps import FaulthandlerControl
from .environment import watch_environment
from .first_use import FirstUseRecorder
from .fixtures import Fixtures
from .forks import ForkRecorder
from .invocation import InvocationRecorder
from .leaks.watcher import LeakWatcher
from .owners import Owners
from .quarantine import QuarantinePlugin
from .reads import ReadRecorder
from .results import Results
from .session import SessionRecorder
from .shutdown import ShutdownRecorder, watch_exit_handlers
from .signals import watch_signals
from .stuck import StuckTestRecorder
from .xdist import RemoteWorker, XdistController

#: Takes pytest's status and any reason why the journal is behind. Returns the status to exit with.
ReportInProcess = Callable[[int | None, Exception | None], int | None]


class Probe:
    """Watches one process, from the moment when it is made.

    A supervisor that is our parent makes the report after we have exited. If it stands beside us or
    is missing, pass `report_in_process`, which is called to make the report as pytest returns.
    """

    def __init__(
        self,
        config: pytest.Config,
        probe_config: ProbeConfig,
        *,
        in_worker: bool = False,
        report_in_process: ReportInProcess | None = None,
    ) -> None:
        context = Context(config, probe_config, in_worker=in_worker)
        self.context = context
        self._report_in_process = report_in_process
        self._runs_folder = (
            Path(probe_config.journal).parent.parent if probe_config.journal else None
        )
        self._outer_variables = _announce_to_nested_runs(probe_config)
        context.journal.write(_start_event(context))
        context.enter_phase("startup")

        watch_environment(context)
        self._shutdown = ShutdownRecorder(context)
        owners = Owners(context.sources, hosted=probe_config.hosted)
        self._leak_watcher = LeakWatcher(context, owners, Fixtures(context))
        self._faulthandler: FaulthandlerControl | None = None
        """Only a supervised process has one."""
        with context.shield:
            watch_signals(context, owners)
        if probe_config.supervisor and probe_config.journal:
            with context.shield:
                self._assist_supervisor(probe_config.supervisor, probe_config.journal, owners)

        if probe_config.quarantine:
            context.register(QuarantinePlugin(context, probe_config.quarantine))
        if probe_config.retry_started is not None and probe_config.journal:
            context.register(ReadRecorder(context, probe_config.retry_started))
        if not in_worker:
            context.register(InvocationRecorder(context))
        context.register(self, SessionRecorder(context, self._conclude), self._leak_watcher)
        context.register(ForkRecorder(context, owners))

    def _assist_supervisor(self, supervisor: int, journal: str, owners: Owners) -> None:
        """Install the parts whose evidence is of use only if a supervisor sees a crash or hang."""
        context = self.context
        if context.probe_config.settings.native_stacks != "off":
            allow_tracing = functools.partial(processes.allow_tracing_by, supervisor)
            allow_tracing()
            context.patches.after_fork(allow_tracing, in_child=True)  # no child inherits it
        watch_exit_handlers(context, owners)
        first_use = FirstUseRecorder(context, owners)
        self._leak_watcher.on_boundary = first_use.check
        context.patches.on_undo.append(first_use.close)
        self._faulthandler = FaulthandlerControl(context, journal)
        context.register(
            self._faulthandler,
            StuckTestRecorder(context, owners, self._leak_watcher.unfinished_jobs),
        )

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """Keep pytest from searching our own records for tests."""
        if collection_path == self._runs_folder:
            return True
        return None

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        """Register the parts that follow the tests' reports.

        By being registered this late, `Results` journals each report before the terminal shows it.
        """
        context = self.context
        if private.has_xdist_workers(context.config):
            context.register(XdistController(context))
            return
        if context.probe_config.journal is None:
            context.register(RemoteWorker(context))
        context.register(Results(context))

    def _conclude(self, status: int | None) -> int | None:
        """Journal that pytest is done, and return the status to exit with."""
        context = self.context
        if self._faulthandler and not context.probe_config.beside:
            self._faulthandler.rearm()
        self._leak_watcher.finish()
        if context.is_unwinding:
            context.await_kill()
        context.journal.write(events.Done(status, context.journal.now()))
        if self._report_in_process is not None:
            return self._uninstall_and_report(self._report_in_process, status)
        # Someone else will report, so the probe stays in place to watch the exit.
        self._shutdown.leave_pytest(self._leak_watcher.left_running)
        self._shutdown.await_hosts_exit(take_over=lambda: None)
        return status

    def _uninstall_and_report(self, report: ReportInProcess, status: int | None) -> int | None:
        """Leave the process as we found it, make the report, and return the status to exit with.

        If a supervisor stands beside us, we come back to help it when the host begins to exit.
        """
        context = self.context
        if self._faulthandler:
            self._shutdown.leave_pytest(self._leak_watcher.left_running)
            self._faulthandler.stand_down()
        context.unpatch()
        self._leak_watcher.close()
        _restore_variables(self._outer_variables)
        status = report(status, context.journal.failure)
        if self._faulthandler:
            self._shutdown.await_hosts_exit(take_over=self._faulthandler.take_over)
        return status


def _start_event(context: Context) -> events.Start:
    """Return the first event of this process's journal."""
    return events.Start(
        pid=real.getpid(),
        ident=real.ident(),
        local=context.probe_config.journal is not None,
        libraries=context.sources.libraries,
        runner=list(context.sources.runner),
        hosted=context.probe_config.hosted,
        os_id=None if sys.platform == "linux" else threading.get_native_id(),
    )


def _announce_to_nested_runs(probe_config: ProbeConfig) -> dict[str, str | None]:
    """Set the variables that tell a pytest which a test starts about us. Return the old values."""
    old_values = {name: os.environ.get(name) for name in (WATCHED_VARIABLE, OUTER_VARIABLE)}
    os.environ[WATCHED_VARIABLE] = str(real.getpid())
    if probe_config.journal and probe_config.journal != os.devnull:
        os.environ[OUTER_VARIABLE] = os.path.dirname(probe_config.journal)
    return old_values


def _restore_variables(values: dict[str, str | None]) -> None:
    """Give environment variables these values. None unsets one."""
    for name, value in values.items():
        os.environ.pop(name, None)
        if value is not None:
            os.environ[name] = value
