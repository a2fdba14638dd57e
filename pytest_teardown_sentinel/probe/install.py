"""Puts the parts of the probe together for one process."""

from __future__ import annotations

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
from . import xdist
from .context import Context, ProbeConfig
from .dumps import Dumps
from .environment import watch_environment
from .first_use import FirstUse
from .fixtures import Fixtures
from .invocation import Invocation
from .leaks.watcher import LeakWatcher
from .owners import Owners
from .results import Results
from .session import Session
from .shutdown import Shutdown, watch_exit_handlers
from .signals import watch_signals
from .stuck import Stuck


class Probe:
    """`report_in_process` stands in for a supervisor that is not the parent, or is missing."""

    def __init__(
        self,
        config: pytest.Config,
        link: ProbeConfig,
        *,
        in_worker: bool = False,
        report_in_process: Callable[[int | None, Exception | None], int | None] | None = None,
    ) -> None:
        self.context = context = Context(config, link, in_worker=in_worker)
        self._report_in_process = report_in_process
        self._runs_folder = Path(link.journal).parent.parent if link.journal else None
        self._outer_watcher = os.environ.get(WATCHED_VARIABLE)
        os.environ[WATCHED_VARIABLE] = str(real.getpid())
        self._outer_run = os.environ.get(OUTER_VARIABLE)
        if link.journal and link.journal != os.devnull:
            os.environ[OUTER_VARIABLE] = os.path.dirname(link.journal)
        start = events.Start(real.getpid(), real.ident(), link.journal is not None)
        start.libraries, start.runner = context.sources.libraries, list(context.sources.runner)
        start.hosted = link.hosted
        start.os_id = None if sys.platform == "linux" else threading.get_native_id()
        context.journal.write(start)
        context.enter_phase("startup")
        watch_environment(context)
        self._shutdown = Shutdown(context)
        owners = Owners(context.sources, hosted=link.hosted)
        self._turns = LeakWatcher(context, owners, Fixtures(context))
        self._dumps: Dumps | None = None
        with context.shield:
            watch_signals(context, owners)
        if link.supervisor and link.journal:
            with context.shield:
                self._prepare_for_stacks(link.supervisor, link.journal, owners)
        if link.quarantine:
            from .quarantine import Quarantine

            context.register(Quarantine(context, link.quarantine))
        if link.retry_started is not None and link.journal:
            from .reads import Reads

            context.register(Reads(context, link.retry_started))
        if not in_worker:
            context.register(Invocation(context))
        context.register(self, Session(context, self._conclude), self._turns)

    def _prepare_for_stacks(self, supervisor: int, journal: str, owners: Owners) -> None:
        context = self.context
        if context.link.settings.native_stacks != "off":
            processes.allow_tracing_by(supervisor)
        watch_exit_handlers(context, owners)
        first_use = FirstUse(context, owners)
        self._turns.on_boundary = first_use.check
        context.patches.on_undo.append(first_use.close)
        self._dumps = Dumps(context, journal)
        context.register(self._dumps, Stuck(context))

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return collection_path == self._runs_folder or None

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        """Registered this late, Results journals each report before the terminal shows it."""
        context = self.context
        if context.config.pluginmanager.has_plugin("dsession"):
            context.register(xdist.Controller(context))
            return
        if context.link.journal is None:
            context.register(xdist.RemoteWorker(context))
        context.register(Results(context))

    def _conclude(self, status: int | None) -> int | None:
        context, dumps = self.context, self._dumps
        if dumps and not context.link.beside:
            dumps.rearm()
        self._turns.finish()
        context.journal.write(events.Done(status, context.journal.now()))
        if self._report_in_process is None:
            self._shutdown.leave_pytest(self._turns.left_running)
            self._shutdown.await_hosts_exit(lambda: None)
            return status
        if dumps:
            self._shutdown.leave_pytest(self._turns.left_running)
            dumps.stand_down()
        context.unpatch()
        self._turns.close()
        outer = {WATCHED_VARIABLE: self._outer_watcher, OUTER_VARIABLE: self._outer_run}
        for name, value in outer.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value
        status = self._report_in_process(status, context.journal.failure)
        if dumps:
            self._shutdown.await_hosts_exit(dumps.take_over)
        return status
