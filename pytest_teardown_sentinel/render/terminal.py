"""Formats a report for the terminal, to follow pytest's own summary.

Without colour, the same text goes into the JUnit sidecar. After a run, long lists are cut so that
the verdict stays in sight. `teardown-sentinel report` asks for `everything`.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from ..model import layout, subcommands
from ..model.kinds import TEST_PHASES
from ..model.paths import relative
from ..model.report import Case, Diagnosis, Finding, Report, Severity
from ..model.structs import replace
from ..model.text import count_of, first_line
from . import sections, stacks, words
from .next_step import NextStep, next_step
from .style import Style, defuse, one_line, visible

_MOST_PRECEDENTS = 20
_MOST_FINDINGS = 6
_MOST_TESTS = 5
_MOST_MESSAGES = 3
_MOST_ENTRIES = 50
_MOST_DEBTS = 6
_MOST_NOTES = 10
_MOST_DETAIL_LINES = 12
#: In characters.
_LONGEST_MESSAGE = 100
_LONGEST_NAME = 300
_LONGEST_DETAIL_LINE = 300
_LONGEST_ITEM = 600
_SEVERITY_COLOURS: dict[Severity, str] = {"error": "red", "warning": "yellow", "note": "dim"}


def verdict_colour(verdict: str) -> str:
    """Return the name of the colour to paint a verdict in."""
    if verdict == "passed":
        return "green"
    if verdict in ("flaky", "quarantined", "no-tests"):
        return "yellow"
    return "red"


def has_news(report: Report) -> bool:
    """Return True if the report holds anything that pytest's own summary has not said."""
    if report.quarantine or report.history or report.was_retried or report.verdict == "flaky":
        return True
    if any(finding.severity != "note" for finding in report.findings):
        return True
    if any(debt.state == "tolerated" for debt in report.debts):
        return True
    pytest_saw_success = any(attempt.pytest_exit_code == 0 for attempt in report.attempts)
    return pytest_saw_success and bool(report.exit_code)


def after_run(report: Report, style: Style, folder: str, remark: str | None = None) -> str:
    """Return what to print when pytest has ended: the whole section, or one line if that will do.

    A `remark` is added to that one line. The section has it among the report's notes.
    """
    if has_news(report):
        # A process that died left pytest's progress line unfinished.
        return "\n" + section(report, style, folder)
    line = f"teardown-sentinel: {report.verdict}"
    if report.verdict in ("passed", "test-failure"):
        line += f", {_what_was_seen_of_the_exit(report)}"
    line = words.join_known(". ", line, words.marker_summary(report.markers))
    if remark:
        line = f"{line.removesuffix('.')}. {one_line(remark)}"
    return style.paint(line, verdict_colour(report.verdict))


def hint(report: Report, style: Style) -> str | None:
    """Return the one quiet line for a plain failure, if a command of ours can help with it."""
    step = next_step(report)
    if step is None or step.command is None:
        return None
    return style.paint(defuse(one_line(f"{step.text} {step.command}")), "dim")


def first_errors(report: Report, style: Style) -> list[str]:
    """Return a line for each of the first errors, for an attempt whose run will say more later."""
    lines = []
    for error in report.errors[:_MOST_FINDINGS]:
        lines += ["", *style.wrap(f"teardown-sentinel: {error.summary}", rest="  ")]
    return lines


def next_lines(step: NextStep | None, style: Style) -> list[str]:
    """Return the lines on which the output of a red or flaky run ends."""
    if step is None:
        return []
    lines = style.wrap(step.text, first="Next: ")
    if step.command:  # it is never wrapped, so that it can be pasted
        lines.append(style.paint(defuse(f"  {one_line(step.command)}"), "bold"))
    return lines


def _what_was_seen_of_the_exit(report: Report) -> str:
    if any(process.phase == "host" for process in report.attempts[-1].processes):
        return "exit still to come"
    if report.supervised:
        return "clean exit"
    return "exit not watched"


def section(
    report: Report,
    style: Style,
    folder: str | None,
    *,
    everything: bool = False,
    closing: Sequence[str] = (),
) -> str:
    """Return the report under a ruled title, and the next step.

    With a `folder`, it follows pytest's own output, and points to the HTML page in that folder.
    The `closing` lines come after that.
    """
    title = f"teardown-sentinel: {report.verdict}"
    lines = [style.rule(title, verdict_colour(report.verdict), "bold")]
    step = next_step(report)
    if folder is not None:
        report = _without_pytests_own_traceback(report)
    lines += body(report, step, style, everything=everything)
    ending = []
    if folder is not None:
        page = _shortest_path(os.path.join(folder, layout.PAGE))
        ending.append(defuse(f"Full report: {one_line(page)}"))
    ending += [*closing, *next_lines(step, style)]
    if ending:
        lines += ["", *ending]
    return "\n".join(lines)


def _without_pytests_own_traceback(report: Report) -> Report:
    """Return a report without the traceback that pytest has just printed, on failing to start."""
    findings = []
    for finding in report.findings:
        if finding.kind == "hook-error" and finding.phase == "startup":
            finding = replace(finding, detail="")
        findings.append(finding)
    return replace(report, findings=findings)


def _shortest_path(path: str) -> str:
    """Return a path from the current folder if it is inside that, and else as it is."""
    try:
        from_here = relative(path)
    except OSError:  # a test has deleted the current folder
        return path
    return path if from_here.startswith("..") else from_here


def body(
    report: Report, step: NextStep | None, style: Style, *, everything: bool = False
) -> list[str]:
    """Return the lines of a report, without its title and without what the next step says."""
    lines = style.wrap(f"{words.meaning(report)} ({words.tally(report)})")
    formatter = _TerminalFormatter(report, step, style, everything=everything)
    for report_section in sections.sections_of(report):
        lines += formatter.lines(report_section)
    return lines


class _TerminalFormatter:
    """Formats the sections of one report. Each begins with an empty line."""

    def __init__(
        self, report: Report, step: NextStep | None, style: Style, *, everything: bool
    ) -> None:
        self._report = report
        self._style = style
        self._everything = everything
        self._next_step = step

    def lines(self, section: sections.ReportSection) -> list[str]:
        """Return the lines of a section, or none if the terminal does not show it."""
        match section:
            case sections.PrecedentSection():
                return self._precedents(section)
            case sections.FindingSection():
                return self._findings(section)
            case sections.TimelineSection():
                return []
            case sections.AttentionSection():
                return self._tests(section)
            case sections.QuarantineSection():
                items = [line[:_LONGEST_ITEM] for line in self._cut(section.lines, _MOST_ENTRIES)]
                return self._list(f"{section.title} ({len(section.lines):,})", items)
            case sections.DiagnosisSection():
                return self._diagnoses(section)
            case sections.DebtSection():
                return self._debts(section)
            case sections.InvocationSection():
                return self._invocations(section)
            case sections.MarkerSection():
                summary = words.marker_summary(section.advice)
                return ["", *self._style.wrap(summary)] if summary else []
            case sections.NoteSection():
                return self._notes(section)

    def _list(self, title: str, items: Iterable[str]) -> list[str]:
        lines = ["", f"{title}:"]
        for item in items:
            lines += self._style.wrap(item, first="  ", rest="    ")
        return lines

    def _cut(self, items: list[str], most: int) -> list[str]:
        """Return the first items, and one that counts the others, unless everything is wanted."""
        if self._everything:
            return items
        return _first(items, most)

    def _precedents(self, section: sections.PrecedentSection) -> list[str]:
        items = [f"{subject[:_LONGEST_NAME]} - {summary}" for subject, summary in section.rows]
        return self._list(f"{section.title} ({len(items):,})", self._cut(items, _MOST_PRECEDENTS))

    def _findings(self, section: sections.FindingSection) -> list[str]:
        lines = []
        if self._everything:
            for finding in section.findings:
                lines += ["", *self._finding(finding, brief=False)]
            return lines
        has_errors = bool(self._report.errors)
        for finding in section.noteworthy[:_MOST_FINDINGS]:
            # A warning's stacks would push an error off the screen.
            brief = has_errors and finding.severity != "error"
            lines += ["", *self._finding(finding, brief=brief)]
        left_out = len(section.noteworthy) - _MOST_FINDINGS
        if left_out > 0:
            lines += ["", f"... and {count_of(left_out, 'more finding')}."]
        return lines

    def _finding(self, finding: Finding, *, brief: bool) -> list[str]:
        """Return a finding's lines, without what the next step is about to say."""
        if step := self._next_step:
            advice = "" if finding.advice == step.text else finding.advice
            command = None if finding.command == step.command else finding.command
            finding = replace(finding, advice=advice, command=command)
        return _finding_lines(finding, self._style, brief=brief)

    def _tests(self, section: sections.AttentionSection) -> list[str]:
        # pytest has just listed the failed tests. Only retries or a quarantine put that in doubt.
        report = self._report
        lists_failed = self._everything or report.was_retried or report.quarantine
        if _has_unshown_failures(report):
            lists_failed = True
        lines = []
        for group in section.by_outcome():
            if group.outcome == "failed" and not lists_failed:
                continue
            items = [_test_item(test, section.remarks.get(test.nodeid)) for test in group.tests]
            # A crash may leave out many thousands, whose names say nothing.
            cut = _first if group.outcome == "not_run" else self._cut
            lines += self._list(f"{group.title} ({len(items):,})", cut(items, _MOST_TESTS))
        return lines

    def _diagnoses(self, section: sections.DiagnosisSection) -> list[str]:
        lines = []
        for group in section.groups:
            lines += ["", *diagnosis_lines(group, self._style)]
        return lines

    def _debts(self, section: sections.DebtSection) -> list[str]:
        if not section.untold:
            return []
        items = [line[:_LONGEST_ITEM] for line in self._cut(section.untold, _MOST_DEBTS)]
        return self._list(section.title, items)

    def _invocations(self, section: sections.InvocationSection) -> list[str]:
        items = [f"{run.verdict}: {run.name} (runs/{run.run_id})" for run in section.invocations]
        return self._list(section.title, items)

    def _notes(self, section: sections.NoteSection) -> list[str]:
        """Return the remarks alone. With `everything`, the findings' section has the rest."""
        if not section.notes:
            return []
        lines = [""]
        for note in self._cut(section.notes, _MOST_NOTES):
            lines += self._style.wrap(note)
        return lines


def _first(items: list[str], most: int) -> list[str]:
    """Return the first items, and one that counts any others."""
    if len(items) <= most:
        return items
    return [*items[:most], f"... and {len(items) - most:,} more"]


def _test_item(test: Case, remark: str | None) -> str:
    """Return a test's id, the first few of its distinct failure messages, and any remark."""
    messages = [first_line(failure.message, _LONGEST_MESSAGE) for failure in test.failures]
    distinct = list(dict.fromkeys(messages))
    item = test.nodeid[:_LONGEST_NAME]
    for message in distinct[:_MOST_MESSAGES]:
        if message:
            item += f" - {message}"
    if len(distinct) > _MOST_MESSAGES:
        item += f" - and {count_of(len(distinct) - _MOST_MESSAGES, 'other message')}"
    return f"{item}. {remark}" if remark else item


def _finding_lines(finding: Finding, style: Style, *, brief: bool) -> list[str]:
    """Return a finding's summary and facts, and unless `brief` its evidence and advice."""
    label = f"{finding.severity.upper()} {one_line(finding.kind)}:"
    lines = style.wrap(finding.summary, first=f"{label} ", rest="  ")
    # Painted after wrapping, which would count the colour codes as width.
    painted = style.paint(label, _SEVERITY_COLOURS[finding.severity], "bold")
    lines[0] = lines[0].replace(label, painted, 1)
    for name, text in words.finding_facts(finding):
        lines += style.wrap(text, first=_margin(name))
    if brief:
        return lines
    evidence = stacks.folded(stacks.telling(finding)) + _last_lines(finding.detail)
    lines += [style.paint(defuse(f"    {line}"), "dim") for line in evidence]
    if finding.advice:
        lines += style.wrap(finding.advice, first=_margin("fix"))
    if finding.command:
        lines.append(_command_line(finding.command, style))
    return lines


def diagnosis_lines(group: Sequence[Diagnosis], style: Style) -> list[str]:
    """Return the lines that say why a test is flaky, or several that have one polluter."""
    diagnosis = group[0]
    runs = sum(victim.runs for victim in group)
    title = f"Why {diagnosis.test} fails: {diagnosis.cause} ({count_of(runs, 'run')})"
    lines = [style.paint(line, "bold") for line in style.wrap(title, rest="  ")]
    lines += style.wrap(diagnosis.summary, first="  ")
    for name, text in words.diagnosis_facts(group):
        lines += style.wrap(text, first=_margin(name))
    if diagnosis.command:
        lines.append(_command_line(diagnosis.command, style))
    return lines


def _has_unshown_failures(report: Report) -> bool:
    """Return True if pytest ended before it could print failures that no finding tells of."""
    main = report.attempts[-1].process_named(layout.MAIN) if report.attempts else None
    if main is None or main.phase not in (*TEST_PHASES, "tests", "fixture-teardown"):
        return False
    victims = {finding.victim for finding in report.errors}
    return any(test.outcome == "failed" and test.nodeid not in victims for test in report.tests)


def _margin(label: str) -> str:
    """Return the start of a labelled line, padded so that the texts line up."""
    return f"  {label + ':':<9}"


def _command_line(command: str, style: Style) -> str:
    """Return the line with a fault's command. It is never wrapped, so that it can be pasted."""
    label = "search" if subcommands.is_bisect(command) else "repeat"
    return _margin(label) + style.paint(defuse(one_line(command)), "bold")


def _last_lines(detail: str) -> list[str]:
    """Return the end of a traceback or of a process's output, which is where the error is."""
    lines = [line[:_LONGEST_DETAIL_LINE] for line in visible(detail).rstrip().splitlines()]
    if len(lines) > _MOST_DETAIL_LINES:
        return ["...", *lines[-_MOST_DETAIL_LINES:]]
    return lines
