"""Says which parts of a failure are masked before the history keeps it."""

from __future__ import annotations

from ..model.history import HistoryFailure
from ..model.structs import replace
from ..system.secrets import mask_addresses, scrub


def masked_text(text: str) -> str:
    """Return a text without secrets and, since a history is kept for long, e-mail addresses."""
    return mask_addresses(scrub(text))


def masked_failure(failure: HistoryFailure) -> HistoryFailure:
    """Return a failure as it may be kept, whichever kind of file it has come from.

    A test's id stays as it is, since commands and quarantine entries must be able to name it.
    """
    kept = replace(failure, message=masked_text(failure.message))
    if failure.signature:
        kept.signature = masked_text(failure.signature)
    if failure.stack:
        kept.stack = masked_text(failure.stack)
    if failure.arguments:
        kept.arguments = masked_text(failure.arguments)
    if failure.kind != "test":
        kept.key = masked_text(failure.key)
        kept.name = masked_text(failure.name)
    return kept
