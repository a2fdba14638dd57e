"""The set of tests that a run had, packed small.

A test is known by a digest of its key, and a *packed* set is those digests, sorted and joined. A
history holds millions of results, but one run's tests are nearly the last one's. So a set is
stored as a *base*, which many share, and the few tests in which it differs from that:

    base       a b c d
    changes        c   e      the set is a b d e
"""

from __future__ import annotations

import bisect
import hashlib
from array import array
from collections.abc import Iterable
from typing import NamedTuple

_DIGEST_BYTES = 8
#: Reads one digest as one number.
_TYPECODE = "q"
#: A set whose changes would be more than this part of its size becomes a base itself.
_MOST_CHANGES = 0.05


class StoredSet(NamedTuple):
    """A set of tests, as two packed sets. It has the tests that are in just one of them."""

    base: bytes
    changes: bytes = b""

    def has(self, key: str) -> bool:
        """Return True if it has the test with this key."""
        digest = _digest(key)
        return _holds(self.base, digest) != _holds(self.changes, digest)

    def with_test(self, key: str) -> StoredSet:
        """Return it with the test of this key added."""
        if self.has(key):
            return self
        return StoredSet(self.base, _in_just_one(self.changes, _digest(key)))

    def packed(self) -> bytes:
        """Return it as one packed set."""
        return _in_just_one(self.base, self.changes) if self.changes else self.base

    def changed_ids(self, other: StoredSet) -> set[int]:
        """Return the ids of the tests that only one of two sets has."""
        changed = _ids(self.changes) ^ _ids(other.changes)
        if self.base != other.base:
            changed ^= _ids(self.base) ^ _ids(other.base)
        return changed


def pack(keys: Iterable[str]) -> bytes:
    """Return the packed set of the tests with these keys."""
    return b"".join(sorted({_digest(key) for key in keys}))


def size_of(packed: bytes) -> int:
    """Return how many tests a packed set has."""
    return len(packed) // _DIGEST_BYTES


def id_of(key: str) -> int:
    """Return the number that stands for a test's key."""
    return array(_TYPECODE, _digest(key))[0]


def changes_from(base: bytes, packed: bytes) -> bytes | None:
    """Return the changes that turn a base into a packed set, or None if they are too many."""
    most_bytes = len(packed) * _MOST_CHANGES
    if abs(len(base) - len(packed)) > most_bytes:
        return None
    changed = _ids(base) ^ _ids(packed)
    if len(changed) * _DIGEST_BYTES > most_bytes:
        return None
    return _packed_ids(changed)


def _digest(key: str) -> bytes:
    encoded = key.encode("utf-8", "backslashreplace")
    return hashlib.blake2b(encoded, digest_size=_DIGEST_BYTES).digest()


def _ids(packed: bytes) -> set[int]:
    return set(array(_TYPECODE, packed))


def _in_just_one(first: bytes, second: bytes) -> bytes:
    """Return the packed set of the tests that only one of two packed sets has."""
    return _packed_ids(_ids(first) ^ _ids(second))


def _packed_ids(ids: set[int]) -> bytes:
    joined = array(_TYPECODE, ids).tobytes()
    offsets = range(0, len(joined), _DIGEST_BYTES)
    return b"".join(sorted(joined[at : at + _DIGEST_BYTES] for at in offsets))


def _holds(packed: bytes, digest: bytes) -> bool:
    offsets = range(0, len(packed), _DIGEST_BYTES)
    index = bisect.bisect_left(offsets, digest, key=lambda at: packed[at : at + _DIGEST_BYTES])
    return packed.startswith(digest, index * _DIGEST_BYTES)
