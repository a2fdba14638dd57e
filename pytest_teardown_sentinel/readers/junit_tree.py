"""Parses JUnit XML into an element tree for junitparser, within our limits.

junitparser reads a tree from any parser. Its default one expands entities, nests without limit,
and gives nothing for a file that is cut off, which is just what a crashed run leaves. This one:

- refuses a DOCTYPE, and so any entity, and elements that are nested too deep;
- keeps the testcases that were finished before a cut;
- accepts the control characters that producers copy from a test's output, and any tag's prefix;
- keeps only the elements in `_STANDARD_TAGS`, so that captured output takes no memory.

The limit on a file's size is in `text.read_text`.
"""

from __future__ import annotations

import re
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from ..model.errors import InputError

_MAX_DEPTH = 100
_LONGEST_QUOTED_TAG = 40
#: The elements that we read, each with the tag that it gets in the tree. Those that we treat alike
#: share a tag, because junitparser lists children in the file's order only for one tag at a time.
_STANDARD_TAGS = {
    "testsuites": "testsuite",
    "testsuite": "testsuite",
    "testcase": "testcase",
    "properties": "properties",
    "property": "property",
    "failure": "failure",
    "error": "error",
    "skipped": "skipped",
    # A failed execution before the last, as Surefire and nextest record it.
    "flakyFailure": "flakyFailure",
    "flakyError": "flakyFailure",
    "rerunFailure": "flakyFailure",
    "rerunError": "flakyFailure",
}
_ROOT_TAGS = ("testsuites", "testsuite", "testcase")
_TAGS_WITH_TEXT = ("failure", "error", "skipped", "flakyFailure")

_DECLARATION = re.compile(r"[\s\ufeff]*(?:<\?xml\b[^>]*\?>)?")
#: XML forbids these characters, both as they are and as references such as "&#27;".
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_CONTROL_REFERENCE = re.compile(
    r"&#(?:x0*(?P<hex>[0-8bcef]|1[0-9a-f])|0*(?P<decimal>[0-8]|1[124-9]|2\d|3[01]));", re.IGNORECASE
)
#: The errors that mean only that the text ends too soon.
_CUT_OFF_ERRORS = {
    expat.errors.codes[expat.errors.XML_ERROR_NO_ELEMENTS],
    expat.errors.codes[expat.errors.XML_ERROR_UNCLOSED_TOKEN],
    expat.errors.codes[expat.errors.XML_ERROR_UNCLOSED_CDATA_SECTION],
    expat.errors.codes[expat.errors.XML_ERROR_PARTIAL_CHAR],
}


class JunitTree(NamedTuple):
    """The elements of a JUnit file."""

    root: Element
    """A nameless <testsuite> around the file's own root, which may be a suite or a testcase."""
    is_cut_off: bool


def parse_tree(text: str) -> JunitTree:
    """Return the tree of a JUnit file's text, or raise `InputError`."""
    text = _without_control_characters(_without_declaration(text))
    return _LimitedParser().parse(text)


def _without_declaration(text: str) -> str:
    """Drop the XML declaration, since we have decoded the text whatever that says.

    Its line breaks stay, so that an error gives the right line.
    """
    opening = _DECLARATION.match(text)
    if opening is None:
        return text
    return "\n" * opening[0].count("\n") + text[opening.end() :]


def _without_control_characters(text: str) -> str:
    """Write each character that XML forbids as pytest does, such as "#x1B" for an escape."""

    def escape_character(found: re.Match[str]) -> str:
        return f"#x{ord(found[0]):02X}"

    def escape_reference(found: re.Match[str]) -> str:
        code = int(found["hex"], 16) if found["hex"] else int(found["decimal"])
        return f"#x{code:02X}"

    text = _CONTROL_CHARACTER.sub(escape_character, text)
    return _CONTROL_REFERENCE.sub(escape_reference, text)


class _LimitedParser:
    """Feeds expat's events to a `TreeBuilder`, and checks our limits on the way."""

    def __init__(self) -> None:
        self._builder = TreeBuilder()
        self._root = self._builder.start("testsuite", {})
        self._open: list[Element | None] = []
        """The element for each open tag, outermost first, or None for one that is left out."""
        self._expat = expat.ParserCreate()
        self._expat.buffer_text = True
        self._expat.StartElementHandler = self._start_element
        self._expat.EndElementHandler = self._end_element
        self._expat.StartDoctypeDeclHandler = self._refuse_doctype

    def parse(self, text: str) -> JunitTree:
        """Return the tree of a whole text. A parser can be used only once."""
        try:
            self._expat.Parse(text, True)
        except expat.ExpatError as error:
            if error.code not in _CUT_OFF_ERRORS:
                raise InputError(f"it is not well-formed XML ({error})") from None
            self._drop_unfinished_testcase()
            return JunitTree(self._root, is_cut_off=True)
        return JunitTree(self._root, is_cut_off=False)

    def _refuse_doctype(self, *_: object) -> None:
        raise InputError("it has a DOCTYPE, which JUnit does not need and whose entities we refuse")

    def _start_element(self, name: str, attributes: dict[str, str]) -> None:
        tag = name.rpartition(":")[2]
        if len(self._open) >= _MAX_DEPTH:
            raise InputError(f"its elements are nested more than {_MAX_DEPTH} deep")
        if not self._open and tag not in _ROOT_TAGS:
            quoted = tag[:_LONGEST_QUOTED_TAG]
            raise InputError(f"it is not a JUnit file: its root element is <{quoted}>")
        if tag not in _STANDARD_TAGS:
            # What is inside it goes to its parent, as a <stackTrace>'s text does to its failure.
            self._open.append(None)
            return
        if tag == "testsuites":
            attributes.pop("tests", None)  # its suites declare the same tests again
        element = self._builder.start(_STANDARD_TAGS[tag], attributes)
        self._open.append(element)
        if element.tag in _TAGS_WITH_TEXT:
            self._expat.CharacterDataHandler = self._builder.data

    def _end_element(self, name: str) -> None:
        element = self._open.pop()
        if element is None:
            return
        self._builder.end(element.tag)
        if element.tag in _TAGS_WITH_TEXT:
            self._expat.CharacterDataHandler = None

    def _drop_unfinished_testcase(self) -> None:
        """Remove the testcase that the text ends in, since it may yet have failed."""
        parent = self._root
        for element in self._open:
            if element is None:
                continue
            if element.tag == "testcase":
                parent.remove(element)
                return
            parent = element
