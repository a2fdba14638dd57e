"""Builds the commands that we print or run to repeat part of an attempt.

Each keeps the recorded options, order and seed. It drops the options that choose tests, spread
them over workers or write files, so that it runs just the named tests and overwrites nothing. For
example, two tests from `pytest -n4 -k slow --junitxml=out.xml --backend=old` become::

    pytest -p teardown_sentinel --backend=old --sentinel-dir=sentinel-reports/again
        --sentinel-order=args test_a.py::test_one test_a.py::test_two
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Collection, Sequence

from ..model import layout, nodeids
from ..model.attempt import AttemptInfo
from ..model.options import DISTRIBUTING, RETRYING, SELECTING, UNDOING, WRITING, Option
from ..model.paths import relative
from ..model.report import Attempt, Finding, Report
from ..model.structs import Struct

_PLUGIN = "teardown_sentinel"
#: The recorded options that a repeat leaves out, by their `Option.dest`.
_LEFT_OUT = {
    *SELECTING,
    *DISTRIBUTING,
    *WRITING,
    *RETRYING,
    "randomly_seed",
    "no_cov",
    "sentinel_dir",
    "sentinel_exit_code",
    "sentinel_order",
    "sentinel_deadline",
    "sentinel_history",
    "sentinel_quarantine",
    "sentinel_vary",
}
#: These decide which files the recorded paths lead to.
_COLLECTING = ("pyargs", "ignore", "ignore_glob")
#: With more tests than this, a command reads their ids from a file.
_MOST_INLINE = 8


class Repeat(Struct):
    """Makes commands that repeat part of an attempt, and overwrite none of its files."""

    attempt: Attempt
    rootdir: str
    cwd: str
    """Where pytest is to run."""
    folder: str
    """The report folder for the commands."""
    here: str
    """Where the commands will be typed."""

    def arguments(self, tests: Sequence[str], imports: Sequence[str] = ()) -> list[str]:
        """Return pytest's arguments to run these tests in order, and import these files too."""
        named = [self._as_argument(nodeid) for nodeid in (*imports, *tests)]
        arguments = self._options()
        if len(named) > 1 or not tests:
            arguments.append("--sentinel-order=args")
        return arguments + (named or self.attempt.paths)

    def command(self, tests: Sequence[str], imports: Sequence[str] = ()) -> str:
        """Return the shell command to run these tests in order, and import these files too."""
        return self.line(self.arguments(tests, imports))

    def from_file(self, path: str) -> str:
        """Return the shell command to run the tests that a file lists.

        It collects, and so imports, all that the attempt did.
        """
        order = f"--sentinel-order={relative(path, self.cwd)}"
        return self.line([*self._options(keep=_COLLECTING), order, *self.attempt.paths])

    def line(self, arguments: Sequence[str], environment: Sequence[str] = ()) -> str:
        """Return the shell command for pytest's arguments, with these NAME=VALUE words first."""
        line = shlex.join([*environment, "pytest", "-p", _PLUGIN, *arguments])
        way_there = relative(self.cwd, self.here)
        if way_there == ".":
            return line
        return f"cd {shlex.quote(way_there)} && {line}"

    def _as_argument(self, nodeid: str) -> str:
        """Return a node id, whose file is relative to the rootdir, as it must be typed in `cwd`."""
        file, separator, rest = nodeids.without_group(nodeid).partition("::")
        return relative(os.path.join(self.rootdir, file), self.cwd) + separator + rest

    def _options(self, keep: Collection[str] = ()) -> list[str]:
        """Return the options for a repeat. `keep` names some that are otherwise left out."""
        folder = relative(self.folder, self.cwd)
        words = []
        for option in self.attempt.options:
            if _is_repeated(option, keep):
                words += option.words
        # What the project's configuration turns on must be turned off, or sent elsewhere.
        for dest in self.attempt.configured:
            if dest in UNDOING:
                words.append(UNDOING[dest])
            else:
                words.append(f"{WRITING.get(dest)}={folder}-{dest}")
        if self.attempt.random_seed is not None:
            words.append(f"--randomly-seed={self.attempt.random_seed}")
        words.append(f"--sentinel-dir={folder}")
        return words


def _is_repeated(option: Option, keep: Collection[str]) -> bool:
    """Return True if a repeat takes over this recorded option."""
    if option.dest in _LEFT_OUT and option.dest not in keep:
        return False
    if option.dest.startswith("cov_"):
        return False
    return option.words[-1] not in (_PLUGIN, f"-p{_PLUGIN}")  # every command has that already


def can_bisect(finding: Finding) -> bool:
    """Return True if `bisect` can search for the tests behind a finding."""
    if finding.severity != "error" and not finding.was_retried_away:
        return False
    came_from_outside = finding.kind == "killed" and finding.culprit is None and finding.requested
    return finding.traits.can_bisect and not came_from_outside


def add_commands(report: Report, info: AttemptInfo) -> dict[str, str]:
    """Set `Finding.command`, the command to run next, on each error that has a useful one.

    Return the lists of tests that those commands read, by path, for the caller to write.
    """
    order_files = {}
    for finding in report.errors:
        if finding.command or finding.kind == "gate":
            continue
        attempt = report.attempt_of(finding)
        tests = _tests_to_repeat(finding, attempt)
        if not tests:
            finding.command = _bisect_command(finding, report, info)
            continue
        repeat = Repeat(
            attempt=attempt,
            rootdir=info.rootdir,
            cwd=info.cwd or ".",
            folder=os.path.join(info.folder, layout.AGAIN),
            here=info.cwd or ".",
        )
        # Naming the tests would import only their own files, and the fault may need the others.
        files = {nodeids.file_of(test.nodeid) for test in report.tests}
        if len(tests) <= _MOST_INLINE and len(files) == 1:
            finding.command = repeat.command(tests)
        else:
            name = f"order-{finding.signature.rpartition(':')[2]}.txt"
            path = os.path.join(info.folder, layout.RUNS, info.run_id, name)
            finding.command = repeat.from_file(path)
            order_files[path] = "\n".join(tests) + "\n"
    return order_files


def _tests_to_repeat(finding: Finding, attempt: Attempt) -> list[str]:
    """Return the tests that should show a finding again, or none if `bisect` must look for them.

    A test alone might pass, so these are all the tests of its process, in their order.
    """
    culprit = finding.culprit
    process = attempt.process_named(finding.process)
    if culprit is None or process is None:
        return []
    if attempt.masked:  # the command would lack a secret
        return []
    if len(finding.processes) > 1:
        return []
    is_victim = finding.victim is not None and finding.victim == culprit.nodeid
    crashed_itself = finding.kind == "crash" and is_victim
    if culprit.basis != "observed" and not crashed_itself:
        return []
    involved = {*finding.tests, culprit.nodeid}
    if involved.isdisjoint(process.tests):
        return []
    return process.tests


def _bisect_command(finding: Finding, report: Report, info: AttemptInfo) -> str | None:
    """Return the `bisect` command for a finding, without the arguments that are its defaults."""
    if finding.deliberate or finding.phase == "unknown":
        return None
    words = ["teardown-sentinel", "bisect"]
    folder = relative(info.folder or ".", info.cwd or ".")
    if info.job:  # another invocation may come to stand at the top of the folder
        folder = os.path.join(folder, layout.RUNS, info.run_id)
    if folder != layout.DEFAULT_FOLDER:
        words.append(folder)

    if finding.kind == "order-dependence":
        words += ["--test", finding.victim or ""]
    elif can_bisect(finding):
        candidates = [other for other in report.findings if can_bisect(other)]
        if finding is not candidates[0]:
            words += ["--finding", finding.signature]
    else:
        return None
    return shlex.join(words)
