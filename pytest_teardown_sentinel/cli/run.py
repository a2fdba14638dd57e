"""teardown-sentinel run"""

from __future__ import annotations

import argparse
import contextlib
import os
from pathlib import Path

from ..experiments.diagnose.search import Stopped
from ..experiments.investigate import investigate
from ..finish import publish
from ..finish.announce import announce
from ..folder import report_file
from ..model import layout
from ..model.errors import InputError
from ..model.paths import relative
from ..model.report import Report
from ..render import terminal, words
from ..retry import loop
from ..system.output import say
from . import common
from .common import Commands, add_command, at_least, seconds, show, style_for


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
    parser.add_argument(
        "--replay-budget",
        metavar="S",
        type=seconds,
        help="the most seconds to spend on rerunning the suite to check a retry's pass; "
        "what does not fit is forgiven (default: no limit)",
    )
    parser.add_argument(
        "--fail-on-flaky", action="store_true", help="a pass on a retry is a gate-failure"
    )
    parser.add_argument(
        "--investigate",
        metavar="S",
        type=seconds,
        default=0.0,
        help="after a red or flaky run, spend this long on bisect and diagnose (default: 0)",
    )
    parser.add_argument("args", metavar="PYTEST_ARGS", nargs="*", help="put these after --")


def handle(arguments: argparse.Namespace) -> int:
    style = style_for(arguments)

    def tell(text: str) -> None:
        say(style.paint(f"teardown-sentinel: {text}", "bold"), error=arguments.json)

    limits = loop.Limits(arguments.retries, arguments.replay_budget, arguments.fail_on_flaky)
    outcome = loop.run(arguments.args, limits, tell, quiet=arguments.json)
    report, info = outcome.report, outcome.info
    if report is None or info is None:
        return outcome.status
    if arguments.investigate and report.verdict not in ("passed", "interrupted"):
        _investigate(report, Path(info.folder), arguments)
    if info.settings.github == "auto":
        announce(report, to_stderr=arguments.json)
    if arguments.json:
        show(report_file.dumps(report))
        return outcome.status
    if report.was_retried or report.diagnoses or report.verdict != report.attempts[0].verdict:
        show("\n" + terminal.section(report, style, info.folder))
    line = f"teardown-sentinel: {report.verdict} ({words.tally(report)})"
    show("\n" + style.paint(line, terminal.verdict_colour(report.verdict), "bold"))
    show(f"Merged JUnit: {relative(os.path.join(info.folder, layout.MERGED))}")
    return outcome.status


def _investigate(report: Report, folder: Path, arguments: argparse.Namespace) -> None:
    """Nothing here may change the status."""
    with contextlib.suppress(KeyboardInterrupt, Stopped), common.stoppable():
        investigate(report, folder, arguments.args, arguments.investigate, common.tell)
    with contextlib.suppress(publish.PublishError, InputError):
        publish.amend(report, folder / layout.REPORT)
