"""The supervisor's own journal. Its events count even when the disk refuses them."""

from __future__ import annotations

import json
import os

from ..model import layout
from ..model.facts import Facts
from ..model.structs import fields_of
from ..system.journal import Journal


class Record:
    def __init__(self, run_folder: str, facts: Facts) -> None:
        self.facts = facts
        self.folder = run_folder
        path = os.path.join(run_folder, layout.SUPERVISOR + layout.JOURNAL)
        self._journal = Journal(path, facts.info.clock, lambda: None)

    def now(self) -> float:
        return self._journal.now()

    def write(self, kind: str, /, **fields: object) -> None:
        line = json.dumps({"e": kind, "t": self.now(), **fields}, default=fields_of)
        self._journal.append(line.encode() + b"\n")
        self.facts.apply(self.facts.main, json.loads(line))
