"""`teardown-sentinel explain`: says why a CI job failed, from its raw log."""

from __future__ import annotations

import argparse
import re
import sys
from pathlib import Path

from ..model.errors import InputError
from ..readers.log_rules import Rule, parse_rules
from ..readers.logs import Explanation, explain
from ..readers.text import read_text
from ..render.style import Style
from ..render.terminal import verdict_colour
from .arguments import Commands, add_command
from .console import CommandResult, Console

_MOST_CONTEXT_LINES = 5
_LONGEST_LINE = 500
_LABEL_WIDTH = 10
#: The ruled ends of a title, which is as wide as the terminal without our label.
_LONG_RULE = re.compile(r"([=_!])\1{3,}")


def register(commands: Commands) -> None:
    """Declare the command and its arguments."""
    parser = add_command(
        commands,
        "explain",
        handle,
        summary="say why a CI job failed, from its raw log",
        example="explain job.log.gz",
    )
    parser.add_argument(
        "log", metavar="LOG", help="a log file, plain or gzip; - for standard input"
    )
    parser.add_argument(
        "--rules",
        metavar="FILE",
        type=Path,
        help="your own rules, tried first: VERDICT REGEX on each line",
    )


def handle(arguments: argparse.Namespace, console: Console) -> CommandResult:
    """Explain one log. The status is 0 whatever it shows."""
    rules = _read_rules(arguments.rules) if arguments.rules else []
    explanation = _explain_log(arguments.log, rules)
    return CommandResult(data=explanation, text=_as_text(explanation, console.style))


def _read_rules(path: Path) -> list[Rule]:
    try:
        return parse_rules(read_text(path))
    except FileNotFoundError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"cannot read {path}: {error}") from None


def _explain_log(log: str, rules: list[Rule]) -> Explanation:
    try:
        if log == "-":
            return explain(sys.stdin.buffer, rules)
        with open(log, "rb") as stream:
            return explain(stream, rules)
    except OSError as error:
        raise InputError(f"cannot read {log}: {error.strerror}") from None


def _as_text(explanation: Explanation, style: Style) -> str:
    verdict = explanation.verdict
    # A user's rule may give any verdict, so it is escaped like the lines of the log.
    lines = [style.paint(style.wrap(verdict)[0], verdict_colour(verdict), "bold")]
    commands = explanation.failure_context[:_MOST_CONTEXT_LINES]
    if len(commands) < len(explanation.failure_context):
        commands.append("... and earlier commands")
    rows = {
        "line:": [_LONG_RULE.sub(r"\1\1\1", line) for line in explanation.failure_lines],
        "captured:": explanation.failure_captures,
        "after:": commands,
        "note:": explanation.notes,
    }
    for label, values in rows.items():
        margin = "  " + label.ljust(_LABEL_WIDTH)
        for value in values:
            lines += style.wrap(value[:_LONGEST_LINE], first=margin)
            margin = " " * len(margin)  # only the first value has the label
    return "\n".join(lines)
