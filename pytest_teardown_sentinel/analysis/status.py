"""Findings for hooks and policies that set the exit status on purpose."""

from __future__ import annotations

from collections.abc import Iterator

from ..model.facts import ProcessFacts
from ..model.layout import MAIN
from ..model.report import Culprit, Finding
from .places import Places
from .progress import describe_step
from .signature import signature

#: The module whose hook sets the status: what that means, and what to do.
_GATES = {
    "pytest_cov.plugin": (
        "Coverage is below the threshold",
        "Add tests, or lower --cov-fail-under (fail_under in the coverage settings).",
    ),
    "_pytest.terminal": (
        "There were more warnings than --max-warnings allows",
        "Fix or filter the warnings in pytest's summary, or raise the limit.",
    ),
    "pytest_rerunfailures": (
        "A test passed only on a rerun, and --fail-on-flaky is set",
        "Fix the flaky tests. The report holds the failure of each attempt.",
    ),
}


def status_findings(main: ProcessFacts, places: Places, *, tests_failed: bool) -> Iterator[Finding]:
    """xdist ignores the status of its workers' sessions, so only the main process counts."""
    final = main.done.status if main.done else None
    for change in main.status_changes:
        step = change.step
        fails = change.old == 0 and final != 0
        hides = change.new == 0 and tests_failed and not final
        if step.module in _GATES and change.old == 0:
            summary, advice = _GATES[step.module]
            finding = Finding("gate", "error", summary, advice=advice)
        else:
            finding = Finding(
                "status-changed",
                "error",
                f"{describe_step(step)} changed the exit status from {change.old} to {change.new}",
                culprit=Culprit(
                    location=places.location(step.file, step.line),
                    basis="observed",
                    reason="the status changed while this hook ran",
                ),
                advice=(
                    "This hides failed tests. If that is meant, pass --sentinel-exit-code keep."
                    if hides
                    else "Read the hook to see which condition it checks."
                ),
            )
        finding.severity = "error" if fails or hides else "note"
        finding.phase = "unconfigure" if step.name == "pytest_unconfigure" else "session-finish"
        finding.signature = signature(
            finding.kind, places.portable(step.file), step.name, change.new
        )
        finding.deliberate = True
        yield finding


def unexplained_status(status: int) -> Finding:
    return Finding(
        "status-changed",
        "error",
        f"pytest returned status {status} although no test failed",
        MAIN,
        "session-finish",
        signature("status-changed", "unexplained", status),
        advice="A plugin or conftest failed the session. Look above for what it printed.",
        deliberate=True,
    )
