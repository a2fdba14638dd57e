"""teardown-sentinel explain"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from ..model.errors import InputError
from ..readers.log_rules import Rule, parse_rules
from ..readers.logs import explain
from ..readers.text import read_text
from ..render.terminal import verdict_colour
from .common import Commands, add_command, show, show_json, style_for


def register(commands: Commands) -> None:
    summary = "say why a CI job failed, from its raw log"
    parser = add_command(commands, "explain", handle, summary, "explain job.log.gz")
    parser.add_argument(
        "log", metavar="LOG", help="a log file, plain or gzip; - for standard input"
    )
    parser.add_argument(
        "--rules",
        metavar="FILE",
        type=Path,
        help="your own rules, tried first: VERDICT REGEX on each line",
    )


def handle(arguments: argparse.Namespace) -> int:
    rules = _read_rules(arguments.rules) if arguments.rules else []
    try:
        with sys.stdin.buffer if arguments.log == "-" else open(arguments.log, "rb") as stream:
            result = explain(stream, rules)
    except OSError as error:
        raise InputError(f"cannot read {arguments.log}: {error.strerror}") from None
    if arguments.json:
        show_json(result)
        return 0
    style = style_for(arguments)
    lines = [style.paint(style.wrap(result.verdict)[0], verdict_colour(result.verdict), "bold")]
    rows = {
        "line": result.failure_lines,
        "captured": result.failure_captures,
        "after": result.failure_context[:5],
        "note": result.notes,
    }
    for label, values in rows.items():
        for index, value in enumerate(values):
            lines += style.wrap(value[:500], f"  {'' if index else label + ':':<10}")
    if result.verdict == "teardown-failure":
        lines += style.wrap(
            "Every test passed. `pytest -p teardown_sentinel` will say who is to blame."
        )
    show("\n".join(lines))
    return 0


def _read_rules(path: Path) -> list[Rule]:
    try:
        return parse_rules(read_text(path))
    except (InputError, FileNotFoundError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
