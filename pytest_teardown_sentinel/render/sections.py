"""The sections that a report is shown in, for the terminal, Markdown and HTML alike.

`sections_of` decides which sections a report has, their order, titles and items. A format decides
how each looks, how many items it has room for, and whether it leaves a section out.
"""

from __future__ import annotations

from ..model.report import (
    Attempt,
    Case,
    Diagnosis,
    Finding,
    Invocation,
    MarkerAdvice,
    Outcome,
    Report,
    Unfinished,
)
from ..model.structs import Struct
from . import words
from .merging import told_once, victims_of

#: The outcomes that need attention, in the order in which they are shown.
_NOTEWORTHY_OUTCOMES: tuple[Outcome, ...] = ("failed", "flaky", "quarantined", "not_run")
#: Quarantined tests get no list of their own, since the quarantine's section names their entries.
_LIST_TITLES: dict[tuple[Outcome, Unfinished | None], str] = {
    ("failed", None): "Failed",
    ("flaky", None): "Flaky",
    ("not_run", "deadline"): "Running when the time limit came",
    ("not_run", "other"): "Started, but not finished",
    ("not_run", None): "Never ran",
}


class PrecedentSection(Struct):
    """Each failure, and what the history says of it."""

    rows: list[tuple[str, str]]
    title: str = "New or known"


class FindingSection(Struct):
    """All findings, the most useful first."""

    findings: list[Finding]
    title: str = "Findings"

    @property
    def noteworthy(self) -> list[Finding]:
        """The errors and warnings."""
        return [finding for finding in self.findings if finding.severity != "note"]


class TimelineSection(Struct):
    """The attempts, and the findings that mark points in their processes' lives."""

    attempts: list[Attempt]
    findings: list[Finding]
    title: str = "Timeline"


class OutcomeList(Struct):
    """The tests that have one outcome."""

    outcome: Outcome
    title: str
    tests: list[Case]


class AttentionSection(Struct):
    """The tests that neither passed nor were skipped, ordered by outcome."""

    tests: list[Case]
    told: set[str]
    """Those of them whose failure a finding or a diagnosis tells of."""
    remarks: dict[str, str]
    """What the retries showed of each."""
    title: str = "Tests that need attention"

    def by_outcome(self) -> list[OutcomeList]:
        """Return the tests that no other section has, as one list for each outcome."""
        untold = [test for test in self.tests if test.nodeid not in self.told]
        lists = []
        for (outcome, unfinished), title in _LIST_TITLES.items():
            with_outcome = [test for test in untold if test.outcome == outcome]
            tests = [test for test in with_outcome if test.unfinished == unfinished]
            if tests:
                lists.append(OutcomeList(outcome, title, tests))
        return lists


class QuarantineSection(Struct):
    """A line for each entry that covered something, has expired, or soon will."""

    lines: list[str]
    title: str = "Quarantine"


class DiagnosisSection(Struct):
    """What `diagnose` has found out."""

    groups: list[list[Diagnosis]]
    """See `words.by_polluter`."""
    title: str = "Diagnoses"


class DebtSection(Struct):
    """What the retries had to show, and whether they did."""

    lines: list[str]
    """One for each debt, the open ones first."""
    untold: list[str]
    """Those that explain the verdict, and that no other section has."""
    title: str = "Retries"


class InvocationSection(Struct):
    """The runs that one job left in the same report folder."""

    invocations: list[Invocation]
    title: str = "This job's invocations, the worst first"


class MarkerSection(Struct):
    """What to do about each leak."""

    advice: list[MarkerAdvice]
    title: str = "Marker advice"


class NoteSection(Struct):
    """Remarks on the run, and the findings that are no more than notes."""

    notes: list[str]
    findings: list[Finding]
    title: str = "Notes"


ReportSection = (
    PrecedentSection
    | FindingSection
    | TimelineSection
    | AttentionSection
    | QuarantineSection
    | DiagnosisSection
    | DebtSection
    | InvocationSection
    | MarkerSection
    | NoteSection
)


def sections_of(report: Report) -> list[ReportSection]:
    """Return the sections that follow a report's verdict. One with nothing in it is left out."""
    sections: list[ReportSection] = []
    if rows := words.precedents(report):
        sections.append(PrecedentSection(rows))
    findings = told_once(report)
    if findings:
        sections.append(FindingSection(findings))
    if report.attempts:
        sections.append(TimelineSection(report.attempts, report.findings))
    if tests := _needing_attention(report):
        told = _told_tests(report, findings)
        sections.append(AttentionSection(tests, told, words.retry_remarks(report)))
    if entries := words.quarantine(report):
        sections.append(QuarantineSection(entries))
    if report.diagnoses:
        sections.append(DiagnosisSection(words.by_polluter(report.diagnoses)))
    if debts := words.debts(report):
        sections.append(DebtSection(debts, words.untold_debts(report)))
    if report.invocations:
        sections.append(InvocationSection(report.invocations))
    if report.markers:
        sections.append(MarkerSection(report.markers))
    harmless = [finding for finding in report.findings if finding.severity == "note"]
    if report.notes or harmless:
        sections.append(NoteSection(report.notes, harmless))
    return sections


def _told_tests(report: Report, findings: list[Finding]) -> set[str]:
    """Return the failed tests of which a list would add nothing to the findings and diagnoses."""
    told: set[str] = set()
    # A diagnosis does not say whether its test failed for good, which matters if only some did.
    if not {"failed", "flaky"} <= {test.outcome for test in report.tests}:
        told.update(diagnosis.test for diagnosis in report.diagnoses)
    for finding in findings:
        if finding.severity != "note" and (finding.mid_run or finding.kind == "order-dependence"):
            told.update(victims_of(finding))
    return told


def _needing_attention(report: Report) -> list[Case]:
    tests = [test for test in report.tests if test.outcome in _NOTEWORTHY_OUTCOMES]

    def rank(test: Case) -> tuple[int, bool]:
        """Order by outcome, with an unfinished test before the thousands that may never begin."""
        return _NOTEWORTHY_OUTCOMES.index(test.outcome), test.unfinished is None

    return sorted(tests, key=rank)
