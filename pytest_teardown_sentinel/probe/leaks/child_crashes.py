"""Journals the children that die of a fault, such as SIGSEGV, which a test may not notice."""

from __future__ import annotations

import functools
import subprocess
from types import ModuleType
from typing import Any

from ...journal.events import ChildCrashed
from ...model.signals import is_fault
from ...model.statuses import code_and_signal
from ...system.secrets import masked_args
from ...system.stored_text import prose
from ..context import Context
from ..owners import LiveOrigin, Owners
from . import private
from .detector import MAX_NAME_LENGTH
from .lineage import Lineage

#: Code that uses one of these names finds out for itself how its child ended.
_EXAMINING_NAMES = {
    "returncode",
    "exitcode",
    "ret",
    "wait",
    "poll",
    "call",
    "raises",
    "assertRaises",
}


class ChildCrashWatcher:
    """Wraps the methods in which subprocess and multiprocessing collect a child's status."""

    def __init__(self, context: Context, owners: Owners, lineage: Lineage) -> None:
        self._context = context
        self._owners = owners
        self._lineage = lineage

    def watch_subprocess(self) -> None:
        for method in private.status_methods(subprocess.Popen):
            self._watch_status(subprocess, method=method)

    def watch_multiprocessing(self) -> None:
        for module_name, method in private.MULTIPROCESSING_STATUS_METHODS.items():
            watch = functools.partial(self._watch_status, method=method)
            self._context.on_import.patch(module_name, watch)

    def _watch_status(self, module: ModuleType, *, method: str) -> None:
        """Wrap a method of the module's `Popen` that may set its `returncode`."""
        original = getattr(module.Popen, method)

        @functools.wraps(original)
        def collect(popen: Any, /, *args: object, **kwargs: object) -> Any:
            __tracebackhide__ = True
            was_running = popen.returncode is None
            result = original(popen, *args, **kwargs)
            if was_running and popen.returncode:
                with self._context.shield:
                    self._journal_if_crashed(popen)
            return result

        self._context.patches.replace(module.Popen, method, collect)

    def _journal_if_crashed(self, popen: Any) -> None:
        """Journal a child that a fault has ended, unless this process has sent it a signal."""
        _, signal = code_and_signal(popen.returncode)
        if signal is None or not is_fault(signal):
            return
        if self._context.xdist_role == "controller":  # a worker's death is reported as the worker's
            return
        start = self._lineage.start_of(popen.pid)
        if start is None or self._was_signalled(popen.pid):
            return
        name = prose(start.label or _command_of(popen), MAX_NAME_LENGTH)
        may_kill_itself = "kill " in name  # as does `sh -c "kill -SEGV $$"`
        job = self._lineage.job_of(start)
        crash = ChildCrashed(
            name=name,
            signal=signal,
            origin=start.origin.data(),
            examined=may_kill_itself or self._examines_children(start.origin),
            job=job.data() if job else None,
        )
        self._context.journal.write(crash)

    def _was_signalled(self, pid: int) -> bool:
        signalled = self._context.signalled
        return pid in signalled or -pid in signalled  # a negative pid stands for a group

    def _examines_children(self, origin: LiveOrigin) -> bool:
        """Return True if the user's code that started a child seems to look at how it ends."""
        for code, _ in origin.full_stack():
            is_users = self._owners.is_users(code.co_filename, origin.owner)
            if is_users and _EXAMINING_NAMES.intersection(code.co_names):
                return True
        return False


def _command_of(popen: object) -> str:
    args = getattr(popen, "args", "")
    if isinstance(args, list | tuple):
        return " ".join(masked_args([str(arg) for arg in args]))
    return str(args)
