"""What to fix first: each fault's story and cost, with tests that fail together as one."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..identity.failure import FailureId, failure_key
from ..model.history import HistoryFailure, HistoryRun
from ..model.times import format_time
from .flakiness import Flakiness, FlakyTeardown, FlakyTest

_MOST_LISTED = 10


@dataclass
class FailedRun:
    time: str
    commit: str | None
    branch: str | None
    job: str
    recovered: bool


@dataclass
class Story:
    record: FlakyTest | FlakyTeardown
    name: str
    failed_builds: int
    seconds_lost: float
    """The time of the runs that it turned red. A run's failures share it."""
    began: FailedRun
    failed_runs: list[FailedRun]
    """The latest, oldest first."""
    distinct: dict[str, int]
    """How often it failed in each way."""
    owner: str | None
    command: str
    together: str
    """Equal for tests that have failed in the same runs with the same message."""


@dataclass
class Priority:
    stories: list[Story]
    failed_builds: int
    seconds_lost: float


def stories(
    result: Flakiness, runs: Sequence[HistoryRun], owner_of: Callable[[str], str | None]
) -> list[Story]:
    """`runs` must be in order."""
    seen: dict[tuple[str, str], list[tuple[HistoryRun, HistoryFailure]]] = {}
    shares = {run.key: max(sum(not one.recovered for one in run.failures), 1) for run in runs}
    for run in (one for one in runs if one.source != "job"):
        for failure in run.failures:
            seen.setdefault((failure.key, run.path), []).append((run, failure))
    records: list[FlakyTest | FlakyTeardown] = [*result.teardown, *result.tests]
    return [_story(one, seen[one.key, one.path], shares, owner_of) for one in records]


def _story(
    record: FlakyTest | FlakyTeardown,
    failures: list[tuple[HistoryRun, HistoryFailure]],
    shares: dict[str, int],
    owner_of: Callable[[str], str | None],
) -> Story:
    def listed(run: HistoryRun, failure: HistoryFailure) -> FailedRun:
        return FailedRun(format_time(run.time), run.commit, run.branch, run.job, failure.recovered)

    if isinstance(record, FlakyTest):
        name = place = record.nodeid
        command = shlex.join(["teardown-sentinel", "diagnose", name])
        together = ascii(
            (
                failure_key(FailureId(message=record.message), "message"),
                [run.key for run, _ in failures],
            )
        )
    else:
        name, place = record.summary, (record.culprit or "").partition(":")[0]
        command, together = f"teardown-sentinel bisect --finding {record.signature}", record.key
    red = [
        run for run, failure in failures if not failure.recovered and run.conclusion == "failure"
    ]
    return Story(
        record,
        name,
        len({(run.pipeline or run.commit or run.key, run.attempt) for run in red}),
        round(sum((run.duration or 0) / shares[run.key] for run in red), 1),
        listed(*failures[0]),
        [listed(*pair) for pair in failures[-_MOST_LISTED:]],
        dict(Counter(f.signature or f.message for _, f in failures).most_common(_MOST_LISTED)),
        owner_of(f"{record.path}/{place}".lstrip("/")) if place else None,
        f"cd {shlex.quote(record.path)} && " * bool(record.path) + command,
        together,
    )


def prioritise(all_stories: Sequence[Story]) -> list[Priority]:
    groups: dict[str, list[Story]] = {}
    for story in (one for one in all_stories if one.record.status not in ("fixed", "once")):
        groups.setdefault(story.together, []).append(story)
    found = [
        Priority(some, some[0].failed_builds, sum(one.seconds_lost for one in some))
        for some in groups.values()
    ]
    return sorted(found, key=lambda one: (-one.failed_builds, -one.seconds_lost))
