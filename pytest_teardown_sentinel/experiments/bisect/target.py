"""What to bisect in a report, and how to recognise it in a trial."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...analysis.commands import can_bisect
from ...identity.failure import FailureId, same_failure
from ...identity.fault import same_fault
from ...model import nodeids
from ...model.errors import InputError
from ...model.report import Attempt, Case, Finding, Report
from ...model.text import first_line


@dataclass
class Target:
    title: str
    attempt: Attempt
    sequence: list[str]
    """What the failing process ran, in order, up to but without the victim."""
    suspects: list[str]
    files: list[str]
    victim: str | None = None
    finding: Finding | None = None
    failure: str = ""
    """For a failed test, the class of its exception. Empty matches any."""

    durations: dict[str, float] = field(default_factory=dict)

    def seconds(self, tests: list[str]) -> float:
        return sum(self.durations.get(nodeid, 0.0) for nodeid in tests)

    def shows_in(self, trial: Report) -> bool:
        return self.variant_in(trial) is not None

    def variant_in(self, trial: Report) -> str | None:
        """Empty for the fault itself, and the signature of a crash that may be it, moved."""
        if (finding := self.finding) is None:
            return "" if self._fails_in(trial) else None
        if any(same_fault(finding, one, "race") for one in trial.errors):
            return ""
        moved = (one for one in trial.errors if same_fault(finding, one, "family"))
        return next((one.signature for one in moved), None)

    def _fails_in(self, trial: Report) -> bool:
        return any(
            not self.failure
            or same_failure(FailureId(self.failure), FailureId.of(one), "exception")
            for test in trial.tests
            if nodeids.same_test(self.victim or "", test.nodeid)
            for one in test.failures
        )


def choose(report: Report, nodeid: str | None, signature: str | None = None) -> Target:
    """What is named, else the first fault outside the tests, else the first test that failed."""
    target = _choose(report, nodeid, signature)
    target.durations = {test.nodeid: test.duration for test in report.tests}
    return target


def _choose(report: Report, nodeid: str | None, signature: str | None) -> Target:
    files = list(dict.fromkeys(nodeids.split(test.nodeid)[0] for test in report.tests))
    if any(test.classname is not None for test in report.tests):
        raise InputError(
            "this report was made from JUnit files, which do not say how to rerun tests"
        )
    for finding in report.findings if nodeid is None else ():
        if can_bisect(finding) and signature in (None, finding.signature):
            return _for_finding(finding, report, files)
    if signature:
        raise InputError(f"this report has no fault {signature} that can be bisected")
    if report.verdict == "interrupted" and nodeid is None:
        raise InputError("there is nothing to bisect: the run was interrupted")
    for test in report.tests:
        ran_and_failed = any(a.outcome == "failed" and a.phase != "collect" for a in test.attempts)
        if ran_and_failed and nodeid in (None, test.nodeid):
            return _for_test(test, report, files)
    if nodeid:
        raise InputError(f"{nodeid} did not fail in this run")
    raise InputError(f"there is nothing to bisect: the verdict is {report.verdict}")


def _for_finding(finding: Finding, report: Report, files: list[str]) -> Target:
    attempt = report.attempt_of(finding)
    # A controller that fails as its workers do has run no test, which is the shortest sequence.
    failed = [p for p in attempt.processes if p.name in (finding.process, *finding.processes)]
    sequence = next((process.tests for process in failed if process.name == finding.process), [])
    if not sequence and finding.deliberate:
        sequence = [nodeid for process in attempt.processes for nodeid in process.tests]
    victim = finding.tests[0] if finding.mid_run and finding.tests else None
    if finding.culprit and finding.culprit.location and not files:  # it died during collection
        files = [finding.culprit.location.partition(":")[0]]
    named = (
        one.culprit.nodeid for one in report.findings if one.culprit and one.severity != "note"
    )
    suspects = [finding.culprit.nodeid] if finding.culprit and finding.culprit.nodeid else []
    suspects = suspects or list(filter(None, named))[:20]
    return Target(
        finding.summary, attempt, _before(victim, sequence), suspects, files, victim, finding
    )


def _for_test(test: Case, report: Report, files: list[str]) -> Target:
    failure = next(one for one in test.attempts if one.outcome == "failed")
    if not 0 < failure.attempt <= len(report.attempts):
        raise InputError(f"the report does not say in which attempt {test.nodeid} failed")
    attempt = report.attempts[failure.attempt - 1]
    sequence = next((p.tests for p in attempt.processes if p.name == failure.process), [])
    title = f"{test.nodeid} fails with {first_line(failure.message, 100)}"
    earlier = _before(test.nodeid, sequence)
    return Target(title, attempt, earlier, [], files, test.nodeid, failure=failure.exception)


def _before(victim: str | None, sequence: list[str]) -> list[str]:
    return sequence[: sequence.index(victim)] if victim in sequence else sequence
