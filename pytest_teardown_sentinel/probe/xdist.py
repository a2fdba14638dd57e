"""The two ends of an xdist run. Workers on this machine write their own journals.

A remote worker cannot, so it sends its events along with its reports and the controller writes
them. What such a worker does after its session has finished is not seen.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Generator, Sequence
from typing import Any

import pytest

from ..journal import events
from ..journal.writer import Journal
from ..model.codec import decode
from ..model.layout import FORKS, JOURNAL, MAIN, SUPERVISOR
from ..model.statuses import code_and_signal
from ..model.structs import fields_of, replace
from ..system import secrets
from ..system.private_folder import learn_shared_secrets
from ..system.processes import await_exit
from ..system.real import real
from ..system.stored_text import bounded_id, prose
from . import private
from .context import Context, ProbeConfig
from .session import record_selection

KEY = "teardown_sentinel"
_STACK_SECONDS = 60


def link_from(worker_input: dict[str, Any]) -> ProbeConfig | None:
    if KEY not in worker_input:
        return None
    link = decode(ProbeConfig, json.loads(worker_input[KEY]))
    # Another machine has another clock, so a remote worker is told the age of the run.
    return link if link.journal else replace(link, clock=real.clock() - link.clock)


def _name(node: Any) -> str:
    name = re.sub(r"[^\w.-]", "_", str(node.gateway.id))
    return f"worker-{name}" if name in (MAIN, SUPERVISOR, FORKS) else name


class Controller:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._journal = context.journal
        self._clock = context.link.clock
        self._unfinished: dict[str, Any] = {}
        """The Popen of each local worker whose exit is not in the journal yet."""
        self._selection_known = False

    def _journal_path(self, node: Any) -> str:
        own = self._context.link.journal or os.devnull
        if own == os.devnull:
            return own
        return os.path.join(os.path.dirname(own), _name(node) + JOURNAL)

    def pytest_configure_node(self, node: Any) -> None:
        spec = node.gateway.spec
        local = bool(spec.popen and not spec.via)
        if process := private.worker_process(node):
            self._unfinished[_name(node)] = process
        elif local:
            self._context.lose_feature("see how xdist workers exit")
        journal = self._journal_path(node)
        link = replace(self._context.link, journal=journal, hosted=False, beside=False)
        if not local:
            link = replace(link, journal=None, supervisor=None, clock=self._journal.now())
            link.secrets_file = None
        node.workerinput[KEY] = json.dumps(link, default=fields_of)

    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        if not self._selection_known:
            self._selection_known = True
            if self._context.link.secrets_file:  # only the workers have imported the tests
                learn_shared_secrets(self._context.link.secrets_file)
            secrets.settle_ids()
            record_selection(self._context, ids)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if lines := report.__dict__.pop(KEY, None):
            self._relay(report.__dict__["node"], lines)
        if report.when not in ("setup", "call", "teardown"):
            nodeid, message = bounded_id(report.nodeid), prose(str(report.longrepr))
            self._journal.write(events.CrashReport(nodeid, report.outcome, message))

    def _relay(self, node: Any, lines: bytes) -> None:
        Journal(self._journal_path(node), self._clock, lambda: None).append(lines)

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        name = _name(node)
        if lines := getattr(node, "workeroutput", {}).pop(KEY, None):
            self._relay(node, lines)
        if error is None or hasattr(node, "workeroutput"):
            return
        if name not in self._unfinished:
            self._journal.write(events.Exit(name, t=self._journal.now()))
            return
        await_exit(self._unfinished[name], 1)
        self._record_exit(name, overdue=False)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self) -> Generator[None, object, object]:
        limit = private.worker_exit_limit(self._context.config)
        if self._context.link.supervisor:
            self._leave_to_supervisor(limit)
        began = self._journal.now()
        lingering = {name for name, worker in self._unfinished.items() if worker.poll() is None}
        try:
            return (yield)  # xdist stops its workers in here
        finally:
            overdue = self._journal.now() - began >= limit
            for name in list(self._unfinished):
                self._record_exit(name, overdue=overdue and name in lingering)

    def _leave_to_supervisor(self, xdist_limit: float) -> None:
        """It ends a stuck worker, by default when xdist would, but takes the stacks first."""
        limit = self._context.link.settings.exit_limit(xdist_limit)
        for worker in self._unfinished.values():
            private.delay_kill(worker, limit + _STACK_SECONDS if limit else None)
        self._journal.write(events.StopWorkers(limit))

    def _record_exit(self, name: str, *, overdue: bool) -> None:
        code = self._unfinished[name].poll()
        if code is not None:
            del self._unfinished[name]
            end = events.Exit(name, *code_and_signal(code), self._journal.now())
            end.overdue = overdue and end.signal == "SIGKILL"
            self._journal.write(end)


class RemoteWorker:
    def __init__(self, context: Context) -> None:
        self._context = context

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Registered before Results, so called after it: this report's event is included."""
        report.__dict__[KEY] = self._context.journal.take()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            self._context.config.__dict__["workeroutput"][KEY] = self._context.journal.take()
