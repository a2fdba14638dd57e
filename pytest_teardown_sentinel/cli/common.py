"""What the commands share."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from ..folder import report_file
from ..model.report import Report
from ..model.structs import fields_of
from ..render import terminal
from ..render.style import Style, defuse, one_line
from ..system.output import say

if TYPE_CHECKING:
    Commands = argparse._SubParsersAction[Any]
else:
    Commands = Any


DEFAULT_DATABASE = "sentinel-history.db"
Handler = Callable[[argparse.Namespace], int]


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(formatter_class=formatter, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(
            2,
            f"{self.prog}: error: {message} (see {self.prog} --help)\n",
        )


def add_command(
    commands: Commands,
    name: str,
    handle: Handler,
    summary: str,
    example: str,
) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=f"example:\n  teardown-sentinel {example}",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    parser.add_argument(
        "--color", choices=("auto", "yes", "no"), default="auto", help="as pytest's"
    )
    parser.set_defaults(handle=handle)
    return parser


def add_database(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--db",
        metavar="PATH_OR_URL",
        default=os.environ.get("TEARDOWN_SENTINEL_DB") or DEFAULT_DATABASE,
        help="SQLite file or postgresql:// URL "
        f"(default: $TEARDOWN_SENTINEL_DB, else {DEFAULT_DATABASE})",
    )


def add_folder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        metavar="DIR",
        nargs="?",
        type=Path,
        help="the report folder (default: the nearest sentinel-reports)",
    )


def style_for(arguments: argparse.Namespace) -> Style:
    return Style.detect(sys.stdout, arguments.color)


def show(text: str) -> None:
    encoding = sys.stdout.encoding or "ascii"
    print(text.rstrip("\n").encode(encoding, "backslashreplace").decode(encoding))


def tell(text: str) -> None:
    """Progress."""
    say(defuse(one_line(text)), error=True)


@contextlib.contextmanager
def stoppable() -> Iterator[None]:
    """Make SIGTERM and SIGHUP raise KeyboardInterrupt, so that a command stops as on Ctrl-C."""
    numbers = [signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)
    with contextlib.ExitStack() as handlers:
        for number in numbers:
            previous = signal.signal(number, signal.default_int_handler)
            handlers.callback(signal.signal, number, previous)
        yield


def show_json(data: object) -> None:
    print(json.dumps(data, default=fields_of, indent=1 if sys.stdout.isatty() else None))


def show_report(report: Report, arguments: argparse.Namespace) -> None:
    if arguments.json:
        show(report_file.dumps(report))
    else:
        show(terminal.section(report, style_for(arguments), None, everything=True))


def at_least(lowest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or len(text) > 9 or int(text) < lowest:
            raise argparse.ArgumentTypeError(f"expected a whole number from {lowest}, got {text!r}")
        return int(text)

    return parse


def seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < 1e9:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a number of seconds, got {text!r}")
