"""Reads CI job records: GitHub's REST, webhook and `gh` shapes, and Dr. CI's.

Each shape has its own names for the same things, so a value is looked for under all of them. Only
the fields named here are taken, so an author's e-mail address never gets further.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..model.errors import InputError
from ..model.history import Conclusion, HistoryFailure, HistoryRun
from ..model.text import MAX_MESSAGE, clip
from ..model.times import parse_foreign_time
from ..system.stored_text import prose

_JsonObject = dict[str, Any]

#: Each broken object may cost a pass over the rest of the text, so we give up after so many.
_MOST_BROKEN_OBJECTS = 200
#: No known shape nests its jobs deeper.
_MOST_WRAPPERS = 4
_LONGEST_FIELD = 500
#: Python refuses to convert a huge number, and the database to store it.
_MOST_ATTEMPT_DIGITS = 6
#: Anything but what may stand between objects: spaces, an array's punctuation, the separator of
#: JSON sequences, and Windows's mark for the end of a file.
_CONTENT = re.compile(r"[^\s,\[\]\x1e\x1a]")
#: The first of these that a record has is its time.
_TIME_FIELDS = ("time", "created_at", "started_at", "startedAt", "completed_at", "completedAt")
_RUNNER_FIELDS = ("runnerName", "runner_name")
#: Any other word, such as "cancelled", and none at all count as pending.
_CONCLUSIONS: dict[str, Conclusion] = {
    "success": "success",
    "failure": "failure",
    "timed_out": "failure",
    "startup_failure": "failure",
    "skipped": "skipped",
    "neutral": "skipped",
}


class Salvage(NamedTuple):
    """What could be read of a text that should be JSON."""

    objects: list[_JsonObject]
    skipped: int
    """How many characters were not part of any whole object."""


def whole_objects(text: str) -> Salvage:
    """Return the outermost JSON objects that are whole in a text.

    It may be one document, an array, JSON Lines or pages in a row, and may be cut anywhere. Where
    no whole object begins, we skip to the next "{", which may be one inside the broken one.
    """
    decoder = json.JSONDecoder(strict=False)
    objects = []
    skipped = 0
    broken = 0
    position = 0
    while content := _CONTENT.search(text, position):
        start = content.start()
        if content[0] == "{":
            try:
                value, position = decoder.raw_decode(text, start)
            except (ValueError, RecursionError):
                broken += 1
            else:
                objects.append(value)
                continue
        if broken > _MOST_BROKEN_OBJECTS:
            raise InputError(f"it has over {_MOST_BROKEN_OBJECTS} broken JSON objects")
        position = text.find("{", start + 1)
        if position < 0:
            position = len(text)
        skipped += position - start
    return Salvage(objects, skipped)


def job_runs(objects: list[_JsonObject], default_time: float) -> list[HistoryRun]:
    """Return a run for each job record in or among these objects."""
    runs = []
    for value in objects:
        runs += [_run_of(job, default_time) for job in _jobs_in(value, inherited={}, depth=0)]
    return runs


def _jobs_in(value: object, inherited: _JsonObject, depth: int) -> Iterator[_JsonObject]:
    """Yield the job records in a value, each with the fields that its workflow run states."""
    if not isinstance(value, dict) or depth > _MOST_WRAPPERS:
        return
    if "workflow_job" in value:  # a webhook's payload
        yield from _jobs_in(value["workflow_job"], {}, depth + 1)
    elif isinstance(value.get("jobs"), list):  # a page of the REST API, or `gh run view`
        shared = {name: value.get(name) for name in ("headSha", "headBranch", "attempt")}
        shared["workflow_name"] = value.get("workflowName") or value.get("name")
        for job in value["jobs"]:
            yield from _jobs_in(job, shared, depth + 1)
    elif _is_job(value):
        yield inherited | value


def _is_job(value: _JsonObject) -> bool:
    # A step, salvaged from a job that was cut, has a name and a conclusion too, but also a number.
    if "conclusion" not in value or "number" in value:
        return False
    return _field(value, "name", "jobName") is not None


def _run_of(job: _JsonObject, default_time: float) -> HistoryRun:
    """Return the run that one job record describes."""
    name_parts = [_field(job, "workflow_name"), _field(job, "name", "jobName")]
    name = " / ".join(part for part in name_parts if part)
    conclusion = (_field(job, "conclusion") or "").lower()
    time = _time_of(job)
    commit = _field(job, "head_sha", "headSha")
    attempt = _field(job, "run_attempt", "attempt") or ""

    identity: tuple[object, ...]
    if number := _field(job, "id", "databaseId"):  # a rerun gets a new one
        identity = (number, job.get("jobName") or job.get("name"))
    else:
        identity = (name, commit, time, conclusion, attempt)
    run = HistoryRun(
        key="job:" + hashlib.sha256(ascii(identity).encode()).hexdigest()[:32],
        source="job",
        name=name,
        conclusion=_CONCLUSIONS.get(conclusion, "pending"),
        time=time or default_time,
        commit=commit.lower() if commit else None,
        branch=_field(job, "head_branch", "headBranch"),
        attempt=int(attempt[:_MOST_ATTEMPT_DIGITS]) if attempt.isdecimal() else 1,
        url=_field(job, "html_url", "url"),
        pipeline=_field(job, "run_id"),
        duration=_duration_of(job),
    )
    if conclusion == "cancelled":
        run.verdict = "cancelled"
    elif run.conclusion == "failure":
        line = _log_lines(job, "failure_lines")
        if captured := _log_lines(job, "failure_captures") or line:
            run.failures.append(HistoryFailure("log", key=captured, name=captured, message=line))
        if conclusion == "startup_failure" or (not line and _never_got_a_runner(job)):
            run.verdict = "infra"
    # A job is recorded when it is queued, when it ends, and when its log has been classified.
    known_parts = [part for part in (conclusion, run.failures, commit) if part]
    run.completeness = len(known_parts)
    return run


def _time_of(job: _JsonObject) -> float | None:
    for name in _TIME_FIELDS:
        if time := parse_foreign_time(job.get(name)):
            return time
    return None


def _duration_of(job: _JsonObject) -> float | None:
    started = parse_foreign_time(job.get("started_at") or job.get("startedAt"))
    completed = parse_foreign_time(job.get("completed_at") or job.get("completedAt"))
    if not started or not completed:
        return None
    return max(completed - started, 0.0)


def _never_got_a_runner(job: _JsonObject) -> bool:
    """Return True if a record has a field for its runner, but names none and has no steps."""
    has_field = any(name in job for name in _RUNNER_FIELDS)
    return has_field and not _field(job, *_RUNNER_FIELDS) and not job.get("steps")


def _field(job: _JsonObject, *names: str) -> str | None:
    """Return, as text, the first of these fields that holds a text or a whole number."""
    for name in names:
        value = job.get(name)
        if isinstance(value, float) and value.is_integer():  # as pandas exports a number
            value = int(value)
        if isinstance(value, bool) or not isinstance(value, str | int):
            continue
        if text := str(value).strip():
            return clip(text, _LONGEST_FIELD)
    return None


def _log_lines(job: _JsonObject, name: str) -> str:
    """Return a field that holds one line of a log or a list of them, as one text."""
    value = job.get(name)
    items = value if isinstance(value, list) else [value]
    lines = [item for item in items if isinstance(item, str)]
    return prose(" | ".join(lines), MAX_MESSAGE)
