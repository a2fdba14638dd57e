"""The identity of a test's failure, and its *signature*, which is that identity as readable text.

    AssertionError raised in test_api.py::test_fetch: assert 429 == 200 | from assert status == 200

After the exception's type, the project's innermost function and the message, it may have:

========== ========================================================================================
from       An assertion's statement and the project's calls that led to it, a doctest's example, a
           group's types, or the type that the exception was raised from.
via        A checksum, if there are more calls or longer statements than `from` shows.
because    The exceptions that led to it or that it groups, what a doctest got, or the values that
           pytest has shortened.
in subtest The subtest's label.
========== ========================================================================================

A signature holds no line number, so it survives moved lines. What is too long to show is never
dropped: it goes into a checksum. In the *broad* form, failures that differ only in numbers are one:

    AssertionError in test_api.py::test_fetch: assert # == # | from assert status == 200

That form lacks the word "raised", and has only the start of the message's first line. It is also
what 0.2.0 wrote into quarantine files and histories, so those entries go on covering what they did.
"""

from __future__ import annotations

import re
from typing import Literal

from ..model.report import Execution
from ..model.structs import Struct
from ..model.text import first_line
from ..system.secrets import mask_addresses
from .message import NEXT_LINE, message_part, without_class
from .varying import mask_broadly, mask_for_digest

#: How alike two failures must be, from the strictest on. The package's docstring has their uses.
FailureLevel = Literal["exact", "broad", "message", "exception"]

_FROM = " | from "
_VIA = " | via "
_BECAUSE = " | because "
_SUBTEST = " | in subtest "
_HEAD = r"(?P<exception>\w+)(?P<raised> raised)?(?: in (?P<function>\S.*?::[\w<>]+))?(?:: |$)"
_LONGEST_BROAD_MESSAGE = 160
#: A signature from `fault_text`. Its broad form is the first group, without the signal.
_CRASH_AND_ITS_SIGNAL = r"(crash at exit(?: in \S+)?) \([^()]+\)(?:, with no native stack)?"


class FailureId(Struct):
    """What tells one failure of a test from another: the parts of its signature."""

    exception: str = ""
    """The name of its class. Empty if the test raised nothing, as when it crashed."""
    function: str = ""
    """FILE::NAME of the project's innermost function."""
    message: str = ""
    site: str = ""
    """See `Execution.site`."""
    calls: str = ""
    """A checksum of the calls that led to an assertion, if `site` does not show them all."""
    causes: str = ""
    """The messages of its causes or its group's members, or values that pytest shortens."""
    subtest: str = ""
    is_broad: bool = False

    @classmethod
    def of(cls, failure: Execution) -> FailureId:
        """Return the identity of a failure in a report."""
        signature = signature_of(failure)
        parsed = cls.parse(signature) if signature else None
        return parsed or cls(exception=failure.exception, message=failure.message)

    @classmethod
    def parse(cls, signature: str) -> FailureId | None:
        """Take a signature apart. Return None if it is not that of a test's failure."""
        rest, _, subtest = signature.partition(_SUBTEST)
        rest, _, causes = rest.partition(_BECAUSE)
        rest, _, calls = rest.partition(_VIA)
        rest, _, site = rest.partition(_FROM)
        head = re.match(_HEAD, rest)
        if head is None:
            return None
        return cls(
            exception=head["exception"],
            function=head["function"] or "",
            message=rest[head.end() :],
            site=site,
            calls=calls,
            causes=causes,
            subtest=subtest,
            is_broad=not head["raised"],
        )

    def text(self) -> str:
        """Return the signature, as a quarantine entry holds it."""
        text = self.exception
        if not self.is_broad:
            text += " raised"
        if self.function:
            text += f" in {self.function}"
        labelled_parts = {
            ": ": self.message,
            _FROM: self.site,
            _VIA: self.calls,
            _BECAUSE: self.causes,
            _SUBTEST: self.subtest,
        }
        for label, part in labelled_parts.items():
            if part:
                text += label + part
        return text


def signature_of(failure: Execution, rootdir: str = "") -> str | None:
    """Return a reported failure's signature, or None if no test raised it, as for a crash."""
    if not failure.exception or failure.phase == "collect":
        return None
    if failure.signatures:
        return failure.signatures[0]
    # The process died before it had made one, or the report is from before there were any.
    message = message_part(failure.exception, failure.message, failure.site, rootdir)
    return FailureId(failure.exception, failure.function, message, failure.site).text()


def same_failure(first: FailureId | str, second: FailureId | str, level: FailureLevel) -> bool:
    """Return True if two failures, each an identity or a signature, are the same at this level."""
    return failure_key(first, level) == failure_key(second, level)


def raised_at_the_same_place(first: Execution, second: Execution) -> bool:
    """Return True if two executions failed at one statement, whatever values they had.

    An experiment pursues a failure by this rule. A polluter may leave another count each time, but
    a failure of the statement before is another failure.
    """
    first_id = FailureId.of(first)
    second_id = FailureId.of(second)
    if first_id.exception != second_id.exception:
        return False
    # Neither is known after a death, or in a report from before they were recorded.
    if not first_id.function and not first_id.site:
        return True
    first_place = (first_id.function, first_id.site, first_id.calls)
    second_place = (second_id.function, second_id.site, second_id.calls)
    if first_place != second_place:
        return False
    if first_id.site or (first.line is not None and first.line == second.line):
        return True
    return same_failure(first_id, second_id, "broad")  # an edit may have moved the line


def failure_key(failure: FailureId | str, level: FailureLevel) -> str:
    """Return a text that is equal for the failures that are the same at this level."""
    if level in ("exact", "broad"):
        signature = failure if isinstance(failure, str) else failure.text()
        return signature if level == "exact" else _broadened(signature)
    if isinstance(failure, str):
        failure = FailureId.parse(failure) or FailureId(message=failure)
    if level == "message":
        return mask_for_digest(failure.message)
    return failure.exception


def broad_signature(exception: str, function: str, message: str, site: str) -> str:
    """Return the broad signature of a failure whose message is as pytest gave it."""
    headline = without_class(exception, message.partition("\n")[0])
    masked = first_line(mask_broadly(headline), _LONGEST_BROAD_MESSAGE).rstrip(": ")
    return FailureId(exception, function, masked, site, is_broad=True).text()


def _broadened(signature: str) -> str:
    """Return a signature of any form in the broad one."""
    if crash := re.fullmatch(_CRASH_AND_ITS_SIGNAL, signature):
        return crash[1]
    failure = FailureId.parse(signature)
    if failure is None or failure.is_broad:
        return mask_addresses(signature)
    headline = failure.message.partition(NEXT_LINE)[0]
    headline = re.sub(r"#/[^\s'\"]+", "#", headline)  # a file in a temporary folder
    broad = broad_signature(failure.exception, failure.function, headline, failure.site)
    return mask_addresses(broad)
