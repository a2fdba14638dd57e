"""Puts a bisection's answer into words, and into the report."""

from __future__ import annotations

from ...identity.fault import digest
from ...model.report import Culprit, Finding, Report
from ...model.text import count_of
from .stages import Answer
from .target import Target


def conclusion(answer: Answer) -> str:
    runs = count_of(answer.runs, "run")
    if answer.result == "not-reproduced":
        return (
            f"It did not happen again in {runs}. It may be rarer than "
            "that, or need the CI machine, its environment, or other workers beside it."
        )
    if answer.result == "inconclusive" and answer.grows:
        return (
            "No test is named: other tests bring it about just as well, so it grows with the "
            "number of tests or the time that they take. Look for what every test adds to, "
            "such as a fixture that leaks."
        )
    if answer.result == "inconclusive":
        state = "It does happen here" if answer.reproduced else "It has not happened here"
        if answer.other_failures:
            state += f", and {answer.other_failures} of {runs} failed in another way"
        if answer.complete:
            return f"No answer: the trials prove nothing. {state}."
        return f"No answer: the budget ran out. {state}. Run bisect again to carry on."
    if answer.result == "import":
        if answer.files:
            return "No test is to blame. It is enough to import:"
        return "No test is to blame: a conftest.py or a plugin causes it."
    if answer.tests == [answer.victim]:
        return "No other test is to blame. This one fails on its own:"
    effect = f"{answer.victim} fail" if answer.victim else "it happen"
    return f"{'These tests together make' if answer.tests[1:] else 'This test makes'} {effect}:"


def record(report: Report, target: Target, answer: Answer, command: str | None) -> bool:
    """`command` is the answer's, without secrets. Returns whether there was anything to record."""
    if not (answer.tests or answer.files):
        return False
    reason = f"{percent_sure(answer)} sure after {count_of(answer.runs, 'run')}"
    if others := answer.tests[1:]:
        reason += f", together with {', '.join(others)}"
    if answer.moved:
        reason += "; the crash moved between stacks, as a memory fault does"
    nodeid = next(iter(answer.tests), None)
    culprit = Culprit(nodeid, None, None if nodeid else answer.files[0], "bisected", reason)
    finding = target.finding
    if finding is None:
        if nodeid == answer.victim:
            return False
        identity = digest("order-dependence", answer.victim)
        summary = f"{answer.victim} fails only after other code has run"
        finding = Finding("order-dependence", "warning", summary, phase="call", signature=identity)
        finding.advice = "Make the culprit restore the state that it changes."
        finding.victim = answer.victim
        finding = next((one for one in report.findings if one.signature == identity), finding)
        report.findings += [finding] * (finding not in report.findings)
    elif finding.culprit and nodeid and finding.culprit.nodeid == nodeid:
        culprit.location = finding.culprit.location
    finding.culprit, finding.command = culprit, command
    return True


def percent_sure(answer: Answer) -> str:
    return f"{min(answer.confidence, 0.999):.1%}"
