"""From the history: which entries to add for what is flaky, and which have done their job."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Sequence

from ..history.flakiness import Flakiness, Record
from ..model.rates import clean_runs_needed
from ..model.run_info import Entry

_DAYS = 30


def suggest(
    flakiness: Flakiness, entries: Sequence[Entry], owner_of: Callable[[str | None], str]
) -> tuple[list[Entry], list[Entry]]:
    records: list[tuple[str | None, Record]] = [(one.nodeid, one) for one in flakiness.tests]
    records += [(None, one) for one in flakiness.teardown]
    known = {(entry.test, entry.signature) for entry in entries}
    until = str(datetime.date.today() + datetime.timedelta(_DAYS))
    added, stale, live = [], set[object](), set[object]()
    for test, record in records:
        runs_until_last = record.runs - record.clean_runs
        gone = record.clean_runs >= clean_runs_needed(record.failures / (runs_until_last + 1))
        for key in ((test, signature) for signature in record.signatures):
            (stale if gone else live).add(key)
            if record.status == "flaky" and not gone and key not in known:
                known.add(key)
                reason = f"flaky: failed {record.failures} of {record.runs} runs"
                added.append(Entry(*key, owner_of(test), until, reason))
    return added, [entry for entry in entries if (entry.test, entry.signature) in stale - live]
