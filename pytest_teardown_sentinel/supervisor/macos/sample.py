"""Native stacks from sample(1), which needs neither root nor a debugger's entitlement."""

from __future__ import annotations

import os
import tempfile

from ...journal.events import ThreadDump
from ...system.real import read_file
from ..dumps import parse_sample
from ..helpers import output_of

_SECONDS, _MILLISECONDS_APART = "1", "100"


def stacks(pid: int, deadline: float) -> list[ThreadDump]:
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "sample.txt")
        options = ["-mayDie", "-fullPaths", "-file", path]
        output_of(["sample", str(pid), _SECONDS, _MILLISECONDS_APART, *options], deadline)
        return parse_sample(read_file(path).decode(errors="replace"))
