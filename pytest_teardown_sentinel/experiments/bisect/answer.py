"""What `bisect` answers, in JSON, in words, and in the report."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from ...identity.fault import digest
from ...model.command import TrialSpec
from ...model.report import Culprit, Finding, Report
from ...model.text import count_of
from ...verdict.ledger import renew_order_notes
from ..recorded import order_dependences_of
from ..target import Target

_MOST_FILES = 5


@dataclass(kw_only=True)
class Answer:
    """The outcome of a bisection. docs/bisect.md explains the fields to users."""

    result: Literal["tests", "import", "not-reproduced", "inconclusive"] = "inconclusive"
    tests: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    """Test modules whose import is needed, other than those of `tests`."""
    victim: str | None = None
    confidence: float = 0.0
    reproduced: bool = False
    complete: bool = False
    """More trials would not help."""
    rate: float | None = None
    rest_fails: bool | None = None
    candidates: list[str] = field(default_factory=list)
    runs: int = 0
    command: str | None = None
    grows: bool = False
    """It takes a number of tests, or a length of time, rather than particular tests."""
    moved: bool = False
    """The crash came with other stacks than the recorded one."""
    other_failures: int = 0
    """Trials that went wrong in another way."""
    began_to_fail: bool = False
    """The test passed alone at first, and then failed alone every time."""
    leftovers: list[str] = field(default_factory=list)
    """The test fails alone, but the failed run has left these files in the checkout."""

    @property
    def is_found(self) -> bool:
        return self.result in ("tests", "import")


def conclusion(answer: Answer) -> str:
    """Return the sentence that an answer begins with. Its tests and files follow that."""
    if not answer.is_found:
        return _why_not_found(answer)
    if answer.result == "import":
        if answer.files:
            return "No test is to blame. It is enough to import:"
        return "No test is to blame: a conftest.py or a plugin causes it."
    if answer.tests == [answer.victim]:
        return "No other test is to blame. This one fails on its own:"
    subject = "These tests together make" if len(answer.tests) > 1 else "This test makes"
    effect = f"{answer.victim} fail" if answer.victim else "it happen"
    return f"{subject} {effect}:"


def _why_not_found(answer: Answer) -> str:
    runs = count_of(answer.runs, "run")
    if answer.result == "not-reproduced":
        return (
            f"It did not happen again in {runs}. It may be rarer than "
            "that, or need the CI machine, its environment, or other workers beside it."
        )
    if answer.began_to_fail:
        return (
            "No answer: it passed alone at first, and now fails alone every time. Something "
            "outside the checkout has changed, such as a file, a database or a service's quota."
        )
    if answer.leftovers:
        return (
            "No answer: it fails alone now, but perhaps through a file that the failed run wrote. "
            f"Run bisect again in a checkout without: {', '.join(answer.leftovers[:_MOST_FILES])}"
        )
    if answer.grows and answer.candidates:
        return (
            "No one test is to blame: it takes many of a kind together, and as many others do not "
            "cause it. Look for what they all use up, such as a pool of connections."
        )
    if answer.grows:
        return (
            "No test is named: other tests bring it about just as well, so it grows with the "
            "number of tests or the time that they take. Look for what every test adds to, "
            "such as a fixture that leaks."
        )
    state = "It does happen here" if answer.reproduced else "It has not happened here yet"
    if answer.other_failures:
        state += f", and {answer.other_failures} of {runs} failed in another way, or were skipped"
    if answer.complete:
        return f"No answer: its runs prove nothing. {state}."
    return (
        f"No answer: it has reached --max-runs or --max-time. {state}. Run bisect again to carry "
        "on."
    )


def put_in_report(
    report: Report, target: Target, answer: Answer, spec: TrialSpec, masked_command: str
) -> bool:
    """Name the culprit in the target's finding. Return False if there is nobody to name."""
    fails_alone = target.finding is None and answer.tests == [answer.victim]
    if not answer.files and (fails_alone or not answer.tests):
        return False
    culprit = _culprit(answer)
    finding = target.finding or _order_dependence(report, answer.victim or "")
    if finding.culprit and culprit.nodeid and finding.culprit.nodeid == culprit.nodeid:
        culprit.location = finding.culprit.location
    if finding.kind == "order-dependence":
        finding.advice = "Make the culprit restore the state that it changes."
    elif finding.kind == "crash" and finding.mechanism is None:
        finding.advice = _advice_on_crash(answer, finding)
    finding.culprit = culprit
    finding.command = masked_command
    finding.setting = spec.as_setting()
    return True


def _advice_on_crash(answer: Answer, crash: Finding) -> str:
    if answer.tests == [crash.victim]:
        return "It crashes without any other test. Look at the call on top of the stack."
    return "Look at what the culprit frees, closes or changes, and who uses that afterwards."


def _culprit(answer: Answer) -> Culprit:
    reason = f"proved in {count_of(answer.runs, 'run')}"
    if others := answer.tests[1:]:
        reason += f", together with {', '.join(others)}"
    if answer.moved:
        reason += "; the crash moved between stacks, as a memory fault does"
    if answer.tests:
        return Culprit(nodeid=answer.tests[0], basis="bisected", reason=reason)
    return Culprit(location=answer.files[0], basis="bisected", reason=reason)


def _order_dependence(report: Report, victim: str) -> Finding:
    """Return the report's finding that a test depends on order. Add one if it has none."""
    if findings := order_dependences_of(victim, report):
        return findings[0]
    finding = Finding(
        "order-dependence",
        "warning",
        f"{victim} fails only after other code has run",
        phase="call",
        signature=digest("order-dependence", victim),
        victim=victim,
    )
    report.findings.append(finding)
    renew_order_notes(report)
    return finding
