"""Folds the findings that tell of one fault into one, for display.

report.json keeps them apart, since each has its own signature and its own result in a retry. But
one leaked mock may give an `order-dependence` for each test that it breaks and a `state-leak`, and
one thread may give a `hang` and a `thread-leak`. A reader should meet each of those faults once.
"""

from __future__ import annotations

from collections.abc import Collection

from ..model.nodeids import without_group
from ..model.report import Diagnosis, Finding, Report
from ..model.structs import replace
from .words import join_known


def told_once(report: Report) -> list[Finding]:
    """Return a report's findings with each fault once, the most useful first."""
    proved = {
        without_group(diagnosis.test): diagnosis
        for diagnosis in report.diagnoses
        if diagnosis.is_conclusive
    }
    clues = [finding for finding in report.findings if is_a_clue(finding)]
    findings = _with_deadline_in_its_hang(report.findings)
    findings = _with_deaths_explained(findings)
    findings = _with_victims_together(findings, clues)
    harms = [finding for finding in findings if not is_a_clue(finding)]

    shown = []
    for finding in findings:
        if is_a_clue(finding) and any(_is_explained_by(harm, finding) for harm in harms):
            continue
        if clue := next((clue for clue in clues if _is_explained_by(finding, clue)), None):
            finding = _with_clue(finding, clue)
        diagnosis = proved.get(without_group(finding.victim or ""))
        if diagnosis and _is_told_by(finding, diagnosis, proved):
            continue
        if diagnosis and finding.setting is None:
            finding = _with_diagnosis(finding, diagnosis)
        shown.append(finding)
    return shown


def victims_of(finding: Finding) -> list[str]:
    """Return all the tests that a finding names as its victims."""
    if finding.victims:
        return finding.victims
    return [finding.victim] if finding.victim else []


def is_a_clue(finding: Finding) -> bool:
    """Return True for a leak that does not fail the run itself, but may lie behind an error."""
    return finding.kind.endswith("-leak") and finding.severity == "warning"


def _guilty_test(finding: Finding) -> str | None:
    if finding.culprit and finding.culprit.nodeid:
        return without_group(finding.culprit.nodeid)
    return None


def _with_deadline_in_its_hang(findings: list[Finding]) -> list[Finding]:
    """Fold the error for --sentinel-deadline into the hang that it came upon, if there is one."""
    errors = [finding for finding in findings if finding.severity == "error"]
    deadlines = [error for error in errors if error.kind == "timeout" and error.deliberate]
    if not deadlines:
        return findings
    deadline = deadlines[0]
    hangs = [
        error for error in errors if error.kind == "hang" and error.attempt == deadline.attempt
    ]
    if not hangs:
        return findings
    hang = hangs[0]
    merged = replace(
        hang,
        summary=f"{hang.summary}. {deadline.summary}.",
        advice=join_known(" ", hang.advice, "If the run is only slow, raise --sentinel-deadline."),
    )
    others = [finding for finding in findings if finding is not deadline]
    return [merged if finding is hang else finding for finding in others]


def _with_deaths_explained(findings: list[Finding]) -> list[Finding]:
    """Fold an order dependence into the crash or hang that was its victim's failure."""
    dead = {finding.victim for finding in findings if _is_death_in_a_test(finding)}
    dependences = {}
    others = []
    for finding in findings:
        if finding.kind == "order-dependence" and finding.victim in dead:
            dependences[finding.victim] = finding
        else:
            others.append(finding)

    explained = []
    for finding in others:
        dependence = dependences.get(finding.victim)
        if dependence and _is_death_in_a_test(finding):
            summary = (
                f"{finding.summary}. That test passes alone, and fails after the earlier ones."
            )
            finding = replace(finding, summary=summary, retry=None)
            if dependence.culprit:
                finding.culprit = dependence.culprit
                finding.advice = dependence.advice
                finding.command = dependence.command
        explained.append(finding)
    return explained


def _is_death_in_a_test(finding: Finding) -> bool:
    return finding.severity == "error" and finding.mid_run and finding.victim is not None


def _with_victims_together(findings: list[Finding], clues: list[Finding]) -> list[Finding]:
    """Return the findings with one order dependence for all the victims of each test."""
    clues_by_victim = {victim: clue for clue in clues for victim in victims_of(clue)}
    groups: dict[object, list[Finding]] = {}
    for position, finding in enumerate(findings):
        key: object = position
        if finding.kind == "order-dependence":
            clue = clues_by_victim.get(finding.victim or "")
            named = finding if finding.culprit or clue is None else clue
            key = (finding.severity, named.culprit.name if named.culprit else None)
        groups.setdefault(key, []).append(finding)
    return [_as_one(group) for group in groups.values()]


def _as_one(group: list[Finding]) -> Finding:
    """Return one finding for some order dependences. One that has a culprit speaks for all."""
    lead = min(group, key=lambda finding: finding.culprit is None)
    if len(group) == 1:
        return lead
    return replace(
        lead,
        summary=f"{len(group):,} tests pass alone, but fail after an earlier test",
        victims=[finding.victim for finding in group if finding.victim],
    )


def _is_explained_by(finding: Finding, clue: Finding) -> bool:
    """Return True if a finding is the harm that a leak has done."""
    if is_a_clue(finding) or finding.severity == "note" or clue.culprit is None:
        return False
    if finding.kind == "order-dependence":
        if set(victims_of(finding)).isdisjoint(victims_of(clue)):
            return False
        return finding.culprit is None or _guilty_test(finding) == _guilty_test(clue)
    if finding.culprit is None or finding.culprit.location is None or clue.count > 1:
        return False
    is_same_line = finding.culprit.location == clue.culprit.location
    return is_same_line and finding.culprit.name == clue.culprit.name


def _with_clue(finding: Finding, clue: Finding) -> Finding:
    """Return a finding with what its leak adds: the line to blame, and how to mend that."""
    if finding.kind != "order-dependence" or clue.culprit is None:
        has_start = any(stack.kind == "creation" for stack in finding.stacks)
        starts = [stack for stack in clue.stacks if stack.kind == "creation" and not has_start]
        advice = finding.advice or clue.advice
        return replace(finding, stacks=[*finding.stacks, *starts], advice=advice)

    culprit = clue.culprit
    if finding.culprit:
        reason = join_known("; ", clue.culprit.reason, finding.culprit.reason)
        culprit = replace(clue.culprit, basis=finding.culprit.basis, reason=reason)
    return replace(finding, culprit=culprit, stacks=clue.stacks, advice=clue.advice)


def _is_told_by(finding: Finding, diagnosis: Diagnosis, proved: Collection[str]) -> bool:
    """Return True if diagnoses say all that a finding does. `proved` has their tests."""
    if finding.kind != "order-dependence" and not is_a_clue(finding):
        return False
    if diagnosis.cause != "order":
        return False
    if any(without_group(victim) not in proved for victim in victims_of(finding)):
        return False
    return _guilty_test(finding) in (None, without_group(diagnosis.culprit or ""))


def _with_diagnosis(finding: Finding, diagnosis: Diagnosis) -> Finding:
    """Return a finding with its victim's proved cause in place of the advice to seek one."""
    if finding.kind == "order-dependence":
        advice = join_known(" ", diagnosis.summary, diagnosis.advice)
    elif finding.mid_run:
        advice = join_known(" ", diagnosis.summary, finding.advice)
    else:
        return finding
    return replace(finding, advice=advice, command=diagnosis.command)
