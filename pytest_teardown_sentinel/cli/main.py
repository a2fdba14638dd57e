"""Parses the command line, and turns bad input into one message and exit status 2."""

from __future__ import annotations

import argparse
import gc
import os
import sys
from collections.abc import Sequence

from .. import __version__
from ..model.errors import InputError
from ..render.style import defuse, one_line
from ..system import secrets
from ..system.processes import exit_argument
from . import bisect, diagnose, explain, history, quarantine, reconcile, report, run, stress
from .common import Parser

_COMMANDS = (report, run, reconcile, bisect, diagnose, stress, quarantine, explain, history)
_TAKE_PYTEST_ARGS = ("bisect", "diagnose", "stress")


def build_parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="teardown-sentinel",
        description="Explains pytest runs that pass every test and still crash, hang or go red.",
        epilog="example:\n  pytest -p teardown_sentinel\n  teardown-sentinel report",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        command.register(commands)
    return parser


def parse(words: list[str]) -> argparse.Namespace:
    # argparse would hand the first of pytest's arguments to a command's own optional one.
    end = words.index("--") if "--" in words and words[0] in _TAKE_PYTEST_ARGS else len(words)
    arguments = build_parser().parse_args(words[:end])
    arguments.pytest_args = words[end + 1 :]
    return arguments


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse(list(sys.argv[1:] if argv is None else argv))
    secrets.learn_at_start([], os.environ)
    gc.set_threshold(50_000)  # or it rescans a large report's results again and again
    try:
        status: int = arguments.handle(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        print(defuse(one_line(f"teardown-sentinel: error: {error}")), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("teardown-sentinel: interrupted", file=sys.stderr)
        return 130
    return exit_argument(status)
