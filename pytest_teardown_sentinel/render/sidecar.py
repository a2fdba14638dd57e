"""The JUnit sidecar: one testcase, red when pytest's own XML does not tell the truth."""

from __future__ import annotations

import io

from ..model.report import Report
from ..model.text import clip
from . import placeholders, terminal, words
from .style import Style, one_line
from .xml_text import attribute, legal

SUITE = "teardown-sentinel"
#: The smallest limit among the CI services that show this text is 64,000 bytes.
_MAX_TEXT = 15_000


def is_red(report: Report) -> bool:
    if report.errors or report.verdict == "incomplete":
        return True
    if report.verdict == "test-failure":  # the last attempt's XML shows only its own failures
        failed = (test for test in report.tests if test.outcome == "failed" and test.attempts)
        last = (len(report.attempts), "failed")
        return any((t.attempts[-1].attempt, t.attempts[-1].outcome) != last for t in failed)
    return report.verdict not in ("passed", "flaky") and report.exit_code != 0


def headline(report: Report) -> str:
    return one_line(report.errors[0].summary if report.errors else words.meaning(report))


def failure_text(report: Report) -> str:
    return clip(
        "\n".join([f"{report.verdict}:", *terminal.body(report, Style(width=100))]), _MAX_TEXT
    )


def _properties(report: Report) -> dict[str, str]:
    values = {
        "verdict": report.verdict,
        "exit_code": report.exit_code,
        "run_id": report.run_id,
        "supervised": str(report.supervised).lower(),
        "signature": report.errors[0].signature if report.errors else None,
    }
    return {name: legal(str(value)) for name, value in values.items() if value is not None}


def render(report: Report) -> bytes:
    if not is_red(report) and not terminal.has_news(report):
        return placeholders.sidecar(
            {n: attribute(v) for n, v in _properties(report).items()}
        ).encode()
    # Importing it takes a tenth as long as a one-test run, so a clean run does without.
    from junitparser import Failure, JUnitXml, TestCase, TestSuite

    case = TestCase("session", classname=SUITE, time=0)
    if is_red(report):
        failure = Failure(legal(clip(headline(report), 500)), report.verdict)
        failure.text = legal(failure_text(report))
        case.result = [failure]
    else:
        case.system_out = legal(failure_text(report))
    suite = TestSuite(SUITE)
    for name, value in _properties(report).items():
        suite.add_property(name, value)
    suite.add_testcase(case)
    document = JUnitXml()
    document.add_testsuite(suite)
    output = io.BytesIO()
    document.write(output)
    return output.getvalue() + b"\n"
