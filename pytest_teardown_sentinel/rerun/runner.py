"""The one runner: a `Plan` goes in, pytest follows it, and a `Trial` comes out."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ..model import layout
from ..model import plan as plan_file
from ..model.plan import Plan
from ..model.report import Report
from ..model.structs import fields_of
from ..runs.latest import latest_report
from ..system import processes

if sys.platform == "win32":
    from ..supervisor.windows import launch
else:
    from ..supervisor import launch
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


class _Start:
    """One start of pytest, with a scratch folder for its plan."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.scratch = Path(tempfile.mkdtemp(prefix="sentinel-"))
        (self.scratch / plan_file.FILE).write_text(json.dumps(plan, default=fields_of), "utf-8")
        self.command = [sys.executable, "-m", "pytest", "-p", "teardown_sentinel", *plan.args]
        self.environment = {**os.environ, plan_file.VARIABLE: str(self.scratch)}
        self.environment.pop(layout.WATCHED_VARIABLE, None)  # a nested run would ignore the plan
        self.environment |= dict(setting.split("=", 1) for setting in plan.environment)
        if plan.isolated:
            (self.scratch / "t").mkdir()
            self.environment |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self.scratch / "t"))
        self.deadline = time.monotonic() + (plan.time_limit or float("inf"))

    def read(self, name: str) -> bytes:
        path = self.scratch / name
        return path.read_bytes() if path.exists() else b""


class Runner:
    """`shows` says whether a report has the fault in question. Leaving it ends every process."""

    def __init__(self, shows: Callable[[Report], bool], *, quiet_stdout: bool = False) -> None:
        self._shows = shows
        self._quiet_stdout = quiet_stdout
        self._running: dict[subprocess.Popen[bytes], _Start] = {}

    def __enter__(self) -> Runner:
        return self

    def __exit__(self, *_: object) -> None:
        for process in list(self._running):
            self._end(process)

    @property
    def running(self) -> list[Plan]:
        return [start.plan for start in self._running.values()]

    def run(self, plan: Plan) -> Trial:
        """In the foreground, with our terminal and our signals."""
        start = _Start(plan)
        try:
            code, stop_request = launch.call(start.command, start.environment, self._quiet_stdout)
            trial = self._trial(start, code)
        finally:
            shutil.rmtree(start.scratch, ignore_errors=True)
        trial.stop_request = stop_request
        return trial

    def start(self, plan: Plan) -> None:
        """In the background, for an isolated plan."""
        start = _Start(plan)
        with open(start.scratch / "output", "wb") as output:
            process = subprocess.Popen(
                start.command,
                cwd=plan.cwd,
                env=start.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        self._running[process] = start

    def wait(self, deadline: float = float("inf")) -> Trial | None:
        """For any one that was started. None if the deadline comes first."""
        while self._running and (now := time.monotonic()) < deadline:
            for process, start in self._running.items():
                if process.poll() is not None or now > start.deadline:
                    trial = self._trial(start, process.returncode)
                    self._end(process)
                    return trial
            time.sleep(0.01)
        return None

    def _trial(self, start: _Start, code: int | None) -> Trial:
        receipt = start.read(plan_file.RECEIPT)
        folder = Path(os.fsdecode(receipt)) if receipt else None
        finished = code is not None and folder and (folder / layout.REPORT).exists()
        report = latest_report(folder) if folder and finished else None
        lines = start.read("output")[-4000:].decode(errors="replace").splitlines()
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

    def _end(self, process: subprocess.Popen[bytes]) -> None:
        if process.poll() is None:
            # The supervisor goes last: until then, it adopts whatever the others leave.
            for _ in range(2):
                processes.end(processes.descendants(process.pid), gently=False)
            process.kill()
            process.wait()
        shutil.rmtree(self._running.pop(process).scratch, ignore_errors=True)
