"""Finds the files that a run's own attempts have altered, and that a retry has then used.

A test that regenerates `client.py` and fails, because it was out of date, passes when it is
retried. That proves nothing, since the commit is still wrong. Yet most of what a run writes is
output that no retry reads, and a suite must not stay red for that. So there are two steps. When an
attempt has failed, `find` compares the files with what it began with. When a retry is over,
`used_by` picks those of them that it read as the earlier attempt had left them.

Code, and whatever git tracks, always counts. Any other file may be a cache or a scratch database,
so it counts only for a failed test that wrote it or missed it, as with a snapshot that is recorded
on the first run.
"""

from __future__ import annotations

import os
import time
from collections.abc import Sequence

from ..journal.facts import Facts
from ..model.structs import Struct
from .snapshot import DELETED, OUTPUT, Alteration, File, Snapshot, have_same_content

#: Linux's CLOCK_REALTIME_COARSE, from which it takes the times of files.
_FILE_CLOCK = 5
_LONGEST_TICK_SECONDS = 0.016


class _Failure(Struct):
    """When a test's failed phase ran, since the epoch, and what it said."""

    nodeid: str
    began: float
    ended: float
    message: str


def find(before: Snapshot | None, after: Snapshot, facts: Facts) -> list[Alteration]:
    """Return what this attempt has altered. `before` is None if only git knows how it began."""
    failures = _failures(facts)
    trouble_began = min((failure.began for failure in failures), default=_tests_began(facts))
    old = before.by_path() if before else {}
    alterations = []
    for file in after.files:
        earlier = old.get(file.path)
        if file.digest == DELETED:
            was_there = before is not None and (earlier is None or earlier.digest != DELETED)
            if was_there and file.committed:
                alterations.append(Alteration(file.path, "deleted", is_source=True))
        elif file.written and _differs(earlier, file):
            alteration = _describe(file, earlier, before, failures, trouble_began)
            if alteration:
                alterations.append(alteration)
    return alterations


def _differs(earlier: File | None, file: File) -> bool:
    if earlier:
        return not have_same_content(earlier, file)
    return not file.committed or file.digest != file.committed


def _describe(
    file: File,
    earlier: File | None,
    before: Snapshot | None,
    failures: Sequence[_Failure],
    trouble_began: float,
) -> Alteration | None:
    """Return the alteration for a file whose content may be new, or None if it cannot matter."""
    tests = [failure.nodeid for failure in failures if _involves(failure, file)]
    is_new = before is not None and earlier is None and not file.committed
    if file.committed or (file.is_code and earlier):
        return Alteration(file.path, "changed", is_source=True, tests=tests)
    if file.is_code and is_new:
        if file.changed_at < trouble_began:  # a build step, whose result the failure saw too
            return None
        return Alteration(file.path, "created", is_source=True, tests=tests)
    is_hidden = any(part.startswith(".") for part in file.path.split("/"))
    if not tests or is_hidden or file.path.endswith(OUTPUT):
        return None
    return Alteration(file.path, "created" if is_new else "changed", file.is_code, tests)


def _involves(failure: _Failure, file: File) -> bool:
    """Return True if the test wrote the file as it failed, or named it and it came later."""
    if file.changed_at < failure.began:
        return False
    return file.changed_at <= failure.ended or os.path.basename(file.path) in failure.message


def _failures(facts: Facts) -> list[_Failure]:
    now = time.time()
    tick = _file_clock_tick()
    failures = []
    for process in facts.processes.values():
        for execution in process.executions:
            if execution.failure is None or execution.outcome != "failed":
                continue
            raised = execution.exception()
            failure = _Failure(execution.nodeid, facts.info.started, now, execution.failure.message)
            if execution.failure.when != "collect":
                failure.began = _tests_began(facts)
            if raised and failure.began <= raised.began <= raised.ended <= now:  # a real clock's
                failure.began = raised.began - tick
                failure.ended = raised.ended + tick
            failures.append(failure)
    return failures


def _tests_began(facts: Facts) -> float:
    phases = [start for start in facts.main.timeline if start.phase == "tests"]
    return facts.info.started + (phases[0].time if phases else 0.0) - _file_clock_tick()


def _file_clock_tick() -> float:
    """Return by how much a file's time may lag behind the moment when it was written."""
    try:
        return float(getattr(time, "clock_getres")(_FILE_CLOCK)) + 0.001  # noqa: B009
    except (AttributeError, OSError):
        return _LONGEST_TICK_SECONDS


def used_by(facts: Facts, before: Snapshot, after: Snapshot | None) -> list[Alteration]:
    """Return the earlier attempts' alterations on which this retry's results may rest."""
    old = before.by_path()
    new = after.by_path() if after else {}
    used = []
    for alteration in before.alterations:
        path = alteration.path
        is_settled = path in old and path in new and have_same_content(old[path], new[path])
        if _was_used(alteration, facts, is_settled=is_settled):
            used.append(alteration)
    return used


def _was_used(alteration: Alteration, facts: Facts, *, is_settled: bool) -> bool:
    """`is_settled` says that the retry has left the file's content as it found it."""
    readers = facts.reads.get(alteration.path, set())
    if alteration.how == "deleted":
        return is_settled
    if not alteration.is_source:
        return not readers.isdisjoint(alteration.tests)
    # We cannot see what a child process reads. A generator leaves its own output as it is, whereas
    # a log or a screenshot differs each time.
    through_a_child = is_settled and not facts.spawners.isdisjoint(alteration.tests)
    return bool(readers) or through_a_child
