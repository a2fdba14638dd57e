"""Finds the files that recorded runs have left, with which every trial would start."""

from __future__ import annotations

import collections
import itertools
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..folder.listing import readable_attempts
from ..journal.reader import read_info
from ..model import layout
from ..model.command import RecordedCommand
from ..model.errors import InputError
from ..model.paths import relative
from ..model.report import Attempt
from ..model.times import parse_time
from .views import tree
from .views.survey import survey

_MOST_SURVEYED = 50_000
#: Only the top of the home folder is looked at, where programs keep their settings.
_MOST_SURVEYED_AT_HOME = 5_000
#: A person may have saved these just as the run began.
_SOURCES = (".py", ".pyi", ".ini", ".toml", ".cfg", ".md", ".rst", ".swp", "~")
#: Tools write these, and tests do not read them.
_OUTPUTS = (".xml", ".log", ".out", ".pyc", ".tmp", ".prof", ".html", ".lcov")

#: When a run began and ended, in seconds since the epoch.
Span = tuple[float, float]
_Entries = Iterable[tuple[str, os.stat_result]]


def left_in_checkout(spans: Sequence[Span], command: RecordedCommand) -> list[str]:
    """Return the paths of the files and folders written in these spans that a test might read."""
    rootdir = Path(command.rootdir).resolve()
    entries = []
    report_folders: list[str] = []
    for entry in itertools.islice(survey([rootdir]), _MOST_SURVEYED):
        if entry.kind == "folder" and _is_report_folder(entry.path):
            report_folders.append(entry.path + os.sep)
        entries.append((entry.path, entry.status))
    left = []
    for path in _written_in(spans, entries):
        name = relative(path, rootdir)
        is_data = not name.startswith(".") and not name.endswith((*_SOURCES, *_OUTPUTS))
        if is_data and not (path + os.sep).startswith(tuple(report_folders)):
            left.append(path)
    return _without_folders_in_use(left)


def left_at_home(spans: Sequence[Span], command: RecordedCommand) -> list[str]:
    """Return the paths in the home folder that were written in these spans, by any program."""
    home = os.path.realpath(os.path.expanduser("~"))
    entries = _breadth_first(home, without=os.path.realpath(command.rootdir))
    written = _written_in(spans, itertools.islice(entries, _MOST_SURVEYED_AT_HOME))
    return _without_folders_in_use(written)


def name_of(path: str, command: RecordedCommand) -> str:
    """Return a path as it is written in a message: from the rootdir, or from the home folder."""
    rootdir = Path(command.rootdir).resolve()
    if Path(path).is_relative_to(rootdir):
        return relative(path, rootdir)
    return "~/" + relative(path, os.path.realpath(os.path.expanduser("~")))


def span_of(attempt: Attempt | None, command: RecordedCommand) -> list[Span]:
    """Return when an attempt ran, or nothing if that is not known."""
    second = parse_time(attempt.started) if attempt else None
    if attempt is None or second is None:
        return []
    # A report has only the second, in which the files may also have been checked out.
    try:
        start = read_info(Path(command.folder).parent / layout.RUNS / attempt.run_id).started
    except InputError:
        start = second + 1
    return [(start, start + attempt.duration + 1)]


def spans_of_all_runs(command: RecordedCommand) -> list[Span]:
    """Return when each attempt ran that the report folder still has."""
    spans = []
    for folder, info in readable_attempts(Path(command.folder).parent):
        if journal := tree.status_of(str(folder / (layout.MAIN + layout.JOURNAL))):
            spans.append((info.started, journal.st_mtime))
    return spans


def _written_in(spans: Sequence[Span], entries: _Entries) -> list[str]:
    """Return the files and folders that were last written within one of the spans."""
    written = []
    for path, status in entries:
        is_plain = stat.S_ISREG(status.st_mode) or tree.is_folder(status)
        if is_plain and any(start <= status.st_mtime <= end for start, end in spans):
            written.append(path)
    return written


def _without_folders_in_use(paths: list[str]) -> list[str]:
    """Keep a folder only if all that it holds is among the paths. Else it was there before."""
    kept: set[str] = set()
    for path in sorted(paths, reverse=True):  # a folder's contents come before it
        if all(os.path.join(path, name) in kept for name in tree.names_in(path)):
            kept.add(path)
    return sorted(kept)


def _breadth_first(top: str, *, without: str) -> Iterator[tuple[str, os.stat_result]]:
    waiting = collections.deque([top])
    while waiting:
        folder = waiting.popleft()
        for name in tree.names_in(folder):
            path = os.path.join(folder, name)
            status = tree.status_of(path)
            if status and path != without:
                yield path, status
                if tree.is_folder(status):
                    waiting.append(path)


def _is_report_folder(folder: str) -> bool:
    return all(os.path.exists(os.path.join(folder, name)) for name in (layout.RUNS, layout.SUMMARY))
