"""The one runner: a `Plan` goes in, pytest follows it, and a `Trial` comes out."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ..finish.latest import latest_report
from ..model import layout
from ..model import plan as plan_file
from ..model.plan import Plan
from ..model.report import Report
from ..model.structs import fields_of, replace
from .views import keeper, scope, tree
from .views.provider import Views
from .views.view import Change, View
from .views.warden import WardenOrder

if sys.platform == "win32":
    from ..supervisor.windows import launch
else:
    from ..supervisor import launch
_OUTPUT = "output"
_OUTPUT_LINES = 15


@dataclass
class Trial:
    """What came of a plan. It is `clean` only if it had the chance to show the fault."""

    plan: Plan
    outcome: Literal["reproduced", "clean", "inconclusive"]
    report: Report | None
    """None if pytest recorded no run, as after --help, or could not finish the record."""
    status: int
    """As a shell shows it."""
    folder: Path | None = None
    """The run's own. That of an isolated run is gone."""
    output: str = ""
    """The end of an isolated run's."""
    stop_request: int | None = None
    """The signal that asked us to stop meanwhile."""
    evidence: list[list[str]] = field(default_factory=list)
    """What the dials of --sentinel-vary have said."""
    changes: list[Change] | None = None
    """What it did to its view of the checkout. None if it had no view."""


class _Start:
    """One start of pytest in a view, with a scratch folder for its plan and its results."""

    def __init__(self, plan: Plan, scratch: Path, view: View) -> None:
        self.plan = plan
        self.scratch = scratch
        self.view = view
        inside = replace(plan, args=[view.inward(arg) for arg in plan.args])
        if plan.tests is not None:
            inside.tests = [view.inward(test) for test in plan.tests]
        (scratch / plan_file.FILE).write_text(json.dumps(inside, default=fields_of), "utf-8")
        self.command = [sys.executable, "-m", "pytest", "-p", "teardown_sentinel", *inside.args]
        settings = dict(setting.split("=", 1) for setting in plan.environment)
        self.environment = view.environment(os.environ | settings)
        self.environment[plan_file.VARIABLE] = str(scratch)
        self.environment.pop(layout.WATCHED_VARIABLE, None)  # a nested run would ignore the plan
        if plan.isolated:
            (scratch / "t").mkdir()
            self.environment |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(scratch / "t"))
        self.deadline = time.monotonic() + (plan.time_limit or float("inf"))

    def read(self, name: str) -> bytes:
        """Return a file of the scratch folder, with the real paths in place of the view's."""
        path = self.scratch / name
        if not path.exists():
            return b""
        return self.view.outward(path.read_bytes())

    def load_report(self, folder: Path) -> Report | None:
        """Return the report in the run's folder, with the real paths in place of the view's."""
        path = folder / layout.REPORT
        if not path.exists():
            return None
        if self.plan.isolated:
            path.write_bytes(self.view.outward(path.read_bytes()))
        return latest_report(folder)

    def failure_text(self, report: Report | None) -> bytes:
        """Return pytest's output and the failures' messages, which --tb=no keeps out of it."""
        messages = []
        if report:
            messages = [attempt.message for test in report.tests for attempt in test.attempts]
        return self.read(_OUTPUT) + "\n".join(messages).encode(errors="replace")


class Runner:
    """Runs plans. `shows` says whether a report has the fault in question.

    Each isolated plan gets a private view of the checkout. Leaving the context ends every
    process and removes every view, and so does the death of this process.
    """

    def __init__(self, shows: Callable[[Report], bool], *, quiet_stdout: bool = False) -> None:
        self._shows = shows
        self._quiet_stdout = quiet_stdout
        self._running: dict[subprocess.Popen[bytes], _Start] = {}
        self._views: dict[tuple[Path, ...], Views] = {}

    def __enter__(self) -> Runner:
        return self

    def __exit__(self, *_: object) -> None:
        self._running.clear()
        for views in self._views.values():
            views.close()
        self._views.clear()

    @property
    def running(self) -> list[Plan]:
        return [start.plan for start in self._running.values()]

    def run(self, plan: Plan) -> Trial:
        """Run a plan in the checkout itself, with our terminal and our signals."""
        scratch = tempfile.mkdtemp(prefix="sentinel-")
        try:
            start = _Start(plan, Path(scratch), View())
            code, stop_request = launch.call(start.command, start.environment, self._quiet_stdout)
            trial = self._trial(start, code)
        finally:
            tree.remove(scratch)
        trial.stop_request = stop_request
        return trial

    def start(self, plan: Plan) -> None:
        """Start an isolated plan in the background, in a view of its own."""
        views = self._views_for(plan)
        view = views.open()
        start = _Start(plan, views.keeper.new_folder(), view)
        cwd = view.inward(os.path.realpath(plan.cwd or "."))
        order = WardenOrder(start.command, cwd, start.environment, view.mounts)
        self._running[views.keeper.launch(order, start.scratch / _OUTPUT)] = start

    def _views_for(self, plan: Plan) -> Views:
        folders = scope.folders_for(plan)
        if folders not in self._views:
            self._views[folders] = Views(folders)
        return self._views[folders]

    def wait(self, deadline: float = float("inf")) -> Trial | None:
        """Return the next trial to end, or None if the deadline comes first."""
        while self._running and (now := time.monotonic()) < deadline:
            for warden, start in list(self._running.items()):
                has_ended = warden.poll() is not None or now > start.deadline
                if has_ended and (trial := self._finish(warden)):
                    return trial
            time.sleep(0.01)
        return None

    def abandon(self) -> None:
        """End the trials that are running, without their results."""
        for warden in list(self._running):
            keeper.end(warden)
            start = self._running.pop(warden)
            start.view.release()
            tree.remove(str(start.scratch))

    def _finish(self, warden: subprocess.Popen[bytes]) -> Trial | None:
        """End a trial and return it. One that its view may have failed starts again instead."""
        code = warden.returncode
        keeper.end(warden)
        start = self._running.pop(warden)
        trial = self._trial(start, code)
        trial.changes = start.view.release()
        is_spoilt = code != 0 and start.view.may_have_caused(start.failure_text(trial.report))
        tree.remove(str(start.scratch))
        if is_spoilt and self._views_for(start.plan).switch_to_copies():
            self.start(start.plan)
            return None
        return trial

    def _trial(self, start: _Start, code: int | None) -> Trial:
        receipt = start.read(plan_file.RECEIPT)
        folder = Path(os.fsdecode(receipt)) if receipt else None
        report = None
        if folder and code is not None:
            report = start.load_report(folder)
        lines = start.read(_OUTPUT)[-4000:].decode(errors="replace").splitlines()
        status = 128 - code if code and code < 0 else code or 0
        trial = Trial(
            start.plan, "clean", report, status, folder, "\n".join(lines[-_OUTPUT_LINES:])
        )
        whole_lines = start.read(plan_file.EVIDENCE).split(b"\n")[:-1]
        trial.evidence = [json.loads(line) for line in whole_lines]
        if report and self._shows(report):
            trial.outcome = "reproduced"
        elif not report or report.verdict in ("usage-error", "interrupted", "aborted"):
            trial.outcome = "inconclusive"
        return trial
