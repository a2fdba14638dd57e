"""Finds the files that a run's own attempts have altered, and that a retry has then used.

A test that regenerates `client.py` and fails, because it was out of date, passes when it is
retried. That proves nothing, since the commit is still wrong. Yet most of what a run writes is
output that no retry uses, and a suite must not stay red for that. So there are two steps. When an
attempt has failed, `find` compares the files with what it began with, and says of each whose use
would matter. When a retry is over, `used_by` picks those that it did use.

=============================================== ===================================================
What the attempt did                            The retry uses the file if
=============================================== ===================================================
Changed a tracked file, or any code             anything reads it, or the failed test had changed
                                                it and runs again
Made new code, after a test began that failed   that test or the collection reads it, or that test
                                                had made it and runs again
The failed test wrote another file that git     that test reads it, looks for it, has named it in
does not ignore, such as a first snapshot       its failure, or starts another program
Made a folder for lack of which a test failed   that test runs again
Deleted a tracked file, or the failed test any  it is still gone
=============================================== ===================================================

The same content written again is harmless, as are code that each attempt generates anew and hidden
files that git does not track.

We see a retry open a file or ask whether it exists, but not what native code or a child process
reads. So where the failed test itself altered a file, we may have to presume that it uses it.
"""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Iterator

from ..journal.facts import Facts
from ..model.paths import relative
from ..model.structs import Struct
from .snapshot import DELETED, OUTPUT, Alteration, File, Snapshot, have_same_content, is_hidden

#: Linux's CLOCK_REALTIME_COARSE, from which it takes the times of files.
_FILE_CLOCK = 5
_LONGEST_TICK_SECONDS = 0.016
#: A busy virtual machine delivers some ticks late, so that clock may be several behind.
_MOST_LATE_TICKS = 5
#: It is never ahead, but a file system may round a time up.
_ROUNDING_SECONDS = 0.005
#: What tests leave behind for people to look at when they fail.
_EVIDENCE = (*OUTPUT, ".png", ".jpg", ".webm", ".mp4", ".zip", ".har", ".dump")
#: Among a file's readers, this stands for an import during collection.
_COLLECTION = ""


class _FailedPhase(Struct):
    """When a test's failed phase ran, since the epoch, and what it said."""

    nodeid: str
    began: float
    ended: float
    message: str

    def wrote(self, file: File) -> bool:
        """Return True if the file changed while this phase ran."""
        return self.began <= file.changed_at <= self.ended

    def missed(self, file: File) -> bool:
        """Return True if its message names the file, which has changed since it began."""
        return file.changed_at >= self.began and os.path.basename(file.path) in self.message


def find(before: Snapshot | None, after: Snapshot, facts: Facts) -> list[Alteration]:
    """Return what this attempt has altered. `before` is None if only git knows how it began."""
    comparison = _Comparison(before, facts)
    alterations = []
    for file in [*after.files, *_vanished(before, after, facts)]:
        if alteration := comparison.alteration_of(file):
            alterations.append(alteration)
    alterations.extend(comparison.missed_folders())
    return alterations


def _vanished(before: Snapshot | None, after: Snapshot, facts: Facts) -> Iterator[File]:
    """Yield the files that have gone and that git does not miss."""
    if before is None:
        return
    remaining = after.by_path()
    for file in before.files:
        if file.path not in remaining:
            gone = File(file.path, ignored=file.ignored)
            gone.examine(facts.info.rootdir, facts.info.started)
            if gone.digest == DELETED:
                yield gone


class _Comparison:
    """Judges each file against the start of one attempt, and against that attempt's failures."""

    def __init__(self, before: Snapshot | None, facts: Facts) -> None:
        self._facts = facts
        self._knows_the_start = before is not None
        self._earlier = before.by_path() if before else {}
        self._failures = _failures(facts)

    def alteration_of(self, file: File) -> Alteration | None:
        """Return the file's alteration, or None if it has none that could matter."""
        earlier = self._earlier.get(file.path)
        if not file.written or not _differs(earlier, file):
            return None
        # The failed tests that wrote the file, or failed for lack of it.
        involved = [
            failure.nodeid
            for failure in self._failures
            if failure.wrote(file) or failure.missed(file)
        ]
        if file.digest == DELETED:
            is_certain = self._knows_the_start and file.tracked
            if is_certain or involved:
                return Alteration(file.path, "deleted")
            return None
        if file.tracked or (file.is_code and earlier):
            return Alteration(file.path, "changed", presumed=involved)
        is_new = self._knows_the_start and earlier is None
        if file.is_code and is_new:
            return self._new_code(file, involved)
        if is_hidden(file.path) or not involved:
            return None
        return self._untracked_file(file, involved, is_new=is_new)

    def _new_code(self, file: File, involved: list[str]) -> Alteration | None:
        """Return the alteration for new code, which matters to the tests that failed without it.

        Code that was there before any of them began comes from a build step, and does not count.
        """
        without_it = [
            failure.nodeid for failure in self._failures if failure.began <= file.changed_at
        ]
        if not without_it and (self._failures or file.changed_at < _tests_began(self._facts)):
            return None
        return Alteration(file.path, "created", [_COLLECTION, *without_it], presumed=involved)

    def _untracked_file(self, file: File, involved: list[str], *, is_new: bool) -> Alteration:
        """Return the alteration for a file that git does not track and a failed test touched.

        It may be a cache or a scratch database, so only those tests' own use of it counts.
        """
        alteration = Alteration(file.path, "created" if is_new else "changed", list(involved))
        if file.is_code:
            alteration.readers = [_COLLECTION, *involved]
            alteration.presumed = involved
        elif file.size and not file.path.endswith(_EVIDENCE):
            alteration.presumed = [
                failure.nodeid for failure in self._failures if failure.missed(file)
            ]
            alteration.through_a_child = involved
        return alteration

    def missed_folders(self) -> Iterator[Alteration]:
        """Yield each folder that a test failed for lack of, and that a later one has made."""
        info = self._facts.info
        for failure in self._failures:
            missing = re.match(r"FileNotFoundError: .*: '(.+)'$", failure.message)
            if missing is None:
                continue
            folder = os.path.dirname(os.path.join(info.cwd, missing[1]))
            path = relative(folder, info.rootdir)
            if not path.startswith(".") and _is_made_since(folder, failure.began):
                yield Alteration(path, "created", readers=[], presumed=[failure.nodeid])


def _differs(earlier: File | None, file: File) -> bool:
    """Return True if a file is not as it was earlier or, where that is unknown, as committed."""
    if earlier:
        return not have_same_content(earlier, file)
    return not file.committed or file.digest != file.committed


def _is_made_since(folder: str, moment: float) -> bool:
    """Guess whether a folder is newer than `moment`, from its last change and its contents'."""
    try:
        paths = [folder, *(os.path.join(folder, name) for name in os.listdir(folder))]
        return all(os.lstat(path).st_ctime >= moment for path in paths)
    except OSError:
        return False


def _failures(facts: Facts) -> list[_FailedPhase]:
    """Return each failure of an attempt, with the narrowest span of time that we know for it."""
    now = time.time()
    lag = _file_clock_lag()
    failures = []
    for process in facts.processes.values():
        for execution in process.executions:
            if execution.failure is None or execution.outcome != "failed":
                continue
            raised = execution.exception()
            failure = _FailedPhase(
                execution.nodeid, facts.info.started, now, execution.failure.message
            )
            if execution.failure.when != "collect":
                failure.began = _tests_began(facts)
            # Times outside that span come from a clock that a test has faked.
            if raised and failure.began <= raised.began <= raised.ended <= now:
                failure.began = raised.began - lag
                failure.ended = raised.ended + _ROUNDING_SECONDS
            failures.append(failure)
    return failures


def _tests_began(facts: Facts) -> float:
    """Return the earliest time that a file written by a test can have."""
    started = facts.info.started - _file_clock_lag()
    for start in facts.main.timeline:
        if start.phase == "tests":
            return started + start.time
    return started


def _file_clock_lag() -> float:
    """Return by how much a file's time may lag behind the moment when it was written."""
    if sys.platform == "linux":
        return _MOST_LATE_TICKS * time.clock_getres(_FILE_CLOCK)
    return 2 * _LONGEST_TICK_SECONDS


def used_by(facts: Facts, before: Snapshot, after: Snapshot | None) -> list[Alteration]:
    """Return the earlier attempts' alterations on which this retry's results may rest."""
    old = before.by_path()
    new = after.by_path() if after else {}
    ran = {run.nodeid for process in facts.processes.values() for run in process.executions}
    used = []
    for alteration in before.alterations:
        path = alteration.path
        # A generator leaves its own output as it is, whereas a log differs each time.
        is_settled = _is_settled(old.get(path), new.get(path))
        if _was_read(alteration, facts) or (is_settled and _is_presumed(alteration, facts, ran)):
            used.append(alteration)
    return used


def _was_read(alteration: Alteration, facts: Facts) -> bool:
    """Return True if we saw the file opened by a test whose reading of it counts."""
    readers = facts.reads.get(alteration.path, set())
    if alteration.readers is None:
        return bool(readers)
    return not readers.isdisjoint(alteration.readers)


def _is_settled(earlier: File | None, later: File | None) -> bool:
    """Return True if the retry has left the file as it found it."""
    if earlier is None or later is None:
        return earlier is later
    return have_same_content(earlier, later)


def _is_presumed(alteration: Alteration, facts: Facts, ran: set[str]) -> bool:
    """Return True if the tests that `ran` may have used the file in a way that we cannot see."""
    if alteration.how == "deleted" or not ran.isdisjoint(alteration.presumed):
        return True
    if not facts.looks.get(alteration.path, set()).isdisjoint(alteration.through_a_child):
        return True
    return not facts.spawners.isdisjoint(alteration.through_a_child)
