"""The detector of child processes, and of their descendants and orphans.

We see a child start. A descendant we only find at the next boundary, and trace back through its
parent or, once that has ended, through the PYTEST_CURRENT_TEST that it has inherited. Both lead to
whoever started the child. If that was in an earlier turn, the child may be a shared worker doing
another test's job, and then nobody is more than suspected.
"""

from __future__ import annotations

import collections
import functools
import os
import subprocess
import weakref
from collections.abc import Callable
from typing import Any

from ...journal.events import ChildCrashed, Leftover
from ...model.layout import WATCHED_VARIABLE
from ...model.signals import is_fault
from ...model.statuses import code_and_signal
from ...model.structs import Struct, replace
from ...system import processes
from ...system.secrets import masked_args
from ...system.stored_text import prose
from .. import private
from ..context import Context
from ..owners import Origin, Owners
from .detector import Detector, Tracked
from .new_ids import NewIds
from .serving import ProcessJobs, is_channel, takes_work

_CURRENT_TEST = "PYTEST_CURRENT_TEST"
_MAX_DEPTH = 32
#: Code that uses one of these names finds out for itself how its child ended.
_EXAMINING = {"returncode", "exitcode", "ret", "wait", "poll", "call", "raises", "assertRaises"}


class Child(Tracked):
    kind = "process"

    def __init__(self, pid: int, origin: Origin, detector: Children) -> None:
        super().__init__(origin, detector.journal.now())
        self.os_id = self.pid = pid
        self.label = ""
        """The name of a multiprocessing.Process, whose command line says little."""
        self.spawn: _Spawn | None = None
        """How we saw it start, or the child that it descends from."""
        self._detector = detector
        self._parent = 0
        self._command = ""

    def alive(self) -> bool:
        snapshot = None if processes.is_gone(self.pid) else processes.look(self.pid)
        if snapshot is None or self.birth not in (None, snapshot.birth):
            return False
        self._parent, self.birth = snapshot.parent, snapshot.birth
        return True

    def name(self) -> str:
        self._command = processes.command_line(self.pid) or self._command
        return f"{self.label} ({self._command})" if self.label else self._command

    def survived(self) -> None:
        if self.serves:
            self._detector.jobs.follow()

    def marks(self) -> list[str]:
        return ["child"] if self._parent == self._detector.journal.pid else []

    def holds_output(self) -> bool:
        return processes.holds_any(self.pid, self._detector.pipes)

    def end(self) -> None:
        if self.birth:
            processes.end(processes.with_family(self.pid, self.birth))
            self._detector.journal.write(Leftover(self.pid, "", reaped=True))


class _Spawn(Struct):
    """A child that we saw start."""

    pid: int
    test: str | None
    """The value of PYTEST_CURRENT_TEST, which all of its descendants inherit."""
    origin: Origin
    label: str = ""
    serves: bool = False
    """It is a multiprocessing.Process that takes its work from others."""
    job_before: Origin | None = None
    """The last job that any worker process had been given by then, which is not this one's."""


class Children(Detector):
    def __init__(self, context: Context, owners: Owners, found: Callable[[Tracked], None]) -> None:
        super().__init__(context, owners, found)
        self.journal = context.journal
        self.pipes = processes.output_pipes()
        self.jobs = ProcessJobs(context, owners)
        self._fork_servers: dict[int, str | None] = {}
        """The value of PYTEST_CURRENT_TEST that each hands down, by its pid."""
        self._pid = context.journal.pid
        self._environment = os.environ
        self._spawns: collections.deque[_Spawn] = collections.deque(maxlen=100)
        self._known: weakref.WeakValueDictionary[int, Child] = weakref.WeakValueDictionary()
        self._forked: Origin | None = None
        """Of the last os.fork, which does not tell its hooks the pid."""
        self._watch_subprocess()
        context.on_import.patch("multiprocessing.process", self._watch_multiprocessing)
        for method in ("fork", "forkserver"):
            context.on_import.patch(f"multiprocessing.popen_{method}", self._watch_status)
        on_wait = functools.partial(self._watch_status, method="wait")
        context.on_import.patch("multiprocessing.popen_spawn_win32", on_wait)
        context.patches.after_fork(self._after_fork, in_child=False)

    def _after_fork(self) -> None:
        with self._context.shield:
            self._forked = self._owners.origin()

    def _add(self, pid: int, origin: Origin) -> Child:
        child = self._known[pid] = Child(pid, origin, self)
        return child

    def _started(self, pid: object, process: Any = None, *, serves: bool = False) -> None:
        """Follow a new child. `process` is its multiprocessing.Process, if it has one."""
        with self._context.shield:
            if type(pid) is not int or not self._context.in_own_process:
                return
            child = self._add(pid, self._owners.origin())
            child.serves = serves
            if process is not None:
                child.label = str(process.name)
                child.daemon = bool(process.daemon)
                child.joined_at_exit = not child.daemon
            child.spawn = _Spawn(
                pid,
                test=self._inherited_test(process),
                origin=child.origin,
                label=child.label,
                serves=serves,
                job_before=self._owners.last_process_job,
            )
            self._spawns.append(child.spawn)
            self._context.signalled.discard(pid)
            self._found(child)

    def _inherited_test(self, process: object) -> str | None:
        """Return a new child's PYTEST_CURRENT_TEST. A fork server hands down its own, old one."""
        server = private.fork_server_of(process)
        if server is None:
            return self._environment.get(_CURRENT_TEST)
        if server not in self._fork_servers:
            self._fork_servers[server] = processes.variable(server, _CURRENT_TEST)
        return self._fork_servers[server]

    def _job_of(self, spawn: _Spawn) -> Origin | None:
        """Return who most likely gave its job to a shared worker, if there is any sign."""
        job = self._owners.last_process_job
        if job is None or not spawn.serves or self._owners.has_turn(spawn.origin.owner):
            return None
        if job is spawn.job_before:
            return None
        return replace(job, shared=True)

    def _behind(self, origin: Origin, spawn: _Spawn | None) -> Origin:
        """Return who is behind a new descendant of the process that `origin` started."""
        if self._owners.has_turn(origin.owner):
            return origin
        job = self._job_of(spawn) if spawn else None
        return job or replace(origin, shared=True)

    def _watch_subprocess(self) -> None:
        if (name := private.spawn_method(subprocess.Popen)) is None:
            self._context.lose_feature("name the line that started a subprocess")
            return
        original = getattr(subprocess.Popen, name)

        @functools.wraps(original)
        def spawn(popen: Any, /, *args: object, **kwargs: object) -> None:
            __tracebackhide__ = True
            original(popen, *args, **kwargs)
            self._started(popen.pid)

        self._context.patches.replace(subprocess.Popen, name, spawn)
        for method in private.status_methods(subprocess.Popen):
            self._watch_status(subprocess, method)

    def _watch_status(self, module: Any, method: str = "poll") -> None:
        original = getattr(module.Popen, method)

        @functools.wraps(original)
        def collect(popen: Any, /, *args: object, **kwargs: object) -> Any:
            __tracebackhide__ = True
            running = popen.returncode is None
            result = original(popen, *args, **kwargs)
            if running and popen.returncode:
                with self._context.shield:
                    self._died(popen, code_and_signal(popen.returncode)[1])
            return result

        self._context.patches.replace(module.Popen, method, collect)

    def _died(self, popen: Any, signal: str | None) -> None:
        """Journal a child that a fault has ended, unless we sent it that signal."""
        if signal is None or not is_fault(signal) or self._context.role == "controller":
            return
        spawn = next((spawn for spawn in reversed(self._spawns) if spawn.pid == popen.pid), None)
        if spawn is None or {popen.pid, -popen.pid} & self._context.signalled:
            return
        name = prose(spawn.label or _command_of(popen), 300)
        examined = "kill " in name or self._examines_children(spawn.origin)
        crash = ChildCrashed(name, signal, spawn.origin.data(), examined)
        if job := self._job_of(spawn):
            crash.job = job.data()
        self.journal.write(crash)

    def _examines_children(self, origin: Origin) -> bool:
        for code, _ in origin.full_stack():
            is_users = self._owners.is_users(code.co_filename, origin.owner)
            if is_users and _EXAMINING.intersection(code.co_names):
                return True
        return False

    def _watch_multiprocessing(self, module: Any) -> None:
        original = module.BaseProcess.start

        @functools.wraps(original)
        def start(process: Any) -> None:
            __tracebackhide__ = True
            serves = False
            with self._context.shield:
                serves = _serves(process)
            original(process)
            self._started(process.pid, process, serves=serves)

        self._context.patches.replace(module.BaseProcess, "start", start)

    def look(self, new: NewIds | None) -> None:
        if new:
            for pid in new.processes if self._context.role != "controller" else ():
                if pid not in self._known:
                    self._consider(pid)
            self._forked = None

    def _consider(self, pid: int) -> None:
        """Follow a new process if it descends from this one."""
        top, snapshot = pid, processes.look(pid)
        for _ in range(_MAX_DEPTH):
            if snapshot is None:
                return
            if (parent := self._known.get(snapshot.parent)) and parent.alive():
                self._follow_descendant(
                    pid, self._behind(parent.origin, parent.spawn), parent.spawn
                )
                return
            if snapshot.parent in (self._pid, self._context.link.supervisor, 1, 0):
                break
            top, snapshot = snapshot.parent, processes.look(snapshot.parent)
        ours = snapshot is not None and snapshot.parent == self._pid
        adopted = snapshot is not None and snapshot.parent == self._context.link.supervisor
        marked = processes.variable(pid, WATCHED_VARIABLE) == str(self._pid)
        # Under xdist an unmarked orphan could be any worker's, so it is left to the supervisor.
        alone = self._context.role != "worker"
        if ours or marked or (adopted and alone and not self._is_supervisors(top)):
            self._follow_stray(pid, is_child=ours and top == pid)

    def _follow_descendant(self, pid: int, origin: Origin, spawn: _Spawn | None) -> None:
        descendant = self._add(pid, origin)
        descendant.spawn = spawn
        descendant.indirect = True
        self._found(descendant)

    def _is_supervisors(self, pid: int) -> bool:
        return f"{__name__.partition('.')[0]}.supervisor" in processes.command_line(pid)

    def _follow_stray(self, pid: int, *, is_child: bool) -> None:
        """Follow an orphan, or a child that native code or os.fork has started."""
        forked = self._forked
        if forked and forked.owner.ended is None and self._is_fork(pid):
            self._found(self._add(pid, forked))
            return
        test = processes.variable(pid, _CURRENT_TEST)
        origin, spawn = self._trace(pid, test)
        if is_child:
            self._found(self._add(pid, origin))
        else:
            self._follow_descendant(pid, origin, spawn)

    def _is_fork(self, pid: int) -> bool:
        return processes.command_line(pid) == processes.command_line(self._pid)

    def _trace(self, pid: int, test: str | None) -> tuple[Origin, _Spawn | None]:
        """Return who is behind a process that has inherited `test`, and through which child."""
        current = self._owners.current
        if not test:
            return Origin(current, [], certain=False), None
        earlier = [spawn for spawn in reversed(self._spawns) if spawn.pid < pid]
        this_turn = [spawn for spawn in earlier if self._owners.has_turn(spawn.origin.owner)]
        worker = self._worker_with(test)
        for spawn in this_turn:
            if spawn.test == test and worker:
                return replace(spawn.origin, shared=True), spawn
            if spawn.test == test:
                return spawn.origin, spawn
        if worker:
            return self._behind(worker.origin, worker), worker
        if current.item and test.rpartition(" ")[0] == current.item.nodeid:
            return Origin(current, []), None
        if this_turn:  # it may have been given a copy of an earlier test's environment
            return replace(this_turn[0].origin, shared=True), None
        for spawn in earlier:
            if spawn.test == test:
                return replace(spawn.origin, shared=True), spawn
        return Origin(current, [], certain=False), None

    def _worker_with(self, test: str) -> _Spawn | None:
        """Return a child of an earlier turn that may still be handing down this value."""
        found = None
        for child in list(self._known.values()):
            spawn = child.spawn
            if spawn is None or spawn.test != test or self._owners.has_turn(spawn.origin.owner):
                continue
            if found is None or spawn.serves or not found.serves:
                found = spawn
        return found


def _serves(process: object) -> bool:
    """Return whether a multiprocessing.Process will take its work from others."""
    target, arguments = private.process_work(process)
    return takes_work(target) or any(map(is_channel, arguments))


def _command_of(popen: object) -> str:
    args = getattr(popen, "args", "")
    if isinstance(args, list | tuple):
        return " ".join(masked_args([str(arg) for arg in args]))
    return str(args)
