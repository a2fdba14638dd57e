"""Runs a bisection's trials, and keeps them in the report folder so that it can be resumed."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ...identity.fault import digest
from ...model import layout
from ...model.codec import decode, parse_json
from ...model.errors import InputError
from ...model.kinds import EXIT_PHASES
from ...model.nodeids import without_group
from ...model.plan import Plan
from ...model.structs import Struct, fields_of
from ...model.text import count_of
from ...render.style import defuse, one_line, visible
from ...system import files
from ...system.output import say, warn
from ..checkout import Checkout
from ..runner import Runner, Trial
from .stages import Bisection, Selection, Stage
from .target import Target


class _Entry(Struct):
    stage: Stage
    items: str
    failed: bool
    variant: str = ""


class _Stored(Struct):
    key: str
    entries: list[_Entry]
    other_failures: int = 0


class SavedTrials:
    def __init__(self, folder: Path, target: Target, checkout: Checkout) -> None:
        self._path = folder / layout.BISECT
        stamps = [files.stamp(checkout.rootdir / file) for file in target.files]
        self._key = digest(target.attempt.run_id, target.title, target.suspects, stamps)

    def restore(self, bisection: Bisection) -> None:
        """Trials of another fault, or of test files that have changed since, are ignored."""
        with contextlib.suppress(OSError, InputError, ValueError):
            stored = decode(_Stored, parse_json(self._path.read_bytes()))
            for entry in stored.entries if stored.key == self._key else ():
                bisection.record(entry.stage, int(entry.items, 16), entry.failed, entry.variant)
                bisection.other_failures = stored.other_failures

    def save(self, bisection: Bisection) -> None:
        entries = [_Entry(e.stage, f"{e.items:x}", e.failed, e.variant) for e in bisection.log]
        stored = _Stored(self._key, entries, bisection.other_failures)
        with contextlib.suppress(OSError):  # a folder that was downloaded may be read-only
            files.write_atomically(self._path, json.dumps(stored, default=fields_of))

    def discard(self) -> None:
        files.remove(self._path)


@dataclass
class Budget:
    runs: int
    seconds: float
    """0 is no limit."""
    hang_seconds: float
    jobs: int


def run_trials(
    bisection: Bisection,
    target: Target,
    checkout: Checkout,
    saved: SavedTrials,
    budget: Budget,
    tell: Callable[[str], None],
) -> None:
    deadline, left = time.monotonic() + (budget.seconds or float("inf")), budget.runs
    pending: dict[int, Selection] = {}
    with Runner(target.shows_in) as runner:
        while bisection.next_selection():
            while left and len(pending) < budget.jobs:
                if (selection := bisection.next_selection(list(pending.values()))) is None:
                    break
                plan = _plan(selection, bisection, target, checkout, budget.hang_seconds)
                runner.start(plan)
                pending[id(plan)] = selection
                left -= 1
            if (trial := runner.wait(deadline)) is None:
                return
            selection = pending.pop(id(trial.plan))
            _record(bisection, selection, trial, target)
            saved.save(bisection)
            tell(_progress(bisection, selection, trial))


def _record(bisection: Bisection, selection: Selection, trial: Trial, target: Target) -> None:
    variant = target.variant_in(trial.report) if trial.report else None
    if not bisection.log and variant is None:
        _check_that_it_ran(trial, target)
    bisection.other_failures += variant is None and (not trial.report or bool(trial.report.errors))
    # A subset may well die for lack of a test that it needs. That is no clean control, though.
    void = trial.outcome == "inconclusive" and selection.stage == "rest"
    stage = "void" if void else selection.stage
    bisection.record(stage, selection.items, variant is not None, variant or "")


def _plan(
    selection: Selection, bisection: Bisection, target: Target, checkout: Checkout, hang: float
) -> Plan:
    plan = Plan(args=checkout.args, cwd=str(checkout.cwd), replay=True, isolated=True)
    plan.rootdir = str(checkout.rootdir)
    plan.time_limit = 120 + 5 * target.attempt.duration
    if selection.stage == "command":
        plan.args = checkout.repeat.arguments(selection.tests, selection.files or [])
    else:
        plan.tests, plan.files = selection.tests, selection.files
        plan.seed = target.attempt.random_seed
    if selection.stage == "rest":  # as long as the accused take, too
        lengths = [target.seconds(tests) for tests in (bisection.smallest_failing, selection.tests)]
        plan.pause, plan.victim_last = max(lengths[0] - lengths[1], 0), bool(target.victim)
    if target.finding and target.finding.kind == "hang":
        if target.finding.mid_run:  # other tests may be slow too
            slowest = max((target.seconds([nodeid]) for nodeid in target.sequence), default=0)
            plan.test_timeout = hang + 2 * slowest
        elif target.finding.phase in EXIT_PHASES:
            plan.exit_timeout = hang
        else:
            plan.teardown_timeout = hang
    return plan


def _progress(bisection: Bisection, selection: Selection, trial: Trial) -> str:
    words = {"reproduced": "FAILED", "inconclusive": "failed another way", "clean": "clean"}
    what = count_of(len(selection.tests), "test")
    if trial.outcome == "clean" and trial.report and trial.report.errors:
        words["clean"] = words["inconclusive"]
    what = {"rest": "control of ", "command": "the command for "}.get(selection.stage, "") + what
    if selection.files:
        what += f" and {count_of(len(selection.files), 'file')}"
    failures, runs = bisection.tests.rate()
    return (
        f"trial {len(bisection.log)}: {what}, {words[trial.outcome]}; "
        f"{count_of(bisection.candidates_left(), 'candidate')} left; seen in {failures} of {runs}"
    )


def _check_that_it_ran(trial: Trial, target: Target) -> None:
    """Clean runs of nothing must not pass for evidence."""
    report, wanted = trial.report, trial.plan.tests or []
    ran = {test.nodeid for test in report.tests} if report else set()
    missing = [nodeid for nodeid in wanted if not {nodeid, without_group(nodeid)} & ran]
    collects = report and not any(
        a.phase == "collect" and a.outcome == "failed" for t in report.tests for a in t.attempts
    )
    if report is None or report.verdict == "usage-error" or not collects:
        say(defuse(visible(trial.output)), error=True)
        raise InputError("pytest cannot run the recorded command here; its output is above")
    if missing and (len(missing) == len(wanted) or target.victim in missing):
        raise InputError(f"the recorded tests no longer exist here ({missing[-1]}, for one)")
    if missing:
        warn(
            f"{count_of(len(missing), 'recorded test')} not found, such as {one_line(missing[0])}."
        )
