"""teardown-sentinel report"""

from __future__ import annotations

import argparse
from pathlib import Path

from ..finish.latest import default_folder, job_reports, latest_report
from ..render import ctrf
from ..system import files
from ..verdict.shards import join
from .common import Commands, add_command, add_folder, show_report


def register(commands: Commands) -> None:
    summary = "show the last run again, or finish a killed one from its journal"
    parser = add_command(commands, "report", handle, summary, "report sentinel-reports")
    add_folder(parser)
    parser.add_argument("--ctrf", metavar="FILE", type=Path, help="also write the run as CTRF")


def handle(arguments: argparse.Namespace) -> int:
    folder = arguments.folder or default_folder()
    report = latest_report(folder)
    if arguments.ctrf:
        files.write_atomically(arguments.ctrf, ctrf.render(join(job_reports(report, folder))))
    show_report(report, arguments)
    return 0
