"""The supervisor's own journal, which holds what it has seen from outside."""

from __future__ import annotations

import os

from ..journal.events import Event
from ..journal.facts import Facts
from ..journal.writer import Journal
from ..model import layout


class SupervisorJournal:
    """Writes each event to disk, and applies it to `facts` even if the disk refuses it."""

    def __init__(self, attempt_folder: str, facts: Facts) -> None:
        self.folder = attempt_folder
        self.facts = facts
        path = os.path.join(attempt_folder, layout.SUPERVISOR + layout.JOURNAL)
        self._file = Journal(path, facts.info.clock, lambda: None)

    def now(self) -> float:
        """Return the seconds since the attempt began."""
        return self._file.now()

    def write(self, event: Event) -> None:
        """Record an event."""
        # A host that has had its report may delete the folder, and writing would bring it back.
        if self.facts.info.supervision != "beside" or os.path.isdir(self.folder):
            self._file.write(event)
        self.facts.apply(self.facts.main, event)
