"""The order in which a folder lists its files, which differs between file systems."""

from __future__ import annotations

import glob
import os
import pathlib
import random
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..study import Study

RANK = 34
SUMMARY = "It depends on the order of a folder's files: it fails with {bad}, not with {good}."
ADVICE = "Sort what os.listdir, os.scandir, glob or iterdir returns."


def values(study: Study) -> list[str | None]:
    return ["sorted", "reversed", "shuffled-1", "shuffled-2"]


class _Listing:
    """Stands in for what os.scandir returns."""

    def __init__(self, entries: list[Any]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return next(self._entries)

    def __enter__(self) -> _Listing:
        return self

    def close(self, *_: object) -> None: ...

    __exit__ = close


def turn(value: str, bench: Any) -> None:
    if value.partition("-")[0] not in ("sorted", "reversed", "shuffled"):
        raise ValueError("expected sorted, reversed or shuffled-N")
    listdir, scandir = os.listdir, os.scandir

    def arranged(entries: Any) -> list[Any]:
        entries = sorted(entries, key=lambda entry: getattr(entry, "name", entry))
        if value.startswith("shuffled"):
            random.Random(value).shuffle(entries)
        return entries[::-1] if value == "reversed" else list(entries)

    def list_folder(path: Any = None) -> list[Any]:
        return arranged(listdir(path))

    def scan_folder(path: Any = None) -> _Listing:
        with scandir(path) as entries:
            return _Listing(arranged(entries))

    replacements = {"listdir": (listdir, list_folder), "scandir": (scandir, scan_folder)}
    # Some releases of pathlib and glob keep references of their own.
    holders = (one for m in (glob, pathlib) for one in vars(m).values() if isinstance(one, type))
    for holder in (os, *holders):
        for name, (original, replacement) in replacements.items():
            if getattr(holder, name, None) is original:
                setattr(holder, name, replacement if holder is os else staticmethod(replacement))
