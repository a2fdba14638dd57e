"""--sentinel-history: asks the history about a run's failures, and does not wait long."""

from __future__ import annotations

import threading

from ..folder import real_args
from ..model.attempt import AttemptInfo
from ..model.report import Precedent, Report
from ..model.text import first_line

_SECONDS = 1.8


def add_precedents(report: Report, info: AttemptInfo) -> None:
    stored = (
        real_args.load(info.run_id + real_args.HISTORY) if "***" in info.settings.history else []
    )
    if stored:
        real_args.discard(info.run_id + real_args.HISTORY)
    if not (report.counts.failed or report.counts.flaky or report.errors):
        return
    answers: list[list[Precedent] | str] = []

    def ask() -> None:
        try:
            from ..history.precedents import look_up

            answers.append(look_up(report, stored[0] if stored else info.settings.history))
        except Exception as error:  # nothing about the history may change a verdict
            answers.append(first_line(str(error), 300))

    asking = threading.Thread(target=ask, name="teardown-sentinel history", daemon=True)
    asking.start()
    asking.join(_SECONDS)
    answer = answers[0] if answers else f"{info.settings.history} did not answer in time"
    if isinstance(answer, str):
        note = f"Failures are not marked as new or known: {answer}."
        report.notes.append(note)
        report.attempts[-1].notes.append(note)
    else:
        report.history = answer
