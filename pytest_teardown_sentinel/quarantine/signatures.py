"""The signature of a test's failure: what an entry covers, in words that a reviewer can read.

    AssertionError raised in test_api.py::test_fetch: assert 429 == 200 | from assert status == 200

It holds no line number, so it survives moved lines. What is too long to show is never dropped: it
goes into a checksum.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING
from zlib import crc32

from ..model.structs import Struct
from ..model.text import CALLS
from .varying import mask_tokens, mask_varying

if TYPE_CHECKING:
    from ..model.report import CaseAttempt

FROM = " | from "
#: Between the lines of a message.
NEXT_LINE = " // "
_VIA = " | via "
_BECAUSE = " | because "
_SUBTEST = " | in subtest "
_LONGEST_PART = 400
#: How pytest begins a line that explains one value of an assertion.
_WHERE = " +"
#: pytest shortens a value from 240 characters on, or with -v from 2,400.
_LONGEST_WHERE = 200
_HEAD = r"(\w+)( raised)?(?: in (\S.*?::[\w<>]+))?(?:: |$)"


class FailureSignature(Struct):
    """The parts of a signature, each as it is written there."""

    exception: str
    function: str = ""
    """FILE::NAME of the project's innermost function."""
    message: str = ""
    site: str = ""
    """See `CaseAttempt.site`."""
    calls: str = ""
    """A checksum of the calls that led to an assertion, if `site` does not show them all."""
    causes: str = ""
    """The messages of its causes or its group's members, or values that pytest shortens."""
    subtest: str = ""
    is_broad: bool = False
    """See the module `broad`."""

    def text(self) -> str:
        """Return the signature as an entry holds it."""
        text = self.exception if self.is_broad else f"{self.exception} raised"
        if self.function:
            text += f" in {self.function}"
        parts = {
            ": ": self.message,
            FROM: self.site,
            _VIA: self.calls,
            _BECAUSE: self.causes,
            _SUBTEST: self.subtest,
        }
        return text + "".join(label + part for label, part in parts.items() if part)


def parse(text: str) -> FailureSignature | None:
    """Take a signature apart. Return None if it is not that of a test's failure."""
    text, _, subtest = text.partition(_SUBTEST)
    text, _, causes = text.partition(_BECAUSE)
    text, _, calls = text.partition(_VIA)
    text, _, site = text.partition(FROM)
    head = re.match(_HEAD, text)
    if head is None:
        return None
    return FailureSignature(
        exception=head[1],
        function=head[3] or "",
        message=text[head.end() :],
        site=site,
        calls=calls,
        causes=causes,
        subtest=subtest,
        is_broad=not head[2],
    )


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
    return next(filter(_is_shortened_assertion, lines), None)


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


def of_attempt(attempt: CaseAttempt, rootdir: str = "") -> str | None:
    """Return a reported failure's signature, or None if it is no exception, as for a crash."""
    if not attempt.exception or attempt.phase == "collect":
        return None
    if attempt.signatures:
        return attempt.signatures[0]
    # The process died before it had made one, or the report is from before there were any.
    message = message_part(attempt.exception, attempt.message, attempt.site, rootdir)
    return FailureSignature(attempt.exception, attempt.function, message, attempt.site).text()


def without_class(exception: str, message: str) -> str:
    """Return a message without the name of its exception, which pytest puts before it."""
    return re.sub(rf"^(?:[\w.<>]+\.)?{re.escape(exception)}(?:: |$)", "", message)


def _steady_lines(message: str) -> str:
    """Drop what pytest cuts or words differently with -v and $CI. The part `because` has that."""
    kept = []
    after_the_assertion = False
    for line in message.split("\n"):
        if _is_shortened_assertion(line):
            kept.append("assert ...")
        elif not after_the_assertion or (line.startswith(_WHERE) and not _is_long(line)):
            kept.append(line)
        after_the_assertion = after_the_assertion or line.startswith("assert ")
    return "\n".join(kept)


def _is_shortened_assertion(line: str) -> bool:
    return line.startswith("assert ") and "..." in line


def _is_long(line: str) -> bool:
    return len(line) > _LONGEST_WHERE or "..." in line
