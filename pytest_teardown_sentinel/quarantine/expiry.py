"""When a run starts to warn that a quarantine entry is running out."""

from __future__ import annotations

from ..model.attempt import QuarantineEntry

#: A week's notice, so that the owner can fix the test or renew the entry before runs turn red.
_WARNING_DAYS = 7


def needs_warning(entry: QuarantineEntry) -> bool:
    """Return True if an entry has expired, or soon will."""
    return entry.days_left < _WARNING_DAYS
