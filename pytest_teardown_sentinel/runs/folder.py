"""The runs in a report folder: which there are, which are alive, and which may go."""

from __future__ import annotations

import contextlib
import os
import re
import time
from pathlib import Path

from ..model import layout
from ..system import files

KEPT_RUNS = 20
_RUN_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{9}")
_ONE_DAY = 86_400


def list_runs(report_folder: Path) -> list[Path]:
    """Newest first."""
    try:
        names = os.listdir(report_folder / layout.RUNS)
    except OSError:
        return []
    ids = sorted(filter(_RUN_ID.fullmatch, names), reverse=True)
    return [report_folder / layout.RUNS / name for name in ids]


def is_alive(run_folder: Path) -> bool:
    try:
        descriptor = files.lock(run_folder)
    except BlockingIOError:
        return True
    if descriptor is None:  # no locks here, so go by age
        unfinished = not (run_folder / layout.REPORT).exists()
        return unfinished and time.time() - run_folder.stat().st_mtime < _ONE_DAY
    os.close(descriptor)
    return False


def prune(current: Path) -> None:
    for run_folder in list_runs(current.parent.parent)[KEPT_RUNS:]:
        with contextlib.suppress(OSError):
            if run_folder != current and not run_folder.is_symlink() and not is_alive(run_folder):
                for name in os.listdir(run_folder):
                    os.unlink(run_folder / name)
                run_folder.rmdir()
