"""`teardown-sentinel report`: shows the last run again, or finishes a killed one's report."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..finish.latest import default_folder, job_reports, latest_report
from ..render import ctrf
from ..system import files
from ..verdict.shards import join
from .arguments import Commands, add_command, add_folder
from .console import CommandResult, Console, whole_report


def register(commands: Commands) -> None:
    """Declare the command and its arguments."""
    parser = add_command(
        commands,
        "report",
        handle,
        summary="show the last run again, even if it was killed",
        example="report sentinel-reports",
    )
    add_folder(parser)
    parser.add_argument(
        "--ctrf",
        metavar="FILE",
        type=Path,
        help="also write the results to FILE in the Common Test Report Format",
    )


def handle(arguments: argparse.Namespace, console: Console) -> CommandResult:
    """Show the latest report. The status is 0 whatever its verdict."""
    folder = arguments.folder or default_folder()
    report = latest_report(folder)
    if arguments.ctrf:
        whole_job = join(job_reports(report, folder))
        files.write_atomically(arguments.ctrf, ctrf.render(whole_job))
    return whole_report(report, console.style)
