"""Asks the history whether a run's failures are new or known, and does not wait long for it."""

from __future__ import annotations

import threading

from ..folder import real_args
from ..model.attempt import AttemptInfo
from ..model.report import Precedent, Report
from ..model.text import first_line
from ..system.secrets import MASK

#: A database that is down may delay the end of a run by this much, and no more.
_MOST_SECONDS = 1.8


class _Lookup(threading.Thread):
    """One question to the history, in a thread that can be left behind if it takes too long."""

    def __init__(self, report: Report, location: str) -> None:
        super().__init__(name="teardown-sentinel history", daemon=True)
        self._report = report
        self._location = location
        self.precedents: list[Precedent] | None = None
        self.error: str | None = None

    def run(self) -> None:
        try:
            # Only a run with --sentinel-history needs the history and its database drivers.
            from ..history.precedents import look_up

            self.precedents = look_up(self._report, self._location)
        except Exception as error:  # nothing about the history may change a verdict
            self.error = first_line(str(error), 300)


def add_precedents(report: Report, info: AttemptInfo) -> str | None:
    """Fill in `report.history`, if --sentinel-history is set and something has failed.

    If the history cannot say, add a note to the report and return that note.
    """
    if not info.settings.history:
        return None
    location = _real_location(info)
    if not (report.counts.failed or report.counts.flaky or report.errors):
        return None
    lookup = _Lookup(report, location)
    lookup.start()
    lookup.join(_MOST_SECONDS)
    if lookup.precedents is not None:
        report.history = lookup.precedents
        return None
    cause = lookup.error or f"{info.settings.history} did not answer in time"
    note = f"Failures are not marked as new or known: {cause}."
    report.add_note(note)
    return note


def _real_location(info: AttemptInfo) -> str:
    """Return the history's location with its password, and delete our copy of that."""
    if MASK not in info.settings.history:
        return info.settings.history
    name = info.run_id + real_args.HISTORY
    stored = real_args.load(name)
    real_args.discard(name)
    return stored[0] if stored else info.settings.history
