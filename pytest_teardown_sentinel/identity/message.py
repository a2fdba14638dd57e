"""Words a failure's message so that it is the same in any run, on any machine and with any -v."""

from __future__ import annotations

import re
from zlib import crc32

from ..model.text import CALLS
from .varying import mask_tokens, mask_varying

#: Stands between the lines of a message, since a signature has only one.
NEXT_LINE = " // "
_LONGEST_PART = 400
#: How pytest begins a line that explains one value of an assertion.
_WHERE = " +"
#: pytest shortens a value from 240 characters on, or with -v from 2,400.
_LONGEST_WHERE = 200


def message_part(exception: str, message: str, site: str, rootdir: str) -> str:
    """Return a failure's whole message on one line, the same on any machine and in any run."""
    message = without_class(exception, message)
    if len(rootdir) > 1:
        message = re.sub(rf"{re.escape(rootdir)}(?![\w.-])", ".", message)
    if exception == "AssertionError":
        message = _steady_lines(message)
    statement = site.rpartition(CALLS)[2]
    lines = mask_varying(message.strip(), statement).split("\n")
    return shortened(NEXT_LINE.join(line.strip() for line in lines if line.strip()))


def shortened_assertion(message: str) -> str | None:
    """Return the line `assert ...` of a message, if pytest has shortened a value in it."""
    lines = without_class("AssertionError", message).split("\n")
    for line in lines:
        if _is_shortened_assertion(line):
            return line
    return None


def has_long_explanation(message: str) -> bool:
    """Return True if a line "where ..." is left out of the signature, for its length."""
    return any(line.startswith(_WHERE) and _is_long(line) for line in message.split("\n"))


def subtest_part(label: str) -> str:
    """Return a subtest's label. Its numbers stay, since they tell it from the others."""
    return shortened(" ".join(mask_tokens(label).split()))


def shortened(text: str) -> str:
    """Cut a long text, and add a checksum so that what was cut still counts."""
    if len(text) <= _LONGEST_PART:
        return text
    return f"{text[:_LONGEST_PART]}... (checksum {checksum(text)})"


def checksum(text: str) -> str:
    """Return eight hexadecimal digits that change with the text."""
    return f"{crc32(text.encode('utf-8', 'backslashreplace')):08x}"


def without_class(exception: str, message: str) -> str:
    """Return a message without the name of its exception, which pytest puts before it."""
    return re.sub(rf"^(?:[\w.<>]+\.)?{re.escape(exception)}(?:: |$)", "", message)


def _steady_lines(message: str) -> str:
    """Drop the lines of an assertion's message that pytest cuts or rewords with -v and $CI.

    What they said is not lost: the probe puts the whole values into `FailureId.causes`.
    """
    kept = []
    after_the_assertion = False
    for line in message.split("\n"):
        if _is_shortened_assertion(line):
            kept.append("assert ...")
        elif not after_the_assertion or (line.startswith(_WHERE) and not _is_long(line)):
            kept.append(line)
        if line.startswith("assert "):
            after_the_assertion = True
    return "\n".join(kept)


def _is_shortened_assertion(line: str) -> bool:
    return line.startswith("assert ") and "..." in line


def _is_long(line: str) -> bool:
    return len(line) > _LONGEST_WHERE or "..." in line
