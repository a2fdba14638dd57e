"""Which entries are about a test."""

from __future__ import annotations

from collections.abc import Iterable

from ..model import nodeids
from ..model.run_info import Entry


def entries_by_test(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    by_test: dict[str, list[Entry]] = {}
    for entry in entries:
        if entry.test:
            by_test.setdefault(entry.test, []).append(entry)
    return by_test


def plain_id(nodeid: str) -> str:
    """Without the "@group" that xdist's loadgroup mode adds."""
    return (
        nodeid.rpartition("@")[0]
        if "@" in nodeid.rpartition("]")[2].rpartition("::")[2]
        else nodeid
    )


def entries_for(nodeid: str, by_test: dict[str, list[Entry]]) -> list[Entry]:
    """One that names no parameters is about all of them."""
    names = dict.fromkeys((plain_id(nodeid), nodeids.without_parameters(plain_id(nodeid))))
    return [entry for name in names for entry in by_test.get(name, ())]
