"""The supervisor's loop: follows the journals, and records what happens to each process.

A healthy run goes like this:

1. pytest rings before its first test, and waits. We read its journal, and acknowledge.
2. While the tests run we load the `reporter`, and at each tick let the watchdog check the time.
3. pytest rings before its last teardown, and waits. We attach to it, in case it crashes on its
   way out, and acknowledge.
4. It exits. We record how, and write the report.
"""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING

from ..folder import real_args
from ..journal import events
from ..journal.facts import Facts
from ..journal.process_facts import ProcessFacts
from ..journal.reader import Follower, read_info
from ..model import layout
from ..model.signals import is_fault
from ..system import files, output, secrets
from ..system.private_folder import learn_shared_secrets, shared_secrets_path
from ..system.real import real
from .backend import (
    TICK_SECONDS,
    Backend,
    Faulted,
    Happening,
    JournalFailed,
    ProcessEnded,
    Ring,
    StopRequest,
    Tick,
)
from .deadlines import SlowNotice, read_fixed_waits
from .journal import SupervisorJournal
from .leftovers import record_leftovers
from .watchdog import Watchdog
from .watched import WatchedProcess

if TYPE_CHECKING:
    from .reporter import SupervisorReporter

#: After a longer gap between two ticks we were probably stopped, and pytest with us.
_MAX_SECONDS_PER_TICK = 2 * TICK_SECONDS


class Supervisor:
    """Watches one attempt until pytest has ended, and then reports on it."""

    def __init__(self, backend: Backend, attempt_folder: str) -> None:
        info = read_info(attempt_folder)
        unmasked_args = real_args.load(info.run_id) if info.masked else None
        secrets.learn_at_start(unmasked_args or [], os.environ)
        self._secrets_file = shared_secrets_path(info.run_id)

        self._backend = backend
        self._folder = attempt_folder
        self._waits = read_fixed_waits()
        self._facts = Facts(info)
        self._follower = Follower(attempt_folder, self._facts, skip=layout.SUPERVISOR)
        self._journal = SupervisorJournal(attempt_folder, self._facts)
        self._watched_by_pid: dict[int, WatchedProcess] = {}
        self._watchdog = Watchdog(
            self._watched_by_pid,
            self._journal,
            backend,
            self._waits,
            read_journals=self._read_journals,
            give_notice=self._give_notice,
        )
        self._reporter: SupervisorReporter | None = None
        self._tests_have_begun = False
        self._oom_kills = backend.oom_kills()
        self._journal_failed = False
        self._last_tick = real.clock()

    def run(self) -> int | None:
        """Supervise to the end. Return the status to exit with, or None for the child's own."""
        if self._facts.info.role == "silent":
            output.silence()
        try:
            for happening in self._backend.happenings():
                self._handle(happening)
                if self._facts.main.released:  # the host has begun a run with another supervisor
                    return None
        finally:
            # Even after an error of ours, no crashing process may be left waiting for us.
            for watched in self._watched_by_pid.values():
                watched.release()
        self._catch_up()
        files.remove(self._secrets_file)
        if self._facts.info.supervision == "beside" and not self._has_news_for_hosts_report():
            return None
        return self._report()

    def _report(self) -> int | None:
        """Deal with the processes that are left, write the report, and return the exit status."""
        reporter = self._load_reporter()
        self._record_oom_kills()
        self._watchdog.end_stuck_workers()
        if self._facts.info.role != "silent":
            record_leftovers(self._journal, self._backend)
        return reporter.write_report(journal_failed=self._journal_failed)

    def _give_notice(self, watched: WatchedProcess, notice: SlowNotice) -> None:
        self._load_reporter().give_notice(watched, notice)

    def _load_reporter(self) -> SupervisorReporter:
        """Return the reporter, which is imported on the first call.

        pytest's first test waits for our first answer, and so for all that is imported at the top
        of this file. The reporter would make that wait three times as long.
        """
        if self._reporter is None:
            from .reporter import SupervisorReporter

            self._reporter = SupervisorReporter(self._facts, self._folder)
        return self._reporter

    def _has_news_for_hosts_report(self) -> bool:
        """Return True if the report that a host writes as pytest returns is missing or outdated."""
        main = self._facts.main
        if main.done is None:
            return True
        if main.released or not os.path.isdir(self._folder):
            return False
        if not os.path.exists(os.path.join(self._folder, layout.REPORT)):
            return True
        return _crashed_or_hung(main) and not _was_in_hosts_own_work(main)

    def _handle(self, happening: Happening) -> None:
        """Act on one happening. The back end goes on with it only when this returns."""
        match happening:
            case Ring():
                self._on_ring()
            case Tick():
                self._on_tick()
            case JournalFailed():
                self._journal_failed = True
            case StopRequest():
                self._on_stop_request(happening)
            case Faulted():
                self._on_fault(happening)
            case ProcessEnded():
                self._on_process_ended(happening)

    def _on_ring(self) -> None:
        self._catch_up()
        if self._facts.main.requests and not self._tests_have_begun:
            self._tests_have_begun = True
            self._on_tests_begun()

    def _on_tests_begun(self) -> None:
        """Load the reporter now, when nothing waits for us, and not when pytest has ended."""
        if self._facts.info.supervision == "beside":
            return  # a host writes its own report, so we seldom need one
        # The time limits work without it. The error will come again when it is needed.
        with contextlib.suppress(ImportError):
            self._load_reporter()

    def _on_tick(self) -> None:
        self._catch_up()
        self._record_oom_kills()
        now = real.clock()
        seconds = min(now - self._last_tick, _MAX_SECONDS_PER_TICK)
        self._last_tick = now
        self._watchdog.tick(seconds)

    def _on_stop_request(self, request: StopRequest) -> None:
        if request.pid is None and self._facts.main.phase != "host":
            self._journal.write(events.Signal(request.signal, self._journal.now(), request.sender))
        self._catch_up()
        self._watchdog.on_stop_request(request.pid)

    def _on_fault(self, fault: Faulted) -> None:
        self._read_journals()
        watched = self._watched_by_pid[fault.pid]
        self._journal.write(events.Fault(watched.process.name, fault.signal, fault.thread_id))
        if fault.held:
            watched.record_crash(fault.thread_id)

    def _on_process_ended(self, ended: ProcessEnded) -> None:
        """Record the exit, if it is that of pytest or of a worker."""
        if ended.pid == self._backend.child:
            name = layout.MAIN
        elif ended.pid in self._watched_by_pid:
            name = self._watched_by_pid[ended.pid].process.name
        else:
            return  # an orphan that we had adopted, or a traced thread
        self._journal.write(events.Exit(name, ended.code, ended.signal, self._journal.now()))

    def _read_journals(self) -> None:
        """Bring the facts up to date, and learn the secrets that the tests have come across."""
        self._follower.catch_up()
        learn_shared_secrets(self._secrets_file)

    def _catch_up(self) -> None:
        """Read the journals, and do what each process on this machine now needs from us."""
        self._read_journals()
        for process in list(self._facts.processes.values()):
            if process.start is not None and process.start.local:
                self._serve(process, process.start.pid)

    def _serve(self, process: ProcessFacts, pid: int) -> None:
        """Start watching a process if it is new, and answer it if it waits for us."""
        if pid not in self._watched_by_pid:
            native = self._facts.info.settings.native_stacks != "off"
            inspector = self._backend.inspect(pid, native=native)
            self._watched_by_pid[pid] = WatchedProcess(
                process, inspector, self._journal, self._waits
            )
        watched = self._watched_by_pid[pid]
        if process.exit:
            watched.collect_final_output()
            return
        watched.poll()
        if overdue := process.overdue:
            process.overdue = None
            watched.record_plugin_timeout(overdue.seconds)
        watched.acknowledge()

    def _record_oom_kills(self) -> None:
        count = self._backend.oom_kills()
        if count > self._oom_kills:
            self._oom_kills = count
            self._journal.write(events.OomKill(self._journal.now()))


def _crashed_or_hung(process: ProcessFacts) -> bool:
    if process.hang or process.fault:
        return True
    return process.exit is not None and is_fault(process.exit.signal)


def _was_in_hosts_own_work(host: ProcessFacts) -> bool:
    """Return True if a host ended in its own code or thread, which says nothing about the tests."""
    if host.phase == "host":
        return True
    if host.fault is None or host.host_exit is None:
        return False
    return host.fault.os_id in host.host_exit.own_threads
