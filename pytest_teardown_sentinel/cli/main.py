"""Parses the command line, runs the command, and turns bad input into one message."""

from __future__ import annotations

import argparse
import gc
import importlib
import os
import sys
from collections.abc import Sequence

from .. import __version__
from ..model.errors import InputError
from ..system import secrets
from ..system.processes import exit_argument
from .arguments import BAD_INPUT, TAKE_PYTEST_ARGS, Parser
from .console import CommandResult, Console
from .stopping import INTERRUPTED

#: In the order of --help. Each has a module of its name in this package.
_COMMANDS = (
    "report",
    "run",
    "reconcile",
    "bisect",
    "diagnose",
    "stress",
    "quarantine",
    "explain",
    "history",
)
#: The exit status when the reader of our output has gone, as a shell shows a death by SIGPIPE.
_BROKEN_PIPE = 141
#: By default the garbage collector would scan a large report's results again and again.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


def build_parser(names: Sequence[str] = _COMMANDS) -> argparse.ArgumentParser:
    """Return the parser for the commands of these names."""
    parser = Parser(
        prog="teardown-sentinel",
        description="Explains pytest runs that crash, hang or go red, and why a test is flaky.",
        epilog="example:\n  pytest -p teardown_sentinel\n  teardown-sentinel report",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in names:
        importlib.import_module(f".{name}", __package__).register(commands)
    return parser


def parse(words: list[str]) -> argparse.Namespace:
    """Parse a command line. What is meant for pytest goes into `pytest_args`."""
    own_words = words
    pytest_args = []
    # argparse would hand the first of pytest's arguments to a command's own optional one.
    if "--" in words and words[0] in TAKE_PYTEST_ARGS:
        separator = words.index("--")
        own_words = words[:separator]
        pytest_args = words[separator + 1 :]
    # Importing every command would take as long as a quick one does.
    names = [word for word in words[:1] if word in _COMMANDS] or _COMMANDS
    parser = build_parser(names)
    arguments, unknown = parser.parse_known_args(own_words)
    if unknown:
        parser.exit(BAD_INPUT, _complaint_about(unknown, command=words[0]))
    arguments.pytest_args = pytest_args
    return arguments


def _complaint_about(unknown: list[str], command: str) -> str:
    """Return the error for words that a command does not take, with the likeliest cure."""
    cure = ""
    if command == "diagnose" and not unknown[0].startswith("-"):
        cure = ". Name one test, or none for all that have failed"
    elif command == "run" or command in TAKE_PYTEST_ARGS:
        cure = ". Put pytest's arguments after --"
    program = f"teardown-sentinel {command}"
    error = f"unrecognized arguments: {' '.join(unknown)}{cure}"
    return f"{program}: error: {error} (see {program} --help)\n"


def main(argv: Sequence[str] | None = None) -> int:
    """Run `teardown-sentinel` with these arguments, or the process's, and return its status."""
    if argv is None:
        argv = sys.argv[1:]
    arguments = parse(list(argv))
    secrets.learn_at_start([], os.environ)
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    console = Console(as_json=arguments.json, colour=arguments.color)
    try:
        result: CommandResult = arguments.handle(arguments, console)
        console.show(result)
    except BrokenPipeError:
        # Python flushes standard output at exit, and would complain of the same pipe again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except (InputError, OSError) as error:
        console.error(str(error))
        return BAD_INPUT
    except KeyboardInterrupt:
        console.tell("teardown-sentinel: interrupted")
        return INTERRUPTED
    return exit_argument(result.status)
