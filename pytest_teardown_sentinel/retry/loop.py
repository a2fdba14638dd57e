"""Starts pytest for one attempt after another, until no further one would help."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..finish import publish
from ..journal.reader import read_facts
from ..model.attempt import AttemptInfo, Build
from ..model.errors import InputError
from ..model.plan import Plan
from ..model.report import Report
from ..model.statuses import HIDDEN_FAILURE
from ..model.text import rough_duration
from ..system import builds
from ..system.output import warn
from ..verdict.decision import status_of_managed_run
from ..verdict.retries import combine
from .assignments import record_assignment
from .attempts import EndedAttempt, run_attempt
from .conclusion import conclude
from .planner import NextAttempt, Planner
from .policy import RetryPolicy


@dataclass
class RetryLimits:
    """The options of `run` that decide how much is retried, and what is forgiven."""

    retries: int = 1
    replay_budget: float | None = None
    fail_on_flaky: bool = False
    policy: RetryPolicy | None = None


@dataclass
class RunOutcome:
    """How `run` has ended."""

    status: int
    report: Report | None = None
    """None if pytest recorded no attempt, as after --help."""
    info: AttemptInfo | None = None
    """The last attempt's settings, if its folder can still be read."""


def run(
    args: list[str],
    limits: RetryLimits,
    tell: Callable[[str], None],
    explain: Callable[[Report, Path], None],
    *,
    quiet: bool,
) -> RunOutcome:
    """Run pytest with these arguments, retry as the planner says, and publish the final report.

    `tell` gets one line before each attempt. With `quiet`, pytest's output goes to stderr.
    `explain` gets the report and the report folder once the verdict is final. It may add to the
    findings before they are published.
    """
    planner = Planner(limits.retries, limits.replay_budget, limits.policy)
    job = _tox_job()
    began = time.monotonic()

    tell("attempt 1: running pytest")
    ended = run_attempt(Plan(args=args, job=job), quiet=quiet)
    if ended.report is None or ended.folder is None:
        return RunOutcome(ended.status)
    report = ended.report
    folder = ended.folder
    number = 1
    while not ended.stop_request and (following := planner.after(report)):
        number += 1
        plan = following.plan
        plan.args = args
        plan.job = job
        plan.previous = report.run_id
        plan.spent = time.monotonic() - began
        tell(f"attempt {number}: {_announcement(following)}")
        record_assignment(following, report, folder)
        ended = run_attempt(plan, quiet=quiet)
        if ended.report is None or ended.folder is None:
            break
        report = _whole_run(report, ended.report)
        folder = ended.folder
    return _finish(report, folder, ended, planner, limits, explain)


def _tox_job() -> str | None:
    """Return the job's key under tox or nox outside CI, which only their direct child can tell."""
    if builds.environment_name(os.environ) and not builds.current_build(os.environ, ".").run:
        return builds.job_key(Build(), os.environ)
    return None


def _announcement(attempt: NextAttempt) -> str:
    """Say what an attempt is for. For a replay, say how long it takes and how to go without."""
    if attempt.seconds is None:
        return attempt.purpose
    text = f"{attempt.purpose}, which should take {rough_duration(attempt.seconds)}."
    if attempt.is_optional:
        text += " To accept a pass without this check, give `run` --replay-budget 0."
    return text


def _whole_run(so_far: Report, latest: Report) -> Report:
    """Return the report over all attempts, which the latest one has normally made itself.

    If a test has cleaned the report folder away, that attempt could not find those before it.
    """
    if latest.was_retried or latest.attempts[0].run_id == so_far.attempts[0].run_id:
        return latest
    return combine(so_far, latest)


def _finish(
    report: Report,
    folder: Path,
    last: EndedAttempt,
    planner: Planner,
    limits: RetryLimits,
    explain: Callable[[Report, Path], None],
) -> RunOutcome:
    """Give the run its final verdict, and write its files. `folder` is its last attempt's."""
    unjudged = last.status if last.report is None else 0
    try:
        facts = read_facts(folder)
    except InputError as error:
        warn(f"{error}.")
        status = status_of_managed_run(report, unjudged=unjudged, stop_signal=last.stop_request)
        return RunOutcome(status or last.status or HIDDEN_FAILURE, report)
    was_cut_short = bool(last.stop_request) or last.report is None
    conclude(
        report,
        None if was_cut_short else planner,
        facts.info.settings.exit_code,
        fail_on_flaky=limits.fail_on_flaky,
    )
    if not was_cut_short:
        explain(report, Path(facts.info.folder))
    try:
        publish.publish(report, None, facts, folder)
    except publish.PublishError as error:
        warn(f"{error}.")
    status = status_of_managed_run(report, unjudged=unjudged, stop_signal=last.stop_request)
    return RunOutcome(status, report, facts.info)
