"""Says whether each failure of a run is new, known to be flaky, or broken on its base branch.

When in doubt a failure is new, so that nobody is told to ignore a bug of their own.
"""

from __future__ import annotations

import time

from ..identity.failure import same_failure
from ..model.errors import InputError
from ..model.history import HistoryFailure, HistoryRun
from ..model.report import Precedent, Report
from ..model.structs import replace
from ..model.text import count_of
from . import flakiness, timeline
from .flakiness import FailureRecord
from .identity import key_of
from .reports import run_of
from .store import open_store
from .timeline import short_commit

#: The end of a run waits for the answer, so only so many of its suite's runs are read.
_MOST_RUNS = 150
_NEW_FIRST = ("new", "broken", "flaky")


def look_up(report: Report, location: str) -> list[Precedent]:
    """Return what the history at `location` says of each failure in a report, new ones first."""
    failed_tests = [test for test in report.tests if test.has_failed]
    own = run_of(replace(report, tests=failed_tests), "", time.time())
    own_keys = {failure.key for failure in own.failures}

    with open_store(location, migrate=False) as store, store.transaction():
        runs = timeline.in_order(store.runs_like(own, _MOST_RUNS))
        if not runs:
            raise InputError("the history has no run of this suite yet")
        base = report.build.base or timeline.trunk_of(runs)
        for run in runs:
            run.failures = [failure for failure in run.failures if failure.key in own_keys]
        runs = [run for run in runs if _is_independent(run, own, base)]
        test_sets = {}
        if any(run.failures for run in runs):
            test_sets = store.test_sets(runs)

    base_runs = [run for run in runs if run.branch == base and not run.edits]
    records = flakiness.by_key(flakiness.rank(runs, test_sets, base))
    base_records = flakiness.by_key(flakiness.rank(base_runs, test_sets, base))
    # A precedent names its test as the report does, which may be with xdist's group.
    reported_ids = {key_of(test): test.nodeid for test in failed_tests}
    precedents = []
    for failure in own.failures:
        precedent = _precedent(
            failure,
            subject=reported_ids[failure.key] if failure.kind == "test" else failure.key,
            record=records.get(failure.key),
            on_base=base_records.get(failure.key),
            base=base,
        )
        precedents.append(precedent)
    return sorted(precedents, key=lambda precedent: _NEW_FIRST.index(precedent.status))


def _is_independent(run: HistoryRun, own: HistoryRun, base: str | None) -> bool:
    """Return False for an earlier push to our own branch, which may have had the same bug.

    It still counts if it can show flakiness: it is of the same commit, or a retry passed.
    """
    if run.branch == base or run.branch != own.branch:
        return True
    is_same_code = run.commit is not None and run.commit == own.commit
    return is_same_code or any(failure.recovered for failure in run.failures)


def _precedent(
    failure: HistoryFailure,
    *,
    subject: str,
    record: FailureRecord | None,
    on_base: FailureRecord | None,
    base: str | None,
) -> Precedent:
    """Mark one failure, given its record over all branches and on the base branch alone."""
    if record is None:
        return Precedent(subject, "new", "new: it has not failed in this suite before")

    tally = f"failed {record.failures} of {count_of(record.runs, 'run')}"
    precedent = Precedent(subject, "new", "", failures=record.failures, runs=record.runs)
    if on_base and on_base.status in ("broken", "new") and _has_failed_alike(on_base, failure):
        precedent.status = "broken"
        precedent.summary = f"broken on {base or 'the base branch'}"
        if on_base.since_commit:
            precedent.summary += f" since {short_commit(on_base.since_commit)}"
    elif not _has_failed_alike(record, failure):
        precedent.summary = f"new: it {tally}, but never in this way"
    elif record.status == "flaky":
        precedent.status = "flaky"
        precedent.summary = f"flaky: {tally}"
    else:
        precedent.summary = f"new: it {tally}, and is not known to be flaky"
    return precedent


def _has_failed_alike(record: FailureRecord, failure: HistoryFailure) -> bool:
    """Return True if a record has this failure, or if one of the two does not say how it failed."""
    if not failure.signature or not record.signatures:
        return True
    return any(same_failure(failure.signature, known, "broad") for known in record.signatures)
