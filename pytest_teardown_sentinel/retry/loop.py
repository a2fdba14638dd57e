"""`teardown-sentinel run`. pytest's arguments go in, and attempts follow until none would help."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..experiments.runner import Runner, Trial
from ..finish import publish
from ..journal.reader import read_facts
from ..model.attempt import AttemptInfo, Build
from ..model.errors import InputError
from ..model.plan import Plan
from ..model.report import Report
from ..system import builds
from ..system.output import warn
from ..verdict.retries import combine
from .planner import NextAttempt, Planner, conclude


@dataclass
class Limits:
    retries: int = 1
    replay_budget: float | None = None
    fail_on_flaky: bool = False


@dataclass
class Outcome:
    """`report` and `info` are None if pytest recorded no run, as after --help."""

    status: int
    report: Report | None = None
    info: AttemptInfo | None = None


def run(args: list[str], limits: Limits, tell: Callable[[str], None], *, quiet: bool) -> Outcome:
    planner = Planner(limits.retries, limits.replay_budget)
    runner = Runner(lambda report: bool(report.open_debts), quiet_stdout=quiet)
    under_tox = builds.environment_name(os.environ) and not builds.describe(os.environ, ".").run
    job = builds.job_key(Build(), os.environ) if under_tox else None
    plan: Plan | None = Plan(args=args, job=job)
    report: Report | None = None
    folder, purpose, began = Path(), "running pytest", time.monotonic()
    for number in itertools.count(1):
        if plan is None:
            break
        tell(f"attempt {number}: {purpose}")
        trial, plan = runner.run(plan), None
        if trial.report and trial.folder:
            report, folder = _whole_run(report, trial.report), trial.folder
            if not trial.stop_request and (following := planner.after(report)):
                plan = following.plan
                purpose = _announcement(following)
                plan.args, plan.job, plan.previous = args, job, report.run_id
                plan.spent = time.monotonic() - began
    if report is None:
        return Outcome(trial.status)
    return _finish(report, folder, trial, planner, limits)


def _announcement(attempt: NextAttempt) -> str:
    """Say what an attempt is for. For a replay, say how long it takes and how to go without."""
    if attempt.seconds is None:
        return attempt.purpose
    text = f"{attempt.purpose}, which should take {_roughly(attempt.seconds)}."
    if attempt.is_optional:
        text += " To accept a pass without this check, give `run` --replay-budget 0."
    return text


def _roughly(seconds: float) -> str:
    if seconds < 90:
        return f"about {max(round(seconds), 1)} s"
    return f"about {round(seconds / 60):,} min"


def _whole_run(earlier: Report | None, latest: Report) -> Report:
    """If a test cleaned the report folder away, the attempt could not find those before it."""
    if earlier is None or latest.attempts[0].run_id == earlier.attempts[0].run_id:
        return latest
    return latest if latest.attempts[1:] else combine(earlier, latest)


def _finish(report: Report, folder: Path, last: Trial, planner: Planner, limits: Limits) -> Outcome:
    stop = 128 + last.stop_request if last.stop_request else 0
    try:
        facts = read_facts(folder)
    except InputError as error:
        warn(f"{error}.")
        return Outcome(report.exit_code or last.status or stop or 70, report)
    policy = facts.info.settings.exit_code
    cut_short = bool(stop) or last.report is None  # an attempt with no verdict clears nothing
    conclude(report, None if cut_short else planner, policy, fail_on_flaky=limits.fail_on_flaky)
    try:
        publish.publish(report, None, facts, folder)
    except publish.PublishError as error:
        warn(f"{error}.")
    status = last.status if last.report is None else 0
    return Outcome(status or report.exit_code or stop, report, facts.info)
