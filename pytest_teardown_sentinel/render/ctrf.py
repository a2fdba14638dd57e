"""Formats a report in the Common Test Report Format. What CTRF has no field for is in `extra`."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from .. import __version__
from ..model import nodeids
from ..model.report import Attempt, Case, Finding, Outcome, Report
from ..model.times import parse_time
from ..verdict.decision import is_red
from . import junit, words

_STATUSES: dict[Outcome, str] = {
    "passed": "passed",
    "failed": "failed",
    "flaky": "passed",
    "skipped": "skipped",
    "not_run": "pending",
    "quarantined": "other",
}


def render(report: Report) -> str:
    """Return the JSON document for a run."""
    history = {precedent.subject: precedent.summary for precedent in report.history}
    tests = [_test(test, history.get(test.nodeid)) for test in report.tests]
    if junit.needs_session_case(report):
        tests.append(_session_test(report, words.headline(report)))
    elif errors := _errors_outside_failed_tests(report):
        # Reporters list only `tests`, and CTRF has no second file like JUnit's sidecar.
        tests.append(_session_test(report, errors[0].summary))
    results = {
        "tool": {"name": "pytest"},
        "summary": _summary(report, tests),
        "tests": tests,
        "extra": {
            "verdict": report.verdict,
            "exit_code": report.exit_code,
            "findings": [_finding(finding) for finding in report.findings],
        },
    }
    document = {
        "reportFormat": "CTRF",
        "specVersion": "0.0.0",
        "generatedBy": f"teardown-sentinel {__version__}",
        "results": results,
    }
    return json.dumps(document)


def _summary(report: Report, tests: Sequence[dict[str, Any]]) -> dict[str, int]:
    counts = Counter(test["status"] for test in tests)
    start, stop = _time_span(report.attempts)
    return {
        "tests": len(tests),
        "passed": counts["passed"],
        "failed": counts["failed"],
        "skipped": counts["skipped"],
        "pending": counts["pending"],
        "other": counts["other"],
        "start": start,
        "stop": stop,
        "flaky": report.counts.flaky,
    }


def _time_span(attempts: Sequence[Attempt]) -> tuple[int, int]:
    """Return when the run began and ended, in milliseconds since 1970, or 0 if unknown."""
    starts = []
    stops = []
    for attempt in attempts:
        if attempt.started:
            start = _milliseconds(parse_time(attempt.started) or 0)
            starts.append(start)
            stops.append(start + _milliseconds(attempt.duration))
    return min(starts, default=0), max(stops, default=0)


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def _test(test: Case, history: str | None) -> dict[str, Any]:
    data: dict[str, Any] = {
        "name": test.nodeid or "(unnamed)",
        "status": _STATUSES[test.outcome],
        "rawStatus": test.outcome,
        "duration": _milliseconds(min(test.duration, junit.LONGEST_DURATION)),
    }
    if test.classname is None:  # else it was read from JUnit, which names no file
        data["filePath"] = nodeids.file_of(test.nodeid)
    if test.attempts:
        # A flaky test's failure says more than the pass that followed.
        shown = test.failures[-1] if test.failures else test.attempts[-1]
        data["message"] = shown.message
        data["trace"] = shown.text
        data["retries"] = _count_retries(test)
        data["flaky"] = test.outcome == "flaky"
    if history:
        data["extra"] = {"history": history}
    return data


def _count_retries(test: Case) -> int:
    """Count the failures that another go followed. Reporters take each retry for a failure.

    So a test that only ran again in a replay of the suite has none.
    """
    failures = len(test.failures)
    if test.outcome in ("failed", "quarantined"):  # one of them is its result
        return max(failures - 1, 0)
    return failures


def _errors_outside_failed_tests(report: Report) -> list[Finding]:
    """Return the errors of a red run that none of its failed tests stands for."""
    if not is_red(report):
        return []
    failed = {test.nodeid for test in report.tests if test.outcome == "failed"}
    return [error for error in report.errors if not (error.mid_run and error.victim in failed)]


def _session_test(report: Report, message: str) -> dict[str, Any]:
    """Return a failed test that stands for the run as a whole, like JUnit's session case."""
    return {
        "name": "session",
        "status": "failed",
        "duration": 0,
        "suite": [junit.SUITE],
        "message": message,
        "trace": "\n".join(junit.session_lines(report)),
    }


def _finding(finding: Finding) -> dict[str, str]:
    return {
        "kind": finding.kind,
        "severity": finding.severity,
        "summary": finding.summary,
        "signature": finding.signature,
    }
