"""Colour and width for terminal output, and keeping users' text from acting on a terminal."""

from __future__ import annotations

import os
import re
import textwrap
from typing import TextIO

from ..model.structs import Struct

_ANSI_CODES = {"red": "31", "green": "32", "yellow": "33", "bold": "1", "dim": "2"}
_COLOUR_CODE = r"\x1b\[[0-9;]*m"
#: Control characters except newline and tab, Unicode's line separators and changes of direction,
#: and surrogates, which no encoding holds.
_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\ud800-\udfff]"
#: CI runners take these for commands when they find them in a job's output: "::" at the start of
#: a line, and "##[", "##vso[" or "##teamcity[" anywhere. A space between the groups disarms them.
_COLON_COMMAND = r"(?m)^(\s*:)(:)"
_HASH_COMMAND = r"(##)((?:vso|teamcity)?\[)"

#: As in pytest, a width below the narrowest is taken for a terminal's mistake.
_NARROWEST_TERMINAL = 40
_DEFAULT_WIDTH = 80
#: Longer lines are hard to read, however wide the terminal is.
_WIDEST_PROSE = 110
#: More digits of COLUMNS are ignored, since a rule is as long as it says.
_MOST_WIDTH_DIGITS = 4


def visible(text: str) -> str:
    """Remove colour codes from a text, and write out other control characters, as in "\\x07".

    Newlines and tabs stay.
    """
    if text.isprintable():
        return text
    plain = re.sub(_COLOUR_CODE, "", text)
    return re.sub(_CONTROL, _written_out, plain)


def visible_but_coloured(text: str) -> str:
    """Write out the control characters of a text that we have painted, and keep its colours."""

    def replacement(found: re.Match[str]) -> str:
        return found["colour"] or _written_out(found)

    return re.sub(f"(?P<colour>{_COLOUR_CODE})|{_CONTROL}", replacement, text)


def _written_out(character: re.Match[str]) -> str:
    return ascii(character[0]).strip("'")


def one_line(text: str) -> str:
    """Make a text `visible`, and write out its newlines and tabs too."""
    return visible(text).replace("\n", "\\n").replace("\t", "\\t")


def defuse(text: str) -> str:
    """Break up whatever a CI runner would take for a command.

    Apply it to finished lines, since wrapping decides what stands at the start of one.
    """
    text = re.sub(_COLON_COMMAND, r"\1 \2", text)
    return re.sub(_HASH_COMMAND, r"\1 \2", text)


class Style(Struct):
    """How to lay text out for one stream."""

    colour: bool = False
    width: int = _DEFAULT_WIDTH

    @classmethod
    def detect(cls, stream: TextIO | None, setting: str = "auto") -> Style:
        """Return the style that pytest would use on a stream. `setting` is that of --color."""
        columns = _terminal_columns(stream)
        colour = _wants_colour(setting, is_terminal=columns is not None)
        stated_columns = os.environ.get("COLUMNS", "")
        if stated_columns.isdecimal():
            columns = int(stated_columns[:_MOST_WIDTH_DIGITS])
        if columns is None or columns < _NARROWEST_TERMINAL:
            columns = _DEFAULT_WIDTH
        return cls(colour=colour, width=columns)

    def paint(self, text: str, *names: str) -> str:
        """Return the text in these colours and weights, if colour is on."""
        if not self.colour or not names:
            return text
        codes = ";".join(_ANSI_CODES[name] for name in names)
        return f"\x1b[{codes}m{text}\x1b[0m"

    def rule(self, title: str, *names: str) -> str:
        """Return a painted line of "=" with the title in its middle, like pytest's own."""
        return self.paint(f" {title} ".center(self.width, "="), *names)

    def wrap(self, text: str, first: str = "", rest: str | None = None) -> list[str]:
        """Return any text as one or more lines that are safe to print.

        The first line begins with `first`. The others begin with `rest`, or by default line up
        with the first. Lines break only at spaces, so that ids and paths can be copied.
        """
        if rest is None:
            rest = " " * len(first)
        lines = textwrap.wrap(
            one_line(text),
            width=min(self.width, _WIDEST_PROSE),
            initial_indent=first,
            subsequent_indent=rest,
            break_long_words=False,
            break_on_hyphens=False,
        )
        if not lines:
            lines = [first]
        return [defuse(line) for line in lines]


def _terminal_columns(stream: TextIO | None) -> int | None:
    """Return the width of the terminal that a stream writes to, or None if it is no terminal."""
    if stream is None:
        return None
    try:
        return os.get_terminal_size(stream.fileno()).columns
    except (OSError, ValueError, AttributeError):
        return None


def _wants_colour(setting: str, *, is_terminal: bool) -> bool:
    """Decide whether to use colour, by pytest's rules and in its order."""
    if setting in ("yes", "no"):
        return setting == "yes"
    if os.environ.get("PY_COLORS") in ("0", "1"):
        return os.environ["PY_COLORS"] == "1"
    if os.environ.get("NO_COLOR"):
        return False
    if os.environ.get("FORCE_COLOR"):
        return True
    return is_terminal and os.environ.get("TERM") != "dumb"
