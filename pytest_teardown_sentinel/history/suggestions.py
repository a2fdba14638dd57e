"""Suggests which quarantine entries to add for what is flaky, and which have done their job."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Sequence

from ..identity.failure import failure_key
from ..model.attempt import QuarantineEntry
from ..model.nodeids import without_group
from ..quarantine.file import today
from ..quarantine.matching import signature_covers
from .flakiness import FailureRecord, Flakiness

#: How long a suggested entry lasts.
_ENTRY_LIFETIME = datetime.timedelta(days=30)


def suggest(
    flakiness: Flakiness, entries: Sequence[QuarantineEntry], owner_of: Callable[[str | None], str]
) -> tuple[list[QuarantineEntry], list[QuarantineEntry]]:
    """Return the entries to add, and those of `entries` to remove.

    An entry is removed only if all the failures that it covers have ended. `owner_of` takes a
    test's id, or None for a fault outside the tests.
    """
    records: list[tuple[str | None, FailureRecord]] = []
    records += [(without_group(test.nodeid), test) for test in flakiness.tests]
    records += [(None, fault) for fault in flakiness.teardown]
    entries_by_test: dict[str | None, list[QuarantineEntry]] = {}
    for entry in entries:
        test = without_group(entry.test) if entry.test else entry.test
        entries_by_test.setdefault(test, []).append(entry)

    until = str(today() + _ENTRY_LIFETIME)
    added = []
    # These hold the `id()` of entries, which cannot be hashed.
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
            if record.status == "flaky" and not record.gone and not covering:
                reason = f"flaky: failed {record.failures} of {record.runs} runs"
                entry = QuarantineEntry(test, signature, owner_of(test), until, reason)
                own_entries.append(entry)
                added.append(entry)
    unneeded = ended - still_needed
    return added, [entry for entry in entries if id(entry) in unneeded]


def _has_ended(record: FailureRecord) -> bool:
    """Return True if enough clean runs have followed the last failure."""
    # Clean runs in one suite say nothing of another, in which `history flaky` still lists it.
    if record.status not in ("fixed", "once"):
        return False
    return record.clean_runs >= record.clean_runs_needed


def _narrowest(signatures: Sequence[str]) -> list[str]:
    """Leave out a broad signature that 0.2.0 stored, if a later run has a narrow one like it."""
    superseded = set()
    for signature in signatures:
        broad = failure_key(signature, "broad")
        if broad != signature:
            superseded.add(broad)
    return [signature for signature in signatures if signature not in superseded]


def _covers(entry: QuarantineEntry, signature: str) -> bool:
    """Return True if an entry, which may be in the broad form, covers a failure."""
    forms = (signature, failure_key(signature, "broad"))
    return any(signature_covers(entry.signature, form) for form in forms)
