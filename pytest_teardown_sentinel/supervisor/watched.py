"""One tested process: answers its requests, and records its stacks and its last output."""

from __future__ import annotations

import contextlib
import os

from ..analysis.progress import current_step, tests_were_done, unfinished_test
from ..journal import doorbell, events
from ..journal.events import Hang, ThreadDump
from ..journal.process_facts import ProcessFacts
from ..model import layout
from ..model.kinds import EXIT_PHASES
from ..model.signals import FAIL_FAST
from ..system import files, processes
from ..system.real import real
from ..system.stored_text import prose
from . import deliberate, dumps
from .backend import Inspector
from .deadlines import FixedWaits, ProcessClock
from .distributions import find_distributions
from .faulthandler_files import CrashPipe, DumpFile
from .journal import SupervisorJournal

#: How long a tool such as gdb may take to read the stacks.
_TOOL_SECONDS = 20.0
#: How long the process may take to dump its own stacks, and how long once it is told to stop.
_DUMP_SECONDS = 2.0
_HURRIED_DUMP_SECONDS = 0.5
_MAX_OUTPUT_LENGTH = 4_000
_STDERR = 2


class WatchedProcess:
    """pytest's own process or an xdist worker, as the supervisor sees it.

    `process` is what the journals say about it, and `inspector` looks at the real thing.
    """

    def __init__(
        self,
        process: ProcessFacts,
        inspector: Inspector,
        journal: SupervisorJournal,
        waits: FixedWaits,
    ) -> None:
        self.process = process
        self.inspector = inspector
        self.pid = inspector.pid
        self.clock = ProcessClock(journal.facts, process, waits)
        self._journal = journal
        path_stem = os.path.join(journal.folder, process.name)
        self._answers_path = path_stem + layout.ANSWERS
        self._unwind_path = path_stem + layout.UNWIND
        self._dump_file = DumpFile(path_stem + layout.DUMP, inspector)
        self._crash_pipe = CrashPipe(path_stem + layout.TRAP)
        self._requests_acknowledged = 0
        self._is_watching_exit = False
        self._crash_is_recorded = False
        self._final_output_is_collected = False

    # While it runs

    def poll(self) -> None:
        """Follow the process's captured output, and attach to it if it has begun to crash.

        Call this whenever there may be news, since a crashing process waits for it.
        """
        for descriptor in (self.process.stdout_capture, self.process.capture):
            if descriptor is not None:
                self.inspector.follow_output(descriptor, is_capture=True)
        if self._crash_pipe.holds_a_crash():
            self.inspector.catch_faults()
            self._crash_pipe.release()
        elif self._crash_pipe.was_released():
            self._crash_pipe.release()  # or a long dump would fill it again

    def release(self) -> None:
        """Let the process crash from now on without waiting for us."""
        self._crash_pipe.release()

    def acknowledge(self) -> None:
        """Let the process go on if it has stopped to wait for us.

        It does so before its first test, so that we have its journal open, and before its last
        teardown, so that we can attach in time for a crash at exit.
        """
        if self._requests_acknowledged >= self.process.requests:
            return
        self._requests_acknowledged = self.process.requests
        if self.process.is_unwound:
            self.kill()
            return
        if not self._is_watching_exit:
            if self.process.closing is not None:
                # The process has survived these, and its exit must not be blamed on them.
                self._echo(dumps.windows_exceptions(self._dump_file.read_new_text()))
            if self._is_about_to_exit():
                self._watch_exit()
        doorbell.answer(self._answers_path, self._requests_acknowledged)

    def _is_about_to_exit(self) -> bool:
        """Return True from the last teardown on. A host works on until Python shuts down."""
        is_beside = self._journal.facts.info.supervision == "beside"
        if is_beside and self.process.name == layout.MAIN:
            return self.process.phase in EXIT_PHASES
        return self.process.closing is not None

    def _watch_exit(self) -> None:
        self._is_watching_exit = True
        self.inspector.follow_output(self.process.stderr or _STDERR, is_capture=False)
        self.inspector.catch_faults()

    def is_paused(self) -> bool:
        """Return True while the process's time does not count towards any limit."""
        return self.process.debugging or self._host_is_working() or self.inspector.is_paused()

    def _host_is_working(self) -> bool:
        """Return True while the caller of `pytest.main()` waits for its own threads or children."""
        awaited = self.process.host_exit
        if awaited is None:
            return False
        if not all(processes.is_gone(pid) for pid in awaited.own_children):
            return True
        if self.process.phase != "thread-join" or not awaited.own_threads:
            return False
        alive = set(self.inspector.thread_ids() or awaited.own_threads)
        if alive.intersection(awaited.own_threads):
            return True
        # With no thread of the tests alive either, Python waits for one that the host's started.
        return alive.isdisjoint(awaited.runs_threads)

    def alive_ids(self) -> list[int]:
        """Return the ids of its living threads, and of the living children that the probe knows."""
        known_threads = []
        children = []
        for survivor in self.process.survivors.values():
            if not survivor.os_id:
                continue
            if survivor.kind == "thread":
                known_threads.append(survivor.os_id)
            elif survivor.kind == "process" and processes.look(survivor.os_id):
                children.append(survivor.os_id)
        threads = self.inspector.thread_ids() or known_threads
        return threads + children

    def allow_to_unwind(self) -> None:
        """Make the process interrupt its hung test, once it has said what that waits for."""
        with contextlib.suppress(OSError):  # it is then killed when its time is up
            files.write_atomically(self._unwind_path, "")
        self.acknowledge()

    def kill(self) -> None:
        """Kill the process and its descendants, if it is still there."""
        files.remove(self._unwind_path)
        if self.inspector.is_alive():
            self.inspector.kill()

    # Reading its stacks

    def read_hang_stacks(self) -> list[ThreadDump]:
        """Return the native and Python stacks of a hung process."""
        # Native stacks come first, because the signal that asks for Python's may wake a call.
        threads = self.inspector.native_stacks(real.clock() + _TOOL_SECONDS)
        if _has_python_frames(threads):
            return threads
        return threads + self._request_fresh_stacks()

    def read_hang_stacks_in_a_hurry(self, deadline: float) -> list[ThreadDump]:
        """Return the stacks of a hung process that a signal has told to stop.

        It may be dying of that signal already. What it has just dumped is then all that we get, so
        earlier text in the dump file is not skipped.
        """
        threads = self.inspector.native_stacks(deadline)
        if _has_python_frames(threads):
            return threads
        hurry_from = deadline - _HURRIED_DUMP_SECONDS
        dumped = self._dump_file.request_stacks(_HURRIED_DUMP_SECONDS, hurry_from=hurry_from)
        return threads + dumped

    def read_stacks_gently(self) -> list[ThreadDump]:
        """Return the Python stacks of a process that is to carry on, without stopping it."""
        threads = self.inspector.peek_at_stacks(real.clock() + _TOOL_SECONDS)
        return threads or self._request_fresh_stacks()

    def _request_fresh_stacks(self) -> list[ThreadDump]:
        if self.inspector.is_alive():
            self._dump_file.read_new_text()  # skip any late answer to an earlier request
        return self._dump_file.request_stacks(_DUMP_SECONDS)

    # Hangs

    def describe_hang(self, seconds: float, *, ended: bool) -> Hang:
        """Return an event that says where the process is now. `ended` means that we will end it."""
        process = self.process
        test = unfinished_test(process)
        return Hang(
            process=process.name,
            seconds=seconds,
            alive=self.alive_ids(),
            ended=ended,
            phase=process.phase,
            steps=list(process.steps),
            mid_run=not tests_were_done(process),
            test=test.nodeid if test else None,
            collecting=process.collecting,
        )

    def add_activity(self, hang: Hang) -> None:
        """Say in `hang` what the main thread is doing.

        Call this before reading the stacks, which interrupts the call that the thread is in.
        """
        activity = self.inspector.activity()
        hang.spinning = activity.spinning
        hang.waits_for = activity.waits_for
        hang.holder = activity.holder
        hang.descriptor = activity.descriptor
        hang.place = prose(activity.place)

    def record_hang(self, hang: Hang, threads: list[ThreadDump]) -> None:
        """Write a hang and its stacks to the journal."""
        dumped_idents = {thread.ident for thread in threads if thread.ident}
        if dumped_idents and not self.inspector.thread_ids():
            # The system does not list threads, so the dump has to say which are alive.
            ended_ids = {
                survivor.os_id
                for survivor in self.process.survivors.values()
                if survivor.kind == "thread" and survivor.ident not in dumped_idents
            }
            hang.alive = [os_id for os_id in hang.alive if os_id not in ended_ids]
        self._journal.write(hang)
        self._record_stacks(threads)

    def record_plugin_timeout(self, seconds: float) -> None:
        """Record where pytest-timeout has found a test. That plugin ends the test itself."""
        hang = self.describe_hang(seconds, ended=False)
        hang.by_plugin = True
        self.record_hang(hang, self.read_hang_stacks())

    # Deaths

    def record_crash(self, faulting_thread: int) -> None:
        """Record the native stacks of a process that is held at a fault, the first time only."""
        if self._crash_is_recorded:
            return
        self._crash_is_recorded = True
        threads = self.inspector.native_stacks(real.clock() + _TOOL_SECONDS, faulting_thread)
        self._record_stacks(threads)

    def collect_final_output(self) -> None:
        """Record the dump, the captured output and the last words that an ended process left."""
        if self._final_output_is_collected:
            return
        self._final_output_is_collected = True
        self._crash_pipe.release()
        text = self._crash_pipe.text() or self._dump_file.read_new_text()
        output = self._captured_output()
        ending = self.process.exit
        fatal_text = dumps.fatal_part(text, ending.code if ending else None)
        if dumps.windows_exceptions(text):
            self._echo(text)
            text = fatal_text  # the other exceptions were handled
        else:
            self._echo(fatal_text)

        signal = dumps.fatal_signal(fatal_text)
        fault = self.process.fault
        if signal and fault is None:
            self._journal.write(events.Fault(self.process.name, signal))
        elif signal and fault and fault.name == FAIL_FAST:  # the dump says more than that
            self._journal.write(events.Fault(self.process.name, signal, fault.os_id))

        self.inspector.stop_following_output()
        died_of_signal = ending is not None and bool(ending.signal)
        if text or output or died_of_signal or self.inspector.last_words():
            threads = dumps.parse_faulthandler(fatal_text or text)
            self._record_stacks(threads, is_fatal_dump=bool(fatal_text), output=output)

    def _captured_output(self) -> str:
        """Return the end of what the running test had printed, if pytest never got to show it."""
        if self.process.done:
            return ""
        captured = self.inspector.captured_output()
        if not captured:
            return ""
        return prose(captured)[-_MAX_OUTPUT_LENGTH:]

    def _echo(self, dump: str) -> None:
        """Print a dump, as pytest's own faulthandler would have if we had not redirected it."""
        if dump and self.process.done is None:
            with contextlib.suppress(OSError):
                os.write(_STDERR, dump.encode())

    def _record_stacks(
        self, threads: list[ThreadDump], *, is_fatal_dump: bool = False, output: str = ""
    ) -> None:
        """Write stacks to the journal, with what only this machine's files can say about them."""
        libraries: set[str] = set()
        for thread in threads:
            libraries.update(frame.library for frame in thread.native if frame.library)
            if not is_fatal_dump:
                thread.current = False  # that thread only happened to take our signal

        bound_to_crash = []
        if self.process.fault or is_fatal_dump:
            bound_to_crash = deliberate.bound_to_crash(threads, current_step(self.process))
        else:
            deliberate.mark_lock_takers(threads)

        dump = events.Dump(
            process=self.process.name,
            threads=threads,
            words=[prose(line) for line in self.inspector.last_words()],
            shipped=find_distributions(libraries),
            obstacle=self.inspector.obstacle,
            output=output,
            bound_to_crash=bound_to_crash,
        )
        self._journal.write(dump)


def _has_python_frames(threads: list[ThreadDump]) -> bool:
    return any(thread.python for thread in threads)
