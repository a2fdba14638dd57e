"""Tells the story of each fault: what it has cost, and what to do. Says which to fix first.

Tests that always fail together and alike probably have one cause, so they count as one fault. So
do a crash and the test that it keeps ending.
"""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..identity.failure import FailureId, failure_key
from ..model import subcommands
from ..model.history import HistoryFailure, HistoryRun
from ..model.times import format_time
from .flakiness import FailureRecord, Flakiness, FlakyTeardown, FlakyTest
from .identity import key_of_id
from .locating import names_a_file

#: A story lists at most so many runs, and so many distinct failures.
_MOST_LISTED = 10
#: How long the command for a crash may search, in seconds.
_SEARCH_SECONDS = 600

#: Takes a path or a node id from the repository's top.
OwnerOf = Callable[[str], str | None]


@dataclass
class FailedRun:
    """A run in which a test or teardown failed, as a story lists it."""

    time: str
    commit: str | None
    branch: str | None
    job: str
    recovered: bool
    edited: bool
    """It had uncommitted edits."""
    ci_run: str | None
    """The id of its pipeline or workflow run."""


@dataclass
class Story:
    """All that `history show` says about one test or teardown."""

    record: FlakyTest | FlakyTeardown
    failed_builds: int
    """How many builds it turned red. Only the failures that its status rests on count."""
    seconds_lost: float
    """The time of those builds' runs. A run's failures share it."""
    began: FailedRun
    """The first of those failures."""
    failed_runs: list[FailedRun]
    """The latest, oldest first."""
    distinct: dict[str, int]
    """How often it failed in each of its most common ways."""
    stack: str | None
    """The latest stack of a crash or a hang, or of one that has ended this test."""
    suspect: str | None
    """The test to blame for that crash or hang, and how sure that is."""
    owner: str | None
    command: str | None
    """What to run in the repository's top to find its cause. None for another runner's test."""
    together: str
    """Equal for the stories that seem to have one cause."""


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


def stories(
    result: Flakiness, records: Sequence[FlakyTest | FlakyTeardown], owner_of: OwnerOf
) -> list[Story]:
    """Return the story of each of these records of a result."""
    maker = _StoryMaker(result, owner_of)
    return [maker.story_of(record) for record in records]


def prioritise(all_stories: Sequence[Story], trunk: str | None) -> list[Priority]:
    """Return what is still worth fixing, by the builds that it failed and then by their time."""
    groups: dict[str, list[Story]] = {}
    for story in all_stories:
        if _is_worth_fixing(story, trunk):
            groups.setdefault(story.together, []).append(story)
    priorities = []
    for group in groups.values():
        # They failed the same builds, but each has only its share of the time.
        seconds_lost = sum(story.seconds_lost for story in group)
        failed_builds = max(story.failed_builds for story in group)
        priorities.append(Priority(group, failed_builds, seconds_lost))
    priorities.sort(key=lambda priority: (-priority.failed_builds, -priority.seconds_lost))
    return priorities


def _is_worth_fixing(story: Story, trunk: str | None) -> bool:
    """Return True if something still fails for the whole team, and not for one branch's author."""
    record = story.record
    if record.gone:
        return False
    if record.status == "new":
        return record.branch == trunk and not story.began.edited
    return record.status in ("broken", "flaky")


class _StoryMaker:
    """Makes the stories of one result."""

    def __init__(self, result: Flakiness, owner_of: OwnerOf) -> None:
        self._result = result
        self._owner_of = owner_of
        self._teardowns = {(record.key, record.path): record for record in result.teardown}
        self._seconds_each: dict[str, float] = {}
        """For each run, by its key, the share of its time that each lasting failure bears."""
        self._faults_by_victim: dict[tuple[str, str], HistoryFailure] = {}
        """By the keys of the run and of the test."""
        for run in result.index.runs:
            lasting = sum(not failure.recovered for failure in run.failures)
            self._seconds_each[run.key] = (run.duration or 0) / max(lasting, 1)
            for failure in run.failures:
                if failure.victim:
                    self._faults_by_victim[run.key, key_of_id(failure.victim)] = failure

    def story_of(self, record: FlakyTest | FlakyTeardown) -> Story:
        """Return the story of one record, from each time that it failed."""
        runs = self._result.index.runs
        failures, positions = self._result.trails[record.key, record.path]
        occurrences = [_Occurrence(runs[place], failure) for place, failure in failures.items()]
        decisive = [_Occurrence(runs[place], failures[place]) for place in positions]
        costly = [occurrence.run for occurrence in decisive if _turned_red(occurrence)]
        ways = Counter(failure.signature or failure.message for failure in failures.values())

        faults = self._faults_of(record, occurrences)
        fault_record = self._teardowns.get((faults[-1].key, record.path)) if faults else None
        together = ascii((_masked_message(record), positions))
        if fault_record and len(faults) == len(occurrences):
            together = fault_record.key
        return Story(
            record=record,
            failed_builds=len({_build_of(run) for run in costly}),
            seconds_lost=round(sum(self._seconds_each[run.key] for run in costly), 1),
            began=_listed(decisive[0]),
            failed_runs=[_listed(occurrence) for occurrence in occurrences[-_MOST_LISTED:]],
            distinct=dict(ways.most_common(_MOST_LISTED)),
            stack=next((fault.stack for fault in reversed(faults) if fault.stack), None),
            suspect=fault_record.culprit if fault_record else None,
            owner=self._owner(record),
            command=_command(record, occurrences[-1].failure),
            together=together,
        )

    def _faults_of(
        self, record: FlakyTest | FlakyTeardown, occurrences: list[_Occurrence]
    ) -> list[HistoryFailure]:
        """Return a teardown's own failures, or the crashes and hangs that have ended a test."""
        if isinstance(record, FlakyTeardown):
            return [occurrence.failure for occurrence in occurrences]
        found = (self._faults_by_victim.get((run.key, record.key)) for run, _ in occurrences)
        return [fault for fault in found if fault]

    def _owner(self, record: FlakyTest | FlakyTeardown) -> str | None:
        """Return the owners of a test's file or of a fault's culprit, if the file is known."""
        if isinstance(record, FlakyTest):
            place = record.nodeid
        else:
            place = (record.culprit or "").partition(":")[0]
        if not names_a_file(place):
            return None
        return self._owner_of(f"{record.path}/{place}".lstrip("/"))


def _masked_message(record: FlakyTest | FlakyTeardown) -> str:
    if isinstance(record, FlakyTeardown):
        return record.key
    return failure_key(FailureId(message=record.message), "message")


def _command(record: FlakyTest | FlakyTeardown, latest: HistoryFailure) -> str | None:
    """Return a command that looks for the cause in any checkout, with no report at hand."""
    if isinstance(record, FlakyTeardown):
        command = f"teardown-sentinel run --investigate={_SEARCH_SECONDS}"
        if latest.arguments:
            command += f" -- {latest.arguments}"
    elif not names_a_file(record.nodeid):
        return None
    elif "::" in record.nodeid:
        command = subcommands.diagnose_test(record.nodeid)
    else:  # the file could not be collected
        command = shlex.join(["pytest", "--collect-only", record.nodeid])
    return in_rootdir(record, command)


def in_rootdir(record: FailureRecord, command: str) -> str:
    """Return a shell line that runs a command in a record's rootdir, from the repository's top."""
    if record.path:
        return f"cd {shlex.quote(record.path)} && {command}"
    return command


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
        edited=run.edits is not None,
        ci_run=run.pipeline,
    )
