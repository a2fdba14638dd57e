"""Names the runs that share a report folder."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence

from ..model.paths import relative
from ..model.text import first_line

_LONGEST_NAME = 120


def invocation_name(args: Sequence[str], suite: str, cwd: str, report_folder: str) -> str:
    """Return what tells a run from its job's others, such as "py312 in api: pytest tests/unit"."""
    command = shlex.join(["pytest", *args]).replace(" -p teardown_sentinel", " ")
    name = " ".join(command.split())
    labels = []
    if suite:
        labels.append(suite)
    place = relative(cwd, os.path.dirname(report_folder))
    if place != ".":
        labels.append(f"in {place}")
    if labels:
        name = f"{' '.join(labels)}: {name}"
    return first_line(name, _LONGEST_NAME)
