"""GitHub records a job that reaches its time limit as cancelled. This tells those from the rest."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Sequence

from ..model.history import HistoryFailure, HistoryRun

_DEFAULT_LIMIT = 359 * 60
_REASON = "Reaching the time limit"


def mark_timeouts(runs: Sequence[HistoryRun]) -> None:
    """It ran much longer than it does when it passes, or keeps being stopped at the same minute."""
    passed: dict[str, list[float]] = {}
    for run in (one for one in runs if one.conclusion == "success" and one.duration):
        passed.setdefault(run.job, []).append(run.duration or 0)
    usual = {job: max(statistics.median(s) * 1.4, max(s[-20:])) for job, s in passed.items()}
    cancelled = [(r, r.duration) for r in runs if r.verdict == "cancelled" and r.duration]
    minutes = Counter((run.job, seconds // 60) for run, seconds in cancelled)
    for run, seconds in cancelled:
        too_long = seconds >= min(usual.get(run.job, _DEFAULT_LIMIT) + 60, _DEFAULT_LIMIT)
        typical = statistics.median(passed.get(run.job, [300]))
        if too_long or (minutes[run.job, seconds // 60] >= 3 and seconds > typical):
            run.conclusion, run.verdict = "failure", "timeout"
            run.failures.append(
                HistoryFailure("log", _REASON, _REASON, f"after {seconds / 60:.0f} min")
            )
