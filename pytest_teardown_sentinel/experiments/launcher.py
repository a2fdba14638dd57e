"""Starts pytest in a private view of the checkout, and clears up after it."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from ..folder.plans import read_receipt, store_plan
from ..model import plan as plan_file
from ..model.command import PLUGIN, SCRIPT
from ..model.plan import Plan
from ..model.structs import replace
from .budget import Budget
from .locating import script_command
from .views import keeper, scope, tree
from .views.provider import Views
from .views.view import Change, FileEdits, View
from .views.warden import WardenOrder

_OUTPUT = "output"
_OUTPUT_BYTES = 4_000
_OUTPUT_LINES = 15
#: A forked trial may take only a few milliseconds, so we look often at first and then less so.
_FIRST_PAUSE = 0.002
_LONGEST_PAUSE = 0.025


def wait_until(is_done: Callable[[], bool], budget: Budget) -> None:
    """Wait until something has happened. Raise `OutOfBudget` if the deadline comes first."""
    pause = _FIRST_PAUSE
    while not is_done():
        budget.check()
        time.sleep(pause)
        pause = min(pause * 1.2, _LONGEST_PAUSE)


class Scratch:
    """A folder through which a process in a view and we exchange files."""

    def __init__(self, folder: Path, view: View) -> None:
        self.folder = folder
        self._view = view

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def read(self, name: str) -> bytes:
        """Return a file, with the real paths in place of the view's. A missing one is empty."""
        if not self.has(name):
            return b""
        return self._view.outward((self.folder / name).read_bytes())

    def lines(self, name: str) -> list[bytes]:
        """Return a file's lines, without a last one that a kill has cut short."""
        return self.read(name).split(b"\n")[:-1]

    def evidence(self) -> list[list[str]]:
        """Return what the trial's variations have said."""
        return [json.loads(line) for line in self.lines(plan_file.EVIDENCE)]


class PytestProcess:
    """One pytest in a view. It is ready to start once made, and must be released in any case."""

    def __init__(
        self, views: Views, plan: Plan, edits: FileEdits, *, own_temporary_folder: bool
    ) -> None:
        self.views = views
        self.edits = edits
        self.view = views.open(edits)
        self.scratch = Scratch(views.keeper.new_folder(), self.view)
        self.temporary_folder = None
        if own_temporary_folder:
            self.temporary_folder = views.keeper.new_temporary_folder()
        self._plan = plan
        self._warden: subprocess.Popen[bytes] | None = None

    def start(self, program: str, variables: Mapping[str, str]) -> None:
        """Start it, with these environment variables besides ours."""
        view = self.view
        plan = replace(self._plan, args=[view.inward(arg) for arg in self._plan.args])
        if plan.tests is not None:
            plan.tests = [view.inward(test) for test in plan.tests]
        if plan.files is not None:
            plan.files = [view.inward(file) for file in plan.files]
        environment = view.environment({**os.environ, **variables})
        store_plan(plan, self.scratch.folder, environment)
        if self.temporary_folder:
            environment |= dict.fromkeys(keeper.TEMPORARY_VARIABLES, str(self.temporary_folder))
        pytest = script_command() if program == SCRIPT else [sys.executable, "-m", "pytest"]
        order = WardenOrder(
            command=[*pytest, "-p", PLUGIN, *plan.args],
            cwd=view.inward(os.path.realpath(plan.cwd or ".")),
            environment=environment,
            mounts=view.mounts,
        )
        self._warden = self.views.keeper.launch(order, self.scratch.folder / _OUTPUT)

    @property
    def private_folders(self) -> list[str]:
        """The folders in which it cannot change a file of the user's, by the paths that it sees."""
        folders = [*self.view.folders(), str(self.scratch.folder)]  # that has pytest's basetemp
        if self.temporary_folder:
            folders.append(str(self.temporary_folder))
        return folders

    @property
    def warden_pid(self) -> int:
        """The process that all of this pytest's processes descend from."""
        assert self._warden
        return self._warden.pid

    def has_ended(self) -> bool:
        return self._warden is None or self._warden.poll() is not None

    def attempt_folder(self) -> Path | None:
        """Return the folder in which pytest has recorded its attempt, if it has."""
        return read_receipt(self.scratch.folder)

    def whole_output(self) -> bytes:
        return self.scratch.read(_OUTPUT)

    def last_output(self) -> str:
        """Return the last lines that it has printed."""
        text = self.whole_output()[-_OUTPUT_BYTES:].decode(errors="replace")
        return "\n".join(text.splitlines()[-_OUTPUT_LINES:])

    def release(self) -> list[Change] | None:
        """End its processes, throw its files away, and return what it had changed in its view."""
        if self._warden:
            keeper.end(self._warden)
        changes = self.view.release()
        tree.remove(str(self.scratch.folder))
        if self.temporary_folder:
            tree.remove(str(self.temporary_folder))
        return changes


class Launcher:
    """Makes each `PytestProcess`. Closing it ends them all, and so does our own death."""

    def __init__(self) -> None:
        self.own_temporary_folders = True
        """Whether each process gets a TMPDIR of its own, or the user's."""
        self._views: dict[tuple[Path, ...], Views] = {}

    def prepare(self, plan: Plan, edits: FileEdits) -> PytestProcess:
        """Return a process for this plan, which is yet to be started."""
        folders = scope.folders_for(plan)
        if folders not in self._views:
            self._views[folders] = Views(folders)
        views = self._views[folders]
        return PytestProcess(views, plan, edits, own_temporary_folder=self.own_temporary_folders)

    def close(self) -> None:
        """End every process, and remove every view."""
        for views in self._views.values():
            views.close()
        self._views.clear()
