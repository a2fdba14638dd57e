"""JUnit XML: every test, with earlier attempts in Surefire's convention, and the sidecar."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence

from junitparser.junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from ..model.nodeids import junit_names
from ..model.report import Case, Execution, Report
from ..model.structs import fields_of
from ..model.text import clip
from ..verdict.decision import is_red
from . import terminal, words
from .style import Style, one_line

SUITE = "teardown-sentinel"
#: The smallest limit among the CI services that show this text is 64,000 bytes.
_MAX_TEXT = 15_000
_ILLEGAL = "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff\ufffe\uffff]"


def render(report: Report, *, alone: bool = False) -> bytes:
    """A file that would look green for an aborted run gets the sidecar's red testcase.

    So does one that is to stand `alone`, whatever it was that failed.
    """
    return _document([_tests("pytest", report, {}, alone=alone)])


def merged(named: Sequence[tuple[str, Report]]) -> bytes:
    """A suite for each of a job's invocations."""
    names = _distinct([name for name, _ in named]) if named[1:] else ["pytest"]
    pairs = zip(names, named, strict=True)
    return _document([_tests(name, one, _identity(one), alone=True) for name, (_, one) in pairs])


def sidecar(named: Sequence[tuple[str, Report]]) -> bytes:
    """One testcase, which is red when pytest's own XML does not tell the truth.

    Where invocations share the file, the first is the worst, and each further one adds a testcase.
    """
    names = _distinct(["session", *(f"session: {name}" for name, _ in named[1:])])
    cases = [_session(report, name) for name, (_, report) in zip(names, named, strict=True)]
    report = named[0][1]
    properties = {
        "verdict": report.verdict,
        "exit_code": report.exit_code,
        "run_id": report.run_id,
        "supervised": str(report.supervised).lower(),
        "signature": report.errors[0].signature if report.errors else None,
    }
    return _document([_suite(SUITE, cases, properties | ({} if named[1:] else _identity(report)))])


def _identity(report: Report) -> dict[str, str]:
    """By these the history knows the run, whichever of its files it is given."""
    build = {name: value for name, value in fields_of(report.build).items() if value is not None}
    first = report.attempts[0].run_id if report.attempts else ""
    return {"sentinel_run": first or report.run_id, "sentinel_build": json.dumps(build)}


def _distinct(names: list[str]) -> list[str]:
    return [name + f" #{n + 1}" * (name in names[:n]) for n, name in enumerate(names)]


def _tests(name: str, report: Report, properties: dict[str, str], *, alone: bool) -> TestSuite:
    cases = [_case(test) for test in report.tests]
    looks_green = not any(test.outcome == "failed" for test in report.tests)
    if looks_green and is_red(report) and (alone or report.verdict == "aborted"):
        cases.append(_session(report))
    return _suite(name, cases, {"verdict": report.verdict, **properties})


def _suite(name: str, cases: Sequence[TestCase], properties: Mapping[str, object]) -> TestSuite:
    suite = TestSuite(_legal(name))
    for key, value in properties.items():
        if value is not None:
            suite.add_property(key, _legal(str(value)))
    suite.add_testcases(cases)
    suite.time = suite.time or 0.0  # some viewers make NaN of none
    return suite


def _document(suites: Sequence[TestSuite]) -> bytes:
    root = JUnitXml()
    for suite in suites:
        root.append(suite)
    for total in ("tests", "failures", "errors", "time"):  # Jenkins's schema allows no other here
        setattr(root, total, round(sum(getattr(suite, total) for suite in suites), 3))
    body: bytes = root.tostring().replace(b"\r", b"&#13;")  # a parser would drop a bare one
    return b'<?xml version="1.0" encoding="utf-8"?>\n' + body + b"\n"


def _session(report: Report, name: str = "session") -> TestCase:
    case = TestCase(_legal(name), classname=SUITE)
    case.time = 0.0
    if is_red(report):
        headline = one_line(words.headline(report))
        failure = Failure(_legal(clip(headline, 500)), report.verdict)
        failure.text = _section(report)
        case.append(failure)
    elif terminal.has_news(report):
        case.system_out = _section(report)
    return case


def _section(report: Report) -> str:
    lines = [f"{report.verdict}:", *terminal.body(report, Style(width=100))]
    return _legal(clip("\n".join(lines), _MAX_TEXT))


def _case(test: Case) -> TestCase:
    classname, name = junit_names(test.nodeid, test.classname)
    case = TestCase(_legal(name), _legal(classname), round(min(test.duration, 1e9), 3))
    failures = [attempt for attempt in test.attempts if attempt.outcome == "failed"]
    if test.outcome == "failed":
        last = failures.pop() if failures else Execution("failed")
        result = Failure() if last.phase == "call" else Error()
        result.message = _legal(last.message)
        result.text = _legal(last.text or last.message)
        case.append(result)
    elif test.outcome == "quarantined":
        skip = Skipped(_legal(f"quarantined: {failures[-1].message}"), "quarantined")
        skip.text = _legal(failures[-1].text or failures[-1].message)
        case.append(skip)
        return case
    elif test.outcome in ("skipped", "not_run"):
        message = test.attempts[-1].message if test.attempts else "the run ended before this test"
        case.append(Skipped(_legal(message), "not-run" if test.outcome == "not_run" else None))
        return case
    for attempt in failures:
        from junitparser.xunit2 import FlakyFailure, RerunFailure

        earlier = (FlakyFailure if test.outcome == "flaky" else RerunFailure)()
        earlier.type, earlier.message = _legal(attempt.phase), _legal(attempt.message)
        earlier.stack_trace = _legal(attempt.text or attempt.message)
        case.append(earlier)
    return case


def _legal(text: str) -> str:
    """Characters that XML cannot hold are written as pytest writes them: #x1B."""
    if text.isprintable():
        return text
    return re.sub(_ILLEGAL, lambda found: f"#x{ord(found[0]):02X}", text)
