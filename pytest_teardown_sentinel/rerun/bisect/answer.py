"""Puts a bisection's answer into words, and into the report."""

from __future__ import annotations

from ...analysis.signatures import signature
from ...model.report import Culprit, Finding, Report
from ...model.secrets import scrubbed
from ...model.text import count_of
from .stages import Answer
from .target import Target


def conclusion(answer: Answer) -> str:
    if answer.result == "not-reproduced":
        if answer.complete:
            return (
                f"It did not happen again in {count_of(answer.runs, 'run')}. It may be rarer than "
                "that, or need the CI machine, its environment, or other workers beside it."
            )
        state = "It does happen here" if answer.reproduced else "It has not happened here yet"
        return f"No answer: the budget ran out. {state}. Run bisect again to carry on."
    if answer.result == "import":
        if answer.files:
            return "No test is to blame. It is enough to import:"
        source = "a conftest.py or a plugin" if answer.complete else "something that is imported"
        return f"No test is to blame: {source} causes it."
    if answer.tests == [answer.victim]:
        return "No other test is to blame. This one fails on its own:"
    effect = f"{answer.victim} fail" if answer.victim else "it happen"
    return f"{'These tests together make' if answer.tests[1:] else 'This test makes'} {effect}:"


def record(report: Report, target: Target, answer: Answer) -> bool:
    """Returns whether there was anything to record."""
    if answer.result == "not-reproduced" or not (answer.tests or answer.files):
        return False
    reason = f"{answer.confidence:.1%} sure after {count_of(answer.runs, 'run')}"
    if others := answer.tests[1:]:
        reason += f", together with {', '.join(others)}"
    nodeid = next(iter(answer.tests), None)
    culprit = Culprit(nodeid, None, None if nodeid else answer.files[0], "bisected", reason)
    finding = target.finding
    if finding is None:
        if nodeid == answer.victim:
            return False
        identity = signature("order-dependence", answer.victim)
        summary = f"{answer.victim} fails only after other code has run"
        finding = Finding("order-dependence", "warning", summary, phase="call", signature=identity)
        finding.advice = "Make the culprit restore the state that it changes."
        report.findings = [*(f for f in report.findings if f.signature != identity), finding]
    elif finding.culprit and nodeid and finding.culprit.nodeid == nodeid:
        culprit.location = finding.culprit.location
    finding.culprit, finding.command = culprit, scrubbed(answer.command or "") or None
    return True
