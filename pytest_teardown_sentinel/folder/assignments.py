"""Keeps what `run` gives an attempt to do, in the folder of the attempt before it.

It is stored before the attempt starts, so that it is known even of one that is killed.
"""

from __future__ import annotations

import json
from pathlib import Path

from ..model import layout
from ..model.codec import decode, parse_json
from ..model.errors import InputError
from ..model.report import Assignment
from ..model.structs import fields_of
from ..system import files


def store_assignment(assignment: Assignment, previous_folder: Path) -> None:
    """Store the assignment of the attempt that is to follow the one in this folder."""
    text = json.dumps(assignment, default=fields_of)
    files.write_atomically(previous_folder / layout.NEXT_ASSIGNMENT, text)


def read_assignment(previous_folder: Path) -> Assignment | None:
    """Return the assignment of the attempt that followed the one in this folder, if it is there."""
    try:
        data = (previous_folder / layout.NEXT_ASSIGNMENT).read_bytes()
        return decode(Assignment, parse_json(data))
    except (OSError, InputError):
        return None
