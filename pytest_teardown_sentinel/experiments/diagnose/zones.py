"""Moves a trial to another time zone while its wall clock stays as it was."""

from __future__ import annotations

import os
import subprocess
import sys
import time

from ...model.command import TrialSpec
from ...model.times import format_time, parse_time


def in_other_zone(spec: TrialSpec, zone: str | None) -> TrialSpec:
    """Return a spec with the same local date and hour in `zone`, or for None, in our own."""
    moment = parse_time(spec.variations.get("clock", "")) or time.time()
    shift = _utc_offset(spec.variations.get("timezone"), moment) - _utc_offset(zone, moment)
    return spec.varied("timezone", zone).varied("clock", format_time(moment + shift))


def _utc_offset(zone: str | None, moment: float) -> int:
    """Return by how many seconds a zone is ahead of UTC at a moment.

    Only the C library reads every form of `TZ`, and it has one zone for the whole process.
    """
    environment = dict(os.environ)
    if zone:
        environment["TZ"] = zone
    program = f"import time; print(time.localtime({moment}).tm_gmtoff)"
    return int(subprocess.check_output([sys.executable, "-S", "-c", program], env=environment))
