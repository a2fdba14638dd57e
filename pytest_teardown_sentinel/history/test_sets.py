"""The set of tests that a run had, packed small, and how two such sets differ.

A packed set is a digest of each test's key, sorted and joined. A history holds millions of those,
but one run's set is nearly the last one's. So `changed_ids` walks along two sets as bytes, and
strides over what they share.
"""

from __future__ import annotations

import bisect
import hashlib
from collections.abc import Iterable, Sequence

_DIGEST_BYTES = 8
#: The lengths of the pieces that are compared, down to one digest.
_STRIDES = (256 * _DIGEST_BYTES, 32 * _DIGEST_BYTES, 6 * _DIGEST_BYTES, _DIGEST_BYTES)
#: After so many changes, it is quicker to unpack the rest of both sets.
_MANY_CHANGES = 200


def pack(keys: Iterable[str]) -> bytes:
    """Return the stored form of the set of the tests with these keys."""
    return b"".join(sorted({_digest(key) for key in keys}))


def size_of(packed: bytes) -> int:
    """Return how many tests a packed set has."""
    return len(packed) // _DIGEST_BYTES


def ids_in(packed: bytes) -> Sequence[int]:
    """Return the id of each test in a packed set."""
    return memoryview(packed).cast("q")


def id_of(key: str) -> int:
    """Return the number that stands for a test's key."""
    return ids_in(_digest(key))[0]


def has(packed: bytes, key: str) -> bool:
    """Return True if a packed set has the test with this key."""
    digest = _digest(key)
    return packed.startswith(digest, _offset_of(digest, packed))


def with_test(packed: bytes, key: str) -> bytes:
    """Return a packed set with the test of this key added."""
    if has(packed, key):
        return packed
    digest = _digest(key)
    offset = _offset_of(digest, packed)
    return packed[:offset] + digest + packed[offset:]


def changed_ids(first: bytes, second: bytes) -> set[int]:
    """Return the ids of the tests that only one of two packed sets has."""
    if first == second:
        return set()
    changed: set[int] = set()
    in_first = 0
    in_second = 0
    while in_first < len(first) and in_second < len(second) and len(changed) < _MANY_CHANGES:
        for length in _STRIDES:
            while in_first + length <= len(first):
                if not second.startswith(first[in_first : in_first + length], in_second):
                    break
                in_first += length
                in_second += length
        own = first[in_first : in_first + _DIGEST_BYTES]
        other = second[in_second : in_second + _DIGEST_BYTES]
        if not own or not other:
            break
        changed.update(ids_in(min(own, other)))
        if own < other:
            in_first += _DIGEST_BYTES
        else:
            in_second += _DIGEST_BYTES
    return changed | set(ids_in(first[in_first:])).symmetric_difference(ids_in(second[in_second:]))


def _digest(key: str) -> bytes:
    encoded = key.encode("utf-8", "backslashreplace")
    return hashlib.blake2b(encoded, digest_size=_DIGEST_BYTES).digest()


def _offset_of(digest: bytes, packed: bytes) -> int:
    """Return where a digest is in a packed set, or where it would go."""
    offsets = range(0, len(packed), _DIGEST_BYTES)
    index = bisect.bisect_left(offsets, digest, key=lambda at: packed[at : at + _DIGEST_BYTES])
    return index * _DIGEST_BYTES
