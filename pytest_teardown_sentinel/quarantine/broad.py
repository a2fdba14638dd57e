"""The broad form of a signature, in which failures that differ only in numbers are the same.

    AssertionError in test_api.py::test_fetch: assert # == # | from assert status == 200

It lacks the word "raised", and has only the start of the message's first line. The history and
`stress` group failures by it. It is also what 0.2.0 wrote into quarantine files and histories, so
it must not change: those entries go on covering what they did.
"""

from __future__ import annotations

import re

from ..model.secrets import mask_addresses
from ..model.text import first_line
from .signatures import NEXT_LINE, FailureSignature, parse, without_class

_NUMBERS_AND_IDS = (
    r"0x[0-9a-fA-F]+|[^\s'\"]*pytest-of-[^\s'\"]+|(?:/private)?/(?:tmp|var/folders)/[^\s'\"]+"
    r"|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b(?=[a-f]*\d)[0-9a-f]{8,}\b"
    r"|(?:(?<![\w)\]])-)?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
)
_LONGEST_MESSAGE = 160
_CRASH_AND_ITS_SIGNAL = r"(crash at exit(?: in \S+)?) \([^()]+\)(?:, with no native stack)?"


def broad(exception: str, function: str, message: str, site: str) -> str:
    """Return a failure's signature in the broad form."""
    line = without_class(exception, message.partition("\n")[0])
    masked = first_line(re.sub(_NUMBERS_AND_IDS, "#", line), _LONGEST_MESSAGE).rstrip(": ")
    return FailureSignature(exception, function, masked, site, is_broad=True).text()


def broadened(text: str) -> str:
    """Return a signature of any form in the broad one."""
    if crash := re.fullmatch(_CRASH_AND_ITS_SIGNAL, text):
        return crash[1]
    signature = parse(text)
    if signature is None or signature.is_broad:
        return mask_addresses(text)
    headline = signature.message.partition(NEXT_LINE)[0]
    headline = re.sub(r"#/[^\s'\"]+", "#", headline)  # a file in a temporary folder
    return mask_addresses(broad(signature.exception, signature.function, headline, signature.site))
