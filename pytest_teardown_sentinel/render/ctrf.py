"""The Common Test Report Format. Whatever is ours alone goes under `extra`."""

from __future__ import annotations

import json
from collections import Counter
from datetime import datetime
from typing import Any

from .. import __version__
from ..model import nodeids
from ..model.report import Case, Report
from ..verdict.decision import is_red
from . import junit, terminal, words
from .style import Style

_STATUSES = {"flaky": "passed", "quarantined": "other", "not_run": "pending"}


def render(report: Report) -> str:
    known = {one.subject: one.summary for one in report.history}
    tests = [_test(test, known.get(test.nodeid)) for test in report.tests]
    if is_red(report) and not any(test["status"] == "failed" for test in tests):
        session = {"name": "session", "status": "failed", "duration": 0, "suite": [junit.SUITE]}
        trace = "\n".join(terminal.body(report, Style(width=100)))
        tests.append(session | {"message": words.headline(report), "trace": trace})
    counts = Counter(test["status"] for test in tests)
    spans = [(_milliseconds(one.started), one.duration) for one in report.attempts if one.started]
    summary = {name: counts[name] for name in ("passed", "failed", "skipped", "pending", "other")}
    summary["start"] = min((start for start, _ in spans), default=0)
    summary["stop"] = max((start + round(length * 1000) for start, length in spans), default=0)
    findings = [
        {"kind": f.kind, "severity": f.severity, "summary": f.summary, "signature": f.signature}
        for f in report.findings
    ]
    results = {
        "tool": {"name": "pytest"},
        "summary": {"tests": len(tests), **summary, "flaky": report.counts.flaky},
        "tests": tests,
        "extra": {"verdict": report.verdict, "exit_code": report.exit_code, "findings": findings},
    }
    head = {"reportFormat": "CTRF", "specVersion": "0.0.0"}
    return json.dumps(
        head | {"generatedBy": f"teardown-sentinel {__version__}", "results": results}
    )


def _milliseconds(started: str) -> int:
    try:
        return int(datetime.fromisoformat(started.replace("Z", "+00:00")).timestamp() * 1000)
    except ValueError:
        return 0


def _test(test: Case, precedent: str | None) -> dict[str, Any]:
    data: dict[str, Any] = {
        "name": test.nodeid or "(unnamed)",
        "status": _STATUSES.get(test.outcome, test.outcome),
        "rawStatus": test.outcome,
        "duration": round(min(test.duration, 1e9) * 1000),
    }
    if test.classname is None:
        data["filePath"] = nodeids.split(test.nodeid)[0]
    if test.attempts:
        told = next((one for one in test.attempts[::-1] if one.outcome == "failed"), None)
        told = told or test.attempts[-1]
        data |= {"message": told.message, "trace": told.text, "retries": len(test.attempts) - 1}
        data["flaky"] = test.outcome == "flaky"
    if precedent:
        data["extra"] = {"history": precedent}
    return data
