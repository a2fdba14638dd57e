"""teardown-sentinel run"""

from __future__ import annotations

import argparse
import os

from ..journal.reader import read_info
from ..model import layout, report_file
from ..render import junit, words
from ..render.terminal import verdict_colour
from ..rerun.retry import attempts
from ..runs import finish
from ..system import files
from ..system.output import say
from .common import Commands, add_command, at_least, show, style_for


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "run",
        handle,
        "run pytest, resume after crashes, and retry what failed",
        "run --retries 2 -- -n auto tests/",
    )
    parser.add_argument(
        "--retries",
        metavar="N",
        type=at_least(0),
        default=1,
        help="more goes for each failed test, and for a teardown failure (default: 1)",
    )
    parser.add_argument("args", metavar="PYTEST_ARGS", nargs="*", help="put these after --")


def handle(arguments: argparse.Namespace) -> int:
    style = style_for(arguments)

    def tell(text: str) -> None:
        say(style.paint(f"teardown-sentinel: {text}", "bold"), error=arguments.json)

    report = folder = None
    for last in attempts(arguments.args, arguments.retries, tell, quiet_stdout=arguments.json):
        if last.report and last.folder:
            report, folder = last.report, last.folder.parent.parent
    if report is None or folder is None:
        return last.status
    merged = folder / layout.MERGED
    files.write_atomically(merged, junit.render(report, alone=True))
    if read_info(folder / layout.RUNS / report.run_id).settings.github == "auto":
        finish.announce(report, to_stderr=arguments.json)
    if arguments.json:
        show(report_file.dumps(report))
    else:
        line = f"teardown-sentinel: {report.verdict} ({words.tally(report)})"
        show("\n" + style.paint(line, verdict_colour(report.verdict), "bold"))
        show(f"Merged JUnit: {os.path.relpath(merged)}")
    if last.report is None:  # it left no verdict, so it has cleared nothing
        return last.status or report.exit_code or 0
    return report.exit_code or (128 + last.stop_request if last.stop_request else 0)
