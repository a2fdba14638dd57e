"""Words the answer `unknown`: what the runs have shown, and what to try next."""

from __future__ import annotations

import shlex

from ...model.report import Execution
from ...model.stats import STREAK_OF_A_CHANGE, upper_bound
from ...model.text import count_of, first_line
from .study import Study


def summary_of(study: Study, *, is_over: bool) -> str:
    """Say what the runs have shown, and claim no more than the steps that were taken."""
    runs = len(study.signs)
    failures = study.signs.count("shown")
    if not runs:
        summary = "No run said anything about it."
    elif not failures:
        summary = (
            f"It ran {count_of(runs, 'time')} and passed. A failure that comes in more than "
            f"{upper_bound(0, runs):.1%} of runs here would very likely have shown."
        )
    else:
        summary = f"It failed in {failures} of the {count_of(runs, 'time')} that it ran"
        if study.failures:
            summary += f", {_with_what(study.failures[0])}"
        summary += f". {_on_the_failures(study, is_over=is_over)}"
    if study.other_failures:
        count = count_of(len(study.other_failures), "run")
        other = _with_what(study.other_failures[0])
        summary += f" In {count} it failed in another way, which does not count, {other}"
    return summary


def _with_what(failure: Execution) -> str:
    file = failure.function.partition("::")[0]
    place = f"at {file}:{failure.line} " if file and failure.line else ""
    return f"{place}with: {first_line(failure.message)}"


def _has_changed_for_good(study: Study) -> bool:
    return study.has_passed and "clean" not in study.signs[-STREAK_OF_A_CHANGE:]


def _on_the_failures(study: Study, *, is_over: bool) -> str:
    if _has_changed_for_good(study):
        return (
            "It passed at first and has failed ever since, so something outside the checkout "
            "has changed, such as a database or a service's quota."
        )
    if not is_over:
        return "The search for the cause was not finished."
    return "Nothing that was varied decides that."


def next_step_for(study: Study, *, is_over: bool) -> str:
    """Say what is most likely to lead to the cause."""
    stress = f"`teardown-sentinel stress {shlex.quote(study.test)} --runs 100`"
    if study.harmful_leftovers and not study.edits:
        return f"Delete or restore {study.harmful_leftovers}, and run `diagnose` again."
    if _has_changed_for_good(study):
        return "Reset what it uses outside the checkout, and make the tests do that themselves."
    if not is_over:
        return "Run `diagnose` again with a larger --budget."
    if study.failures:
        return (
            "Look in that failure for something outside the process, such as a service, a port or "
            f"a database. {stress} measures how often it comes."
        )
    if study.target.attempt:
        return (
            "The recorded failure needs something that this machine lacks. Diagnose it where it "
            "happens, with `teardown-sentinel run --investigate 120` in CI."
        )
    return (
        "Record a failure with `pytest -p teardown_sentinel` where it happens, such as in CI, and "
        f"run `diagnose` on that report. Or run {stress} there."
    )
