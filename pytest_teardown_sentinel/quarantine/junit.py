"""Whether an entry covers a failure in a JUnit file, which has only its message and traceback."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..identity.failure import FailureId, broad_signature
from ..identity.message import NEXT_LINE, message_part
from ..identity.varying import mask_varying
from ..model import nodeids
from ..model.attempt import QuarantineEntry
from ..model.report import Case, Execution
from ..model.structs import replace
from ..model.text import CALLS, code_words
from .matching import signature_covers

_DIRECT_CAUSE = "The above exception was the direct cause"


class EntriesByJunitName:
    """The entries that name a test, by the classname and name that pytest's XML gives it."""

    def __init__(self, entries: Sequence[QuarantineEntry]) -> None:
        self._entries: dict[tuple[str, str], list[QuarantineEntry]] = {}
        for entry in entries:
            if entry.test:
                self._entries.setdefault(nodeids.junit_names(entry.test), []).append(entry)

    def about(self, test: Case) -> list[QuarantineEntry]:
        """Return a test's entries. One that names no parameters is about all of them."""
        classname, name = nodeids.junit_names(test.nodeid, test.classname)
        names = dict.fromkeys((name, name.partition("[")[0]))
        return [entry for one in names for entry in self._entries.get((classname, one), ())]


def covers_junit_failure(entry: QuarantineEntry, failure: Execution, rootdir: str) -> bool:
    """Return True if the failure has the entry's message, and its traceback shows the rest."""
    written = FailureId.parse(entry.signature)
    if written is None or written.exception != _exception_in(failure.message):
        return False
    if written.subtest:  # the XML does not say which one failed
        return False
    name = written.function.rpartition("::")[2]
    if name and not re.search(rf"(?:def|in) {re.escape(name)}(?!\w)", failure.text):
        return False
    if not _shows_site(failure.text, written) or not _shows_causes(failure.text, written, rootdir):
        return False
    if written.is_broad:
        found = broad_signature(written.exception, written.function, failure.message, written.site)
    else:
        message = message_part(written.exception, failure.message, written.site, rootdir)
        found = replace(written, message=message).text()
    return signature_covers(entry.signature, found)


def _exception_in(message: str) -> str:
    if message.startswith("assert "):
        return "AssertionError"
    return message.partition(":")[0].rpartition(".")[2]


def _shows_site(traceback: str, written: FailureId) -> bool:
    site = written.site
    if written.exception in ("AssertionError", "Failed") and _shows_statements(traceback, site):
        return True
    if written.exception.endswith("ExceptionGroup"):
        raised = re.findall(r"(?m)^ +\| (?:[\w<>]+\.)*(\w+)(?::|$)", traceback)
        members = {name for name in raised if "ExceptionGroup" not in name}
        return site == ", ".join(sorted(members))
    cause = traceback.rpartition(_DIRECT_CAUSE)[0]
    raised = re.findall(r"(?m)^(?:E +)?(?:[\w<>]+\.)*(\w+)(?::(?!\d)|$)", cause)
    return not site or site in raised


def _shows_causes(traceback: str, written: FailureId, rootdir: str) -> bool:
    """Return True if each line that the entry has of its causes ends a line of the traceback."""
    if not written.causes:
        return True
    text = traceback.replace(rootdir, ".") if len(rootdir) > 1 else traceback
    lines = [" " + mask_varying(line).rstrip() for line in text.splitlines()]
    for wanted in written.causes.split(NEXT_LINE):
        if not any(line.endswith((f" {wanted}", f".{wanted}")) for line in lines):
            return False
    return True


def _shows_statements(traceback: str, site: str) -> bool:
    """Return True if the traceback failed on the site's last statement, called from the others.

    A line that failed is marked with ">" in a long traceback, and follows its place in a short one.
    """
    marked = [code_words(line) for line in re.findall(r"(?m)(?:^>|: in \S+\n)(.*)", traceback)]
    source = code_words(re.sub(r"(?m)^>|^[ ~^]+$", "", traceback))
    # Neither kind shows the body of a `with`, and a long statement has been cut.
    heads = [re.split(r"(?<=:) | \[\.\.\. ", statement)[0] for statement in site.split(CALLS)]

    def is_at(head: str, lines: list[str]) -> bool:
        return head in source and any(line in head or head in line for line in filter(None, lines))

    return is_at(heads[-1], marked[-1:]) and all(is_at(head, marked) for head in heads)
