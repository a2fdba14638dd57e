"""Reads CI job records: GitHub's REST, webhook and `gh` shapes, and Dr. CI's.

Only the fields named here are taken, so an author's e-mail address never gets further.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..model.errors import InputError
from ..model.history import Conclusion, HistoryFailure, HistoryRun
from ..model.text import clip
from ..model.times import parse_time
from ..system.stored_text import prose

MAX_BROKEN = 200
_MAX_DEPTH = 4
_BETWEEN = re.compile(r"[\s,\[\]\x1e\x1a]*")
_CONCLUSIONS: dict[str, Conclusion] = {
    "success": "success",
    **dict.fromkeys(("failure", "timed_out", "startup_failure"), "failure"),
    **dict.fromkeys(("skipped", "neutral"), "skipped"),
}


class Salvage(NamedTuple):
    objects: list[dict[str, Any]]
    skipped: int
    """Characters that were not part of any whole object."""


def whole_objects(text: str) -> Salvage:
    """From one document, an array, JSON Lines, pages in a row, or any of those cut anywhere."""
    decoder, objects = json.JSONDecoder(strict=False), []
    position = skipped = broken = 0
    while (position := _BETWEEN.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        if text[position] == "{":
            try:
                value, position = decoder.raw_decode(text, position)
                objects.append(value)
                continue
            except (ValueError, RecursionError):
                broken += 1
                if broken > MAX_BROKEN:
                    raise InputError(f"it has over {MAX_BROKEN} broken JSON objects") from None
        following = text.find("{", position + 1)
        following = len(text) if following < 0 else following
        skipped, position = skipped + following - position, following
    return Salvage(objects, skipped)


def job_runs(objects: list[dict[str, Any]], default_time: float) -> list[HistoryRun]:
    return [_run(job, default_time) for value in objects for job in _jobs(value, {}, 0)]


def _jobs(value: Any, outer: dict[str, Any], depth: int) -> Iterator[dict[str, Any]]:
    if not isinstance(value, dict) or depth > _MAX_DEPTH:
        return
    if "workflow_job" in value:
        yield from _jobs(value["workflow_job"], {}, depth + 1)
    elif isinstance(value.get("jobs"), list):
        shared = {name: value.get(name) for name in ("headSha", "headBranch", "attempt")}
        shared["workflow_name"] = value.get("workflowName") or value.get("name")
        for job in value["jobs"]:
            yield from _jobs(job, shared, depth + 1)
    # A step, salvaged from a job that was cut, has a name and a conclusion too, but also a number.
    elif "conclusion" in value and "number" not in value and _text(value, "name", "jobName"):
        yield {**outer, **value}


def _text(job: dict[str, Any], *names: str) -> str | None:
    values = (job.get(name) for name in names)
    values = (int(v) if type(v) is float and v.is_integer() else v for v in values)  # from pandas
    found = next((v for v in values if type(v) in (str, int) and str(v).strip()), None)
    return None if found is None else clip(str(found).strip(), 500)


def _lines(job: dict[str, Any], name: str) -> str:
    value = job.get(name)
    return prose(
        " | ".join(v for v in (value if isinstance(value, list) else [value]) if type(v) is str),
        1_000,
    )


def _run(job: dict[str, Any], default_time: float) -> HistoryRun:
    name = " / ".join(filter(None, (_text(job, "workflow_name"), _text(job, "name", "jobName"))))
    word = (_text(job, "conclusion") or "").lower()
    names = ("time", "created_at", "started_at", "startedAt", "completed_at", "completedAt")
    time = next(filter(None, (parse_time(job.get(one)) for one in names)), None)
    commit = _text(job, "head_sha", "headSha")
    attempt = _text(job, "run_attempt", "attempt") or ""
    number = _text(job, "id", "databaseId")  # a rerun gets a new one
    identity = ascii(
        (number, job.get("jobName") or job.get("name"))
        if number
        else (name, commit, time, word, attempt)
    )
    run = HistoryRun(
        "job:" + hashlib.sha256(identity.encode()).hexdigest()[:32],
        "job",
        name,
        _CONCLUSIONS.get(word, "pending"),
        time or default_time,
        commit and commit.lower(),
        _text(job, "head_branch", "headBranch"),
        int(attempt[:6]) if attempt.isdecimal() else 1,
        "cancelled" if word == "cancelled" else None,
        _text(job, "html_url", "url"),
        pipeline=_text(job, "run_id"),
    )
    began, ended = (
        parse_time(job.get(f"{what}_at") or job.get(f"{what}At"))
        for what in ("started", "completed")
    )
    run.duration = max(ended - began, 0.0) if began and ended else None
    if run.conclusion == "failure":
        captures, line = _lines(job, "failure_captures"), _lines(job, "failure_lines")
        if captures or line:
            run.failures.append(HistoryFailure("log", captures or line, captures or line, line))
        runners = [field for field in ("runnerName", "runner_name") if field in job]
        never_ran = runners and not _text(job, *runners) and not job.get("steps") and not line
        run.verdict = "infra" if never_ran or word == "startup_failure" else None
    run.completeness = bool(word) + bool(run.failures) + bool(commit)
    return run
