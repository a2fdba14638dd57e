"""Tells a job that reached its time limit from one that somebody cancelled.

GitHub records both as cancelled, but only the first says something about the code.
"""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Sequence

from ..model.history import HistoryFailure, HistoryRun

_REASON = "Reaching the time limit"
#: GitHub's default limit is six hours. Its records may fall a little short of that.
_DEFAULT_LIMIT_SECONDS = 359 * 60
#: A run is too long at this multiple of the job's median,
_SLOW_FACTOR = 1.4
#: unless one of this many latest passes took longer still.
_RECENT_PASSES = 20
#: Added to either, so that a short job's ordinary variation is not taken for a hang.
_MARGIN_SECONDS = 60
#: Being stopped this often in the same minute is a limit's doing, and no person's.
_SAME_MINUTE_TIMES = 3
#: Stands in for the median of a job that has never passed.
_ASSUMED_SECONDS = 300


def mark_timeouts(runs: Sequence[HistoryRun]) -> None:
    """Turn the cancelled runs that reached a time limit into failures. `runs` must be by time.

    Such a run took much longer than its job does when it passes, or was one of several that were
    stopped at the same minute.
    """
    passes_by_job: dict[str, list[float]] = {}
    cancelled: list[tuple[HistoryRun, float]] = []
    for run in runs:
        if not run.duration:
            continue
        if run.conclusion == "success":
            passes_by_job.setdefault(run.job, []).append(run.duration)
        if run.verdict == "cancelled":
            cancelled.append((run, run.duration))

    medians = {job: statistics.median(passes) for job, passes in passes_by_job.items()}
    stops_by_minute = Counter((run.job, seconds // 60) for run, seconds in cancelled)
    for run, seconds in cancelled:
        median = medians.get(run.job, _ASSUMED_SECONDS)
        is_too_long = seconds >= _too_long(passes_by_job.get(run.job, []), median)
        is_repeated = stops_by_minute[run.job, seconds // 60] >= _SAME_MINUTE_TIMES
        if is_too_long or (is_repeated and seconds > median):
            run.conclusion = "failure"
            run.verdict = "timeout"
            message = f"after {seconds / 60:.0f} min"
            run.failures.append(HistoryFailure("log", key=_REASON, name=_REASON, message=message))


def _too_long(passes: Sequence[float], median: float) -> float:
    """Return the seconds from which a run is too long, given how long its job's passes took."""
    if not passes:
        return _DEFAULT_LIMIT_SECONDS
    longest_usual = max(median * _SLOW_FACTOR, *passes[-_RECENT_PASSES:])
    return min(longest_usual + _MARGIN_SECONDS, _DEFAULT_LIMIT_SECONDS)
