"""The detector of child processes, and of their descendants and orphans."""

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
from ...model.secrets import masked_args
from ...model.signals import is_fault
from ...model.statuses import ending
from ...model.structs import Struct
from ...model.text import prose
from ...system import processes
from .. import private
from ..context import Context
from ..owners import Origin, Owners
from . import Detector, Tracked
from .new_ids import NewIds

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

    def marks(self) -> list[str]:
        return ["child"] if self._parent == self._detector.journal.pid else []

    def holds_output(self) -> bool:
        return processes.holds_any(self.pid, self._detector.pipes)

    def end(self) -> None:
        if self.birth:
            processes.end(processes.with_family(self.pid, self.birth))
            self._detector.journal.write(Leftover(self.pid, "", reaped=True))


class _Spawn(Struct):
    pid: int
    test: str | None
    """The value of PYTEST_CURRENT_TEST, which all of its descendants inherit."""
    origin: Origin
    label: str = ""


class Children(Detector):
    def __init__(self, context: Context, owners: Owners, found: Callable[[Tracked], None]) -> None:
        super().__init__(context, owners, found)
        self.journal = context.journal
        self.pipes = processes.output_pipes()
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

    def _started(self, pid: object, process: Any = None) -> None:
        with self._context.shield:
            if type(pid) is int and self._context.in_own_process:
                child = self._add(pid, self._owners.origin())
                if process is not None:
                    child.label, child.daemon = str(process.name), bool(process.daemon)
                    child.joined_at_exit = not child.daemon
                test = self._environment.get(_CURRENT_TEST)
                self._spawns.append(_Spawn(pid, test, child.origin, child.label))
                self._context.signalled.discard(pid)
                self._found(child)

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
                    self._died(popen, ending(popen.returncode)[1])
            return result

        self._context.patches.replace(module.Popen, method, collect)

    def _died(self, popen: Any, signal: str | None) -> None:
        if signal is None or not is_fault(signal):
            return
        spawn = next((one for one in reversed(self._spawns) if one.pid == popen.pid), None)
        own_doing = {popen.pid, -popen.pid} & self._context.signalled
        if spawn and not own_doing and self._context.role != "controller":
            origin, args = spawn.origin, getattr(popen, "args", "")
            words = masked_args(list(map(str, args))) if isinstance(args, list | tuple) else [args]
            own = (
                c
                for c, _ in origin.full_stack()
                if self._owners.is_users(c.co_filename, origin.owner)
            )
            examined = any(_EXAMINING.intersection(code.co_names) for code in own)
            name = prose(spawn.label or " ".join(map(str, words)), 300)
            examined |= "kill " in name
            self.journal.write(ChildCrashed(name, signal, origin.data(), examined))

    def _watch_multiprocessing(self, module: Any) -> None:
        original = module.BaseProcess.start

        @functools.wraps(original)
        def start(process: Any) -> None:
            __tracebackhide__ = True
            original(process)
            self._started(process.pid, process)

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
                self._found(self._add(pid, parent.origin))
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
            self._found(self._add(pid, self._guess_origin(pid)))

    def _is_supervisors(self, pid: int) -> bool:
        return f"{__name__.partition('.')[0]}.supervisor" in processes.command_line(pid)

    def _guess_origin(self, pid: int) -> Origin:
        current = self._owners.current
        forked = self._forked if self._forked and self._forked.owner.ended is None else None
        if forked and processes.command_line(pid) == processes.command_line(self._pid):
            return forked
        test = processes.variable(pid, _CURRENT_TEST)
        for spawn in reversed(self._spawns):
            if test and spawn.test == test and spawn.pid < pid:
                return spawn.origin
        theirs = test and current.item and test.rpartition(" ")[0] == current.item.nodeid
        return Origin(current, [], certain=bool(theirs))
