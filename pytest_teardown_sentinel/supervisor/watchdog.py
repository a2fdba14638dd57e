"""Enforces the time limits: says what a slow process waits for, and ends one whose time is up."""

from __future__ import annotations

import sys
from collections.abc import Callable

from ..journal import events
from ..journal.events import Hang
from ..system import processes
from ..system.real import real
from ..system.stored_text import prose
from .backend import Backend
from .deadlines import FixedWaits, SlowNotice, TimeLimit
from .dumps import is_in_debugger
from .journal import SupervisorJournal
from .watched import WatchedProcess

#: How long pytest gets to stop in good order at --sentinel-deadline, before we kill it.
_ORDERLY_STOP_SECONDS = 10.0
#: How long a hung process gets to say which tasks and which lock it waits for.
_ANSWER_SECONDS = 0.4
_ANSWER_POLL_SECONDS = 0.01
#: How many children of a hung process have their stacks read, and in how long.
_MAX_CHILDREN = 6
_CHILDREN_SECONDS = 10.0
#: That time for a test that is only slow so far. A request to stop has to wait meanwhile.
_PEEK_SECONDS = 3.0
_MAX_COMMAND_LENGTH = 300
#: On Windows, the thread that answers us is not the one that runs the test.
_CAN_INTERRUPT = sys.platform != "win32"
#: Watching what a stuck test does takes a while, so it is repeated only this often.
_ACTIVITY_INTERVAL_SECONDS = 30


class Watchdog:
    """Times the tested processes, and records the stacks of those that hang."""

    def __init__(
        self,
        watched_by_pid: dict[int, WatchedProcess],
        journal: SupervisorJournal,
        backend: Backend,
        waits: FixedWaits,
        *,
        read_journals: Callable[[], None],
        give_notice: Callable[[WatchedProcess, SlowNotice], None],
    ) -> None:
        """The caller keeps `watched_by_pid` up to date."""
        self._watched_by_pid = watched_by_pid
        self._journal = journal
        self._facts = journal.facts
        self._backend = backend
        self._waits = waits
        self._read_journals = read_journals
        self._give_notice = give_notice
        self._run_seconds = 0.0
        """How much of --sentinel-deadline is used up."""
        self._stuck: dict[int, Hang | None] = {}
        """By pid, where the last tick found a process if it was stuck."""
        self._peeked_children: dict[int, list[events.ChildDump]] = {}
        """By pid, where the children of a process were when it was last found stuck."""
        self._seconds_to_unwind: dict[int, float] = {}
        """By pid, how long each process whose test we have interrupted has until it is killed."""

    def tick(self, seconds: float) -> None:
        """Count the seconds since the last tick, and act on whatever has become due."""
        self._enforce_run_deadline(seconds)
        for watched in self._timed_processes():
            self._time_process(watched, seconds)
        for pid in list(self._seconds_to_unwind):
            self._seconds_to_unwind[pid] -= seconds
            if self._seconds_to_unwind[pid] <= 0:
                del self._seconds_to_unwind[pid]
                self._watched_by_pid[pid].kill()

    def on_stop_request(self, pid: int | None) -> None:
        """Record the hang of a process that is asked to stop while stuck. None means every one."""
        deadline = real.clock() + self._waits.stacks_at_signal
        for watched in self._timed_processes():
            hang = self._stuck.get(watched.pid)
            if hang and pid in (None, watched.pid):
                self._record_interrupted_hang(watched, hang, deadline, whole_run=pid is None)

    def end_stuck_workers(self) -> None:
        """Kill the hung workers that have outlived their controller, and hold the output open."""
        for watched in self._watched_by_pid.values():
            if watched.process.hang and not watched.process.exit:
                watched.kill()

    def _timed_processes(self) -> list[WatchedProcess]:
        """Return the processes that have neither ended nor been found hung."""
        return [
            watched
            for watched in self._watched_by_pid.values()
            if not watched.process.exit and not watched.process.hang
        ]

    # The limits of one process

    def _time_process(self, watched: WatchedProcess, seconds: float) -> None:
        """Advance a process's clock. End it if a limit has run out, or say that it is slow."""
        clock = watched.clock
        was_running = clock.is_running()
        if was_running and watched.is_paused():
            clock.restart()
        else:
            clock.advance(seconds)
        self._remember_if_stuck(watched)
        if not was_running or not watched.inspector.is_alive():
            return
        if limit := clock.expired_limit():
            self._end_hung_process(watched, limit)
        elif notice := clock.take_due_notice():
            self._give_notice(watched, notice)

    def _remember_if_stuck(self, watched: WatchedProcess) -> None:
        """Note where a stuck process is, in case a request to stop comes before the next tick.

        A signal to the whole group reaches the process when it reaches us. By the time we handle
        it, the hang may have been unwound, and it is too late to look.
        """
        hang = None
        if seconds := watched.clock.seconds_stuck():
            hang = watched.describe_hang(round(seconds), ended=False)
            self._add_recent_activity(watched, hang)
        # With such a signal already on its way, what we have just seen may be its effect.
        if not self._backend.stop_is_pending():
            self._stuck[watched.pid] = hang
            if hang is None:
                self._peeked_children.pop(watched.pid, None)

    def _add_recent_activity(self, watched: WatchedProcess, hang: Hang) -> None:
        """Say in `hang` what the main thread is doing, from the last tick if that will do."""
        earlier = self._stuck.get(watched.pid)
        is_due = round(hang.seconds) % _ACTIVITY_INTERVAL_SECONDS == 0
        if earlier is None or is_due:
            watched.add_activity(hang)
            self._peek_at_children(watched)
            return
        hang.spinning = earlier.spinning
        hang.waits_for = earlier.waits_for
        hang.holder = earlier.holder
        hang.descriptor = earlier.descriptor
        hang.place = earlier.place

    def _end_hung_process(self, watched: WatchedProcess, limit: TimeLimit) -> None:
        """Record the hang and end the process, unless its stacks show a debugger's prompt.

        A test that can still run Python is first interrupted, so that its fixtures are torn down.
        """
        hang = watched.describe_hang(limit.seconds, ended=True)
        hang.limit_name = limit.name
        watched.add_activity(hang)
        threads = watched.read_hang_stacks()
        if is_in_debugger(threads):
            watched.clock.restart()
            return
        watched.record_hang(hang, threads)
        self._record_children(watched, real.clock() + _CHILDREN_SECONDS)
        has_answered = watched.process.done is None and self._ask_what_it_waits_for(watched)
        if has_answered and limit.name == "test" and hang.test and _CAN_INTERRUPT:
            self._seconds_to_unwind[watched.pid] = self._waits.unwind
            watched.allow_to_unwind()
        else:
            watched.kill()

    # The limit of the whole run, and requests to stop

    def _enforce_run_deadline(self, seconds: float) -> None:
        """Interrupt pytest at --sentinel-deadline, and kill it if it then does not stop."""
        limit = self._facts.info.settings.deadline
        if not limit or not self._run_time_counts():
            return
        if self._run_seconds:
            self._run_seconds += seconds
        else:  # the run began before the supervisor's first tick
            self._run_seconds = max(seconds, self._journal.now())

        if self._run_seconds >= limit and not self._facts.deadline:
            self._journal.write(events.Deadline(limit))
            self._record_busy_processes()
            self._backend.interrupt()
        elif self._run_seconds >= limit + _ORDERLY_STOP_SECONDS:
            for watched in self._watched_by_pid.values():
                watched.kill()

    def _run_time_counts(self) -> bool:
        """Return False while any process is paused, and once pytest has returned to its host."""
        if self._facts.main.done and self._facts.info.supervision == "beside":
            return False
        for watched in self._watched_by_pid.values():
            if not watched.process.exit and watched.is_paused():
                return False
        return True

    def _record_busy_processes(self) -> None:
        """Record where the deadline has found each process that is stuck, testing or exiting."""
        deadline = real.clock() + self._waits.stacks_at_signal
        for watched in self._timed_processes():
            clock = watched.clock
            hang = self._stuck.get(watched.pid)
            if hang is None and (watched.process.running or clock.is_slow_to_exit()):
                seconds = max(clock.test.seconds, clock.exit.seconds)
                hang = watched.describe_hang(round(seconds), ended=False)
            if hang:
                self._record_interrupted_hang(watched, hang, deadline, whole_run=True)

    def _record_interrupted_hang(
        self, watched: WatchedProcess, hang: Hang, deadline: float, *, whole_run: bool
    ) -> None:
        """Record a hang that a signal is about to end, with what can be read by the deadline."""
        if watched.process.debugging:
            return
        threads = watched.read_hang_stacks_in_a_hurry(deadline)
        if is_in_debugger(threads):
            return
        watched.record_hang(hang, threads)
        if peeked := self._peeked_children.get(watched.pid):
            for dump in peeked:
                self._journal.write(dump)
        elif whole_run:
            self._record_children(watched, deadline)
        if hang.mid_run and whole_run:
            self._ask_what_it_waits_for(watched)
            # The signal may have brought it to its last teardown, where it waits for us.
            watched.acknowledge()

    # More evidence for a hang

    def _record_children(self, watched: WatchedProcess, deadline: float) -> None:
        """Record what the first few descendants of a hung process are doing."""
        for dump in self._dump_children(watched, self._children_of(watched), deadline):
            self._journal.write(dump)

    def _peek_at_children(self, watched: WatchedProcess) -> None:
        """Remember where a stuck test's own children are, without stopping them.

        A request to stop that goes to the whole group ends them before we could look.
        """
        left_earlier = {survivor.os_id for survivor in watched.process.survivors.values()}
        pids = [pid for pid in self._children_of(watched) if pid not in left_earlier]
        dumps = self._dump_children(watched, pids, real.clock() + _PEEK_SECONDS, gently=True)
        if not self._backend.stop_is_pending():
            self._peeked_children[watched.pid] = [dump for dump in dumps if dump.threads]

    def _children_of(self, watched: WatchedProcess) -> list[int]:
        """Return a process's descendants, except xdist's workers."""
        pids = [child.pid for child in processes.descendants(watched.pid)]
        return [pid for pid in pids if pid not in self._watched_by_pid]

    def _dump_children(
        self, watched: WatchedProcess, pids: list[int], deadline: float, *, gently: bool = False
    ) -> list[events.ChildDump]:
        """Return where the first few of these children are. `gently` does not stop them."""
        native = self._facts.info.settings.native_stacks != "off"
        dumps = []
        for pid in pids[:_MAX_CHILDREN]:
            if real.clock() >= deadline:
                break
            inspector = self._backend.inspect(pid, native=native)
            command = prose(processes.command_line(pid), _MAX_COMMAND_LENGTH)
            activity = inspector.activity()
            read_stacks = inspector.peek_at_stacks if gently else inspector.native_stacks
            dump = events.ChildDump(
                process=watched.process.name,
                pid=pid,
                command=command,
                waits_for="" if activity.spinning else activity.waits_for,
                threads=read_stacks(deadline),
            )
            dumps.append(dump)
        return dumps

    def _ask_what_it_waits_for(self, watched: WatchedProcess) -> bool:
        """Have a hung process journal its tasks and its lock. Return True if it does so soon."""
        deadline = real.clock() + _ANSWER_SECONDS
        watched.process.inside = None
        if not watched.inspector.ask_what_it_waits_for():
            return False
        while watched.process.inside is None and real.clock() < deadline:
            real.sleep(_ANSWER_POLL_SECONDS)
            self._read_journals()
        return watched.process.inside is not None
