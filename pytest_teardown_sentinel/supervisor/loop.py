"""Follows the journals, and records what the back end sees happen to each process."""

from __future__ import annotations

import os

from ..folder import real_args
from ..journal import events
from ..journal.facts import Facts
from ..journal.reader import Follower, read_info
from ..model import layout
from ..model.signals import is_fault
from ..system import files, output, secrets
from ..system.private_folder import learn_shared_secrets, shared_secrets_path
from ..system.real import real
from . import backend as seen
from .backend import Backend
from .leftovers import record_leftovers
from .watch import Watch
from .watched import Record


class Supervisor:
    def __init__(self, backend: Backend, run_folder: str) -> None:
        self._backend = backend
        self._facts = Facts(read_info(run_folder))
        info = self._facts.info
        args = real_args.load(info.run_id) if info.masked else None
        secrets.learn_at_start(args or [], os.environ)
        self._secrets_file = shared_secrets_path(info.run_id)
        self._follower = Follower(run_folder, self._facts, skip=layout.SUPERVISOR)
        self._record = Record(run_folder, self._facts)
        self._watch = Watch(self._record, backend, self._read_news)
        self._oom_kills = backend.oom_kills()
        self._journal_failed = False
        self._last_tick = real.clock()

    def run(self) -> int | None:
        """Returns the status to exit with, or None for the child's own."""
        if self._facts.info.role == "silent":
            output.silence()
        try:
            for happening in self._backend.happenings():
                self._handle(happening)
                if self._facts.main.released:
                    return None
        finally:  # after a fault of ours, nobody would let a crashing process go
            for subject in self._watch.subjects.values():
                subject.release()
        self._catch_up()
        files.remove(self._secrets_file)
        if self._facts.info.supervision == "beside" and not self._adds_to_hosts_report():
            return None
        from ..finish.close import close_attempt

        self._note_oom_kills()
        self._watch.end_stuck_workers()
        if self._facts.info.role != "silent":
            record_leftovers(self._record, self._backend)
        return close_attempt(self._facts, self._record.folder, journal_failed=self._journal_failed)

    def _adds_to_hosts_report(self) -> bool:
        """It wrote that as pytest returned. How its own work then ended is no news of the run."""
        main, folder = self._facts.main, self._record.folder
        if main.done is None:
            return True
        if main.released or not os.path.isdir(folder):
            return False
        failed = main.hang or main.fault or (main.exit and is_fault(main.exit.signal))
        if main.fault and main.host_exit and main.fault.os_id in main.host_exit.own_threads:
            failed = None
        unreported = not os.path.exists(os.path.join(folder, layout.REPORT))
        return unreported or (bool(failed) and main.phase != "host")

    def _handle(self, happening: seen.Happening) -> None:
        record, subjects = self._record, self._watch.subjects
        match happening:
            case seen.Ring():
                self._catch_up()
                if (
                    self._facts.main.done and self._facts.info.supervision != "beside"
                ):  # while it exits
                    from ..finish import close  # noqa: F401
            case seen.Tick():
                self._tick()
            case seen.JournalFailed():
                self._journal_failed = True
            case seen.StopRequest(name=name, pid=pid):
                if pid is None and self._facts.main.phase != "host":
                    record.write(events.Signal(name, record.now(), happening.sender))
                self._catch_up()
                self._watch.on_stop_request(pid)
            case seen.Faulted(pid=pid, name=name, os_id=os_id):
                self._read_news()
                record.write(events.Fault(subjects[pid].process.name, name, os_id))
                if happening.held:
                    subjects[pid].take_crash(os_id)
            case seen.Ended(pid=pid) if pid == self._backend.child or pid in subjects:
                name = layout.MAIN if pid == self._backend.child else subjects[pid].process.name
                record.write(events.Exit(name, happening.code, happening.signal, record.now()))

    def _read_news(self) -> None:
        self._follower.catch_up()
        learn_shared_secrets(self._secrets_file)

    def _catch_up(self) -> None:
        self._read_news()
        self._watch.refresh()

    def _tick(self) -> None:
        self._catch_up()
        self._note_oom_kills()
        # A long gap means that we were stopped, and so was pytest.
        now = real.clock()
        seconds, self._last_tick = min(now - self._last_tick, 2 * seen.TICK_SECONDS), now
        self._watch.tick(seconds)

    def _note_oom_kills(self) -> None:
        count = self._backend.oom_kills()
        if count > self._oom_kills:
            self._oom_kills = count
            self._record.write(events.OomKill(self._record.now()))
