"""Our side of a fork server: a pytest that collects once and forks a child for each trial.

`model.forks` has the protocol. Each child gets its own view of the checkout. What it leaves in the
temporary folder, and the processes that it leaves running, are removed before the next one starts.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
import time
from pathlib import Path

from ..model import forks
from ..model.codec import decode, parse_json
from ..model.command import TrialSpec
from ..model.forks import ForkRequest, TrialCollection
from ..model.nodeids import without_group
from ..model.plan import BASETEMP
from ..model.report import Case, Execution
from ..model.statuses import code_and_signal
from ..model.structs import fields_of, replace
from ..system import processes
from .budget import Budget, OutOfBudget
from .launcher import PytestProcess, Scratch, wait_until
from .open_files import files_being_updated
from .trial import Ending, Trial
from .views import tree

CAN_FORK = hasattr(os, "fork")
#: How long a server gets to run the project's own clean-up, such as stopping a container.
_EXIT_SECONDS = 10.0


class ForkClient:
    """Talks to one fork server, whose process is prepared but not yet started.

    With `only_request`, the server runs that one trial itself, which takes no fork.
    """

    def __init__(self, process: PytestProcess, only_request: ForkRequest | None = None) -> None:
        self.process = process
        self.collected: TrialCollection | None = None
        self._requests: int | None = None
        self._own_pids: set[int] = set()
        self._own_temporary_files: set[str] = set()
        if only_request:
            self._write_request(only_request, process.scratch.folder)
        elif CAN_FORK and sys.platform != "win32":
            fifo = process.scratch.folder / forks.REQUESTS
            os.mkfifo(fifo, 0o600)
            self._requests = os.open(fifo, os.O_RDWR)  # so that neither side waits for the other

    def await_collection(self, budget: Budget) -> TrialCollection | None:
        """Wait until the server has collected its tests. Return None if it has ended instead."""
        process = self.process
        wait_until(lambda: process.scratch.has(forks.COLLECTED) or process.has_ended(), budget)
        if not process.scratch.has(forks.COLLECTED):
            return None
        self.collected = decode(TrialCollection, parse_json(process.scratch.read(forks.COLLECTED)))
        self._own_pids = {other.pid for other in processes.descendants(process.warden_pid)}
        self._own_temporary_files = self._temporary_files()
        return self.collected

    @property
    def is_serving(self) -> bool:
        """Whether it can be asked for a trial."""
        has_collected = self.collected is not None and self._requests is not None
        return has_collected and not self.process.has_ended()

    def shares_a_file_with_forks(self) -> bool:
        """Return True if its imports have left a file such as an SQLite database open.

        A fork would use the server's file through that descriptor, and its own view's file by name.
        So it would miss the locks between the two, and its writes would reach every later fork.
        """
        folders = [Path(folder).resolve() for folder in self.process.view.folders()]
        if self.process.temporary_folder:
            folders.append(self.process.temporary_folder.resolve())
        for member in processes.descendants(self.process.warden_pid):
            for path in files_being_updated(member):
                if any(path.is_relative_to(folder) for folder in folders):
                    return True
        return False

    def fork(self, spec: TrialSpec, request: ForkRequest, silence: float, budget: Budget) -> Trial:
        """Run one trial. It counts as hung once no test has ended for `silence` seconds."""
        assert self._requests is not None
        process = self.process
        view = process.view.for_a_fork()
        scratch = Scratch(process.views.keeper.new_folder(), process.view)
        if view.mounts:
            request = replace(request, mounts=view.mounts.encode())
        self._write_request(request, scratch.folder)
        os.write(self._requests, os.fsencode(scratch.folder) + b"\n")
        try:
            hung = self._await_end(scratch, silence, budget)
            trial = self._trial(spec, request, scratch, hung=hung)
        finally:
            self._clear_up_after_child()
            changes = view.release()
            tree.remove(str(scratch.folder))
        trial.changes = changes
        return trial

    def await_only_trial(
        self, spec: TrialSpec, request: ForkRequest, silence: float, budget: Budget
    ) -> Trial:
        """Wait for the server to run the `only_request`, and return that trial."""
        self.await_collection(budget)
        hung = self._await_end(self.process.scratch, silence, budget)
        return self._trial(spec, request, self.process.scratch, hung=hung)

    def stop(self) -> None:
        """Let the server exit as pytest would, with the project's own clean-up."""
        requests = self._requests
        self._requests = None
        if requests is not None:
            os.write(requests, b"\n")
        if self.collected is not None:
            with contextlib.suppress(OutOfBudget):
                wait_until(self.process.has_ended, Budget(print, _EXIT_SECONDS))
        if requests is not None:
            os.close(requests)

    def close(self) -> None:
        """Stop the server, and remove whatever is left of it."""
        try:
            self.stop()
        finally:
            self.process.release()

    def _write_request(self, request: ForkRequest, folder: Path) -> None:
        inside = replace(request, tests=[self.process.view.inward(test) for test in request.tests])
        inside.private_folders = self.process.private_folders
        (folder / forks.REQUEST).write_text(json.dumps(inside, default=fields_of), "utf-8")

    def _await_end(self, scratch: Scratch, silence: float, budget: Budget) -> bool:
        """Wait until a trial has ended, or has hung. Return True for the latter."""
        watch = _SilenceWatch(scratch.folder / forks.RESULTS, silence)

        def has_ended() -> bool:
            return scratch.has(forks.RETURN_CODE) or self.process.has_ended()

        wait_until(lambda: has_ended() or watch.is_too_long(), budget)
        return not has_ended()

    def _trial(
        self, spec: TrialSpec, request: ForkRequest, scratch: Scratch, *, hung: bool
    ) -> Trial:
        tests = [decode(Case, parse_json(line)) for line in scratch.lines(forks.RESULTS)]
        ending = Ending(hung=hung)
        if return_code := scratch.read(forks.RETURN_CODE):
            exit_code, signal = code_and_signal(int(return_code))
            ending = Ending(exit_code, signal)
        if ending.hung or ending.signal:
            tests += self._test_in_progress(request, len(tests))
        return Trial(spec=spec, tests=tests, ending=ending, evidence=scratch.evidence())

    def _test_in_progress(self, request: ForkRequest, finished: int) -> list[Case]:
        """Return the test in which a child has died or hung, if it was in one."""
        assert self.collected
        known = self.collected.existing()
        planned = [test for test in request.tests if without_group(test) in known]
        if finished >= len(planned):
            return []
        death = Execution("failed", message="The process died or hung.")
        return [Case(planned[finished], "failed", attempts=[death])]

    def _clear_up_after_child(self) -> None:
        """End the processes, and remove the temporary files, that were not the server's own."""
        family = processes.descendants(self.process.warden_pid)
        processes.end([other for other in family if other.pid not in self._own_pids], gently=False)
        for path in self._temporary_files() - self._own_temporary_files:
            tree.remove(path)

    def _temporary_files(self) -> set[str]:
        """List the temporary folders, without looking into what a child has made there."""
        folders = [self.process.scratch.folder / BASETEMP]
        if self.process.temporary_folder:
            folders.append(self.process.temporary_folder)
        own = self._own_temporary_files

        def enters(path: str) -> bool:
            return not own or path in own

        return {path for folder in folders for path, _ in tree.walk(str(folder), enters)}


class _SilenceWatch:
    """Tells when a file has not grown for too long."""

    def __init__(self, path: Path, seconds: float) -> None:
        self._path = str(path)
        self._seconds = seconds
        self._size = 0
        self._last_growth = time.monotonic()

    def is_too_long(self) -> bool:
        status = tree.status_of(self._path)
        if status and status.st_size != self._size:
            self._size = status.st_size
            self._last_growth = time.monotonic()
        return time.monotonic() - self._last_growth > self._seconds
