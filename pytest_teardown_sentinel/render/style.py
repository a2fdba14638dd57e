"""Colour and width for terminal output, and keeping users' text from acting on a terminal."""

from __future__ import annotations

import os
import re
import textwrap
from typing import TextIO

from ..model.structs import Struct

_CODES = {"red": "31", "green": "32", "yellow": "33", "bold": "1", "dim": "2"}
_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\ud800-\udfff]"
_COLOUR = r"\x1b\[[0-9;]*m"
#: CI runners act on these when they find them in a job's output.
_CI_COMMAND = r"(?m)^(\s*:)(:)|(##)((?:vso|teamcity)?\[)"


def visible(text: str) -> str:
    """Control characters written out. Newlines and tabs stay, and colour codes go."""
    if text.isprintable():
        return text
    return re.sub(_CONTROL, lambda found: ascii(found[0])[1:-1], re.sub(_COLOUR, "", text))


def one_line(text: str) -> str:
    return visible(text).replace("\n", "\\n").replace("\t", "\\t")


def defuse(text: str) -> str:
    """Apply to finished lines, since wrapping decides what stands at the start of one."""
    return re.sub(_CI_COMMAND, lambda m: f"{m[1] or m[3]} {m[2] or m[4]}", text)


class Style(Struct):
    colour: bool = False
    width: int = 80

    @classmethod
    def detect(cls, stream: TextIO | None, setting: str = "auto") -> Style:
        """Follows pytest's rules: --color, then PY_COLORS, NO_COLOR and FORCE_COLOR."""
        try:
            columns = os.get_terminal_size(stream.fileno()).columns if stream else None
        except (OSError, ValueError, AttributeError):
            columns = None
        environment = os.environ
        if setting in ("yes", "no"):
            colour = setting == "yes"
        elif environment.get("PY_COLORS") in ("0", "1"):
            colour = environment["PY_COLORS"] == "1"
        elif environment.get("NO_COLOR") or environment.get("FORCE_COLOR"):
            colour = not environment.get("NO_COLOR")
        else:
            colour = columns is not None and environment.get("TERM") != "dumb"
        if environment.get("COLUMNS", "").isdecimal():
            columns = int(environment["COLUMNS"][:4])
        return cls(colour, columns if columns and columns >= 40 else 80)

    def paint(self, text: str, *names: str) -> str:
        if not self.colour or not names:
            return text
        return f"\x1b[{';'.join(_CODES[name] for name in names)}m{text}\x1b[0m"

    def rule(self, title: str, *names: str) -> str:
        return self.paint(f" {title} ".center(self.width, "="), *names)

    def wrap(self, text: str, first: str = "", rest: str | None = None) -> list[str]:
        """Breaks only at spaces, so that ids and paths can be copied."""
        lines = textwrap.wrap(
            one_line(text),
            min(self.width, 110),
            initial_indent=first,
            subsequent_indent=" " * len(first) if rest is None else rest,
            break_long_words=False,
            break_on_hyphens=False,
        )
        return [defuse(line) for line in lines or [first]]
