"""Starts pytest for one attempt of `run`: in the checkout itself, with our terminal and signals."""

from __future__ import annotations

import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ..finish.latest import latest_report
from ..folder.plans import read_receipt, store_plan
from ..model import layout
from ..model.command import PLUGIN
from ..model.plan import Plan
from ..model.report import Report

if sys.platform == "win32":
    from ..supervisor.windows import launch
else:
    from ..supervisor import launch


@dataclass
class EndedAttempt:
    """How one start of pytest has ended."""

    status: int
    """As a shell shows it."""
    stop_request: int | None
    """The signal that asked us to stop meanwhile."""
    folder: Path | None
    report: Report | None
    """None if pytest recorded no attempt, as after --help."""


def run_attempt(plan: Plan, *, quiet: bool) -> EndedAttempt:
    """Run pytest under a plan, to its end. With `quiet`, its output goes to stderr."""
    command = [sys.executable, "-m", "pytest", "-p", PLUGIN, *plan.args]
    environment = dict(os.environ)
    with tempfile.TemporaryDirectory(prefix="sentinel-", ignore_cleanup_errors=True) as scratch:
        store_plan(plan, Path(scratch), environment)
        return_code, stop_request = launch.call(command, environment, quiet)
        folder = read_receipt(Path(scratch))
    report = None
    if folder and (folder / layout.REPORT).exists():
        report = latest_report(folder)
    status = return_code
    if return_code < 0:  # minus the signal that ended it, which a shell shows as 128 plus that
        status = 128 - return_code
    return EndedAttempt(status, stop_request, folder, report)
