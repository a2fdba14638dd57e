"""Runs trials, each in a fresh process with a folder of its own, and leaves no process behind."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from ..model.facts import EXIT_PHASES
from ..model.report import Report
from ..model.structs import Struct
from ..runs.invoking import Invocation
from ..system import processes
from .checkout import Checkout
from .inquiry import Selection
from .target import Target

_OUTPUT_LINES = 15


class Running(Struct):
    selection: Selection
    folder: Path
    invocation: Invocation
    process: subprocess.Popen[bytes]
    deadline: float


class Finished(Struct):
    selection: Selection
    report: Report | None
    output: str
    """The end of it."""


class Trials:
    def __init__(self, target: Target, checkout: Checkout, hang_seconds: float) -> None:
        self._checkout = checkout
        self._seed = target.attempt.random_seed
        self._limit = 120 + 5 * target.attempt.duration
        self._settings: dict[str, Any] = {"reap": True, "exit_code": "auto", "supervise": "auto"}
        if target.finding and target.finding.kind == "hang":
            at_exit = target.finding.phase in EXIT_PHASES
            self._settings["exit_timeout" if at_exit else "teardown_timeout"] = hang_seconds
        self.running: list[Running] = []

    def start(self, selection: Selection) -> None:
        folder = Path(tempfile.mkdtemp(prefix="teardown-sentinel-"))
        plan = {
            "replay": True,
            "trial": str(folder),
            "tests": selection.tests,
            "files": selection.files,
            "seed": self._seed,
            "settings": {**self._settings, "dir": str(folder / "reports")},
        }
        invocation = Invocation(folder, self._checkout.args, plan)
        with open(folder / "output", "wb") as output:
            process = subprocess.Popen(
                invocation.command,
                cwd=self._checkout.cwd,
                env=invocation.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        self.running.append(
            Running(selection, folder, invocation, process, time.monotonic() + self._limit)
        )

    def wait(self, deadline: float) -> Finished | None:
        """For any one trial. None if the deadline comes first."""
        while (now := time.monotonic()) < deadline:
            for trial in self.running:
                if trial.process.poll() is not None or now > trial.deadline:
                    report = (
                        trial.invocation.report() if trial.process.returncode is not None else None
                    )
                    lines = (trial.folder / "output").read_bytes()[-4000:].decode(errors="replace")
                    self._end(trial)
                    return Finished(
                        trial.selection, report, "\n".join(lines.splitlines()[-_OUTPUT_LINES:])
                    )
            time.sleep(0.01)
        return None

    def _end(self, trial: Running) -> None:
        if trial.process.poll() is None:
            # The supervisor goes last: until then, it adopts whatever the others leave.
            for _ in range(2):
                processes.end(processes.descendants(trial.process.pid), gently=False)
            trial.process.kill()
            trial.process.wait()
        self.running.remove(trial)
        shutil.rmtree(trial.folder, ignore_errors=True)

    def close(self) -> None:
        while self.running:
            self._end(self.running[-1])
