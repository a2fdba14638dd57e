"""Chooses the one thing to do next about a run that did not simply pass."""

from __future__ import annotations

from typing import NamedTuple

from ..model import subcommands
from ..model.report import Case, Finding, Report
from .merging import is_a_clue, told_once

_WITHOUT_ADVICE = (
    "Run `python -X faulthandler -m pytest --collect-only`. If that dies too, it shows the import "
    "to blame."
)
_BY_VERDICT = {
    "usage-error": "Correct what pytest has complained of above.",
    "no-tests": "Check the paths, -k and -m that you gave pytest.",
}


class NextStep(NamedTuple):
    """A sentence, and the command that follows it if there is one."""

    text: str
    command: str | None = None


def next_step(report: Report) -> NextStep | None:
    """Return what to do about a run, or None if it needs nothing."""
    if report.verdict in ("passed", "quarantined"):
        return None
    if report.verdict == "incomplete":
        return NextStep("Once it has ended, get what it has recorded:", subcommands.show(report))
    findings = told_once(report)
    errors = [finding for finding in findings if finding.severity == "error"]
    if errors:
        return _for_error(errors[0], report)
    if step := _for_diagnoses(report) or _for_tests(report, findings):
        return step
    if report.verdict == "flaky":
        return _for_a_passing_fault(findings, report)
    if report.verdict in _BY_VERDICT:
        return NextStep(_BY_VERDICT[report.verdict])
    return NextStep("Run all of the tests again, to their end.")


def _for_error(error: Finding, report: Report) -> NextStep:
    if error.kind == "order-dependence" and error.victim:
        command = subcommands.diagnose(report, error.victim, fix=True)
        return NextStep("To see what the earlier test leaves behind, and get a patch:", command)
    if error.command is None:
        return NextStep(error.advice or _WITHOUT_ADVICE)
    if subcommands.is_bisect(error.command):
        return NextStep("To find the test that causes it:", error.command)
    if error.culprit and error.culprit.basis != "suspected":
        return NextStep("Fix that, and check with:", error.command)
    if len(report.tests) <= 1 or not error.traits.ends_a_process:
        return NextStep("To see it again, and to check a fix:", error.command)

    bisect = subcommands.bisect(report)
    if error.culprit is None and error.victim:
        hint = f"if it passes then, `{bisect}` finds the test to blame"
        return NextStep(f"Run it alone ({hint}):", error.command)
    if error.kind == "crash" and error.suspects_its_victim:  # which is no more than a guess
        return NextStep("To find out whether it crashes alone, or after which test:", bisect)
    hint = f"if the suspect looks innocent, `{bisect}` finds who is to blame"
    return NextStep(f"Fix that ({hint}), and check with:", error.command)


def _for_a_passing_fault(findings: list[Finding], report: Report) -> NextStep:
    """Return the step for a flaky run that has no test which we could diagnose."""
    if any(test.classname is not None for test in report.tests):
        return NextStep(
            "To find out why, give the flaky test's id to `teardown-sentinel diagnose`."
        )
    for finding in findings:
        if finding.was_retried_away and not (finding.culprit and finding.culprit.nodeid):
            return NextStep("To find the test that causes it:", subcommands.bisect(report))
    return NextStep("Fix the fault above. It will come again.")


def _for_diagnoses(report: Report) -> NextStep | None:
    """Return the step that follows from the first proved cause, if there is one."""
    for diagnosis in report.diagnoses:
        if diagnosis.cause == "always-fails":
            return NextStep(f"Read the failure of {diagnosis.test}, which always fails.")
        if diagnosis.is_conclusive and diagnosis.patch is None and diagnosis.cause == "order":
            command = subcommands.diagnose(report, diagnosis.test, fix=True)
            return NextStep("To get a patch:", command)
        if diagnosis.is_conclusive:
            return NextStep("Fix that, and check with:", diagnosis.command)
    return None


def _for_tests(report: Report, findings: list[Finding]) -> NextStep | None:
    """Return the step for the tests that have failed, if any has."""
    failed = [test for test in report.tests if test.outcome == "failed"]
    flaky = [test for test in report.tests if test.outcome == "flaky"]
    can_run = [test for test in failed or flaky if _can_run_again(test)]
    if not can_run:
        if failed:
            return NextStep("Fix the error that is shown above.")
        return None

    for finding in findings:
        if is_a_clue(finding) and finding.victim:
            command = subcommands.diagnose(report, finding.victim, fix=True)
            return NextStep("To prove that, and get a patch:", command)
    test = can_run[0]
    if not failed:
        return NextStep("To find out why it is flaky:", subcommands.diagnose(report, test.nodeid))
    if len(test.failures) > 1 and len(test.failures) == len(test.attempts):
        return NextStep(f"Read the failure of {test.nodeid}. It failed each time that it ran.")
    if report.diagnoses:
        return NextStep(f"Read the failure of {test.nodeid}. No cause outside it was found.")
    text = "If it fails only now and then, this finds out why:"
    return NextStep(text, subcommands.diagnose(report, test.nodeid))


def _can_run_again(test: Case) -> bool:
    """Return False for a file that was not collected, and for a test that JUnit has named."""
    has_run = any(failure.phase != "collect" for failure in test.failures)
    return has_run and test.classname is None and "::" in test.nodeid
