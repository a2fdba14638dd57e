"""Turns files into runs. What a file is follows from its content."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..folder import report_file
from ..folder.listing import is_alive
from ..model import layout
from ..model.errors import InputError
from ..model.history import HistoryRun
from ..model.report import Report
from ..readers import jobs, junit
from ..readers.junit import JunitFile
from ..readers.log_rules import verdict_of_line
from ..readers.text import read_text
from . import junit_runs
from .reports import UNNAMED_JOB, run_of

#: In a folder we read the files with these suffixes, and those with none.
_SUFFIXES = (".xml", ".json", ".jsonl", ".ndjson", ".txt")
_SQLITE_HEADER = b"SQLite format 3\0"
#: Broken XML was meant to be JUnit if it has a suite within this many characters.
_JUNIT_OPENING = 4_096


class UnrelatedFile(InputError):
    """A file holds nothing for the history. That is an error only if the user named it."""


@dataclass
class RunOverrides:
    """What the command line says about the runs. It wins over what their files say."""

    commit: str | None = None
    branch: str | None = None
    job: str | None = None
    time: float | None = None


# Choosing files


def files_of(named: Sequence[Path]) -> list[Path]:
    """Return the files to read, for the files and folders that the user has named."""
    found = []
    for path in named:
        if path.is_dir():
            found += _files_in(path)
        else:
            found.append(path)
    return list(dict.fromkeys(junit_runs.file_with_tests(path) for path in found))


def is_database(path: Path) -> bool:
    """Return True if a path is a SQLite file."""
    try:
        if not path.is_file():  # even to open a pipe may cost the next reader its content
            return False
        with path.open("rb") as file:
            return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
    except OSError:
        return False


def _files_in(folder: Path) -> list[Path]:
    """Return the files to read in and below a folder. Each folder of ours gives just one."""
    found = []
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = sorted(name for name in subfolders if name != ".git")
        # Below our own folders are trials and nested runs, which are not the suite's.
        if layout.REPORT in names and layout.SUMMARY in names:  # a report folder
            chosen = [layout.REPORT]
            subfolders[:] = [name for name in subfolders if name != layout.AGAIN]
        elif layout.RUN_INFO in names:  # an attempt's folder, which has a report if it finished
            chosen = [layout.REPORT if layout.REPORT in names else layout.RUN_INFO]
            subfolders.clear()
        else:
            chosen = [name for name in sorted(names) if _may_hold_runs(name)]
        found += [Path(parent, name) for name in chosen]
    return [path for path in found if path.is_file()]


def _may_hold_runs(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES) or "." not in name


# Reading a file


def read_runs(
    path: Path, given: RunOverrides, recover: Callable[[Path], Report]
) -> tuple[list[HistoryRun], str | None]:
    """Return the runs in a file, and a remark if part of it had to be skipped.

    `recover` makes a report from the folder of an attempt that was killed before it wrote one.
    """
    try:
        text = read_text(path)
        modified = path.stat().st_mtime
    except FileNotFoundError:
        raise InputError("there is no such file") from None
    if not text.strip():
        if path.suffix:
            raise InputError("it is empty")
        raise UnrelatedFile("it is empty")

    remark = None
    if text.lstrip().startswith("<"):
        runs = _from_junit(text, path, given, modified)
    elif path.name == layout.RUN_INFO and '"journal_version"' in text:
        if is_alive(path.parent):
            return [], None
        runs = [run_of(recover(path.parent), "", modified)]
    else:
        runs, remark = _from_json(text, path, modified)
    for run in runs:
        _apply_given(run, given)
        _classify_captured_lines(run)
    return runs, remark


def _apply_given(run: HistoryRun, given: RunOverrides) -> None:
    if given.commit and not (run.commit or "").startswith(given.commit):
        run.commit = given.commit
        run.edits = None  # they were edits of the other commit
    run.branch = given.branch or run.branch
    if given.time is not None:
        run.time = given.time
    if run.source != "job":
        run.name = given.job or run.name or UNNAMED_JOB


def _classify_captured_lines(run: HistoryRun) -> None:
    """Give a job record that has no verdict the one that its captured log line shows."""
    for failure in run.failures:
        if failure.kind == "log" and not run.verdict:
            run.verdict = verdict_of_line(failure.message)


def _digest(*parts: object) -> str:
    """Return the key for a run that has no id of its own."""
    text = "\0".join(str(part) for part in parts)
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:32]


# Reports and job records


def _from_json(text: str, path: Path, modified: float) -> tuple[list[HistoryRun], str | None]:
    """Return the runs of a text's reports and job records, and a remark on what was skipped."""
    objects, skipped = jobs.whole_objects(text)
    reports = [report_file.from_data(data) for data in objects if _is_report(data)]
    runs = []
    if reports:
        digest = _digest(text)
        for report in reports:
            is_placeholder = report.verdict == "incomplete" and not report.tests
            if not is_placeholder:
                runs.append(run_of(report, digest, modified))
    runs += jobs.job_runs(objects, modified)

    is_empty_job_list = len(objects) == 1 and objects[0].get("jobs") == []
    if not runs and not reports and not is_empty_job_list:
        problem = "it holds no whole report, JUnit suite or job record"
        should_be_json = path.suffix.lower() not in ("", ".txt")
        if skipped and should_be_json:
            raise InputError(problem)
        raise UnrelatedFile(problem)
    if not skipped:
        return runs, None
    return runs, f"kept {len(runs):,} whole records and skipped {skipped:,} characters around them"


def _is_report(data: dict[str, Any]) -> bool:
    return "schema_version" in data and "verdict" in data


# JUnit


def _from_junit(text: str, path: Path, given: RunOverrides, modified: float) -> list[HistoryRun]:
    # Two runs may write the very same file, so what the user says of it counts too.
    digest = _digest(text.replace("\r\n", "\n").strip(), given.commit, given.job, given.time)
    return junit_runs.runs_in(_parse_whole_junit(text), path, digest, modified)


def _parse_whole_junit(text: str) -> JunitFile:
    """Parse a JUnit file. Refuse a damaged one, and tell it from XML of some other kind."""
    try:
        file = junit.parse(text)
    except InputError as error:
        if "<testsuite" in text[:_JUNIT_OPENING]:
            raise
        raise UnrelatedFile(str(error)) from None
    if file.damage:
        raise InputError(f"it is {file.damage}")
    return file
