"""Limits on the length of users' text, and small helpers for wording."""

from __future__ import annotations

#: The most characters that we store of a node id, of a failure's message, and of a traceback.
MAX_ID = 2_000
MAX_MESSAGE = 1_000
MAX_TEXT = 8_000
#: Stands between the statements that led to a failed assertion, in `Execution.site`.
CALLS = " -> "


def clip(text: str, limit: int = MAX_TEXT) -> str:
    """Cut the middle out of a text that is over the limit, and escape what UTF-8 cannot hold."""
    if len(text) > limit:
        gap = f" [... {len(text):,} characters in all ...] "
        half = max((limit - len(gap)) // 2, 1)
        text = text[:half] + gap + text[-half:]
    if text.isascii():
        return text
    return text.encode("utf-8", "backslashreplace").decode()


def first_line(text: str, limit: int = 200) -> str:
    """Return the first line of a text that is not blank, with its end cut off at the limit."""
    line = text.strip().partition("\n")[0]
    if len(line) > limit:
        line = line[: limit - 3] + "..."
    return clip(line)


def count_of(number: int, noun: str, plural: str = "") -> str:
    """Return a phrase such as "1 test" or "1,200 tests"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {plural or noun + 's'}"


def code_words(source: str) -> str:
    """Return source code on one line, without its comments and with single spaces."""
    words = []
    for line in source.splitlines():
        code = line.partition("  #")[0]
        words += code.split()
    return " ".join(words)


def rough_duration(seconds: float) -> str:
    """Return an estimate in words, such as "about 40 s" or "about 12 min"."""
    if seconds < 90:
        return f"about {max(round(seconds), 1)} s"
    return f"about {round(seconds / 60):,} min"


def address_text(address: object) -> str:
    """Return a socket's address as "HOST:PORT", or for a Unix socket, its path."""
    if isinstance(address, tuple) and len(address) >= 2:
        return f"{address[0]}:{address[1]}"
    return str(address or "")
