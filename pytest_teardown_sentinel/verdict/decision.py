"""The contract's verdicts and exit codes. Both follow from the open debts."""

from __future__ import annotations

from ..model.report import Finding, Report
from ..model.statuses import HIDDEN_FAILURE
from ..model.verdicts import Verdict

_INSTEAD_OF_ZERO: dict[Verdict, int] = {
    "test-failure": 1,
    "gate-failure": 1,
    "teardown-failure": HIDDEN_FAILURE,
    "aborted": HIDDEN_FAILURE,
    "incomplete": HIDDEN_FAILURE,
}


def is_red(report: Report) -> bool:
    if report.errors or report.verdict == "incomplete":
        return True
    if report.verdict == "test-failure":  # the last attempt's XML shows only its own failures
        failed = (test for test in report.tests if test.outcome == "failed" and test.attempts)
        last = (len(report.attempts), "failed")
        return any((t.attempts[-1].attempt, t.attempts[-1].outcome) != last for t in failed)
    owes = bool(report.open_debts) and len(report.attempts) > 1
    return owes or (
        report.verdict not in ("passed", "flaky", "quarantined") and report.exit_code != 0
    )


def _owed(report: Report) -> list[Finding]:
    signatures = {debt.subject for debt in report.open_debts if debt.kind == "finding"}
    return [finding for finding in report.errors if finding.signature in signatures]


def decide_verdict(report: Report, stopped: Verdict | None) -> Verdict:
    """`stopped` is the verdict of a last attempt that did not take its course."""
    kinds, findings = {debt.kind for debt in report.open_debts}, _owed(report)
    if stopped:
        return stopped
    if any(finding.mid_run for finding in findings):
        return "aborted"
    if "failed-test" in kinds:
        return "test-failure"
    if any(finding.kind != "gate" for finding in findings):
        return "teardown-failure"
    if findings:
        return "gate-failure"
    if "unseen-exit" in kinds:
        return "aborted"
    if kinds:
        return "gate-failure" if kinds == {"hidden-gate"} else "interrupted"
    cleared = {debt.kind for debt in report.debts if debt.state == "cleared"}
    if any(debt.state == "quarantined" for debt in report.debts):
        return "quarantined"
    return "flaky" if cleared & {"failed-test", "finding"} else "passed"


def decide_exit_code(report: Report, status: int, policy: str = "auto") -> int:
    """`status` is the last process's own, with a fatal signal as 128 plus its number."""
    if policy == "keep":
        return status
    if report.verdict == "quarantined":
        return 0
    automatic = status or _INSTEAD_OF_ZERO.get(report.verdict, 0)
    automatic = automatic or _status_for_open_debts(report)
    if report.verdict != "teardown-failure" or not policy.isdecimal():
        return automatic
    on_purpose = any(finding.deliberate for finding in _owed(report))
    left_out = any(debt.kind in ("never-ran", "cut-short") for debt in report.open_debts)
    if int(policy) == 0 and (on_purpose or left_out or report.counts.not_run):
        return report.attempts[-1].pytest_exit_code or automatic
    return int(policy)


def _status_for_open_debts(report: Report) -> int:
    """Return the status for a run that ended with 0 although it owes something.

    `pytest.exit(returncode=0)` may leave tests out on purpose, but it excuses nothing that failed.
    """
    kinds = {debt.kind for debt in report.open_debts}
    if len(report.attempts) > 1:
        return HIDDEN_FAILURE if kinds else 0
    if "failed-test" in kinds:
        return _INSTEAD_OF_ZERO["test-failure"]
    return HIDDEN_FAILURE if "finding" in kinds else 0
