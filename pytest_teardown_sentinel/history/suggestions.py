"""From the history: which entries to add for what is flaky, and which have done their job."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Sequence

from ..identity.failure import failure_key
from ..model.attempt import QuarantineEntry
from ..model.stats import runs_to_rule_out
from ..quarantine.matching import signature_covers
from .flakiness import Flakiness, Record

_DAYS = 30


def suggest(
    flakiness: Flakiness, entries: Sequence[QuarantineEntry], owner_of: Callable[[str | None], str]
) -> tuple[list[QuarantineEntry], list[QuarantineEntry]]:
    """Return the entries to add, and those to remove."""
    records: list[tuple[str | None, Record]] = [(test.nodeid, test) for test in flakiness.tests]
    records += [(None, fault) for fault in flakiness.teardown]
    entries_by_test: dict[str | None, list[QuarantineEntry]] = {}
    for entry in entries:
        entries_by_test.setdefault(entry.test, []).append(entry)
    until = str(datetime.date.today() + datetime.timedelta(_DAYS))
    added = []
    ended: set[int] = set()
    still_needed: set[int] = set()
    for test, record in records:
        own_entries = entries_by_test.setdefault(test, [])
        has_ended = _has_ended(record)
        for signature in _narrowest(record.signatures):
            covering = {id(entry) for entry in own_entries if _covers(entry, signature)}
            if has_ended:
                ended |= covering
                continue
            still_needed |= covering
            if record.status == "flaky" and not covering:
                reason = f"flaky: failed {record.failures} of {record.runs} runs"
                entry = QuarantineEntry(test, signature, owner_of(test), until, reason)
                own_entries.append(entry)
                added.append(entry)
    unneeded = ended - still_needed
    return added, [entry for entry in entries if id(entry) in unneeded]


def _has_ended(record: Record) -> bool:
    """Return True if enough clean runs have followed the last failure."""
    runs_until_last_failure = record.runs - record.clean_runs
    rate = record.failures / (runs_until_last_failure + 1)
    return record.clean_runs >= runs_to_rule_out(rate)


def _narrowest(signatures: Sequence[str]) -> list[str]:
    """Leave out a broad signature that 0.2.0 stored, if a later run has a narrow one like it."""
    superseded = {
        failure_key(one, "broad") for one in signatures if failure_key(one, "broad") != one
    }
    return [signature for signature in signatures if signature not in superseded]


def _covers(entry: QuarantineEntry, signature: str) -> bool:
    forms = (signature, failure_key(signature, "broad"))
    return any(signature_covers(entry.signature, form) for form in forms)
