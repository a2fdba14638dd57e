"""Keeps the trials so far in the report folder, so that an interrupted bisection resumes."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path

from ..analysis.signature import signature
from ..model import layout
from ..model.codec import decode, parse_json
from ..model.errors import InputError
from ..model.structs import Struct, fields_of
from ..system import files
from .checkout import Checkout
from .inquiry import Inquiry, Stage
from .target import Target


class _Entry(Struct):
    stage: Stage
    items: str
    failed: bool


class _Stored(Struct):
    key: str
    entries: list[_Entry]


class Notebook:
    def __init__(self, folder: Path, target: Target, checkout: Checkout) -> None:
        self._path = folder / layout.BISECT
        stamps = [files.stamp(checkout.rootdir / file) for file in target.files]
        self._key = signature(target.attempt.run_id, target.title, target.suspects, stamps)

    def restore(self, inquiry: Inquiry) -> None:
        """Trials of another fault, or of test files that have changed since, are ignored."""
        with contextlib.suppress(OSError, InputError, ValueError):
            stored = decode(_Stored, parse_json(self._path.read_bytes()))
            for entry in stored.entries if stored.key == self._key else ():
                inquiry.record(entry.stage, int(entry.items, 16), entry.failed)

    def save(self, inquiry: Inquiry) -> None:
        entries = [_Entry(stage, f"{items:x}", failed) for stage, items, failed in inquiry.log]
        with contextlib.suppress(OSError):  # a folder that was downloaded may be read-only
            files.write_atomically(
                self._path, json.dumps(_Stored(self._key, entries), default=fields_of)
            )

    def discard(self) -> None:
        files.remove(self._path)
