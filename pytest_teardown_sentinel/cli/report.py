"""teardown-sentinel report"""

from __future__ import annotations

import argparse

from ..model import report_file
from ..render import terminal
from ..runs.latest import default_folder, latest_report
from .common import Commands, add_command, add_folder, show, style_for


def register(commands: Commands) -> None:
    summary = "show the last run again, or finish a killed one from its journal"
    add_folder(add_command(commands, "report", handle, summary, "report sentinel-reports"))


def handle(arguments: argparse.Namespace) -> int:
    report = latest_report(arguments.folder or default_folder())
    if arguments.json:
        show(report_file.dumps(report))
    else:
        show(terminal.section(report, style_for(arguments), None, everything=True))
    return 0
