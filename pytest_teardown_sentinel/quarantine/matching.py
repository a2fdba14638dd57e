"""Which entries are about a test, and whether an entry's signature covers a failure's."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..identity.varying import NUMBER, mask_numbers
from ..model import nodeids
from ..model.attempt import QuarantineEntry
from ..system.secrets import MASK, mask_addresses

#: In an entry's signature, this stands for any text. And `#` stands for any number.
ANY_TEXT = "<any>"
#: A number that has had this many values in the same failure varies by nature.
_MANY_VALUES = 4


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
        names = dict.fromkeys((test, nodeids.without_parameters(test)))
        return [entry for name in names for entry in self._entries.get(name, ())]


def _key(nodeid: str) -> str:
    """Leave out a masked parameter's label, which depends on where the secret came from."""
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
    """Return the distinct signatures, sorted, with `#` for a number that has had many values."""
    alike: dict[str, list[str]] = {}
    for signature in set(signatures):
        alike.setdefault(mask_numbers(signature), []).append(signature)
    result = set()
    for group in alike.values():
        # Splitting on a group gives the numbers, or their masks, at the odd positions.
        rows = [re.split(f"(#|{NUMBER})", signature) for signature in group]
        varying = [len(set(column)) >= _MANY_VALUES for column in zip(*rows, strict=False)]
        for row in rows:
            parts = ["#" if varies else part for part, varies in zip(row, varying, strict=False)]
            result.add("".join(parts))
    return sorted(result)
