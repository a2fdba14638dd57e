"""Prepares users' text for storing: secrets are masked, and only then is the length limited.

The other order could cut a secret in two, and leave half of it unrecognised.
"""

from __future__ import annotations

from zlib import crc32

from ..model.text import MAX_ID, MAX_TEXT, clip
from .secrets import scrub, scrub_id


def prose(text: str, limit: int = MAX_TEXT) -> str:
    """Return a message or traceback as we store it: without secrets, and within the limit."""
    if len(text) <= 4 * limit:
        return clip(scrub(text), limit)
    # The middle is lost anyway, and costs time to search. Padding keeps the stated length true.
    head = scrub(text[: 2 * limit])
    tail = scrub(text[-2 * limit :])
    return clip(head.ljust(len(text) - len(tail)) + tail, limit)


def bounded_id(nodeid: str) -> str:
    """Return a node id as we store it. A huge one is cut, and a checksum keeps it distinct."""
    if "[" in nodeid:  # only parameters can hold a secret
        nodeid = scrub_id(nodeid)
    if len(nodeid) > MAX_ID:
        checksum = crc32(nodeid.encode("utf-8", "backslashreplace"))
        nodeid = f"{nodeid[: MAX_ID - 12]}...#{checksum:08x}"
    if nodeid.isascii():
        return nodeid
    return clip(nodeid)
