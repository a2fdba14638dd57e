"""teardown-sentinel report"""

from __future__ import annotations

import argparse

from ..runs.latest import default_folder, latest_report
from .common import Commands, add_command, add_folder, show_report


def register(commands: Commands) -> None:
    summary = "show the last run again, or finish a killed one from its journal"
    add_folder(add_command(commands, "report", handle, summary, "report sentinel-reports"))


def handle(arguments: argparse.Namespace) -> int:
    show_report(latest_report(arguments.folder or default_folder()), arguments)
    return 0
