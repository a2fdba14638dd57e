"""Runs a bisection on real processes."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

from ...identity.fault import digest
from ...model.errors import InputError
from ...model.nodeids import without_group
from ...model.report import Report
from ...model.text import count_of
from ...render.style import defuse, one_line, visible
from ...system import files
from ...system.output import say, warn
from ..leftovers import left_in_checkout, name_of, span_of
from ..polluters.accusation import Scope
from ..polluters.trials import Sighting
from ..pursuit import Pursuit
from ..runner import TrialRunner
from ..target import Target
from ..trial import Trial
from .answer import Answer, put_in_report
from .bisection import Bisection
from .saved import SavedTrials


@dataclass(kw_only=True)
class BisectOptions:
    """What the user may choose, apart from the time."""

    most_runs: int = 300
    hang_seconds: float = 3.0
    jobs: int = 1
    checks_the_rest: bool = True
    known_polluters: list[str] = field(default_factory=list)
    saved_trials: Path | None = None
    """The file from which a later call can resume."""


def bisect(
    runner: TrialRunner, report: Report, target: Target, options: BisectOptions
) -> tuple[Answer, bool]:
    """Find the tests behind a target. Return the answer, and whether it was put into `report`."""
    pursuit = Pursuit(
        runner,
        target,
        jobs=options.jobs,
        hang_seconds=options.hang_seconds,
        on_trial=_FirstTrialCheck(runner).check,
    )
    trials = SavedTrials(pursuit, options.most_runs, options.saved_trials, _key(runner, target))
    if saved := trials.restore():
        runner.budget.tell(f"Resuming after {count_of(saved, 'trial')}.")
    scope = Scope(target.order, target.files, target.victim, options.known_polluters)
    bisection = Bisection(trials, scope, target.suspects, checks_the_rest=options.checks_the_rest)
    answer = bisection.run()
    answer.runs = trials.runs
    if answer.complete:
        trials.discard()
    if bisection.failing is None:
        return answer, False
    fails_alone = target.finding is None and answer.tests == [target.victim]
    if fails_alone and target.order:
        left = left_in_checkout(span_of(target.attempt, runner.command), runner.command)
        if left:
            return _in_doubt(answer, [name_of(path, runner.command) for path in left]), False
    spec = pursuit.spec_of(bisection.failing)
    answer.command, masked_command = runner.shell_lines(spec)
    return answer, put_in_report(report, target, answer, spec, masked_command)


def _in_doubt(answer: Answer, leftovers: list[str]) -> Answer:
    """Return what remains of an answer that the failed run's files may have brought about."""
    return Answer(
        victim=answer.victim, reproduced=True, complete=True, runs=answer.runs, leftovers=leftovers
    )


def _key(runner: TrialRunner, target: Target) -> str:
    """Return what must stay the same for saved trials to count: the fault, and the test files."""
    run_id = target.attempt.run_id if target.attempt else ""
    stamps = [files.stamp(Path(runner.command.rootdir, file)) for file in target.files]
    return digest(run_id, target.title, target.suspects, stamps)


class _FirstTrialCheck:
    """Refuses to go on if the recorded tests do not run here, since that would look like a fix."""

    def __init__(self, runner: TrialRunner) -> None:
        self._recorded = runner.recorded
        self._is_done = False

    def check(self, trial: Trial, sighting: Sighting) -> None:
        is_forked = trial.ending is not None
        if self._is_done or is_forked or not trial.spec.tests or sighting in ("shown", "moved"):
            return
        self._is_done = True
        if trial.report is None or trial.has_new_collection_error(self._recorded):
            _refuse_with_output(trial)
        ran = {without_group(test.nodeid) for test in trial.tests}
        missing = [test for test in trial.spec.tests if test not in ran]
        if len(missing) == len(trial.spec.tests) and trial.report.verdict != "aborted":
            raise InputError(f"the recorded tests no longer exist here ({missing[-1]}, for one)")
        if trial.report.verdict == "usage-error":
            _refuse_with_output(trial)
        if missing and trial.report.verdict != "aborted":
            count = count_of(len(missing), "recorded test")
            warn(f"{count} not found, such as {one_line(missing[0])}.")


def _refuse_with_output(trial: Trial) -> NoReturn:
    say(defuse(visible(trial.output)), error=True)
    raise InputError("pytest cannot run the recorded command here; its output is above")
