"""The contract's verdicts and exit codes."""

from __future__ import annotations

from collections.abc import Sequence

from ..model.report import Counts, Finding, Verdict

HIDDEN_FAILURE = 70
_KIND_ORDER = (
    "crash",
    "hang",
    "timeout",
    "killed",
    "early-exit",
    "fixture-error",
    "hook-error",
    "status-changed",
    "gate",
    "process-leak",
    "thread-leak",
)
_INSTEAD_OF_ZERO: dict[Verdict, int] = {
    "test-failure": 1,
    "gate-failure": 1,
    "teardown-failure": HIDDEN_FAILURE,
    "aborted": HIDDEN_FAILURE,
    "incomplete": HIDDEN_FAILURE,
}


def usefulness(finding: Finding) -> tuple[int, bool, int]:
    """Sorts the most useful finding first."""
    kind = _KIND_ORDER.index(finding.kind) if finding.kind in _KIND_ORDER else len(_KIND_ORDER)
    return ("error", "warning", "note").index(finding.severity), not finding.mid_run, kind


def decide_verdict(counts: Counts, findings: Sequence[Finding], stopped: Verdict | None) -> Verdict:
    """`stopped` is the verdict of a run that did not take its course, such as `interrupted`."""
    errors = [finding for finding in findings if finding.severity == "error"]
    if stopped:
        return stopped
    if any(finding.mid_run for finding in errors):
        return "aborted"
    if counts.failed:
        return "test-failure"
    if any(finding.kind != "gate" for finding in errors):
        return "teardown-failure"
    if errors:
        return "gate-failure"
    if counts.flaky or any(finding.retry == "not-reproduced" for finding in findings):
        return "flaky"
    return "passed"


def decide_exit_code(
    verdict: Verdict,
    status: int,
    policy: str,
    findings: Sequence[Finding] = (),
    *,
    not_run: int = 0,
    pytest_status: int | None = None,
) -> int:
    """`status` is the tested process's own, with a fatal signal as 128 plus its number."""
    if policy == "keep":
        return status
    automatic = status or _INSTEAD_OF_ZERO.get(verdict, 0)
    if verdict != "teardown-failure" or not policy.isdecimal():
        return automatic
    on_purpose = any(finding.deliberate and finding.severity == "error" for finding in findings)
    if int(policy) == 0 and (on_purpose or not_run):
        return pytest_status or automatic
    return int(policy)
