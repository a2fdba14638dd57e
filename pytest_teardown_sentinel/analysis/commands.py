"""Every command that we print. Each is built from the recorded options, order and seed."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence

from ..model import layout, nodeids
from ..model.attempt import AttemptInfo
from ..model.options import DISTRIBUTING, RETRYING, SELECTING, UNDOING, WRITING
from ..model.paths import relative
from ..model.report import Attempt, Finding, Report
from ..model.structs import Struct

_LEFT_OUT = {*SELECTING, *DISTRIBUTING, *WRITING, *RETRYING, "randomly_seed", "no_cov"}
_OURS_LEFT_OUT = ("dir", "exit_code", "order", "deadline", "history", "quarantine", "vary")
_MOST_INLINE = 8
_OURS = ("teardown_sentinel", "-pteardown_sentinel")


class Repeat(Struct):
    """Makes commands that repeat part of an attempt, and overwrite none of its files."""

    attempt: Attempt
    rootdir: str
    cwd: str
    folder: str
    """For what they write."""
    here: str
    """Where they will be typed."""

    def arguments(self, tests: Sequence[str], imports: Sequence[str] = ()) -> list[str]:
        """These tests in this order, with these files imported too."""
        named = [*map(self._path, imports), *map(self._path, tests)]
        order = ["--sentinel-order=args"] * (len(named) > 1 or not tests)
        return [*self._options(), *order, *(named or self.attempt.paths)]

    def command(self, tests: Sequence[str], imports: Sequence[str] = ()) -> str:
        return self.line(self.arguments(tests, imports))

    def from_file(self, path: str) -> str:
        """The tests that the file lists, with all that the attempt imported."""
        order = f"--sentinel-order={relative(path, self.cwd)}"
        return self.line(
            [*self._options("pyargs", "ignore", "ignore_glob"), order, *self.attempt.paths]
        )

    def line(self, arguments: Sequence[str], environment: Sequence[str] = ()) -> str:
        line = shlex.join([*environment, "pytest", "-p", _OURS[0], *arguments])
        there = relative(self.cwd, self.here)
        return line if there == "." else f"cd {shlex.quote(there)} && {line}"

    def _path(self, nodeid: str) -> str:
        file, separator, rest = nodeids.without_group(nodeid).partition("::")
        return relative(os.path.join(self.rootdir, file), self.cwd) + separator + rest

    def _options(self, *kept: str) -> list[str]:
        attempt, folder = self.attempt, relative(self.folder, self.cwd)
        left_out = (_LEFT_OUT | {f"sentinel_{name}" for name in _OURS_LEFT_OUT}) - set(kept)
        words = [
            word
            for option in attempt.options
            if option.dest not in left_out and not option.dest.startswith("cov_")
            if option.words[-1] not in _OURS
            for word in option.words
        ]
        for dest in attempt.configured:
            words.append(UNDOING.get(dest) or f"{WRITING.get(dest)}={folder}-{dest}")
        if attempt.random_seed is not None:
            words.append(f"--randomly-seed={attempt.random_seed}")
        return [*words, f"--sentinel-dir={folder}"]


def can_bisect(finding: Finding) -> bool:
    fault = finding.severity == "error" or finding.was_retried_away
    from_outside = finding.kind == "killed" and finding.culprit is None and finding.requested
    return fault and finding.traits.can_bisect and not from_outside


def add_commands(report: Report, info: AttemptInfo) -> dict[str, str]:
    """Returns the lists of tests that they read, by path."""
    lists: dict[str, str] = {}
    for finding in report.errors:
        attempt = report.attempt_of(finding)
        tests = _order_of(finding, attempt)
        if finding.command or finding.kind == "gate":
            continue
        if (
            _is_worth_repeating(finding)
            and tests
            and not attempt.masked
            and not finding.processes[1:]
        ):
            again = os.path.join(info.folder, layout.AGAIN)
            repeat = Repeat(attempt, info.rootdir, info.cwd or ".", again, info.cwd or ".")
            files = {nodeids.split(test.nodeid)[0] for test in report.tests}
            if len(tests) <= _MOST_INLINE and len(files) == 1:
                finding.command = repeat.command(tests)
            else:
                name = f"order-{finding.signature.rpartition(':')[2]}.txt"
                path = os.path.join(info.folder, layout.RUNS, info.run_id, name)
                finding.command, lists[path] = repeat.from_file(path), "\n".join(tests) + "\n"
        elif not finding.deliberate and finding.phase != "unknown":
            finding.command = _bisect(finding, report, info)
    return lists


def _is_worth_repeating(finding: Finding) -> bool:
    """Return whether we know which test to watch. Otherwise `bisect` has to find it first."""
    culprit = finding.culprit
    if culprit is None:
        return False
    crashed_itself = finding.kind == "crash" and finding.victim == culprit.nodeid
    return culprit.basis == "observed" or (crashed_itself and finding.victim is not None)


def _order_of(finding: Finding, attempt: Attempt) -> list[str]:
    """A test alone might pass, so those that ran before it come too."""
    tests = next((one.tests for one in attempt.processes if one.name == finding.process), [])
    involved = {*finding.tests, finding.culprit.nodeid if finding.culprit else None}
    return tests if involved.intersection(tests) else []


def _bisect(finding: Finding, report: Report, info: AttemptInfo) -> str | None:
    if finding.kind == "order-dependence":
        which = ["--test", finding.victim or ""]
    elif can_bisect(finding):
        first = next(filter(can_bisect, report.findings))
        which = [] if finding is first else ["--finding", finding.signature]
    else:
        return None
    folder = relative(info.folder or ".", info.cwd or ".")
    if info.job:  # another invocation may come to stand at the top of the folder
        folder = os.path.join(folder, layout.RUNS, info.run_id)
    where = [] if folder == layout.DEFAULT_FOLDER else [folder]
    return shlex.join(["teardown-sentinel", "bisect", *where, *which])
