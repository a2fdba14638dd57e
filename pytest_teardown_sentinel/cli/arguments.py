"""The parser, and the arguments and types of argument that several commands share."""

from __future__ import annotations

import argparse
import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from .console import CommandResult, Console

# What `add_subparsers` returns. argparse has no public name for it.
if TYPE_CHECKING:
    Commands = argparse._SubParsersAction[Any]
else:
    Commands = Any

Handler = Callable[[argparse.Namespace, Console], CommandResult]

#: The exit status for a wrong argument, or for a file that cannot be used.
BAD_INPUT = 2
#: These commands have optional arguments of their own, and take pytest's after "--".
TAKE_PYTEST_ARGS = ("bisect", "diagnose", "stress")
_DEFAULT_DATABASE = "sentinel-history.db"
#: Numbers stay below a billion, beyond which they would overflow a timer or a database column.
_MOST_DIGITS = 9


class Parser(argparse.ArgumentParser):
    """A parser that takes no abbreviations, and reports an error on one line without the usage."""

    def __init__(self, **options: Any) -> None:
        formatter = argparse.RawDescriptionHelpFormatter  # keeps the examples' lines
        super().__init__(formatter_class=formatter, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def add_command(
    commands: Commands, name: str, handle: Handler, summary: str, example: str
) -> argparse.ArgumentParser:
    """Add a command with the options that all have, and return its parser."""
    description = f"{summary[0].upper()}{summary[1:]}."
    if name in TAKE_PYTEST_ARGS:
        description += "\nIt uses the failed run's pytest arguments, or those that follow --."
    parser: argparse.ArgumentParser = commands.add_parser(
        name,
        help=summary,
        description=description,
        epilog=_examples(example),
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    parser.add_argument(
        "--color",
        choices=("auto", "yes", "no"),
        default="auto",
        help="colour the output (default: auto)",
    )
    parser.set_defaults(handle=handle)
    return parser


def add_group(
    commands: Commands, name: str, *, summary: str, description: str, examples: list[str]
) -> Commands:
    """Add a command that only holds other commands, and return the place to add those."""
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=summary, description=description, epilog=_examples(*examples)
    )
    return parser.add_subparsers(title="commands", metavar="COMMAND", required=True)


def _examples(*command_lines: str) -> str:
    lines = [f"  teardown-sentinel {line}" for line in command_lines]
    return "\n".join(["example:", *lines])


def add_database(parser: argparse.ArgumentParser) -> None:
    """Add --db, which names the history."""
    parser.add_argument(
        "--db",
        metavar="PATH_OR_URL",
        default=os.environ.get("TEARDOWN_SENTINEL_DB") or _DEFAULT_DATABASE,
        help="SQLite file or postgresql:// URL "
        f"(default: $TEARDOWN_SENTINEL_DB, else {_DEFAULT_DATABASE})",
    )


def add_jobs(parser: argparse.ArgumentParser) -> None:
    """Add -j, for a command that runs trials."""
    parser.add_argument(
        "-j",
        "--jobs",
        metavar="N",
        type=at_least(1),
        default=1,
        help=(
            "how many pytest runs to make at once, if the tests share no port or database "
            "(default: 1)"
        ),
    )


def add_folder(parser: argparse.ArgumentParser) -> None:
    """Add the optional argument that names the report folder."""
    parser.add_argument(
        "folder",
        metavar="DIR",
        nargs="?",
        type=Path,
        help="the report folder (default: the nearest sentinel-reports)",
    )


def at_least(lowest: int) -> Callable[[str], int]:
    """Return the type of an argument that is a whole number, from `lowest` up."""

    def parse(text: str) -> int:
        is_number = text.isdecimal() and len(text) <= _MOST_DIGITS
        if not is_number or int(text) < lowest:
            raise argparse.ArgumentTypeError(f"expected a whole number from {lowest}, got {text!r}")
        return int(text)

    return parse


def seconds(text: str) -> float:
    """Parse an argument that is a length of time."""
    with contextlib.suppress(ValueError):
        value = float(text)
        if 0 <= value < 10**_MOST_DIGITS:
            return value
    raise argparse.ArgumentTypeError(f"expected a number of seconds, got {text!r}")
