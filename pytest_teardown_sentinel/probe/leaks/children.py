"""The detector of child processes, and of their descendants and orphans.

We see a child start if it comes from subprocess or multiprocessing. Any other process we find only
at the next boundary, among all that are new on this machine. We follow it if it descends from this
one, and `lineage` works out who is behind it.
"""

from __future__ import annotations

import functools
import os
import subprocess
import weakref
from typing import Any

from ...journal.events import Leftover
from ...model.layout import WATCHED_VARIABLE
from ...model.leak_rules import LeakMark
from ...system import processes
from ..context import Context
from ..owners import LiveOrigin, Owners
from . import private
from .child_crashes import ChildCrashWatcher
from .detector import Detector, OnFound, Tracked
from .lineage import ChildStart, Lineage
from .new_ids import NewIds
from .process_jobs import ProcessJobs
from .serving import process_takes_work

_CURRENT_TEST = "PYTEST_CURRENT_TEST"
#: We give up on a process's ancestors after this many.
_MAX_GENERATIONS = 32
#: init adopts orphans, and 0 is the parent of a process that came from outside our container.
_TOPMOST_PIDS = (0, 1)
#: This is in the command line of the supervisor's own helper processes.
_SUPERVISOR_MODULE = f"{__name__.partition('.')[0]}.supervisor"


class ChildProcess(Tracked):
    """A child or a further descendant, known by its pid and, once it is seen alive, its birth."""

    kind = "process"

    def __init__(self, pid: int, origin: LiveOrigin, detector: ChildDetector) -> None:
        super().__init__(origin, detector.journal.now())
        self.pid = pid
        self.os_id = pid
        self.label = ""
        """The name of a `multiprocessing.Process`, whose command line says little."""
        self.start: ChildStart | None = None
        """How we saw it start, or how we saw the child start that it descends from."""
        self._detector = detector
        self._parent_pid = 0
        self._command = ""

    def is_alive(self) -> bool:
        if processes.is_gone(self.pid):  # much cheaper than a look
            return False
        snapshot = processes.look(self.pid)
        if snapshot is None:
            return False
        if self.birth is not None and self.birth != snapshot.birth:  # its pid has been reused
            return False
        self._parent_pid = snapshot.parent
        self.birth = snapshot.birth
        return True

    def name(self) -> str:
        command = processes.command_line(self.pid)
        if command:
            self._command = command
        if self.label:
            return f"{self.label} ({self._command})"
        return self._command

    def on_survival(self) -> None:
        if self.serves:
            self._detector.jobs.follow()

    def marks(self) -> list[LeakMark]:
        return ["child"] if self._parent_pid == self._detector.journal.pid else []

    def holds_output(self) -> bool:
        return processes.holds_any(self.pid, self._detector.output_pipes)

    def reap(self) -> None:
        if self.birth:  # without it, we could hit a stranger that has got the same pid
            processes.end(processes.with_family(self.pid, self.birth))
            self._detector.journal.write(Leftover(self.pid, command="", reaped=True))


class ChildDetector(Detector):
    """Wraps the start of a `Popen` and of a `multiprocessing.Process`, and looks for the rest."""

    def __init__(self, context: Context, owners: Owners, found: OnFound) -> None:
        self._context = context
        self._owners = owners
        self._found = found
        self.journal = context.journal
        self.output_pipes = processes.output_pipes()
        self.jobs = ProcessJobs(context, owners)
        self._pid = context.journal.pid
        self._environment = os.environ  # the real one, since a test may replace `os.environ`
        self._lineage = Lineage(owners)
        self._followed: weakref.WeakValueDictionary[int, ChildProcess]
        self._followed = weakref.WeakValueDictionary()
        """The processes that the tracker still holds, by pid."""
        self._fork_server_tests: dict[int, str | None] = {}
        """The value of PYTEST_CURRENT_TEST that each fork server hands down, by its pid."""
        self._last_fork: LiveOrigin | None = None
        """Who last called `os.fork`, which does not tell its hooks the child's pid."""

        self._crashes = ChildCrashWatcher(context, owners, self._lineage)
        self._watch_subprocess()
        context.on_import.patch(private.PROCESS_MODULE, self._watch_multiprocessing)
        self._crashes.watch_multiprocessing()
        context.patches.after_fork(self._note_fork, in_child=False)

    # The children that we see start

    def _watch_subprocess(self) -> None:
        method = private.spawn_method(subprocess.Popen)
        if method is None:
            self._context.lose_feature("name the line that started a subprocess")
            return
        original = getattr(subprocess.Popen, method)

        @functools.wraps(original)
        def spawn(popen: Any, /, *args: object, **kwargs: object) -> None:
            __tracebackhide__ = True
            original(popen, *args, **kwargs)
            self._follow_child(popen.pid)

        self._context.patches.replace(subprocess.Popen, method, spawn)
        self._crashes.watch_subprocess()

    def _watch_multiprocessing(self, module: Any) -> None:
        original = module.BaseProcess.start

        @functools.wraps(original)
        def start(process: Any) -> None:
            __tracebackhide__ = True
            serves = False
            with self._context.shield:
                serves = process_takes_work(process)
            original(process)
            self._follow_child(process.pid, process, serves=serves)

        self._context.patches.replace(module.BaseProcess, "start", start)

    def _follow_child(self, pid: object, process: Any = None, *, serves: bool = False) -> None:
        """Follow a new child. `process` is its `multiprocessing.Process`, if it has one."""
        with self._context.shield:
            if type(pid) is not int:  # a test has mocked the call that starts it
                return
            if not self._context.in_own_process:
                return
            child = self._add(pid, self._owners.origin())
            child.serves = serves
            if process is not None:
                child.label = str(process.name)
                child.daemon = bool(process.daemon)
                child.joined_at_exit = not child.daemon
            child.start = ChildStart(
                pid=pid,
                current_test=self._inherited_test(process),
                origin=child.origin,
                label=child.label,
                serves=serves,
                job_before=self._owners.last_process_job,
            )
            self._lineage.add(child.start)
            self._context.signalled.discard(pid)  # that was an earlier process with this pid
            self._found(child)

    def _add(self, pid: int, origin: LiveOrigin) -> ChildProcess:
        child = ChildProcess(pid, origin, self)
        self._followed[pid] = child
        return child

    def _inherited_test(self, process: object) -> str | None:
        """Return a new child's PYTEST_CURRENT_TEST. A fork server hands down its own, old one."""
        server = private.fork_server_of(process)
        if server is None:
            return self._environment.get(_CURRENT_TEST)
        if server not in self._fork_server_tests:
            self._fork_server_tests[server] = processes.variable(server, _CURRENT_TEST)
        return self._fork_server_tests[server]

    def _note_fork(self) -> None:
        with self._context.shield:
            self._last_fork = self._owners.origin()

    # The processes that we find at a boundary

    def look(self, new: NewIds | None) -> None:
        if new is None:
            return
        if self._context.xdist_role != "controller":  # else each worker follows its own
            for pid in new.processes:
                if pid not in self._followed:
                    self._follow_if_ours(pid)
        self._last_fork = None

    def _follow_if_ours(self, pid: int) -> None:
        """Follow a new process if it descends from this one.

        We climb through its ancestors. If we follow one of them, that settles it. Otherwise we
        reach `top`, whose parent is this process, the supervisor or init.
        """
        roots = (self._pid, self._context.probe_config.supervisor, *_TOPMOST_PIDS)
        top = pid
        snapshot = processes.look(top)
        for _ in range(_MAX_GENERATIONS):
            if snapshot is None:
                return
            ancestor = self._followed.get(snapshot.parent)
            if ancestor is not None and ancestor.is_alive():
                origin = self._lineage.origin_of_descendant(ancestor.origin, ancestor.start)
                self._follow_descendant(pid, origin, ancestor.start)
                return
            if snapshot.parent in roots:
                break
            top = snapshot.parent
            snapshot = processes.look(top)

        if snapshot is not None and snapshot.parent == self._pid:
            self._follow_stray(pid, is_child=top == pid)
            return
        has_our_mark = processes.variable(pid, WATCHED_VARIABLE) == str(self._pid)
        is_adopted = snapshot is not None and self._is_our_adopted_orphan(top, snapshot.parent)
        if has_our_mark or is_adopted:
            self._follow_stray(pid, is_child=False)

    def _is_our_adopted_orphan(self, pid: int, parent_pid: int) -> bool:
        """Return True if the supervisor has adopted a process, and it can only come from us."""
        if parent_pid != self._context.probe_config.supervisor:
            return False
        if (
            self._context.xdist_role == "worker"
        ):  # it could be any worker's, so the supervisor reports it
            return False
        return _SUPERVISOR_MODULE not in processes.command_line(pid)

    def _follow_stray(self, pid: int, *, is_child: bool) -> None:
        """Follow an orphan, or a child that native code or `os.fork` has started."""
        fork = self._last_fork
        if fork is not None and fork.owner.ended is None and self._has_our_command_line(pid):
            self._found(self._add(pid, fork))
            return
        current_test = processes.variable(pid, _CURRENT_TEST)
        followed = [child.start for child in list(self._followed.values()) if child.start]
        origin, start = self._lineage.trace_stray(pid, current_test, followed)
        if is_child:
            self._found(self._add(pid, origin))
        else:
            self._follow_descendant(pid, origin, start)

    def _has_our_command_line(self, pid: int) -> bool:
        return processes.command_line(pid) == processes.command_line(self._pid)

    def _follow_descendant(self, pid: int, origin: LiveOrigin, start: ChildStart | None) -> None:
        descendant = self._add(pid, origin)
        descendant.start = start
        descendant.indirect = True
        self._found(descendant)
