"""Runs one test again and again under chosen settings, for `diagnose` and `stress`.

Each trial is the very command that we would print for it.
"""

from __future__ import annotations

import difflib
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from pathlib import Path

from ..analysis.commands import Repeat
from ..model import nodeids
from ..model.errors import InputError
from ..model.paths import relative
from ..model.plan import Plan
from ..model.report import Attempt, Report
from ..model.text import first_line
from ..model.times import parse_time
from ..render.style import defuse, visible
from ..system.output import say
from .checkout import Checkout
from .leftovers import written_between
from .runner import Runner, Trial
from .views.view import Change

#: These are set through the environment, since Python reads them as it starts.
_VARIABLES = {"hash-seed": "PYTHONHASHSEED", "timezone": "TZ"}
_MOST_INLINE = 50


class OutOfTime(Exception):
    """The budget is spent."""


@dataclass(frozen=True)
class Setting:
    """The test in question comes last in `tests`."""

    tests: tuple[str, ...]
    dials: dict[str, str] = field(default_factory=dict)
    imports: tuple[str, ...] = ()
    workers: bool = False

    def turned(self, dial: str, value: str | None) -> Setting:
        others = {name: old for name, old in self.dials.items() if name != dial}
        return replace(self, dials=others if value is None else {**others, dial: value})

    def after(self, tests: Sequence[str]) -> Setting:
        return replace(self, tests=(*tests, self.tests[-1]))


@dataclass
class Outcome:
    trial: Trial
    files: list[str]
    """What it changed in its view of the checkout, in words."""

    def said(self, topic: str) -> list[list[str]]:
        return [words[1:] for words in self.trial.evidence if words[0] == topic]


class Lab:
    """A context. `recorded` is the attempt to start from, with its report, if there is one."""

    def __init__(
        self,
        recorded: tuple[Report, Attempt] | None,
        args: list[str],
        folder: Path,
        seconds: float = float("inf"),
    ) -> None:
        self.deadline = time.monotonic() + seconds
        self.runs = 0
        self.jobs = 1
        """How many trials may run side by side."""
        self.test_seconds = 120.0
        self._runner = Runner(lambda report: False)
        self._folder, self._given, self._recorded = folder, args, recorded

    def __enter__(self) -> Lab:
        cwd, args = Path.cwd(), self._given
        if self._recorded and (self._recorded[1].masked or not args):
            report, attempt = self._recorded
            found = Checkout.find(report, attempt, _files(report), self._folder, args)
            cwd, args = found.cwd, found.args
        try:
            self._collect(cwd, args)
        except BaseException:
            self.__exit__()
            raise
        return self

    def _collect(self, cwd: Path, args: list[str]) -> None:
        plan = Plan(args=args, cwd=str(cwd), replay=True, isolated=True, collect_only=True)
        self._runner.start(plan)
        if (trial := self._runner.wait(self.deadline)) is None:
            raise InputError("the budget ran out while pytest was collecting")
        if (report := trial.report) is None or report.verdict in ("usage-error", "aborted"):
            say(defuse(visible(trial.output)), error=True)
            raise InputError("pytest cannot collect the tests here; its output is above")
        self.attempt = report.attempts[0]
        self.checkout = Checkout.find(report, self.attempt, [], self._folder, args, at_home=True)
        self.tests = [test.nodeid for test in report.tests if test.outcome == "not_run"]
        self._broken = [test for test in report.tests if test.outcome == "failed"]

    def __exit__(self, *_: object) -> None:
        self._runner.__exit__()

    def left_by(self, attempt: Attempt) -> list[str]:
        """Return the files that the attempt wrote, with which every trial now starts."""
        start = datetime.fromtimestamp(parse_time(attempt.started) or 0, timezone.utc)
        span = start.timestamp(), start.timestamp() + attempt.duration + 1
        return written_between(self.checkout.rootdir, *span)

    def find(self, given: str) -> list[str]:
        """The tests that a node id stands for, as pytest would take it or as a report gives it."""
        file, separator, rest = given.partition("::")
        from_here = relative(file, self.checkout.rootdir)
        for nodeid in (given, from_here + separator + rest, nodeids.without_group(given)):
            if found := [test for test in self.tests if nodeid in nodeids.enclosing(test)]:
                return found
        self.refuse_broken_files(file, from_here)
        near = difflib.get_close_matches(given, self.tests[:5_000], 1)
        raise InputError(f"there is no test {given}" + "".join(f"; is it {one}?" for one in near))

    def refuse_broken_files(self, *only: str) -> None:
        for test in (one for one in self._broken if not only or one.nodeid in only):
            why = first_line(test.attempts[-1].message)
            raise InputError(f"{test.nodeid} cannot be collected: {why}")

    def _words(self, setting: Setting, repeat: Repeat) -> tuple[list[str], list[str]]:
        args = repeat.arguments(setting.tests[-_MOST_INLINE:], setting.imports)
        dials = setting.dials
        args += [
            f"--sentinel-vary={d}={value}" for d, value in dials.items() if d not in _VARIABLES
        ]
        if "random-seed" in dials and self.attempt.random_seed is not None:
            args = [arg for arg in args if not arg.startswith("--randomly-seed=")]
            args.append(f"--randomly-seed={dials['random-seed']}")
        args += ["-n2", "--dist=load"] * setting.workers
        return args, [f"{_VARIABLES[d]}={value}" for d, value in dials.items() if d in _VARIABLES]

    def command(self, setting: Setting, *, masked: bool = False) -> str:
        repeat = self.checkout.masked_repeat if masked else self.checkout.repeat
        return repeat.line(*self._words(setting, repeat))

    def _plan(self, setting: Setting) -> Plan:
        args, environment = self._words(setting, self.checkout.repeat)
        plan = Plan(args=args, cwd=str(self.checkout.cwd), replay=True, isolated=True)
        plan.rootdir = str(self.checkout.rootdir)
        plan.environment, plan.distributed = environment, setting.workers
        plan.test_timeout, plan.exit_timeout = self.test_seconds, 10
        if len(setting.tests) > _MOST_INLINE:
            plan.args = [arg for arg in args if arg != "--sentinel-order=args"]
            plan.tests = list(setting.tests)
            plan.files = list(dict.fromkeys(nodeids.split(test)[0] for test in setting.tests))
        return plan

    def run(
        self,
        settings: Sequence[Setting],
        each: Callable[[Setting, Outcome], None] = lambda *_: None,
    ) -> list[Outcome]:
        """Only a test on its own runs beside another trial: other tests may share files."""
        jobs = self.jobs if all(len(one.tests) == 1 for one in settings) else 1
        plans = [self._plan(setting) for setting in settings]
        by_plan = {id(plan): setting for plan, setting in zip(plans, settings, strict=True)}
        waiting, outcomes = plans[::-1], {}
        while waiting or self._runner.running:
            while waiting and len(self._runner.running) < jobs:
                self._runner.start(waiting.pop())
            if (trial := self._runner.wait(self.deadline)) is None:
                self._runner.abandon()
                raise OutOfTime
            files = _in_words(trial.changes or [], self.checkout.rootdir)
            self.runs += 1
            outcomes[id(trial.plan)] = outcome = Outcome(trial, files)
            each(by_plan[id(trial.plan)], outcome)
        return [outcomes[id(plan)] for plan in plans]

    def size_up(self, alone: Setting) -> Outcome:
        """Runs a test once, to see whether copies of it can run side by side."""
        self.jobs = 1
        (outcome,) = self.run([alone.turned("shared-resource", "watch")])
        has_view = outcome.trial.changes is not None
        if has_view and not outcome.files and not outcome.said("touched"):
            cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
            self.jobs = min(len(cores) if cores else os.cpu_count() or 1, 8)
        return outcome


def _in_words(changes: list[Change], rootdir: Path) -> list[str]:
    """Describe a trial's changes, without git's own: even `git status` rewrites the index."""
    lines = []
    for change in sorted(changes):
        name = relative(change.path, rootdir.resolve())
        if ".git" in name.split("/"):
            continue
        if change.is_folder:
            name += "/"
        lines.append(f"file {name}: {change.how}")
    return lines


def _files(report: Report) -> list[str]:
    return list(dict.fromkeys(nodeids.split(test.nodeid)[0] for test in report.tests))
