"""Reads the errors and failed tests that our own report in a log names.

Unlike pytest's lines, these allow for retries. A paragraph is a line and those indented under it:

    ERROR crash: SIGSEGV ended pytest while Python was shutting down
      culprit: test_codec.py::test_open

    Failed (1):
      test_cart.py::test_total - AssertionError: assert 10 == 12

A victim of an earlier test may be named only by its `ERROR order-dependence`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..model.text import clip
from .log_rules import PARAGRAPH
from .log_text import Chunk, MatchedLine

_MOST_LINES = 60
_TEST_ID = r"([^\[]*?(?:::|\.py\b)[^\[]*?(?:\[.*?\])?)"
_LISTED_TEST = re.compile(_TEST_ID + r"(?: - |\. |$)")
_ONE_VICTIM = re.compile(rf"ERROR order-dependence: {_TEST_ID} passes alone")
_FIRST_VICTIM = re.compile(rf"victims: +{_TEST_ID}(?:, |$)")
#: The start of a line such as "culprit: test_a.py::test_a".
_LABEL = re.compile(r"[a-z ]{3,8}: ")
#: These errors say why tests failed, and are no fault beside that.
_ABOUT_FAILED_TESTS = ("order-dependence", "collection-mismatch")


class ParagraphFinder:
    """Finds the paragraphs that `PARAGRAPH` begins. It has to be shown each chunk, in order."""

    def __init__(self) -> None:
        self._unfinished: MatchedLine | None = None

    def find(self, chunk: Chunk) -> Iterator[MatchedLine]:
        """Yield each paragraph that ends in this chunk, as one text with line breaks."""
        yield from self._read_on(chunk, 0)
        candidates = {line for hint in PARAGRAPH.hints for line in chunk.lines_with(hint)}
        for start, text in sorted(candidates):
            if PARAGRAPH.pattern.search(text):
                self._unfinished = MatchedLine(chunk.offset + start, text, [])
                yield from self._read_on(chunk, chunk.next_start(start))

    def finish(self) -> Iterator[MatchedLine]:
        """Yield the paragraph that is being read, which ends here."""
        if paragraph := self._unfinished:
            self._unfinished = None
            yield paragraph

    def _read_on(self, chunk: Chunk, start: int) -> Iterator[MatchedLine]:
        while (paragraph := self._unfinished) and start < len(chunk.data):
            text = chunk.text_at(start)
            if text.startswith(" ") and paragraph.text.count("\n") < _MOST_LINES:
                self._unfinished = paragraph._replace(text=f"{paragraph.text}\n{text}")
                start = chunk.next_start(start)
            else:
                yield from self.finish()


def failed_tests(paragraph: MatchedLine) -> Iterator[MatchedLine]:
    """Yield a line for each test that a paragraph names as failed for good."""
    if paragraph.text.startswith("Failed"):
        matches = [_LISTED_TEST.match(item) for item in _items(paragraph)]
    elif paragraph.text.startswith("ERROR order-dependence"):
        matches = [_ONE_VICTIM.match(_summary(paragraph))]
        matches += [_FIRST_VICTIM.match(item) for item in _items(paragraph)]
    else:
        return
    for found in matches:
        if found:
            yield paragraph._replace(text=found.string, captures=[clip(found[1])])


def other_error(paragraph: MatchedLine) -> MatchedLine | None:
    """Return the summary of an error that is no failed test. It captures the error's kind."""
    found = re.match(r"ERROR ([\w-]+): (.+)", _summary(paragraph))
    if found is None or found[1] in _ABOUT_FAILED_TESTS:
        return None
    return paragraph._replace(text=found[2], captures=[found[1]])


def _items(paragraph: MatchedLine) -> list[str]:
    """Return the lines under a paragraph's first, each joined with those indented further."""
    items: list[str] = []
    margin = 0
    for line in paragraph.text.split("\n")[1:]:
        text = line.lstrip()
        indent = len(line) - len(text)
        if items and indent > margin:
            items[-1] += f" {text}"
        else:
            items.append(text)
            margin = indent
    return items


def _summary(paragraph: MatchedLine) -> str:
    """Return a finding's first line, and the lines onto which that was wrapped."""
    summary, *rest = paragraph.text.split("\n")
    for line in rest:
        text = line.lstrip()
        is_evidence = line.startswith("   ")
        if is_evidence or _LABEL.match(text):
            break
        summary += f" {text}"
    return summary
