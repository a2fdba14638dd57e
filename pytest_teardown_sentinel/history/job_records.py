"""Tells which CI job's record is about the same failure as a report.

The two rarely have one name. A report knows the job's key, `test`, and its Python. The record has
what the CI page shows, such as `CI / Unit tests (3.12)`. So a red report is paired with the red
record of the same CI run that fits it best.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..model.history import HistoryRun
from .identity import job_key

#: The clocks of a runner and of the CI service may differ by so many seconds.
_CLOCK_SLACK = 60.0
_WORD = re.compile(r"[a-z]+|\d+(?:\.\d+)*")


def records_of_reports(runs: Sequence[HistoryRun]) -> dict[str, HistoryRun]:
    """Return the job's record for each red report or JUnit file that has one, by the run's key."""
    records_by_place: dict[tuple[str, str], list[HistoryRun]] = {}
    for run in runs:
        if run.source == "job":
            for place in _places(run):
                records_by_place.setdefault(place, []).append(run)

    paired = {}
    taken: set[str] = set()
    for run in runs:
        if run.source == "job" or run.conclusion != "failure":
            continue
        nearby = {
            record.key: record
            for place in _places(run)
            for record in records_by_place.get(place, [])
            if _is_of_the_same_ci_run(record, run)
        }
        if record := _best_fit(run, list(nearby.values()), taken):
            paired[run.key] = record
            taken.add(record.key)
    return paired


def without_repeats(runs: Sequence[HistoryRun]) -> list[HistoryRun]:
    """Leave out the records of each job that has reports, unless one fails where no report does."""
    explained = {record.key: record.job for record in records_of_reports(runs).values()}
    suite_keys = {job_key(run.job) for run in runs if run.source != "job"}
    records = [run for run in runs if run.source == "job"]
    with_reports = {record.job for record in records if job_key(record.job) in suite_keys}
    with_reports.update(explained.values())
    for record in records:
        if record.conclusion == "failure" and record.key not in explained:
            with_reports.discard(record.job)
    return [run for run in runs if run.source != "job" or run.job not in with_reports]


def _places(run: HistoryRun) -> list[tuple[str, str]]:
    """Return where to look for a run's twin. A pull request's two files differ in their commit."""
    known = {"pipeline": run.pipeline, "commit": run.commit}
    return [(name, value) for name, value in known.items() if value]


def _is_of_the_same_ci_run(record: HistoryRun, report: HistoryRun) -> bool:
    if record.pipeline and report.pipeline:
        return record.pipeline == report.pipeline and record.attempt == report.attempt
    return True


def _best_fit(report: HistoryRun, records: list[HistoryRun], taken: set[str]) -> HistoryRun | None:
    """Return the red record that fits a report best. `taken` has those of other reports."""
    namesakes = [record for record in records if job_key(record.job) == job_key(report.job)]
    candidates = [record for record in namesakes if record.conclusion == "failure"]
    if not namesakes and report.pipeline:  # the job is shown under another name than its key
        for record in records:
            if record.conclusion == "failure" and _was_running(record, report):
                candidates.append(record)
    own_words = _words_of(f"{report.job} {report.environment or ''}")

    def fit(record: HistoryRun) -> tuple[bool, int, bool]:
        shared_words = own_words & _words_of(record.name)
        return _was_running(record, report), len(shared_words), record.key not in taken

    candidates.sort(key=fit, reverse=True)
    if not namesakes and len(candidates) > 1 and fit(candidates[0]) == fit(candidates[1]):
        return None  # better two alerts for one job than none for the other
    return next(iter(candidates), None)


def _words_of(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


def _was_running(record: HistoryRun, report: HistoryRun) -> bool:
    """Return True if a job may have been running from the start of a report to its end.

    A record's time may be when it was queued, so only its length rules out a start.
    """
    if record.duration is None:
        return False
    is_long_enough = record.duration + 1 >= (report.duration or 0)
    return is_long_enough and record.time - _CLOCK_SLACK <= report.time
