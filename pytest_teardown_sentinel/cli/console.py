"""Prints what the commands have to say: one result on standard output, and progress beside it."""

from __future__ import annotations

import json
import sys
import time
from dataclasses import dataclass

from ..folder import report_file
from ..model.report import Report
from ..model.structs import fields_of
from ..render import terminal
from ..render.style import Style, defuse, one_line, visible_but_coloured
from ..system import output

#: Progress is shown at most this often, in seconds, so that it does not flood a CI log.
_PROGRESS_INTERVAL = 2.0


@dataclass(kw_only=True)
class CommandResult:
    """What a command has to show, in both of its forms, and its exit status."""

    data: object = None
    """What --json prints: a report, or any mix of structs, dataclasses and JSON's own types."""
    text: str | None = None
    """What is printed otherwise."""
    is_document: bool = False
    """The text is Markdown or a patch, which another program reads, so it is not defused."""
    remark: str | None = None
    """Said on standard error without --json, as when there is no text."""
    status: int = 0


class Console:
    """The output of one command, as --json and --color ask for it.

    Test names and messages may hold anything, so all text is kept from acting on a terminal or on
    a CI runner before it is printed.
    """

    def __init__(self, *, as_json: bool, colour: str) -> None:
        self.as_json = as_json
        """If so, nothing but the result may go to standard output."""
        self.style = Style.detect(sys.stdout, colour)
        self._last_progress = time.monotonic()

    def show(self, result: CommandResult) -> None:
        """Print a command's result. Raise `BrokenPipeError` if nobody reads it any more."""
        if self.as_json:
            if result.data is not None:
                _print(_as_json(result.data))
        else:
            if result.remark:
                self.tell(result.remark)
            if result.text is not None:
                _print(result.text if result.is_document else _harmless(result.text))
        sys.stdout.flush()

    def tell(self, text: str) -> None:
        """Print one line on standard error."""
        output.say(_harmless(one_line(text)), error=True)

    def progress(self, text: str) -> None:
        """Print one line on standard error, unless the start or the last one is too recent."""
        now = time.monotonic()
        if now - self._last_progress > _PROGRESS_INTERVAL:
            self._last_progress = now
            self.tell(text)

    def step(self, text: str) -> None:
        """Print a bold line among pytest's own output, wherever that goes."""
        line = self.style.paint(f"teardown-sentinel: {text}", "bold")
        output.say(_harmless(line), error=self.as_json)

    def warn(self, text: str) -> None:
        """Print a warning on standard error."""
        output.warn(_harmless(one_line(text)))

    def error(self, text: str) -> None:
        """Print an error on standard error."""
        self.tell(f"teardown-sentinel: error: {text}")


def whole_report(report: Report, style: Style, *, status: int = 0) -> CommandResult:
    """Return the result of a command that shows all of a report."""
    text = terminal.section(report, style, folder=None, everything=True)
    return CommandResult(data=report, text=text, status=status)


def _harmless(text: str) -> str:
    return defuse(visible_but_coloured(text))


def _as_json(data: object) -> str:
    if isinstance(data, Report):
        return report_file.dumps(data)
    indent = 1 if sys.stdout.isatty() else None
    return json.dumps(data, default=fields_of, indent=indent)


def _print(text: str) -> None:
    """Print a text with one newline at its end, escaping what the stream cannot encode."""
    encoding = sys.stdout.encoding or "ascii"
    print(text.rstrip("\n").encode(encoding, "backslashreplace").decode(encoding))
