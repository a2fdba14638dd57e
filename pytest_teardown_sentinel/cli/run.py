"""`teardown-sentinel run`: runs pytest, resumes after crashes, and retries what failed."""

from __future__ import annotations

import argparse
import contextlib
import functools
import os
import re
import shlex
from pathlib import Path

from ..experiments.investigate import announce_investigation, investigate, name_polluters
from ..finish import publish
from ..finish.announce import announce
from ..model import layout
from ..model.errors import InputError
from ..model.paths import relative
from ..model.report import Report
from ..model.spaced_values import joined, joined_line, taken_for_paths
from ..render import terminal, words
from ..render.next_step import next_step
from ..render.style import Style
from ..retry import loop
from ..retry.policy import RetryPolicy
from .arguments import Commands, add_command, at_least, seconds
from .console import CommandResult, Console
from .stopping import stoppable


def register(commands: Commands) -> None:
    """Declare the command and its arguments."""
    parser = add_command(
        commands,
        "run",
        handle,
        summary="run pytest, resume after crashes, and retry what failed",
        example="run --retries 2 -- -n auto tests/",
    )
    parser.add_argument(
        "--retries",
        metavar="N",
        type=at_least(0),
        default=1,
        help="how many times to retry each failed test, and a crash or hang at exit (default: 1)",
    )
    parser.add_argument(
        "--retry-on",
        metavar="REGEX",
        type=_pattern,
        action="append",
        default=[],
        help="retry only failures whose exception type or message matches; may be repeated",
    )
    parser.add_argument(
        "--max-retried",
        metavar="N",
        type=at_least(0),
        help="if more than N tests fail, retry none (default: no limit)",
    )
    parser.add_argument(
        "--replay-budget",
        metavar="S",
        type=seconds,
        help=(
            "the most seconds to spend on checking that a test which passed alone also passes in "
            "its original order; a check that would take longer is skipped (default: no limit)"
        ),
    )
    parser.add_argument(
        "--fail-on-flaky",
        action="store_true",
        help="fail the run if anything passes only on a retry",
    )
    parser.add_argument(
        "--investigate",
        metavar="S",
        type=seconds,
        default=0.0,
        help=(
            "after a red or flaky run, spend this many seconds on bisect and diagnose (default: 0)"
        ),
    )
    parser.add_argument(
        "args", metavar="PYTEST_ARGS", nargs="*", help="pytest's own arguments, after --"
    )


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no regular expression: {error}") from None


def handle(arguments: argparse.Namespace, console: Console) -> CommandResult:
    """Make all attempts of one run, and sum them up."""
    arguments.args = _join_values_for_retries(arguments.args)
    policy = RetryPolicy(arguments.retry_on, arguments.max_retried)
    limits = loop.RetryLimits(
        arguments.retries, arguments.replay_budget, arguments.fail_on_flaky, policy
    )
    explain = functools.partial(_name_polluters, arguments, console)
    outcome = loop.run(arguments.args, limits, console.step, explain, quiet=console.as_json)
    report = outcome.report
    info = outcome.info
    if report is None or info is None:  # pytest left no report, as after --help
        return CommandResult(status=outcome.status)
    if arguments.investigate and report.verdict not in ("passed", "interrupted"):
        _investigate(report, Path(info.folder), arguments, console)
    if info.settings.github == "auto":
        announce(report, to_stderr=console.as_json)
    text = _summary(report, info.folder, console.style)
    return CommandResult(data=report, text=text, status=outcome.status)


def _join_values_for_retries(args: list[str]) -> list[str]:
    """Return pytest's arguments with `=` before each value of ours that is no path yet.

    The first attempt may create that path, which would then give a retry another rootdir. Those
    that exist are left for the plugin to judge. PYTEST_ADDOPTS is changed in the same way.
    """
    if addopts := os.environ.get("PYTEST_ADDOPTS"):
        with contextlib.suppress(ValueError):  # pytest will report an unclosed quote
            existing = taken_for_paths(shlex.split(addopts), os.path.exists)
            os.environ["PYTEST_ADDOPTS"] = joined_line(addopts, leave=existing.values())
    return joined(args, leave=taken_for_paths(args, os.path.exists).values())


def _name_polluters(
    arguments: argparse.Namespace, console: Console, report: Report, folder: Path
) -> None:
    """Name the test behind each order dependence, unless --investigate is about to."""
    if arguments.investigate:
        announce_investigation(report)
        return
    with contextlib.suppress(KeyboardInterrupt), stoppable():
        name_polluters(report, folder, arguments.args, arguments.replay_budget, console.tell)


def _investigate(
    report: Report, folder: Path, arguments: argparse.Namespace, console: Console
) -> None:
    """Add to the report what bisect and diagnose find. No failure of that changes the status."""
    with contextlib.suppress(KeyboardInterrupt), stoppable():
        investigate(report, folder, arguments.args, arguments.investigate, console.tell)
    with contextlib.suppress(publish.PublishError, InputError):
        publish.amend(report, folder / layout.REPORT)


def _summary(report: Report, folder: str, style: Style) -> str:
    """Return the end of a run's output: its verdict, after the whole section if that has news."""
    verdict = f"teardown-sentinel: {report.verdict} ({words.tally(report)})"
    closing = [
        f"Merged JUnit: {relative(os.path.join(folder, layout.MERGED))}",
        style.paint(verdict, terminal.verdict_colour(report.verdict), "bold"),
    ]
    if terminal.has_news(report) or report.diagnoses or report.notes:
        return "\n" + terminal.section(report, style, folder, closing=closing)
    return "\n".join(["", *closing, *terminal.next_lines(next_step(report), style)])
