"""Every test as JUnit XML, with earlier attempts in Surefire's convention.

Written as text, not through a tree, because it may hold 100,000 tests.
"""

from __future__ import annotations

from collections import Counter

from ..model.nodeids import junit_names
from ..model.report import Case, CaseAttempt, Report
from . import sidecar
from .xml_text import attribute, content


def render(report: Report, *, alone: bool = False) -> str:
    """A file that would look green for an aborted run gets the sidecar's red testcase.

    So does one that is to stand `alone`, whatever it was that failed.
    """
    tally: Counter[str] = Counter()
    cases = [_case(test, tally) for test in report.tests]
    looks_green = not tally["failure"] and not tally["error"]
    if looks_green and sidecar.is_red(report) and (alone or report.verdict == "aborted"):
        tally["failure"] += 1
        cases.append(
            f'<testcase classname="{sidecar.SUITE}" name="session" time="0">'
            f'<failure type="{report.verdict}" message="{attribute(sidecar.headline(report))}">'
            f"{content(sidecar.failure_text(report))}</failure></testcase>"
        )
    seconds = min(sum(test.duration for test in report.tests), 1e9)
    totals = (
        f'tests="{len(cases)}" failures="{tally["failure"]}" errors="{tally["error"]}" '
        f'time="{seconds:.3f}"'
    )
    return "\n".join(
        [
            '<?xml version="1.0" encoding="utf-8"?>',
            f'<testsuites {totals}><testsuite name="pytest" {totals} skipped="{tally["skipped"]}">',
            f'<properties><property name="verdict" value="{report.verdict}"/></properties>',
            *cases,
            "</testsuite></testsuites>\n",
        ]
    )


def _case(test: Case, tally: Counter[str]) -> str:
    classname, name = junit_names(test.nodeid, test.classname)
    opening = (
        f'<testcase classname="{attribute(classname)}" name="{attribute(name)}" '
        f'time="{test.duration:.3f}"'
    )
    if test.outcome == "passed":
        return opening + "/>"
    failures = [attempt for attempt in test.attempts if attempt.outcome == "failed"]
    if test.outcome == "flaky":
        children = [_earlier("flakyFailure", attempt) for attempt in failures]
    elif test.outcome == "failed":
        *earlier, last = failures or [CaseAttempt("failed")]
        tag = "failure" if last.phase == "call" else "error"
        tally[tag] += 1
        text = content(last.text or last.message)
        children = [f'<{tag} message="{attribute(last.message)}">{text}</{tag}>']
        children += [_earlier("rerunFailure", attempt) for attempt in earlier]
    else:
        tally["skipped"] += 1
        message = test.attempts[-1].message if test.attempts else "the run ended before this test"
        kind = ' type="not-run"' if test.outcome == "not_run" else ""
        children = [f'<skipped{kind} message="{attribute(message)}"/>']
    return f"{opening}>{''.join(children)}</testcase>"


def _earlier(tag: str, attempt: CaseAttempt) -> str:
    return (
        f'<{tag} type="{attribute(attempt.phase)}" message="{attribute(attempt.message)}">'
        f"<stackTrace>{content(attempt.text or attempt.message)}</stackTrace></{tag}>"
    )
