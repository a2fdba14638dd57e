"""Records what `run` gives an attempt to do, and the command that does the same by hand.

Every attempt is started with the user's own arguments, and a `Plan` then overrides them. So those
arguments alone would say that a retry of one test had run the whole suite on eight workers.
"""

from __future__ import annotations

import contextlib
import os
import shlex
from pathlib import Path

from ..folder.assignments import store_assignment
from ..model import layout, nodeids
from ..model.command import RecordedCommand, TrialSpec
from ..model.options import RETRYING
from ..model.plan import Plan
from ..model.report import Assignment, Report
from ..model.structs import replace
from ..model.text import MAX_ID
from ..system import files
from ..system.secrets import MASK
from .planner import NextAttempt

#: With more tests or files than this to name, a command reads the tests' ids from a file.
_MOST_NAMED = 12
_MOST_LISTED = 20
#: The options that stay in force in a retry, although an experiment goes without them.
_STILL_IN_FORCE = (*RETRYING, "sentinel_quarantine")


def record_assignment(following: NextAttempt, report: Report, folder: Path) -> None:
    """Store what the next attempt is to do. `folder` is that of the report's last attempt."""
    assignment = Assignment(following.kind, following.purpose)
    tests = following.plan.tests
    with contextlib.suppress(OSError):  # the retry matters more than its description
        if tests is not None:
            assignment.test_count = len(tests)
            assignment.first_tests = tests[:_MOST_LISTED]
            assignment.command = _command(following.plan, tests, report, folder)
        store_assignment(assignment, folder)


def _command(plan: Plan, tests: list[str], report: Report, folder: Path) -> str:
    """Return the command that runs a plan's tests, and write any list that it reads."""
    first = report.attempts[0]
    not_undone = [*_STILL_IN_FORCE, "numprocesses"] if plan.worker else _STILL_IN_FORCE
    configured = [dest for dest in first.configured if dest not in not_undone]
    recorded = RecordedCommand(
        attempt=replace(first, configured=configured),
        rootdir=report.rootdir,
        cwd=report.cwd,
        folder=os.path.join(report.folder, layout.AGAIN),
        here=report.cwd,
    )
    # A retry imports every test file, and not only those of its tests.
    imports = tuple(dict.fromkeys(nodeids.file_of(test.nodeid) for test in report.tests))
    if _names_its_tests(tests, imports):
        line = recorded.shell_line(TrialSpec(tuple(tests), imports))
    else:
        order_file = folder / layout.NEXT_TESTS
        files.write_atomically(order_file, "\n".join(tests) + "\n")
        line = recorded.shell_line(TrialSpec(tuple(tests), imports=None), str(order_file))

    more_words = []
    for option in first.options:
        stops_early = option.dest == "maxfail" and not plan.to_the_end
        if option.dest in _STILL_IN_FORCE or stops_early:
            more_words += option.words
    if plan.worker:
        more_words.append("-n1")
    return f"{line} {shlex.join(more_words)}".rstrip()


def _names_its_tests(tests: list[str], imports: tuple[str, ...]) -> bool:
    """Return True if the tests go on the command line, and False if they go in a file."""
    if any(test.splitlines() != [test] for test in tests):  # the file has one on each line
        return True
    if any(MASK in test or len(test) >= MAX_ID for test in tests):  # pytest knows no such id
        return False
    return len(tests) <= _MOST_NAMED and len(imports) <= _MOST_NAMED
