"""Gives a run its final verdict once `run` has no attempt left to make."""

from __future__ import annotations

from ..identity.fault import digest
from ..model.report import Case, Debt, Finding, Report
from ..model.verdicts import GREEN
from ..verdict.clearing import weigh_findings
from ..verdict.debts import FLAKY_GATE
from ..verdict.decision import has_flaked
from ..verdict.earlier import EarlierAttempts
from ..verdict.ledger import settle, waive_replays
from .planner import Planner


def conclude(
    report: Report, planner: Planner | None, exit_policy: str, *, fail_on_flaky: bool
) -> None:
    """Set the final verdict and exit code of `run`.

    First waive the replays that did not fit the budget, then apply --fail-on-flaky. `planner` is
    None if the run was cut short, and nothing is waived then. `exit_policy` is the value of
    --sentinel-exit-code.
    """
    if planner and planner.unaffordable:
        why = f"that takes more than --replay-budget ({planner.budget:g} s) allows"
        waive_replays(report, planner.unaffordable, why)
        weigh_findings(report, EarlierAttempts(report))
    if planner and (note := planner.policy.note_on(report)):
        report.add_note(note)
    if planner and planner.gave_up:
        report.add_note("`run` gave up, because its attempts made no progress.")
    settle(report, exit_policy, managed=True)
    if report.verdict in GREEN and _breaks_flaky_gate(report, fail_on_flaky=fail_on_flaky):
        _fail_the_flaky_gate(report)
        settle(report, exit_policy, managed=True)


def _breaks_flaky_gate(report: Report, *, fail_on_flaky: bool) -> bool:
    """Apply our own --fail-on-flaky, and pytest-rerunfailures' to the tests that it has rerun."""
    if fail_on_flaky:
        return has_flaked(report)
    if FLAKY_GATE in report.attempts[0].gates:
        return any(test.outcome == "flaky" and _was_rerun(test) for test in report.tests)
    return False


def _was_rerun(test: Case) -> bool:
    """Return True if a plugin ran the test more than once within one attempt."""
    numbers = [execution.attempt for execution in test.attempts]
    return len(set(numbers)) < len(numbers)


def _fail_the_flaky_gate(report: Report) -> None:
    """Add the finding, and its debt, that turn a flaky run red."""
    gate = Finding(
        "gate",
        "error",
        "Something passed only on a retry, and --fail-on-flaky is set",
        phase="session-finish",
        signature=digest("gate", "fail-on-flaky"),
        advice="Fix what is flaky. The report holds the failure of each attempt.",
        deliberate=True,
        attempt=len(report.attempts),
    )
    report.findings.append(gate)
    report.debts.append(Debt("finding", gate.signature, gate.attempt))
