"""Puts the verdict on the page of a GitHub Actions job."""

from __future__ import annotations

import os

from ..model.report import Report
from ..render import github, markdown
from ..system.output import say, warn

#: GitHub drops a step's whole summary when it is larger, including what others have written.
_MAX_SUMMARY_BYTES = 2**20


def announce(report: Report, *, to_stderr: bool = False) -> None:
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return
    for line in github.commands(report, os.environ.get("GITHUB_WORKSPACE", "")):
        say(line, error=to_stderr)
    if not (path := os.environ.get("GITHUB_STEP_SUMMARY")):
        return
    whole = markdown.summary(report)
    try:
        with open(path, "ab") as file:
            for text in (whole, whole.partition("\n###")[0]):
                data = f"\n{text}\n".encode("utf-8", "backslashreplace")
                if file.tell() + len(data) <= _MAX_SUMMARY_BYTES:
                    file.write(data)
                    break
    except OSError as error:
        warn(f"cannot write the step summary: {error.strerror}.")
