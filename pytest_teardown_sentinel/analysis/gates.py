"""Findings for hooks that set the exit status on purpose.

A *gate* is a check that can fail a run although its tests pass, such as a coverage threshold. We
know three by name. For any other hook that changes the status, we can only say which one it was.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..identity.fault import digest
from ..journal.events import StatusChange
from ..journal.facts import Facts
from ..model.report import Case, Culprit, Finding
from ..model.sources import Sources
from ..model.structs import Struct
from .progress import describe_step, returned_status


class _KnownGate(Struct):
    """What we say when one of the gates that we know has failed."""

    name: str
    """Its key in `Facts.policies`."""
    summary: str
    advice: str


_COVERAGE = _KnownGate(
    name="coverage",
    summary="Coverage is below the threshold",
    advice="Add tests, or lower --cov-fail-under (fail_under in the coverage settings).",
)
_WARNINGS = _KnownGate(
    name="warnings",
    summary="There were more warnings than --max-warnings allows",
    advice="Fix or filter the warnings in pytest's summary, or raise the limit.",
)
_FLAKY = _KnownGate(
    name="flaky",
    summary="A test passed only on a rerun, and --fail-on-flaky is set",
    advice="Fix the flaky tests. The report holds the failure of each attempt.",
)
#: By the module whose hook sets the status.
_GATE_OF_MODULE = {
    "pytest_cov.plugin": _COVERAGE,
    "_pytest.terminal": _WARNINGS,
    "pytest_rerunfailures": _FLAKY,
}


def gate_findings(facts: Facts, tests: Sequence[Case], sources: Sources) -> list[Finding]:
    """Return a finding for each gate that failed, and each hook that changed the exit status.

    xdist ignores the status of its workers' sessions, so only the main process counts.
    """
    main = facts.main
    outcomes = {test.outcome for test in tests}
    findings = []

    # These two leave the status alone in a run that is red already. They must be reported all the
    # same, or a retry of the failed tests would make the run green.
    was_green = main.tests_status is not None and main.tests_status.status == 0
    if _FLAKY.name in facts.policies and "flaky" in outcomes and not was_green:
        findings.append(_known_gate_finding(_FLAKY))
    if _WARNINGS.name in facts.policies and facts.policies[_WARNINGS.name].failed:
        findings.append(_known_gate_finding(_WARNINGS))

    for change in main.status_changes:
        finding = _status_change_finding(
            change, sources, final_status=returned_status(main), tests_failed="failed" in outcomes
        )
        findings.append(finding)
    return findings


def _known_gate_finding(gate: _KnownGate) -> Finding:
    """Return the error for the failure of a gate that we know by name."""
    return Finding(
        kind="gate",
        severity="error",
        summary=gate.summary,
        phase="session-finish",
        signature=digest("gate", gate.name),
        advice=gate.advice,
        deliberate=True,
        gate=gate.name,
    )


def _status_change_finding(
    change: StatusChange, sources: Sources, *, final_status: int | None, tests_failed: bool
) -> Finding:
    """Return the finding for one change of the status. It is a note if it did no lasting harm."""
    hook = change.step
    fails_the_run = change.new != 0 and final_status != 0
    hides_failures = change.new == 0 and tests_failed and not final_status
    if hook.module in _GATE_OF_MODULE and change.new != 0:
        finding = _known_gate_finding(_GATE_OF_MODULE[hook.module])
    else:
        finding = _unknown_hook_finding(change, sources, hides_failures=hides_failures)
    finding.signature = digest(finding.kind, sources.portable(hook.file), hook.name, change.new)
    if not fails_the_run and not hides_failures:
        finding.severity = "note"
    if hook.name == "pytest_unconfigure":
        finding.phase = "unconfigure"
    return finding


def _unknown_hook_finding(
    change: StatusChange, sources: Sources, *, hides_failures: bool
) -> Finding:
    """Return the error, as yet without a signature, for any other hook that set the status."""
    hook = change.step
    if change.old == change.new:
        act = f"set the exit status to {change.new}"
    else:
        act = f"changed the exit status from {change.old} to {change.new}"
    if hides_failures:
        advice = "This hides failed tests. If that is meant, pass --sentinel-exit-code keep."
    else:
        advice = "Read that hook to see which condition it checks."
    return Finding(
        kind="status-changed",
        severity="error",
        summary=f"{describe_step(hook)} {act}",
        phase="session-finish",
        culprit=Culprit(
            location=sources.location(hook.file, hook.line),
            basis="observed",
            reason="the status changed while this hook ran",
        ),
        advice=advice,
        deliberate=True,
        gate=hook.label,
    )
