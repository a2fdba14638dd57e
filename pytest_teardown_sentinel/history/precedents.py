"""Is each failure of a run new, known to be flaky, or broken on its base? In doubt it is new."""

from __future__ import annotations

import time
from collections.abc import Sequence

from ..identity.failure import same_failure
from ..model.errors import InputError
from ..model.history import HistoryFailure, HistoryRun
from ..model.report import Precedent, Report
from ..model.structs import replace
from ..model.text import count_of
from . import flakiness, timeline
from .flakiness import Record
from .reports import run_of
from .store import open_store

_MOST_RUNS = 150
_NEW_FIRST = ("new", "broken", "flaky")


def look_up(report: Report, location: str) -> list[Precedent]:
    own = run_of(
        replace(report, tests=[t for t in report.tests if t.outcome != "passed"]), "", time.time()
    )
    with open_store(location, migrate=False) as store, store.transaction():
        runs = timeline.in_order(store.runs_like(own, _MOST_RUNS))
        if not runs:
            raise InputError("the history has no run of this suite yet")
        base = report.build.base or timeline.trunk_of(runs)
        wanted = {failure.key for failure in own.failures}
        for run in runs:
            run.failures = [failure for failure in run.failures if failure.key in wanted]
        # This branch's earlier pushes may have the same fault in them.
        runs = [run for run in runs if _is_independent(run, own, base)]
        on_base = [run for run in runs if run.branch == base]
        sets = list(store.test_sets(runs)) if any(run.failures for run in runs) else []
    overall, based = (flakiness.by_key(flakiness.rank(some, sets)) for some in (runs, on_base))
    found = [
        _judge(failure, overall.get(failure.key), based.get(failure.key), base)
        for failure in own.failures
    ]
    return sorted(found, key=lambda one: _NEW_FIRST.index(one.status))


def _is_independent(run: HistoryRun, own: HistoryRun, base: str | None) -> bool:
    same_code = run.commit is not None and run.commit == own.commit
    return run.branch == base or run.branch != own.branch or same_code or _recovered(run.failures)


def _recovered(failures: Sequence[HistoryFailure]) -> bool:
    return any(failure.recovered for failure in failures)


def _judge(
    failure: HistoryFailure, record: Record | None, on_base: Record | None, base: str | None
) -> Precedent:
    subject = failure.name if failure.kind == "test" else failure.key
    if record is None:
        return Precedent(subject, "new", "new: it has not failed in this suite before")
    tally = f"failed {record.failures} of {count_of(record.runs, 'run')}"
    found = Precedent(subject, "new", f"new: it {tally}, and is not known to be flaky")
    found.failures, found.runs = record.failures, record.runs

    def same_way(known: Record) -> bool:
        if not failure.signature or not known.signatures:
            return True
        return any(same_failure(failure.signature, other, "broad") for other in known.signatures)

    if on_base and on_base.status in ("broken", "new") and same_way(on_base):
        since = f" since {on_base.since_commit[:10]}" if on_base.since_commit else ""
        found.status, found.summary = "broken", f"broken on {base or 'the base branch'}{since}"
    elif not same_way(record):
        found.summary = f"new: it {tally}, but never in this way"
    elif record.status == "flaky":
        found.status, found.summary = "flaky", f"flaky: {tally}"
    return found
