"""Limits on users' text, applied where it enters."""

from __future__ import annotations

from zlib import crc32

from .secrets import scrub, scrub_id

MAX_ID = 2_000
MAX_MESSAGE = 1_000
MAX_TEXT = 8_000


def clip(text: str, limit: int = MAX_TEXT) -> str:
    """Text that any encoder accepts, cut in the middle if it is longer than the limit."""
    if len(text) > limit:
        gap = f" [... {len(text):,} characters in all ...] "
        half = max((limit - len(gap)) // 2, 1)
        text = text[:half] + gap + text[-half:]
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def prose(text: str, limit: int = MAX_TEXT) -> str:
    """A message or traceback as we store it. Secrets go before the cut, which could split one."""
    if len(text) > 4 * limit:  # the middle is lost anyway, and costs time to search
        head = scrub(text[: 2 * limit])
        tail = scrub(text[-2 * limit :])
        text = head.ljust(len(text) - len(tail)) + tail
        return clip(text, limit)
    return clip(scrub(text), limit)


def first_line(text: str, limit: int = 200) -> str:
    line = text.strip().partition("\n")[0]
    return clip(line if len(line) <= limit else line[: limit - 3] + "...")


def bounded_id(nodeid: str) -> str:
    """The node id as we store it. A huge one is cut, and a checksum keeps it distinct."""
    if "[" in nodeid:
        nodeid = scrub_id(nodeid)
    if len(nodeid) > MAX_ID:
        checksum = crc32(nodeid.encode("utf-8", "backslashreplace"))
        nodeid = f"{nodeid[: MAX_ID - 12]}...#{checksum:08x}"
    return nodeid if nodeid.isascii() else clip(nodeid)


def count_of(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


#: Between the statements that led to a failed assertion.
CALLS = " -> "


def code_words(source: str) -> str:
    """On one line, and without comments."""
    return " ".join(word for line in source.splitlines() for word in line.split("  #")[0].split())
