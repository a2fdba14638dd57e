"""Decides whether an entry covers a failure in a JUnit file, which has no signature.

The file has only the failure's message and its traceback as text. So the entry's signature is taken
apart, and each part is looked for. The entry

    AssertionError raised in test_a.py::test_total: assert 3 == 4 | from assert total() == 4

covers a failure whose message is "assert 3 == 4", and whose traceback mentions `def test_total` and
marks `assert total() == 4` as the line that failed. In any doubt, the failure is not covered.
"""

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

# How Python and pytest write a traceback. A group captures a class's name without its module.
_DIRECT_CAUSE = "The above exception was the direct cause"
#: As "E   pkg.Error: text", but not as "file.py:12: in f".
_RAISED_CLASS = r"(?m)^(?:E +)?(?:[\w<>]+\.)*(\w+)(?::(?!\d)|$)"
#: As "    | pkg.Error: text".
_GROUP_MEMBER_CLASS = r"(?m)^ +\| (?:[\w<>]+\.)*(\w+)(?::|$)"
#: A line that failed is marked with ">" in a long traceback, and follows its place in a short one.
_FAILED_LINE = r"(?m)(?:^>|: in \S+\n)(.*)"
#: That ">", and the lines of "~" and "^" under an expression.
_POINTERS = r"(?m)^>|^[ ~^]+$"
#: Where the part of a signature's statement ends that a traceback has too. It does not show the
#: body of a `with`, and the signature has cut the middle out of a long statement.
_END_OF_HEAD = r"(?<=:) | \[\.\.\. "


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
        function = name.partition("[")[0]
        entries = list(self._entries.get((classname, name), []))
        if function != name:
            entries += self._entries.get((classname, function), [])
        return entries


class JunitFailure:
    """A failure that is known only by its message and traceback."""

    def __init__(self, failure: Execution, rootdir: str) -> None:
        self._message = failure.message
        self._traceback = failure.text
        self._rootdir = rootdir

    def matches(self, written: str) -> bool:
        """Return True if it has a signature's message, and its traceback shows the other parts."""
        wanted = FailureId.parse(written)
        if wanted is None or wanted.exception != self._exception():
            return False
        if wanted.subtest:  # the XML does not say which one failed
            return False
        return (
            self._shows_function(wanted)
            and self._shows_site(wanted)
            and self._shows_causes(wanted)
            and signature_covers(written, self._with_own_message(wanted))
        )

    def _exception(self) -> str:
        """Return the name of the class that was raised. pytest leaves it out for an `assert`."""
        if self._message.startswith("assert "):
            return "AssertionError"
        qualified_name = self._message.partition(":")[0]
        return qualified_name.rpartition(".")[2]

    def _with_own_message(self, wanted: FailureId) -> str:
        """Return the wanted signature, with this failure's message in place of its own."""
        if wanted.is_broad:
            return broad_signature(wanted.exception, wanted.function, self._message, wanted.site)
        message = message_part(wanted.exception, self._message, wanted.site, self._rootdir)
        return replace(wanted, message=message).text()

    def _shows_function(self, wanted: FailureId) -> bool:
        name = wanted.function.rpartition("::")[2]
        if not name:
            return True
        return re.search(rf"(?:def|in) {re.escape(name)}(?!\w)", self._traceback) is not None

    def _shows_site(self, wanted: FailureId) -> bool:
        """Look for the site: an assertion's statements, a group's classes, or a cause's class."""
        is_assertion = wanted.exception in ("AssertionError", "Failed")
        if is_assertion and self._shows_statements(wanted.site):
            return True
        if wanted.exception.endswith("ExceptionGroup"):
            classes = re.findall(_GROUP_MEMBER_CLASS, self._traceback)
            members = {name for name in classes if "ExceptionGroup" not in name}
            return wanted.site == ", ".join(sorted(members))
        if not wanted.site:
            return True
        traceback_of_causes = self._traceback.rpartition(_DIRECT_CAUSE)[0]
        return wanted.site in re.findall(_RAISED_CLASS, traceback_of_causes)

    def _shows_statements(self, site: str) -> bool:
        """Return True if it failed on the site's last statement, called from the others."""
        heads = [re.split(_END_OF_HEAD, statement)[0] for statement in site.split(CALLS)]
        source = code_words(re.sub(_POINTERS, "", self._traceback))
        if not all(head in source for head in heads):
            return False
        failed_lines = [code_words(line) for line in re.findall(_FAILED_LINE, self._traceback)]
        if not failed_lines or not _is_line_of(failed_lines[-1], heads[-1]):
            return False
        return all(any(_is_line_of(line, head) for line in failed_lines) for head in heads)

    def _shows_causes(self, wanted: FailureId) -> bool:
        """Return True if each line of the wanted causes ends a line of the traceback."""
        if not wanted.causes:
            return True
        traceback = self._traceback
        if len(self._rootdir) > 1:  # a rootdir of "/" would match in every path
            traceback = traceback.replace(self._rootdir, ".")
        lines = [" " + mask_varying(line).rstrip() for line in traceback.splitlines()]
        for cause in wanted.causes.split(NEXT_LINE):
            # A class's name follows a space, or the dot after its module.
            endings = (f" {cause}", f".{cause}")
            if not any(line.endswith(endings) for line in lines):
                return False
        return True


def _is_line_of(line: str, statement: str) -> bool:
    """Return True if a line of source is a part of a statement, or holds all of it."""
    if not line:
        return False
    return line in statement or statement in line
