"""The `teardown-sentinel` commands that a report tells its reader to run."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence

from . import layout
from .paths import relative
from .report import Report

_PROGRAM = "teardown-sentinel"
#: A longer id is left out of `diagnose`, which then takes all of the run's failed tests.
_LONGEST_ID = 200


def bisect(report: Report, *options: str, names_the_run: bool = False) -> str:
    """Return the command that bisects a run.

    With `names_the_run` it has the run's own folder, and cannot choose another run of the job.
    """
    words = [_PROGRAM, "bisect"]
    if names_the_run:
        own_folder = os.path.join(report.folder, layout.RUNS, report.run_id)
        words.append(relative(own_folder, report.cwd or "."))
    elif folder := _unusual_folder(report):
        words.append(folder)
    return shlex.join([*words, *options])


def is_bisect(command: str | None) -> bool:
    """Return True for a command that `bisect` above has made, in this release or an earlier one."""
    return command is not None and command.split()[:2] == [_PROGRAM, "bisect"]


def diagnose(report: Report, test: str, *, fix: bool = False) -> str:
    """Return the command that diagnoses one of a run's failed tests."""
    is_readable = len(test) <= _LONGEST_ID and test.isprintable()
    return diagnose_test(test if is_readable else None, fix=fix, reports=_unusual_folder(report))


def diagnose_test(
    test: str | None,
    *,
    fix: bool = False,
    reports: str | None = None,
    pytest_args: Sequence[str] = (),
) -> str:
    """Return the command that diagnoses a test or, for None, all that failed in `reports`."""
    words = [_PROGRAM, "diagnose"]
    if fix:
        words.append("--fix")
    if reports:
        words.append(f"--reports={reports}")
    if test is not None:
        words.append(test)
    if pytest_args:
        words += ["--", *pytest_args]
    return shlex.join(words)


def show(report: Report) -> str:
    """Return the command that prints a run's report."""
    words = [_PROGRAM, "report"]
    if folder := _unusual_folder(report):
        words.append(folder)
    return shlex.join(words)


def _unusual_folder(report: Report) -> str | None:
    """Return the report folder from where pytest was started, unless our commands would find it."""
    if not report.folder:
        return None
    folder = relative(report.folder, report.cwd or ".")
    way_up, name = os.path.split(folder)
    is_found = name == layout.DEFAULT_FOLDER and set(way_up.split("/")) <= {"", ".."}
    return None if is_found else folder
