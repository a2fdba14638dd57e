"""Decides a run's verdict and exit status from its open debts. docs/verdicts.md is the contract.

Nothing else sets either. `policy` is always the value of --sentinel-exit-code: "auto", "keep" or a
number.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..model.report import Finding, Report
from ..model.statuses import HIDDEN_FAILURE
from ..model.structs import Struct
from ..model.verdicts import GREEN, Verdict, worst_first

_TESTS_FAILED = 1
#: The status for each red verdict, where the process itself ended with 0.
_INSTEAD_OF_ZERO: dict[Verdict, int] = {
    "test-failure": _TESTS_FAILED,
    "gate-failure": _TESTS_FAILED,
    "teardown-failure": HIDDEN_FAILURE,
    "aborted": HIDDEN_FAILURE,
    "incomplete": HIDDEN_FAILURE,
}


class Decision(Struct):
    """A run's verdict, and the status to exit with."""

    verdict: Verdict
    exit_code: int | None
    """None if nobody saw how the last attempt ended."""

    def apply_to(self, report: Report) -> None:
        """Write both into a report."""
        report.verdict = self.verdict
        report.exit_code = self.exit_code


def decide(
    report: Report, policy: str = "auto", *, managed: bool = False, shards: Sequence[Report] = ()
) -> Decision:
    """Return the verdict and exit status that follow from a report's debts.

    Pass `managed` for the last word of `teardown-sentinel run`, and `shards` if the report was
    joined from those. Both are stricter than plain pytest, which may leave tests out on purpose and
    exit with 0.
    """
    if shards:
        worst = min(shards, key=lambda shard: worst_first(shard.verdict))
        verdict = worst.verdict
        status: int | None = worst.exit_code or 0
        must_be_red = verdict not in GREEN
    else:
        verdict = _verdict(report)
        status = report.attempts[-1].status
        is_tolerated = policy == "0" and verdict == "teardown-failure"
        must_be_red = managed and bool(report.open_debts) and not is_tolerated
    if managed and policy == "keep":  # no one process has the status of several attempts
        policy = "auto"

    exit_code = None
    if status is not None:
        exit_code = _exit_code(report, verdict, status, policy)
    if must_be_red and not exit_code:
        exit_code = HIDDEN_FAILURE
    return Decision(verdict, exit_code)


def _verdict(report: Report) -> Verdict:
    last = report.attempts[-1].verdict
    if last in ("interrupted", "usage-error"):
        return last
    if last == "no-tests" and not report.was_retried:
        return last
    if report.open_debts:
        return _red_verdict(report)
    if any(debt.state == "quarantined" for debt in report.debts):
        return "quarantined"
    if has_flaked(report):
        return "flaky"
    if last == "no-tests":  # a retry that ran nothing has changed nothing
        return report.attempts[0].verdict
    return "passed"


def _red_verdict(report: Report) -> Verdict:
    """Return the verdict for the gravest of the open debts."""
    kinds = {debt.kind for debt in report.open_debts}
    findings = _owed_findings(report)
    if any(finding.mid_run for finding in findings):
        return "aborted"
    if "failed-test" in kinds:
        return "test-failure"
    if any(finding.kind != "gate" for finding in findings):
        return "teardown-failure"
    if findings or kinds == {"hidden-gate"}:
        return "gate-failure"
    if "unseen-exit" in kinds:
        return "aborted"
    return "interrupted"


def has_flaked(report: Report) -> bool:
    """Return True if a retry has cleared a failed test or a fault."""
    for debt in report.debts:
        if debt.state == "cleared" and debt.kind in ("failed-test", "finding"):
            return True
    return False


def _owed_findings(report: Report) -> list[Finding]:
    """Return the errors that no retry has cleared."""
    signatures = {debt.subject for debt in report.open_debts if debt.kind == "finding"}
    return [finding for finding in report.errors if finding.signature in signatures]


def _exit_code(report: Report, verdict: Verdict, status: int, policy: str) -> int:
    """Return the status to exit with. `status` is the last process's own, as a shell shows it."""
    if policy == "keep":
        return status
    if verdict == "quarantined":
        return 0
    automatic = status or _INSTEAD_OF_ZERO.get(verdict) or _status_for_open_debts(report)
    if verdict != "teardown-failure" or not policy.isdecimal():
        return automatic
    if int(policy) == 0 and _is_more_than_a_teardown_failure(report):
        return report.attempts[-1].pytest_exit_code or automatic
    return int(policy)


def _is_more_than_a_teardown_failure(report: Report) -> bool:
    """Return True if tests were left out or a hook failed the run, which 0 must not hide."""
    if report.counts.not_run:
        return True
    if any(finding.deliberate for finding in _owed_findings(report)):
        return True
    return any(debt.kind in ("never-ran", "cut-short") for debt in report.open_debts)


def _status_for_open_debts(report: Report) -> int:
    """Return the status for a run that ended with 0, although it may owe something.

    `pytest.exit(returncode=0)` may leave tests out on purpose, but it excuses nothing that failed.
    """
    kinds = {debt.kind for debt in report.open_debts}
    if kinds and report.was_retried:
        return HIDDEN_FAILURE
    if "failed-test" in kinds:
        return _TESTS_FAILED
    if "finding" in kinds:
        return HIDDEN_FAILURE
    return 0


def overrules_host(report: Report, own: Report, host_status: int | None) -> bool:
    """Return True if our status replaces that of the script which called `pytest.main()`.

    Such a script may choose its own status. We overrule only a 0, and only for something that it
    cannot have known from pytest's. `own` is the report of this attempt alone.
    """
    if host_status:
        return False
    hides_a_failure = report.counts.failed > 0 and own.attempts[0].pytest_exit_code == 0
    return bool(report.errors) or report.was_retried or hides_a_failure


def status_of_managed_run(report: Report, *, unjudged: int, stop_signal: int | None) -> int:
    """Return the status that `teardown-sentinel run` exits with.

    `unjudged` is the status of a last attempt that left no report, and else 0. `stop_signal` is
    the one that asked `run` to stop, if any did.
    """
    if unjudged:
        return unjudged
    if report.exit_code:
        return report.exit_code
    if stop_signal:
        return 128 + stop_signal
    return 0


def is_red(report: Report) -> bool:
    """Return True if a run has failed in a way that the last attempt's own JUnit XML may not show.

    The extra JUnit file that we write, the sidecar, is red exactly then.
    """
    if report.errors or report.verdict == "incomplete":
        return True
    if report.verdict == "test-failure":
        return _has_failure_from_earlier_attempt(report)
    if report.open_debts and report.was_retried:
        return True
    return report.verdict not in GREEN and report.exit_code != 0


def _has_failure_from_earlier_attempt(report: Report) -> bool:
    """Return True if a test counts as failed, although it did not fail in the last attempt."""
    for test in report.tests:
        if test.outcome != "failed" or not test.attempts:
            continue
        latest = test.attempts[-1]
        if latest.outcome != "failed" or latest.attempt != len(report.attempts):
            return True
    return False
