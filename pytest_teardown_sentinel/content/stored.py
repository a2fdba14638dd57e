"""Keeps snapshots of the project in an attempt's folder."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path

from ..model import layout
from ..model.attempt import AttemptInfo
from ..model.codec import decode, parse_json
from ..model.errors import InputError
from ..model.structs import fields_of
from ..system import files
from . import snapshot
from .snapshot import Snapshot


def record_start(info: AttemptInfo, attempt_folder: str) -> None:
    """Store what `run`'s first attempt begins with, as far as git could not tell us later."""
    start = snapshot.take(info.rootdir, info.started, info.folder, whole=False)
    store_snapshot(start, Path(attempt_folder, layout.SOURCE_AT_START))


def load_snapshot(path: Path) -> Snapshot | None:
    """Read a snapshot, or return None if there is none that can be read."""
    try:
        return decode(Snapshot, parse_json(path.read_bytes()))
    except (OSError, InputError):
        return None


def store_snapshot(taken: Snapshot | None, path: Path) -> None:
    """Write a snapshot. The file is written even for None, since it marks an attempt with debts."""
    with contextlib.suppress(OSError):
        files.write_atomically(path, json.dumps(taken, default=fields_of))
