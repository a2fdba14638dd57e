"""The failure that an experiment pursues, and whether a trial has shown it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..identity.failure import raised_at_the_same_place
from ..identity.fault import same_fault
from ..model import nodeids
from ..model.errors import InputError
from ..model.report import Attempt, Case, Execution, Finding, Report
from ..model.text import first_line
from .locating import files_of
from .polluters.trials import Sighting
from .proof import Sign
from .recorded import failure_of
from .trial import Ending, Trial

#: Hypothesis refuses to run a method on a second instance, which only our own repeat asks of it.
_OUR_OWN_FAILURES = ("FailedHealthCheck",)
#: The statuses that pytest gives a run whose tests pass, fail or are missing.
_ORDINARY_STATUSES = (0, 1, 5)
_MOST_SUSPECTS = 20


@dataclass(kw_only=True)
class Target:
    """A test's failure, or a finding, with what the recorded run knows of it."""

    title: str
    victim: str | None = None
    """The test that it shows in. That comes last in every trial."""
    failure: Execution | None = None
    """How the victim failed. With neither this nor a `finding`, any failure of it counts."""
    finding: Finding | None = None
    attempt: Attempt | None = None
    order: list[str] = field(default_factory=list)
    """What the failing process ran, up to but without the victim."""
    suspects: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    """All the test files of the run."""
    leaks: list[Finding] = field(default_factory=list)
    """What the run saw tests leave behind, harmless notes apart."""

    def leak_of(self, test: str | None) -> Finding | None:
        """Return what a test was seen to leave. A leak that the victim has touched comes first."""
        its_leaks = [leak for leak in self.leaks if test in _named_by([leak])]
        for leak in its_leaks:
            victims = [nodeids.without_group(name) for name in (leak.victim, *leak.victims) if name]
            if self.victim in victims:
                return leak
        return its_leaks[0] if its_leaks else None

    def sighting_in(self, trial: Trial, recorded: Mapping[str, Case]) -> Sighting:
        """Say whether a trial has shown it. `recorded` has the results of the recorded run."""
        if self.finding is None:
            assert self.victim
            return self.sign_of(trial.result_of(self.victim))
        if trial.ending:
            sighting: Sighting = self._sign_of_ending(trial.ending)
        else:
            sighting = _sighting_of_finding(self.finding, trial.report)
        if sighting == "clean" and not _ran_to_the_point(trial, recorded):
            return "void"
        return sighting

    def sign_of(self, result: Case | None) -> Sign:
        """Say whether one result of the victim is the failure in question."""
        if result is None:
            return "void"
        if any(self._is_pursued(failure) for failure in result.failures):
            return "shown"
        return "clean" if result.outcome == "passed" else "void"

    def _is_pursued(self, failure: Execution) -> bool:
        if self.failure:
            return raised_at_the_same_place(self.failure, failure)
        return failure.exception not in _OUR_OWN_FAILURES

    @property
    def ending(self) -> Ending | None:
        """How the recorded process ended, if that alone tells the finding from a clean run."""
        if self.finding is None or self.attempt is None:
            return None
        if self.finding.kind == "hang":
            return Ending(hung=True)
        process = self.attempt.process_named(self.finding.process)
        if process is None or self.finding.kind not in ("crash", "early-exit", "status-changed"):
            return None
        if process.signal:
            return Ending(signal=process.signal)
        if process.exit_code is None or process.exit_code in _ORDINARY_STATUSES:
            return None
        return Ending(exit_code=process.exit_code)

    @property
    def shows_in_a_fork(self) -> bool:
        """Whether we could recognise it in a forked trial, which has no report."""
        if self.finding is None:
            return True
        if self.finding.phase in ("startup", "collection"):  # the fork server itself would have it
            return False
        return self.ending is not None

    def _sign_of_ending(self, ending: Ending) -> Sign:
        wanted = self.ending or Ending()
        if ending.hung or ending.signal:
            is_alike = (ending.hung, ending.signal) == (wanted.hung, wanted.signal)
            return "shown" if is_alike else "void"
        if ending.exit_code in _ORDINARY_STATUSES:
            return "clean"
        return "shown" if ending.exit_code and ending.exit_code == wanted.exit_code else "void"


def _sighting_of_finding(finding: Finding, report: Report | None) -> Sighting:
    if report is None:
        return "void"
    if any(same_fault(finding, error, "race") for error in report.errors):
        return "shown"
    if any(same_fault(finding, error, "family") for error in report.errors):
        return "moved"
    has_died_otherwise = any(error.traits.ends_a_process for error in report.errors)
    if has_died_otherwise or report.verdict in ("usage-error", "interrupted", "aborted"):
        return "void"
    return "clean"


def _ran_to_the_point(trial: Trial, recorded: Mapping[str, Case]) -> bool:
    """Return True if a trial's tests did what they had done in the recorded run."""
    if trial.spec.tests and not trial.tests:
        return False
    return not trial.has_new_collection_error(recorded) and not trial.thwarted(recorded)


def target_of_test(report: Report, test: Case) -> Target:
    """Return the target for the first failure of one of a report's `failed_tests`."""
    failure = failure_of(test)
    if failure is None or not 0 < failure.attempt <= len(report.attempts):
        raise InputError(f"the report does not say in which attempt {test.nodeid} failed")
    attempt = report.attempt_of(failure)
    process = attempt.process_named(failure.process)
    return Target(
        title=f"{test.nodeid} fails with {first_line(failure.message, 100)}",
        victim=nodeids.without_group(test.nodeid),
        failure=failure,
        attempt=attempt,
        order=_before(test.nodeid, process.tests if process else []),
        suspects=_named_by(report.findings),
        files=files_of(report),
        leaks=[finding for finding in report.findings if finding.traits.is_leak and finding.advice],
    )


def target_of_finding(report: Report, finding: Finding) -> Target:
    """Return the target for a finding that can be bisected."""
    attempt = report.attempt_of(finding)
    # A controller that fails as its workers do has run no test, which is the shortest order.
    process = attempt.process_named(finding.process)
    order = process.tests if process else []
    if not order and finding.deliberate:
        order = [test for process in attempt.processes for test in process.tests]
    victim = finding.tests[0] if finding.mid_run and finding.tests else None
    return Target(
        title=finding.summary,
        victim=nodeids.without_group(victim) if victim else None,
        finding=finding,
        attempt=attempt,
        order=_before(victim, order),
        suspects=_named_by([finding]) or _named_by(report.findings),
        files=files_of(report) or _being_imported(finding),
    )


def _being_imported(finding: Finding) -> list[str]:
    """Return the test file at which a collection stopped, or nothing if that is unknown.

    That is the outermost of the project's files on the stack, which are those with relative paths.
    """
    for stack in finding.stacks:
        if stack.focus and stack.kind == "python":
            for frame in reversed(stack.frames):
                if frame.file and not os.path.isabs(frame.file) and frame.file.endswith(".py"):
                    return [frame.file]
    if finding.culprit and finding.culprit.location:
        return [finding.culprit.location.rpartition(":")[0] or finding.culprit.location]
    return []


def _before(victim: str | None, order: list[str]) -> list[str]:
    """Return the tests that ran before the victim, each once and without xdist's group."""
    if victim in order:
        order = order[: order.index(victim)]
    return list(dict.fromkeys(map(nodeids.without_group, order)))


def _named_by(findings: Sequence[Finding]) -> list[str]:
    """Return the tests that findings blame, harmless notes apart."""
    names = []
    for finding in findings:
        if finding.severity != "note" and finding.culprit and finding.culprit.nodeid:
            names.append(nodeids.without_group(finding.culprit.nodeid))
    return names[:_MOST_SUSPECTS]
