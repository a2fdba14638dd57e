"""Shows a report on the page of a GitHub Actions job, as annotations and a step summary."""

from __future__ import annotations

import os

from ..model.report import Report
from ..render import github, markdown
from ..system.output import say, warn

#: GitHub drops a step's whole summary when it is larger, including what others have written.
_MAX_SUMMARY_BYTES = 2**20


def announce(report: Report, *, to_stderr: bool = False) -> None:
    """Print the annotations and add to the step summary. Outside GitHub Actions, do nothing."""
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return
    for line in github.commands(report, os.environ.get("GITHUB_WORKSPACE", "")):
        say(line, error=to_stderr)
    summary_path = os.environ.get("GITHUB_STEP_SUMMARY")
    if not summary_path:
        return
    try:
        _append_summary(summary_path, markdown.summary(report))
    except OSError as error:
        warn(f"cannot write the step summary: {error.strerror}.")


def _append_summary(path: str, summary: str) -> None:
    """Append the summary if it fits, or else its part before the first section if that does."""
    opening = summary.partition("\n###")[0]
    with open(path, "ab") as file:
        for text in (summary, opening):
            data = f"\n{text}\n".encode("utf-8", "backslashreplace")
            if file.tell() + len(data) <= _MAX_SUMMARY_BYTES:
                file.write(data)
                return
