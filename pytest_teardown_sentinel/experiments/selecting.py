"""Chooses the command to repeat, and finds the tests that the user has named."""

from __future__ import annotations

import difflib
import os
from collections.abc import Collection, Sequence
from pathlib import Path

from ..model import nodeids
from ..model.command import RecordedCommand
from ..model.errors import InputError
from ..model.forks import TrialCollection
from ..model.report import Attempt, Report
from ..model.text import first_line
from .locating import command_from_args, command_of
from .recorded import named_by
from .runner import TrialRunner

#: Comparing a mistyped id with more would take seconds.
_MOST_COMPARED = 5_000


def command_for(
    report: Report | None, attempt: Attempt | None, folder: Path, given: Sequence[str]
) -> RecordedCommand:
    """Return the recorded command, unless there is none or the user has given other arguments.

    Where the recorded ones are masked, those that are given only fill the secrets in.
    """
    if report and attempt and (attempt.masked or not given):
        return command_of(report, attempt, folder, given)
    return command_from_args(given, folder)


def collect_files_of(runner: TrialRunner, names: Sequence[str]) -> TrialCollection:
    """Collect the files of some node ids, or everything if one of those files cannot be found."""
    paths = []
    for name in names:
        file = nodeids.file_of(name)
        places = [os.path.join(runner.command.rootdir, file), os.path.abspath(file)]
        existing = [os.path.abspath(path) for path in places if os.path.exists(path)]
        if not existing:
            return runner.collect(None)
        paths.append(existing[0])
    return runner.collect(list(dict.fromkeys(paths)))


def find_tests(given: str, collected: TrialCollection) -> list[str]:
    """Return the tests that a node id stands for. Raise `InputError` if there are none."""
    for tests in (collected.tests, collected.deselected):
        if found := named_by(given, tests, collected.rootdir):
            return found
    broken = [file.nodeid for file in collected.broken]
    refuse_broken_files(collected, named_by(nodeids.file_of(given), broken, collected.rootdir))
    message = f"there is no test {given}"
    near = [test for test in collected.tests if test.endswith(f"::{given}")]
    near += difflib.get_close_matches(given, collected.tests[:_MOST_COMPARED], n=1)
    if near:
        message += f"; is it {near[0]}?"
    raise InputError(message)


def refuse_broken_files(collected: TrialCollection, only: Collection[str] | None = None) -> None:
    """Raise `InputError` if a file could not be collected, or if one of `only` could not."""
    for file in collected.broken:
        if only is None or file.nodeid in only:
            why = first_line(file.attempts[-1].message)
            raise InputError(f"{file.nodeid} cannot be collected: {why}")
