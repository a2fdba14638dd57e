"""The pieces that every section of report.html is made of: folds, lists, facts and commands."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from ...model import layout
from ...model.paths import relative
from ...model.report import Report
from ...model.text import clip, count_of
from ..style import visible
from . import Fragments, Markup, joined

#: The class in page.css for each verdict, severity and outcome that is not "bad".
_TONES = {
    "passed": "good",
    "flaky": "iffy",
    "quarantined": "iffy",
    "warning": "iffy",
    "no-tests": "iffy",
    "note": "quiet",
    "skipped": "quiet",
    "xfailed": "quiet",
    "not_run": "quiet",
}
#: Each tone has a sign, so that nothing is told by colour alone.
SIGNS = {"good": "✔", "iffy": "▲", "bad": "✖", "quiet": "○"}
#: A list shows so many items, and folds the others away up to the second number.
_MOST_OPEN_ITEMS = 10
_MOST_ITEMS = 200
#: In characters.
_LONGEST_PATCH = 100_000


def tone_of(word: str) -> str:
    """Return the class that gives a verdict, a severity or an outcome its colour."""
    return _TONES.get(word, "bad")


def pasteable(command: str) -> str:
    """Return a shell command in a form that a page can hold, and that means the same.

    A page cannot hold a control character such as a carriage return. In our commands those stand
    between single quotes, so each is written as the output of `printf`.
    """
    if command.isprintable():
        return command
    parts = []
    for character in command:
        if visible(character) == character:
            parts.append(character)
        else:
            data = character.encode("utf-8", "backslashreplace")
            octal = "".join(f"\\{byte:03o}" for byte in data)
            parts.append(f"""'"$(printf '{octal}')"'""")
    return "".join(parts)


class RunPage:
    """Makes the pieces for one run's part of the page."""

    def __init__(self, html: Fragments, report: Report, number: int) -> None:
        self.html = html
        self.report = report
        #: Its place among the job's runs on the page, from 1.
        self.number = number
        #: Sets its elements' ids apart from those of the job's other runs.
        self.id = f"run-{number}"

    @cached_property
    def folder(self) -> str:
        """The report folder, as seen from where pytest was started."""
        if not self.report.folder:
            return layout.DEFAULT_FOLDER
        return relative(self.report.folder, self.report.cwd or ".")

    @cached_property
    def own_folder(self) -> str:
        """The folder of this run's last attempt, which no later run writes to."""
        return posixpath.join(self.folder, layout.RUNS, self.report.run_id)

    @cached_property
    def working_folder(self) -> str:
        """Where pytest was started, as seen from the top of the checkout."""
        report = self.report
        in_rootdir = relative(report.cwd or ".", report.rootdir or ".")
        return posixpath.normpath(posixpath.join(report.build.path or "", in_rootdir))

    @cached_property
    def folder_in_checkout(self) -> str:
        """The report folder, as seen from the top of the checkout."""
        return posixpath.normpath(posixpath.join(self.working_folder, self.folder))

    @cached_property
    def where_to_run(self) -> Markup:
        """The remark that says where a command works, and where the report folder must be."""
        html = self.html
        place = html("at_the_top")
        if self.working_folder != ".":
            place = html("in_a_folder", folder=self.working_folder)
        return html("where", place=place, folder=self.folder)

    def command(self, command: str) -> Markup:
        """Return a command with its button, and the remark on where to run it."""
        return joined([self.html("copyable", text=pasteable(command)), self.where_to_run])

    def patch(self, patch: str, *, is_exact: bool = True) -> Markup:
        """Return a unified diff, with a button if the page can hold it exactly."""
        shown = visible(clip(patch, _LONGEST_PATCH))
        lines = []
        for line in shown.splitlines(keepends=True):
            if line.startswith(("+++ ", "--- ", "@@")):
                line = self.html("plumbing", text=line)
            elif line.startswith(("+", "-")):
                tone = "good" if line.startswith("+") else "bad"
                line = self.html("changed_line", tone=tone, text=line)
            lines.append(line)
        can_copy = is_exact and shown == patch and "\ufffd" not in patch
        content = self.html("copyable" if can_copy else "pre", text=joined(lines))
        return self.html("patch", content=content)

    def prose(self, text: str) -> Markup:
        """Return a sentence of ours, with what it has between backticks as code."""
        parts = re.split("`([^`]+)`", text)
        parts[1::2] = [self.html("code", text=code) for code in parts[1::2]]
        return joined(parts)

    def fold(self, title: object, content: Markup, *, is_open: bool = False) -> Markup:
        """Return content that a click on its title shows or hides."""
        return self.html("fold", open="open" if is_open else "", title=title, content=content)

    def facts(self, rows: Iterable[tuple[str, str]]) -> Markup:
        """Return labelled lines, without those that are empty."""
        parts = []
        for label, value in rows:
            if value:
                parts.append(self.html("fact", name=label.capitalize(), value=value))
        return self.html("facts", facts=joined(parts)) if parts else Markup()

    def bullets(self, items: Sequence[object], noun: str, plural: str = "") -> Markup:
        """Return a list. A long one has the rest in a fold, and says how many did not fit."""
        first = self.html.bullets(items[:_MOST_OPEN_ITEMS])
        folded = items[_MOST_OPEN_ITEMS:_MOST_ITEMS]
        if not folded:
            return first
        rest = self.fold(f"{len(folded):,} more", self.html.bullets(folded))
        left_out = self.left_out(noun, total=len(items), most=_MOST_ITEMS, plural=plural)
        return joined([first, rest, left_out])

    def left_out(self, noun: str, *, total: int, most: int, plural: str = "") -> Markup:
        """Return a remark on how many items did not fit, or nothing if all did."""
        if total <= most:
            return Markup()
        count = count_of(total - most, f"more {noun}", f"more {plural or noun + 's'}")
        return self.html("aside", text=f"Not shown here: {count}. See {self.report_file}.")

    @cached_property
    def report_file(self) -> str:
        """The report.json that has all of this run, within the report folder."""
        return posixpath.join(layout.RUNS, self.report.run_id, layout.REPORT)
