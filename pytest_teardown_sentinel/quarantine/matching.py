"""Decides which entry covers a failure.

That takes two steps. An index such as `EntriesByTest` gives the entries that are about a test, and
`entry_for` picks the one whose signature stands for the failure. So the entry

    test = "test_api.py::test_get"
    signature = "TimeoutError raised in api.py::get: after # s from <any>"

is about `test_api.py::test_get[eu]`, and covers it when it times out "after 30 s from eu-1".
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Protocol

from ..identity.varying import NUMBER, mask_numbers
from ..model import nodeids
from ..model.attempt import QuarantineEntry
from ..system.secrets import MASK, mask_addresses

#: In an entry's signature, this stands for any text. And `#` stands for any number.
ANY_TEXT = "<any>"
#: A number that has had this many values in the same failure varies by nature.
_MANY_VALUES = 4


class Coverable(Protocol):
    """A failure, as far as one source shows it: the probe, the analysis or a JUnit file."""

    def matches(self, written: str) -> bool:
        """Return True if the signature that an entry has `written` stands for this failure."""


def entry_for(failure: Coverable, entries: Iterable[QuarantineEntry]) -> QuarantineEntry | None:
    """Return the first entry that covers a failure today, or None if none does.

    `entries` are those about the failure's test, or those without a test for a fault at exit.
    """
    for entry in entries:
        if entry.state == "active" and failure.matches(entry.signature):
            return entry
    return None


class WatchedFailure:
    """A failure that the probe saw, known by each signature that an entry may have for it."""

    def __init__(self, signatures: Iterable[str]) -> None:
        self._signatures = list(signatures)

    def matches(self, written: str) -> bool:
        return any(signature_covers(written, signature) for signature in self._signatures)


class EntriesByTest:
    """The entries that name a test, for quick look-up."""

    def __init__(self, entries: Iterable[QuarantineEntry]) -> None:
        self._entries: dict[str, list[QuarantineEntry]] = {}
        for entry in entries:
            if entry.test:
                self._entries.setdefault(_key(entry.test), []).append(entry)

    def about(self, nodeid: str) -> list[QuarantineEntry]:
        """Return a test's entries. One that names no parameters is about all of them."""
        test = _key(nodeid)
        function = nodeids.without_parameters(test)
        entries = list(self._entries.get(test, []))
        if function != test:
            entries += self._entries.get(function, [])
        return entries


def _key(nodeid: str) -> str:
    """Return the form in which two ids of one test are equal.

    It lacks xdist's group, and a masked parameter's label, which depends on where the secret came
    from.
    """
    return re.sub(rf"{re.escape(MASK)}\w+", MASK, nodeids.without_group(nodeid))


def signature_covers(written: str, signature: str) -> bool:
    """Return True if the signature that an entry has `written` stands for this failure's."""
    written = mask_addresses(written)
    signature = mask_addresses(signature)
    if written == signature:
        return True
    pattern = re.escape(written)
    pattern = pattern.replace(re.escape("#"), f"(?:#|{NUMBER})")
    pattern = pattern.replace(re.escape(ANY_TEXT), ".*")
    return re.fullmatch(pattern, signature) is not None


def generalised(signatures: Iterable[str]) -> list[str]:
    """Return the distinct signatures, sorted, with `#` for a number that has had many values.

    Four failures from "500 for job 1" to "500 for job 4" become the one "500 for job #".
    """
    distinct = set(signatures)
    if len(distinct) < _MANY_VALUES:
        return sorted(distinct)
    by_shape: dict[str, list[str]] = {}
    for signature in distinct:
        by_shape.setdefault(mask_numbers(signature), []).append(signature)
    result = set()
    for alike in by_shape.values():
        result.update(_mask_varying_numbers(alike))
    return sorted(result)


def _mask_varying_numbers(alike: list[str]) -> list[str]:
    """Take signatures that differ only in their numbers, and mask each number that varies much."""
    # Each row alternates between text and a number or its mask, so the rows line up in columns.
    rows = [re.split(f"(#|{NUMBER})", signature) for signature in alike]
    varying = [len(set(column)) >= _MANY_VALUES for column in zip(*rows, strict=False)]
    masked = []
    for row in rows:
        parts = ["#" if varies else part for part, varies in zip(row, varying, strict=False)]
        masked.append("".join(parts))
    return masked
