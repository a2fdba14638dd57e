"""Reads any producer's JUnit XML. Counters are ignored: only the testcases are believed."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from xml.etree.ElementTree import TreeBuilder
from xml.parsers import expat

from junitparser import Attr, Skipped, TestCase, TestSuite
from junitparser.xunit2 import FlakyFailure

from ..model.errors import InputError
from ..model.report import Case, Execution, Outcome
from ..model.structs import replace
from ..model.text import MAX_MESSAGE, clip, first_line
from ..system.stored_text import bounded_id, prose

MAX_DEPTH = 100
_DECLARATION = re.compile(r"[\s\ufeff]*(?:<\?xml\b[^>]*\?>)?")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_CONTROL_REFERENCE = re.compile(
    r"&#(?:x0*([0-8bcef]|1[0-9a-f])|0*([0-8]|1[124-9]|2\d|3[01]));", re.I
)
#: The elements that we read, each with the tag that it counts as.
_RESULTS = {
    **{tag: tag for tag in ("failure", "error", "skipped")},
    **dict.fromkeys(("flakyFailure", "flakyError", "rerunFailure", "rerunError"), "flakyFailure"),
}
_CONTAINERS = {"testsuites": "testsuite", "testsuite": "testsuite", "testcase": "testcase"}
_TAGS = {**_CONTAINERS, **_RESULTS, "properties": "properties", "property": "property"}
_NOT_RUN = ("notrun", "disabled", "skipped", "suppressed", "ignored")
_PYTEST_PHASE = re.compile(r'failed on (setup|teardown) with "(.*)"\Z', re.DOTALL)
_CUT_OFF = {
    expat.errors.codes[message]
    for message in (
        expat.errors.XML_ERROR_NO_ELEMENTS,
        expat.errors.XML_ERROR_UNCLOSED_TOKEN,
        expat.errors.XML_ERROR_UNCLOSED_CDATA_SECTION,
        expat.errors.XML_ERROR_PARTIAL_CHAR,
    )
}


@dataclass
class JunitFile:
    """What one file says, before anything is concluded from it."""

    tests: list[Case] = field(default_factory=list)
    damage: str | None = None
    """It is "missing", "empty" or "cut off". The tests before a cut are kept."""
    interrupted: bool = False
    """pytest wrote a testcase with no attributes, as it does for the one that Ctrl-C ended."""
    by_pytest: bool = False
    also_in_teardown: list[Case] = field(default_factory=list)
    """The teardown errors of tests that had failed already."""
    properties: dict[str, str] = field(default_factory=dict)
    """Those that our sidecar has."""
    runs: list[tuple[dict[str, str], list[Case]]] = field(default_factory=list)
    """For our merged.xml, the properties and the tests of each run in it."""
    timestamp: str | None = None
    session: Case | None = None
    """The testcase of our own sidecar, which is not a test."""


def parse(text: str) -> JunitFile:
    text = text.rstrip("\0\x1a")
    if not text.strip():
        return JunitFile(damage="empty")
    opening = _DECLARATION.match(text)
    if opening:  # we have decoded it already, whatever it declares
        text = "\n" * opening[0].count("\n") + text[opening.end() :]
    text = _CONTROL.sub(lambda found: f"#x{ord(found[0]):02X}", text)
    text = _CONTROL_REFERENCE.sub(lambda m: f"#x{int(m[1], 16) if m[1] else int(m[2]):02X}", text)
    tree, file = _Tree(), JunitFile()
    try:
        tree.parser.Parse(text, True)
    except expat.ExpatError as error:
        if error.code not in _CUT_OFF:
            raise InputError(f"it is not well-formed XML ({error})") from None
        file.damage = "cut off"
    declared = _read_suite(TestSuite.fromelem(tree.close()), file)
    if len({test.nodeid for test in file.tests}) < len(file.tests):
        if file.by_pytest:
            file.also_in_teardown += _second_failures(file.tests)
            file.tests = _merge_repeats(file.tests, reruns=len(file.tests) > declared > 0)
        else:
            _number_repeats(file.tests)
    return file


def seconds(text: str | None) -> float:
    """Producers write 1e-3, 1,234.5, 0,5 and negative numbers."""
    if not text:
        return 0.0
    if "," in text:
        decimal_comma = text.rfind(",") > text.rfind(".") and text.count(",") == 1
        text = text.replace(".", "").replace(",", ".") if decimal_comma else text.replace(",", "")
    try:
        value = float(text.strip().removesuffix("s"))
    except ValueError:
        return 0.0
    return value if 0 < value < 1e9 else 0.0


class _Tree:
    """Builds the tree for junitparser, within our limits and as far as the file goes."""

    def __init__(self) -> None:
        self._builder = TreeBuilder()
        self._builder.start("testsuite", {})
        self._open: list[Any] = []
        """The element for each open tag, or None for one that is left out."""
        self.parser = parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.StartDoctypeDeclHandler = self._refuse_doctype

    def _refuse_doctype(self, *_: object) -> None:
        raise InputError("it has a DOCTYPE, which JUnit does not need and whose entities we refuse")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if len(self._open) >= MAX_DEPTH:
            raise InputError(f"its elements are nested more than {MAX_DEPTH} deep")
        if not self._open and tag not in _CONTAINERS:
            raise InputError(f"it is not a JUnit file: its root element is <{tag[:40]}>")
        if tag == "testsuite":
            attributes["declared"] = attributes.get("tests", "")
        elif "result" in attributes:  # junitparser has another use for that name
            attributes["outcome"] = attributes["result"]
        self._open.append(self._builder.start(_TAGS[tag], attributes) if tag in _TAGS else None)
        if tag in _RESULTS:
            self.parser.CharacterDataHandler = self._builder.data

    def _end(self, _: str) -> None:
        if (element := self._open.pop()) is not None:
            self._builder.end(element.tag)
            if element.tag in _RESULTS:
                self.parser.CharacterDataHandler = None

    def close(self) -> Any:
        """A testcase that the file ends in may yet have failed, so it does not count."""
        while self._open:
            if self._open[-1] is not None and self._open[-1].tag == "testcase":
                self._open[-1].set("unfinished", "yes")
            self._end("")
        return self._builder.end("testsuite")


class _Suite(TestSuite):  # type: ignore[misc]
    declared = Attr()


class _Case(TestCase):  # type: ignore[misc]
    time, status, outcome, unfinished = Attr(), Attr(), Attr(), Attr()


def _read_suite(suite: Any, file: JunitFile) -> int:
    """Returns how many tests it and the suites in it declare."""
    name, declared = suite.name or "", _Suite.fromelem(suite).declared or ""
    file.by_pytest |= name in ("pytest", "pytest tests")
    file.timestamp = file.timestamp or suite.timestamp
    properties = {one.name or "": (one.value or "")[:4_000] for one in suite.properties()}
    before = len(file.tests)
    for case in suite.iterchildren(_Case):
        if not case.unfinished:
            _read_case(case, name, file)
    if name == "teardown-sentinel":
        file.properties |= properties
    elif "sentinel_run" in properties:
        file.runs.append((properties, [replace(test) for test in file.tests[before:]]))
    inner = sum(_read_suite(nested, file) for nested in suite.testsuites())
    return inner + (int(declared[:12]) if declared.isdecimal() else 0)


def _read_case(case: Any, suite: str, file: JunitFile) -> None:
    results, earlier = case.result, list(case.iterchildren(FlakyFailure))
    if case.name is None and file.by_pytest and not results and not earlier:
        file.interrupted = True
        return
    default = "" if file.by_pytest else suite
    classname = clip(default if case.classname is None else case.classname, 900)
    name = case.name or "(unnamed)"
    nodeid = bounded_id(f"{classname}::{name}" if classname else name)
    test = Case(nodeid, "passed", seconds(case.time), [], classname)
    status = (case.status or "").lower(), (case.outcome or "").lower()
    if results or earlier or any(status):
        _judge(test, results, [_attempt(one) for one in earlier], status, file)
    if (classname, name.partition(":")[0]) == ("teardown-sentinel", "session"):
        file.session = file.session if file.session and file.session.attempts else test
    else:
        file.tests.append(test)


def _judge(
    test: Case,
    results: list[Any],
    earlier: list[Execution],
    status: tuple[str, str],
    file: JunitFile,
) -> None:
    attempts = [_attempt(result) for result in results]
    failures = [attempt for attempt in attempts if attempt.outcome == "failed"]
    if not failures and status[0] in ("fail", "failed", "failure", "error"):
        failures = [Execution("failed")]
    if failures:  # several, as from subtests, are one execution
        own = [one for one in failures if one.phase != "teardown"] or failures
        test.outcome, test.attempts = "failed", [*earlier, own[0]]
        if failures[-1].phase == "teardown" and failures[-1] is not own[0]:
            file.also_in_teardown.append(replace(test, attempts=failures[-1:]))
    elif any(result.type == "not-run" for result in results):
        test.outcome = "not_run"
    elif attempts or any(word in _NOT_RUN for word in status):
        test.outcome, test.attempts = "skipped", attempts[:1] or [Execution("skipped")]
    elif earlier:
        test.outcome, test.attempts = "flaky", [*earlier, Execution("passed")]


def _attempt(result: Any) -> Execution:
    text = (result.text or "").strip()
    message, phase = result.message or first_line(prose(text)), "call"
    if found := _PYTEST_PHASE.match(message):
        phase, message = found[1], found[2]
    elif message == "collection failure":
        phase = "collect"
    return Execution(
        "skipped" if isinstance(result, Skipped) else "failed",
        phase=phase,
        message=prose(message, MAX_MESSAGE),
        text=prose(text),
    )


def _second_failures(tests: list[Case]) -> Iterator[Case]:
    failed = set()
    for test in (test for test in tests if test.outcome == "failed"):
        if test.nodeid in failed and test.attempts[-1].phase == "teardown":
            yield test
        failed.add(test.nodeid)


def _merge_repeats(tests: list[Case], *, reruns: bool) -> list[Case]:
    """pytest repeats a test that fails in two phases, and for each rerun, which it leaves empty.

    It does not count reruns, so more testcases than it declares are the evidence for them.
    """
    merged: dict[str, Case] = {}
    rank: tuple[Outcome, ...] = ("skipped", "passed", "flaky", "failed")
    for test in tests:
        first = merged.setdefault(test.nodeid, test)
        if first is test or "not_run" in (first.outcome, test.outcome):
            continue
        if reruns and first.outcome in ("passed", "flaky"):
            hidden = Execution("failed", message="It was rerun. pytest's XML omits the failure.")
            test.attempts = [
                *first.attempts[:-1],
                hidden,
                *(test.attempts or [Execution("passed")]),
            ]
            test.outcome = "flaky" if test.outcome == "passed" else test.outcome
            merged[test.nodeid] = test
        elif rank.index(test.outcome) > rank.index(first.outcome):
            merged[test.nodeid] = test
    return list(merged.values())


def _number_repeats(tests: list[Case]) -> None:
    """Mocha and TestNG give different tests one name, so a repeat proves no retry."""
    seen: Counter[str] = Counter()
    for test in tests:
        seen[test.nodeid] += 1
        if seen[test.nodeid] > 1:
            test.nodeid += f" #{seen[test.nodeid]}"
