"""The two ends of an xdist run: the controller, and a worker on another machine.

A local worker writes its own journal. A remote one cannot, so it sends its events along with its
reports and the controller writes them. What such a worker does after its session has finished is
not seen. For both kinds, it is the controller that journals how a worker ended.

A `node` is xdist's object for one worker, in the controller.
"""

from __future__ import annotations

import itertools
import json
import os
import re
from collections.abc import Generator, Sequence
from typing import Any

import pytest

from ..journal import events
from ..journal.writer import Journal
from ..model.codec import decode
from ..model.kinds import TEST_PHASES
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

#: Our key in a worker's input, in its output, and among the attributes of its reports.
_KEY = "teardown_sentinel"
#: How long the supervisor may take over a stuck worker's stacks, before xdist kills that after all.
_STACK_SECONDS = 60
#: How long a worker may take to be gone, once the controller has lost its connection to it.
_DYING_SECONDS = 1


def probe_config_from(worker_input: dict[str, Any]) -> ProbeConfig | None:
    """Return the `ProbeConfig` that the controller has sent, or None if that is not watched."""
    if _KEY not in worker_input:
        return None
    probe_config = decode(ProbeConfig, json.loads(worker_input[_KEY]))
    if not probe_config.journal:
        # Another machine has another clock, so a remote worker has been told the age of the run.
        age_of_run = probe_config.clock
        probe_config.clock = real.clock() - age_of_run
    return probe_config


class XdistController:
    """A plugin that sets each worker's probe up, relays remote events, and journals the exits."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._journal = context.journal
        self._unfinished: dict[str, Any] = {}
        """The `Popen` of each local worker whose exit is not in the journal yet, by its name."""
        self._first_collection: tuple[str, Sequence[str]] | None = None
        """The worker that was the first to have collected, and its tests."""
        self._has_recorded_mismatch = False

    def pytest_configure_node(self, node: Any) -> None:
        """Send a new worker its `ProbeConfig`, and keep hold of its process if it is local."""
        process = private.worker_process(node)
        if process:
            self._unfinished[_worker_name(node)] = process
        elif private.is_local_worker(node):
            self._context.lose_feature("see how xdist workers exit")
        node.workerinput[_KEY] = json.dumps(self._config_for(node), default=fields_of)

    def pytest_xdist_node_collection_finished(self, node: Any, ids: Sequence[str]) -> None:
        """Journal the selected tests, as the first worker has collected them."""
        if self._first_collection:
            self._compare_collection(_worker_name(node), ids, *self._first_collection)
            return
        self._first_collection = (_worker_name(node), ids)
        secrets_file = self._context.probe_config.secrets_file
        if secrets_file:  # only the workers have imported the tests, and seen what those set
            learn_shared_secrets(secrets_file)
        secrets.settle_ids()
        record_selection(self._context, ids)

    def _compare_collection(
        self, worker: str, ids: Sequence[str], first_worker: str, first_ids: Sequence[str]
    ) -> None:
        """Journal where a worker's tests first differ from the first one's, once in a run."""
        if self._has_recorded_mismatch:
            return
        for pair in itertools.zip_longest(first_ids, ids, fillvalue=""):
            if pair[0] != pair[1]:
                self._has_recorded_mismatch = True
                differing = [bounded_id(nodeid) for nodeid in pair]
                only_order = sorted(first_ids) == sorted(ids)
                self._journal.write(events.Mismatch([first_worker, worker], differing, only_order))
                return

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Take a remote worker's events off its report, and journal a test whose worker died."""
        lines = report.__dict__.pop(_KEY, None)
        if lines:
            self._relay(private.node_of_report(report), lines)
        if report.when not in TEST_PHASES:  # xdist has made this report up
            crash = events.CrashReport(
                id=bounded_id(report.nodeid),
                outcome=report.outcome,
                message=prose(str(report.longrepr)),
            )
            self._journal.write(crash)

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        """Relay a remote worker's last events, and journal the end of any that has died."""
        lines = getattr(node, "workeroutput", {}).pop(_KEY, None)
        if lines:
            self._relay(node, lines)
        has_finished_its_session = hasattr(node, "workeroutput")
        if error is None or has_finished_its_session:
            return
        name = _worker_name(node)
        if name in self._unfinished:
            await_exit(self._unfinished[name], _DYING_SECONDS)
            self._record_exit(name, overdue=False)
        else:  # we cannot learn its status
            self._journal.write(events.Exit(name, t=self._journal.now()))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self) -> Generator[None, object, object]:
        """Journal how each local worker exits, and whether xdist ran out of patience with it."""
        xdist_limit = private.worker_exit_limit(self._context.config)
        if self._context.probe_config.supervisor:
            self._leave_stuck_workers_to_supervisor(xdist_limit)
        began = self._journal.now()
        running = {name for name, process in self._unfinished.items() if process.poll() is None}
        try:
            return (yield)  # xdist stops its workers in here
        finally:
            ran_out_of_time = self._journal.now() - began >= xdist_limit
            for name in list(self._unfinished):
                self._record_exit(name, overdue=ran_out_of_time and name in running)

    def _config_for(self, node: Any) -> ProbeConfig:
        """Return the `ProbeConfig` for a worker."""
        probe_config = replace(self._context.probe_config, hosted=False, beside=False)
        if private.is_local_worker(node):
            probe_config.journal = self._journal_path(node)
        else:
            probe_config.journal = None
            probe_config.supervisor = None
            probe_config.secrets_file = None
            probe_config.clock = self._journal.now()  # see `probe_config_from`
        return probe_config

    def _journal_path(self, node: Any) -> str:
        """Return the path of a worker's journal, which lies beside our own."""
        own_path = self._context.probe_config.journal
        if not own_path or own_path == os.devnull:
            return os.devnull
        return os.path.join(os.path.dirname(own_path), _worker_name(node) + JOURNAL)

    def _relay(self, node: Any, lines: bytes) -> None:
        """Append the lines that a remote worker has sent to its journal."""
        journal = Journal(self._journal_path(node), self._context.probe_config.clock, lambda: None)
        journal.append(lines)

    def _leave_stuck_workers_to_supervisor(self, xdist_limit: float) -> None:
        """Hold back xdist's kill, so that the supervisor can take a stuck worker's stacks first.

        The supervisor then ends the worker itself, by default just when xdist would have.
        """
        limit = self._context.probe_config.settings.exit_limit(xdist_limit)
        delay = limit + _STACK_SECONDS if limit else None  # a limit of 0 is none
        for process in self._unfinished.values():
            private.delay_kill(process, delay)
        self._journal.write(events.StopWorkers(limit))

    def _record_exit(self, name: str, *, overdue: bool) -> None:
        """Journal a local worker's exit if it has happened. xdist may kill one that's `overdue`."""
        returncode = self._unfinished[name].poll()
        if returncode is None:
            return
        del self._unfinished[name]
        code, signal = code_and_signal(returncode)
        killed_by_xdist = overdue and signal == "SIGKILL"
        self._journal.write(
            events.Exit(
                name, code=code, signal=signal, t=self._journal.now(), overdue=killed_by_xdist
            )
        )


class RemoteWorker:
    """A plugin that sends a remote worker's journal to the controller, a piece at a time."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Attach the events so far to a report that xdist is about to send.

        We are registered before `Results` and so are called after it: its event is included.
        """
        report.__dict__[_KEY] = self._context.journal.take()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self) -> Generator[None, object, object]:
        """Send the remaining events with the worker's output."""
        try:
            return (yield)
        finally:
            private.worker_output(self._context.config)[_KEY] = self._context.journal.take()


def _worker_name(node: Any) -> str:
    """Return a worker's name, in a form that is safe for its journal's file.

    The user can choose any id with `--tx`, even one that another of the run's journals has.
    """
    name = re.sub(r"[^\w.-]", "_", private.worker_id(node))
    if name in (MAIN, SUPERVISOR, FORKS):
        return f"worker-{name}"
    return name
