"""Reads any producer's JUnit XML. Counters are ignored: only the testcases are believed."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from xml.parsers import expat

from ..model.errors import InputError
from ..model.junit import JunitFile
from ..model.report import Case, CaseAttempt, Outcome
from ..model.structs import replace
from ..model.text import MAX_MESSAGE, bounded_id, clip, first_line

MAX_DEPTH = 100
_DECLARATION = re.compile(r"[\s\ufeff]*(?:<\?xml\b[^>]*\?>)?")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_CONTROL_REFERENCE = re.compile(
    r"&#(?:x0*([0-8bcef]|1[0-9a-f])|0*([0-8]|1[124-9]|2\d|3[01]));", re.I
)
_FAILED = ("failure", "error")
_EARLIER = ("flakyFailure", "flakyError", "rerunFailure", "rerunError")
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


def parse(text: str) -> JunitFile:
    text = text.rstrip("\0\x1a")
    if not text.strip():
        return JunitFile(damage="empty")
    opening = _DECLARATION.match(text)
    if opening:  # we have decoded it already, whatever it declares
        text = "\n" * opening[0].count("\n") + text[opening.end() :]
    text = _CONTROL.sub(lambda found: f"#x{ord(found[0]):02X}", text)
    text = _CONTROL_REFERENCE.sub(lambda m: f"#x{int(m[1], 16) if m[1] else int(m[2]):02X}", text)
    reader = _Reader()
    try:
        reader.parser.Parse(text, True)
    except expat.ExpatError as error:
        if error.code not in _CUT_OFF:
            raise InputError(f"it is not well-formed XML ({error})") from None
        reader.file.damage = "cut off"
    return reader.finish()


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


class _Reader:
    def __init__(self) -> None:
        self.file = JunitFile()
        self.parser = parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.StartDoctypeDeclHandler = self._refuse_doctype
        self._depth = 0
        self._suites: list[str] = []
        self._declared = 0
        self._case: dict[str, str] | None = None
        self._children: list[tuple[str, dict[str, str], list[str]]] = []

    def _refuse_doctype(self, *_: object) -> None:
        raise InputError("it has a DOCTYPE, which JUnit does not need and whose entities we refuse")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise InputError(f"its elements are nested more than {MAX_DEPTH} deep")
        tag = tag.rpartition(":")[2]
        if self._depth == 1 and tag not in ("testsuites", "testsuite", "testcase"):
            raise InputError(f"it is not a JUnit file: its root element is <{tag[:40]}>")
        if tag == "testcase":
            self._case, self._children = attributes, []
        elif self._case is not None and tag in (*_FAILED, *_EARLIER, "skipped"):
            self._children.append((tag, attributes, []))
            self.parser.CharacterDataHandler = self._children[-1][2].append
        elif tag in ("testsuite", "testsuites"):
            self._start_suite(tag, attributes)
        elif tag == "property" and self._suites[-1:] == ["teardown-sentinel"]:
            self.file.properties[attributes.get("name", "")] = attributes.get("value", "")[:200]

    def _start_suite(self, tag: str, attributes: dict[str, str]) -> None:
        name, declared = attributes.get("name", ""), attributes.get("tests", "")
        self._suites.append(name)
        self.file.by_pytest |= name in ("pytest", "pytest tests")
        self.file.timestamp = self.file.timestamp or attributes.get("timestamp")
        if tag == "testsuite" and declared.isdecimal():
            self._declared += int(declared[:12])

    def _end(self, tag: str) -> None:
        self._depth -= 1
        tag = tag.rpartition(":")[2]
        if tag == "testcase":
            if self._case is not None:
                self._add(self._case)
            self._case = None
        elif tag in ("testsuite", "testsuites"):
            self._suites.pop()
        elif tag in (*_FAILED, *_EARLIER, "skipped"):
            self.parser.CharacterDataHandler = None

    def _add(self, attributes: dict[str, str]) -> None:
        name, suite = attributes.get("name"), self._suites[-1] if self._suites else ""
        if name is None and self.file.by_pytest and not self._children:
            self.file.interrupted = True
            return
        classname = clip(attributes.get("classname", "" if self.file.by_pytest else suite), 900)
        name = name or "(unnamed)"
        nodeid = bounded_id(f"{classname}::{name}" if classname else name)
        test = Case(nodeid, "passed", seconds(attributes.get("time")), [], classname)
        status = attributes.get("status", "").lower(), attributes.get("result", "").lower()
        if self._children or status != ("", ""):
            self._judge(test, status)
        if (classname, name) == ("teardown-sentinel", "session"):
            self.file.session = test
        else:
            self.file.tests.append(test)

    def _judge(self, test: Case, status: tuple[str, str]) -> None:
        def attempts(tags: tuple[str, ...]) -> list[CaseAttempt]:
            return [_attempt(*child) for child in self._children if child[0] in tags]

        failures, earlier, skips = attempts(_FAILED), attempts(_EARLIER), attempts(("skipped",))
        if not failures and status[0] in ("fail", "failed", "failure", "error"):
            failures = [CaseAttempt("failed")]
        if failures:  # several, as from subtests, are one execution
            own = [one for one in failures if one.phase != "teardown"] or failures
            test.outcome, test.attempts = "failed", [*earlier, own[0]]
            if failures[-1].phase == "teardown" and failures[-1] is not own[0]:
                self.file.also_in_teardown.append(replace(test, attempts=failures[-1:]))
        elif any(kind.get("type") == "not-run" for _, kind, _ in self._children):
            test.outcome = "not_run"
        elif skips or any(word in _NOT_RUN for word in status):
            test.outcome, test.attempts = "skipped", skips[:1] or [CaseAttempt("skipped")]
        elif earlier:
            test.outcome, test.attempts = "flaky", [*earlier, CaseAttempt("passed")]

    def finish(self) -> JunitFile:
        file = self.file
        if len({test.nodeid for test in file.tests}) < len(file.tests):
            if file.by_pytest:
                file.also_in_teardown += _second_failures(file.tests)
                file.tests = _merge_repeats(file.tests, reruns=len(file.tests) > self._declared > 0)
            else:
                _number_repeats(file.tests)
        return file


def _attempt(tag: str, attributes: dict[str, str], parts: list[str]) -> CaseAttempt:
    text = "".join(parts).strip()
    message, phase = attributes.get("message") or first_line(text), "call"
    if found := _PYTEST_PHASE.match(message):
        phase, message = found[1], found[2]
    elif message == "collection failure":
        phase = "collect"
    return CaseAttempt(
        "skipped" if tag == "skipped" else "failed",
        phase=phase,
        message=clip(message, MAX_MESSAGE),
        text=clip(text),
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
            hidden = CaseAttempt("failed", message="It was rerun. pytest's XML omits the failure.")
            test.attempts = [
                *first.attempts[:-1],
                hidden,
                *(test.attempts or [CaseAttempt("passed")]),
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
