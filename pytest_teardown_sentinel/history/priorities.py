"""Works out what each fault has cost, and which to fix first.

Tests that always fail together and alike probably have one cause, so they count as one fault.
"""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..identity.failure import FailureId, failure_key
from ..model.history import HistoryFailure, HistoryRun
from ..model.times import format_time
from .flakiness import Flakiness, FlakyTeardown, FlakyTest

#: A story lists at most so many runs, and so many distinct failures.
_MOST_LISTED = 10


@dataclass
class FailedRun:
    """A run in which a test or teardown failed, as a story lists it."""

    time: str
    commit: str | None
    branch: str | None
    job: str
    recovered: bool


@dataclass
class Story:
    """All that `history show` says about one test or teardown."""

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
    """What to run to find its cause."""
    together: str
    """Equal for tests that have failed in the same runs with the same message."""


@dataclass
class Priority:
    """One thing to fix: the stories that have one cause, and their cost."""

    stories: list[Story]
    failed_builds: int
    seconds_lost: float


class _Occurrence(NamedTuple):
    """One failure, in its run."""

    run: HistoryRun
    failure: HistoryFailure
    seconds: float
    """Its share of the run's time."""


def stories(
    result: Flakiness, runs: Sequence[HistoryRun], owner_of: Callable[[str], str | None]
) -> list[Story]:
    """Return the story of each record.

    `runs` must be in order. `owner_of` takes a path or a node id from the repository's top.
    """
    occurrences: dict[tuple[str, str], list[_Occurrence]] = {}
    for run in runs:
        if run.source == "job":
            continue
        lasting_failures = [failure for failure in run.failures if not failure.recovered]
        share = (run.duration or 0) / max(len(lasting_failures), 1)
        for failure in run.failures:
            occurrence = _Occurrence(run, failure, share)
            occurrences.setdefault((failure.key, run.path), []).append(occurrence)
    records: list[FlakyTest | FlakyTeardown] = [*result.teardown, *result.tests]
    return [_story(record, occurrences[record.key, record.path], owner_of) for record in records]


def prioritise(all_stories: Sequence[Story]) -> list[Priority]:
    """Return what is still worth fixing, by the builds that it failed and then by their time."""
    groups: dict[str, list[Story]] = {}
    for story in all_stories:
        if story.record.status not in ("fixed", "once"):
            groups.setdefault(story.together, []).append(story)
    priorities = []
    for group in groups.values():
        # They failed the same builds, but each has only its share of the time.
        seconds_lost = sum(story.seconds_lost for story in group)
        priorities.append(Priority(group, group[0].failed_builds, seconds_lost))
    priorities.sort(key=lambda priority: (-priority.failed_builds, -priority.seconds_lost))
    return priorities


def _story(
    record: FlakyTest | FlakyTeardown,
    occurrences: list[_Occurrence],
    owner_of: Callable[[str], str | None],
) -> Story:
    """Return the story of one record, from each time that it failed."""
    if isinstance(record, FlakyTest):
        name = record.nodeid
        place = record.nodeid
        command = shlex.join(["teardown-sentinel", "diagnose", record.nodeid])
        message_key = failure_key(FailureId(message=record.message), "message")
        run_keys = [occurrence.run.key for occurrence in occurrences]
        together = ascii((message_key, run_keys))
    else:
        name = record.summary
        place = (record.culprit or "").partition(":")[0]
        command = f"teardown-sentinel bisect --finding {record.signature}"
        together = record.key
    if record.path:
        command = f"cd {shlex.quote(record.path)} && {command}"
    owner = None
    if place:
        owner = owner_of(f"{record.path}/{place}".lstrip("/"))

    costly = [occurrence for occurrence in occurrences if _turned_red(occurrence)]
    ways = Counter(failure.signature or failure.message for _, failure, _ in occurrences)
    return Story(
        record=record,
        name=name,
        failed_builds=len({_build_of(occurrence.run) for occurrence in costly}),
        seconds_lost=round(sum(occurrence.seconds for occurrence in costly), 1),
        began=_listed(occurrences[0]),
        failed_runs=[_listed(occurrence) for occurrence in occurrences[-_MOST_LISTED:]],
        distinct=dict(ways.most_common(_MOST_LISTED)),
        owner=owner,
        command=command,
        together=together,
    )


def _turned_red(occurrence: _Occurrence) -> bool:
    return occurrence.run.conclusion == "failure" and not occurrence.failure.recovered


def _build_of(run: HistoryRun) -> tuple[str, int]:
    """Return a value that is equal for all the jobs that one push or rerun started."""
    return run.pipeline or run.commit or run.key, run.attempt


def _listed(occurrence: _Occurrence) -> FailedRun:
    run = occurrence.run
    return FailedRun(
        time=format_time(run.time),
        commit=run.commit,
        branch=run.branch,
        job=run.job,
        recovered=occurrence.failure.recovered,
    )
