"""Finds the files that a recorded run left in the checkout."""

from __future__ import annotations

import itertools
import os
from pathlib import Path

from ..journal.reader import read_info
from ..model import layout
from ..model.command import RecordedCommand
from ..model.errors import InputError
from ..model.paths import relative
from ..model.report import Attempt
from ..model.times import parse_time
from .views.survey import survey

_MOST_SURVEYED = 50_000
#: A person may have saved these just as the run began.
_SOURCES = (".py", ".pyi", ".ini", ".toml", ".cfg", ".md", ".rst", ".swp", "~")
#: Tools write these, and tests do not read them.
_OUTPUTS = (".xml", ".log", ".out", ".pyc", ".tmp", ".prof", ".html", ".lcov")


def left_by(attempt: Attempt | None, command: RecordedCommand) -> list[str]:
    """Return the files that a recorded attempt wrote, with which every trial now starts."""
    second = parse_time(attempt.started) if attempt else None
    if attempt is None or second is None:
        return []
    # A report has only the second, in which the files may also have been checked out.
    try:
        start = read_info(Path(command.folder).parent / layout.RUNS / attempt.run_id).started
    except InputError:
        start = second + 1
    return _written_between(Path(command.rootdir), start, start + attempt.duration + 1)


def _written_between(rootdir: Path, start: float, end: float) -> list[str]:
    """Return the files last written in this span that look like data which a test might read."""
    report_folders: list[str] = []
    names = []
    for entry in itertools.islice(survey([rootdir.resolve()]), _MOST_SURVEYED):
        if entry.kind == "folder" and _is_report_folder(entry.path):
            report_folders.append(entry.path + os.sep)
        if entry.kind != "file" or not start <= entry.status.st_mtime <= end:
            continue
        name = relative(entry.path, rootdir.resolve())
        is_data = not name.startswith(".") and not name.endswith((*_SOURCES, *_OUTPUTS))
        if is_data and not entry.path.startswith(tuple(report_folders)):
            names.append(name)
    return sorted(names)


def _is_report_folder(folder: str) -> bool:
    return all(os.path.exists(os.path.join(folder, name)) for name in (layout.RUNS, layout.SUMMARY))
