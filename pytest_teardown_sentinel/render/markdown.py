"""Formats a report as summary.md. Users' text is escaped or fenced, so it cannot become markup."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from ..model.report import Case, Diagnosis, Finding, Report
from ..model.text import clip, first_line
from . import sections, stacks, words
from .next_step import next_step
from .style import one_line, visible

_Item = TypeVar("_Item")

_MOST_PRECEDENTS = 100
_MOST_FINDINGS = 20
_MOST_FRAMES = 20
_MOST_TESTS = 25
_MOST_ENTRIES = 100
_MOST_DIAGNOSES = 20
_MOST_DEBTS = 25
_MOST_NOTES = 20
#: In characters.
_LONGEST_TEXT = 1_000
_LONGEST_CODE = 500

_MARKUP = r"""(?x)
      [\\`*_\[\]#|~$!&<>@]  # special anywhere
    | :(?=//)               # GitHub makes a link of a bare URL
    | (?<=www)\.
    | ^[-+=]                # would begin a list, or underline a heading
    | ^\d+(?=[.)])          # would begin a numbered list
"""
#: The space of no width after "@" keeps GitHub from notifying whoever has that name.
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&#8203;"}


def text(value: str) -> str:
    """Escape a text so that it shows as it is, on one line."""
    line = one_line(clip(value, _LONGEST_TEXT)).strip()
    return re.sub(_MARKUP, _escaped, line)


def _escaped(found: re.Match[str]) -> str:
    markup = found[0]
    if markup.isdigit():  # it is the "." or ")" after the number that needs the backslash
        return markup + "\\"
    return _ENTITIES.get(markup, "\\" + markup)


def code(value: str) -> str:
    """Return a text as inline code, between more backticks than it holds in a row."""
    value = one_line(clip(value, _LONGEST_CODE))
    if not value:
        return "` `"
    if "`" not in value:
        return f"`{value}`"
    ticks = "`" * (_most_backticks_in_a_row(value) + 1)
    return f"{ticks} {value} {ticks}"


def fenced(value: str, language: str = "text") -> list[str]:
    """Return the lines of a code block that the text cannot close, and an empty line."""
    value = visible(clip(value.rstrip()))
    fence = "`" * max(3, _most_backticks_in_a_row(value) + 1)
    return [fence + language, value, fence, ""]


def _most_backticks_in_a_row(value: str) -> int:
    return max((len(run) for run in re.findall("`+", value)), default=0)


def summaries(named: Sequence[tuple[str, Report]]) -> str:
    """Return one document for all of a job's invocations. A lone one is shown without its name."""
    if len(named) == 1:
        _, report = named[0]
        return summary(report)
    return "\n".join(summary(report, name) for name, report in named)


def summary(report: Report, name: str = "") -> str:
    """Return the document for one report. `name` tells it from a job's other invocations."""
    heading = f"## teardown-sentinel: {report.verdict}"
    if name:
        heading += f" in {code(name)}"
    lines = [heading, "", f"{words.meaning(report)} ({words.tally(report)})", ""]
    for section in sections.sections_of(report):
        lines += _section_lines(section)
    if step := next_step(report):
        lines += [f"**Next:** {text(step.text)}", ""]
        if step.command:
            lines += fenced(step.command, "sh")
    return "\n".join(lines)


def _section_lines(section: sections.ReportSection) -> list[str]:
    """Return the lines of a section, which end with an empty one. Some sections have none."""
    match section:
        case sections.PrecedentSection():
            return _list(section.title, section.rows, _precedent_item, _MOST_PRECEDENTS)
        case sections.FindingSection():
            return _findings(section.noteworthy)
        case sections.AttentionSection():
            return _tests(section)
        case sections.QuarantineSection():
            return _list(section.title, section.lines, text, _MOST_ENTRIES)
        case sections.DiagnosisSection():
            return _diagnoses(section.groups)
        case sections.DebtSection():
            return _list(section.title, section.untold, text, _MOST_DEBTS)
        case sections.NoteSection():
            return _notes(section)
        case sections.TimelineSection() | sections.InvocationSection() | sections.MarkerSection():
            # Each invocation has a summary of its own, and the marker advice has markers.md.
            return []


def _list(title: str, items: Sequence[_Item], show: Callable[[_Item], str], most: int) -> list[str]:
    """Return a list of the first items, which counts any others. An empty one has no lines."""
    if not items:
        return []
    bullets = [f"- {show(item)}" for item in items[:most]]
    if len(items) > most:
        bullets.append(f"- and {len(items) - most:,} more")
    return [f"### {title} ({len(items):,})", "", *bullets, ""]


def _precedent_item(row: tuple[str, str]) -> str:
    subject, history = row
    return f"{code(subject)}: {text(history)}"


def _fact(label: str, markup: str) -> str:
    return f"- **{label.capitalize()}:** {markup}"


def _findings(findings: Sequence[Finding]) -> list[str]:
    lines = []
    for finding in findings[:_MOST_FINDINGS]:
        lines += _finding(finding)
    if len(findings) > _MOST_FINDINGS:
        lines += [f"{len(findings) - _MOST_FINDINGS:,} more findings are in report.json.", ""]
    return lines


def _finding(finding: Finding) -> list[str]:
    lines = [f"### {finding.severity.capitalize()}: {text(finding.kind)}", ""]
    lines += [text(finding.summary), ""]
    lines += [_fact(label, text(value)) for label, value in words.finding_facts(finding)]
    if finding.advice:
        lines.append(_fact("fix", text(finding.advice)))
    if finding.command:
        lines.append(_fact("command", code(finding.command)))
    lines += [_fact("signature", code(finding.signature)), ""]
    if finding.stacks:
        stack_lines = stacks.folded(finding.stacks, most_frames=_MOST_FRAMES)
        lines += fenced("\n".join(stack_lines))
    if finding.detail:
        lines += fenced(finding.detail)
    return lines


def _tests(section: sections.AttentionSection) -> list[str]:
    lines = []
    for group in section.by_outcome():
        lines += _list(group.title, group.tests, _test_item, _MOST_TESTS)
    return lines


def _test_item(test: Case) -> str:
    message = words.last_failure(test)
    if not message:
        return code(test.nodeid)
    return f"{code(test.nodeid)}: {text(first_line(message))}"


def _diagnoses(groups: Sequence[Sequence[Diagnosis]]) -> list[str]:
    lines = []
    for group in groups[:_MOST_DIAGNOSES]:
        diagnosis = group[0]
        lines += [f"### Why {code(diagnosis.test)} fails: {text(diagnosis.cause)}", ""]
        lines += [text(diagnosis.summary), ""]
        lines += [_fact(label, text(value)) for label, value in words.diagnosis_facts(group)]
        lines.append("")
        if diagnosis.command:
            lines += fenced(diagnosis.command, "sh")
        if diagnosis.patch:
            lines += fenced(diagnosis.patch, "diff")
    return lines


def _notes(section: sections.NoteSection) -> list[str]:
    """Return the list of notes. Harmless leaks are left out, since nearly every run has some."""
    notes = section.notes + [finding.summary for finding in section.findings if not finding.leak]
    return _list(section.title, notes, text, _MOST_NOTES)
