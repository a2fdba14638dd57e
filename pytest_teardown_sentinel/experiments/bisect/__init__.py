"""Finds the tests behind a recorded failure. A `Target` goes in, and an `Answer` comes out."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from pathlib import Path

from ...model.report import Report
from ...model.text import count_of
from ...system.secrets import masked_args
from ..checkout import Checkout
from .answer import record
from .stages import Answer, Bisection
from .target import Target
from .trials import Budget, SavedTrials, run_trials


def bisect(
    report: Report,
    target: Target,
    folder: Path,
    given: list[str],
    budget: Budget,
    tell: Callable[[str], None],
) -> tuple[Answer, bool]:
    """Also whether the answer was put into `report`. After Ctrl-C, a later call carries on."""
    checkout = Checkout.find(report, target.attempt, target.files, folder, given)
    bisection = Bisection(target.sequence, target.suspects, target.files, target.victim)
    saved = SavedTrials(folder, target, checkout)
    saved.restore(bisection)
    tell(f"Bisecting: {target.title}")
    tests = count_of(len(target.sequence), "test")
    tell(f"Each trial runs some of {tests}, serially, in {checkout.cwd}:")
    tell(f"  {shlex.join(['python', '-m', 'pytest', *masked_args(checkout.args)])}")
    if bisection.log:
        tell(f"Resuming after {count_of(len(bisection.log), 'trial')}.")
    run_trials(bisection, target, checkout, saved, budget, tell)
    answer, shown = bisection.answer(), None
    if answer.complete:
        saved.discard()
    if answer.result in ("tests", "import") and bisection.command_works:
        answer.command = checkout.repeat.command(bisection.smallest_failing, answer.files)
        shown = checkout.masked_repeat.command(bisection.smallest_failing, answer.files)
    return answer, record(report, target, answer, shown)
