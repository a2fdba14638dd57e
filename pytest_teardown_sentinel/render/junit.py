"""Formats reports as JUnit XML, with junitparser.

There are two kinds of file. One lists every test, with its earlier attempts in the convention of
Maven's Surefire. The other is the *sidecar*, which goes beside pytest's own XML. It holds only a
*session case*: a testcase that stands for the run as a whole, and fails if the run went wrong in a
way that no test shows, such as a crash at exit.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite
from junitparser.xunit2 import FlakyFailure, RerunFailure

from ..model.nodeids import junit_names
from ..model.report import Case, Execution, Report
from ..model.structs import fields_of
from ..model.text import clip
from ..readers.junit import OUTLINE
from ..verdict.decision import is_red
from . import terminal, words
from .next_step import next_step
from .outline import outline_of
from .style import Style, one_line

#: The sidecar's suite, and the classname of every session case.
SUITE = "teardown-sentinel"
#: A damaged file may give a test an infinite duration, which no format can hold. In seconds.
LONGEST_DURATION = 1e9
#: The smallest limit among the CI services that show this text is 64,000 bytes, and a character
#: takes up to four.
_LONGEST_TEXT = 15_000
_LONGEST_MESSAGE = 500
_TEXT_WIDTH = 100
#: In a property. The most useful come first, and a run with more is broken throughout.
_MOST_FAULTS = 20
_MOST_RECOVERED = 200
_ILLEGAL_IN_XML = "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff\ufffe\uffff]"
_DECLARATION = b'<?xml version="1.0" encoding="utf-8"?>\n'


def render(report: Report, *, alone: bool = False) -> bytes:
    """Return a file with every test of a run.

    If it would look green for an aborted run, it gets the session case too. A file that is to
    stand `alone`, without a sidecar, gets that whatever it was that failed.
    """
    suite = _suite_of_tests("pytest", report, properties=_identity(report), alone=alone)
    return _document([suite])


def merged(named: Sequence[tuple[str, Report]]) -> bytes:
    """Return a file that stands alone, with a suite for each of a job's invocations."""
    names = ["pytest"]
    if len(named) > 1:
        names = _numbered_if_repeated([name for name, _ in named])
    suites = []
    for name, (_, report) in zip(names, named, strict=True):
        suites.append(_suite_of_tests(name, report, properties=_identity(report), alone=True))
    return _document(suites)


def sidecar(named: Sequence[tuple[str, Report]]) -> bytes:
    """Return the sidecar, with a session case for each invocation that shares it.

    The first invocation must be the worst, since the suite's properties describe that one.
    """
    names = ["session"] + [f"session: {name}" for name, _ in named[1:]]
    cases = []
    for name, (_, report) in zip(_numbered_if_repeated(names), named, strict=True):
        cases.append(_session_case(report, name))

    _, worst = named[0]
    properties: dict[str, object] = {
        "verdict": worst.verdict,
        "exit_code": worst.exit_code,
        "run_id": worst.run_id,
        "supervised": str(worst.supervised).lower(),
    }
    if worst.errors:
        properties["signature"] = worst.errors[0].signature
    if len(named) == 1:
        properties.update(_identity(worst))
    return _document([_suite(SUITE, cases, properties)])


def needs_session_case(report: Report) -> bool:
    """Return True if a list of the run's tests would look green, although the run is red."""
    return is_red(report) and not any(test.outcome == "failed" for test in report.tests)


def session_lines(report: Report) -> list[str]:
    """Return the terminal's account of a run, without colour, for its session case."""
    style = Style(width=_TEXT_WIDTH)
    step = next_step(report)
    return [*terminal.body(report, step, style), "", *terminal.next_lines(step, style)]


def _identity(report: Report) -> dict[str, str]:
    """Return the properties by which the history knows a run, whichever file of it it is given."""
    outline = outline_of(report)
    del outline.faults[_MOST_FAULTS:]
    del outline.recovered[_MOST_RECOVERED:]
    properties = {OUTLINE: json.dumps(outline, default=_known_fields)}
    if report.attempts and not report.attempts[0].started:  # it was made from others' JUnit files
        return properties
    properties["sentinel_run"] = report.run_id
    if report.attempts and report.attempts[0].run_id:
        properties["sentinel_run"] = report.attempts[0].run_id
    properties["sentinel_build"] = json.dumps(report.build, default=_known_fields)
    return properties


def _known_fields(value: object) -> dict[str, object]:
    """Return the fields of a struct or a dataclass that are not None."""
    return {name: field for name, field in fields_of(value).items() if field is not None}


def _numbered_if_repeated(names: list[str]) -> list[str]:
    """Make names distinct by their position: ["a", "b", "a"] becomes ["a", "b", "a #3"]."""
    distinct = []
    for index, name in enumerate(names):
        if name in names[:index]:
            distinct.append(f"{name} #{index + 1}")
        else:
            distinct.append(name)
    return distinct


def _document(suites: Sequence[TestSuite]) -> bytes:
    root = JUnitXml()
    for suite in suites:
        root.append(suite)  # `add_testsuite` would merge two that look alike
    # `update_statistics` would add "skipped", which Jenkins's schema does not allow here.
    root.tests = sum(suite.tests for suite in suites)
    root.failures = sum(suite.failures for suite in suites)
    root.errors = sum(suite.errors for suite in suites)
    root.time = round(sum(suite.time for suite in suites), 3)
    xml: bytes = root.tostring()
    # A parser turns a bare carriage return into a newline. ElementTree escapes it in attributes,
    # but not in text, and has no way to ask for that.
    return _DECLARATION + xml.replace(b"\r", b"&#13;") + b"\n"


def _suite_of_tests(
    name: str, report: Report, *, properties: Mapping[str, str], alone: bool
) -> TestSuite:
    cases = [_test_case(test) for test in report.tests]
    if (alone or report.verdict == "aborted") and needs_session_case(report):
        cases.append(_session_case(report, "session"))
    return _suite(name, cases, {"verdict": report.verdict, **properties})


def _suite(name: str, cases: Sequence[TestCase], properties: Mapping[str, object]) -> TestSuite:
    suite = TestSuite(_legal(name))
    for key, value in properties.items():
        if value is not None:
            suite.add_property(key, _legal(str(value)))
    suite.add_testcases(cases)
    if not suite.time:
        suite.time = 0.0  # some viewers show NaN where there is none
    return suite


def _session_case(report: Report, name: str) -> TestCase:
    case = TestCase(_legal(name), classname=SUITE, time=0.0)
    if is_red(report):
        headline = clip(one_line(words.headline(report)), _LONGEST_MESSAGE)
        failure = Failure(_legal(headline), type_=report.verdict)
        failure.text = _session_text(report)
        case.append(failure)
    elif terminal.has_news(report):
        case.system_out = _session_text(report)
    return case


def _session_text(report: Report) -> str:
    lines = [f"{report.verdict}:", *session_lines(report)]
    return _legal(clip("\n".join(lines), _LONGEST_TEXT))


def _test_case(test: Case) -> TestCase:
    """Return a test's element, with its final result and then its earlier failures."""
    classname, name = junit_names(test.nodeid, test.classname)
    duration = round(min(test.duration, LONGEST_DURATION), 3)
    case = TestCase(_legal(name), classname=_legal(classname), time=duration)
    if test.outcome in ("quarantined", "skipped", "not_run"):
        case.append(_skip(test))
        return case
    failures = test.failures
    if test.outcome == "failed":
        last = failures.pop() if failures else Execution("failed")
        case.append(_final_failure(last))
    for failure in failures:
        case.append(_earlier_failure(failure, is_flaky=test.outcome == "flaky"))
    return case


def _skip(test: Case) -> Skipped:
    """Return the element for a test that JUnit can only call skipped. Its type says why."""
    if test.outcome == "quarantined":
        failure = test.failures[-1]
        skip = Skipped(_legal(f"quarantined: {failure.message}"), type_="quarantined")
        skip.text = _traceback(failure)
        return skip
    message = words.why_no_result(test)
    if test.attempts:
        message = _legal(test.attempts[-1].message)
    if test.outcome == "not_run":
        return Skipped(message, type_="not-run")
    return Skipped(message)


def _final_failure(failure: Execution) -> Failure | Error:
    """Return the element for a failure. As in pytest, one outside the call is an error."""
    element = Failure() if failure.phase == "call" else Error()
    element.message = _legal(failure.message)
    element.text = _traceback(failure)
    return element


def _earlier_failure(failure: Execution, *, is_flaky: bool) -> FlakyFailure | RerunFailure:
    element = FlakyFailure() if is_flaky else RerunFailure()
    element.type = _legal(failure.phase)
    element.message = _legal(failure.message)
    element.stack_trace = _traceback(failure)
    return element


def _traceback(failure: Execution) -> str:
    return _legal(failure.text or failure.message)


def _legal(text: str) -> str:
    """Write out the characters that XML cannot hold, as pytest does: "#x1B"."""
    if text.isprintable():
        return text
    return re.sub(_ILLEGAL_IN_XML, lambda found: f"#x{ord(found[0]):02X}", text)
