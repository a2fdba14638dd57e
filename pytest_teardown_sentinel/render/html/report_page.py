"""Formats a report as report.html: one file, without scripts, that loads nothing."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ...model.report import Case, Diagnosis, Execution, Finding, MarkerAdvice, Report, Stack
from ...model.sources import is_plumbing
from ...model.text import clip, count_of, first_line
from .. import sections, stacks, words
from . import Fragments, Markup, joined, timeline

#: Of findings, diagnoses, pieces of advice and notes.
_MOST_FINDINGS = 100
#: Of tests, precedents, quarantine entries and debts.
_MOST_ROWS = 200
_MOST_STACKS = 50
_MOST_OWN_FRAMES = 5
_MOST_EXECUTIONS_IN_A_CELL = 5
#: A native stack with more frames starts folded, or it would fill the screen.
_LONGEST_OPEN_STACK = 12
#: In characters.
_SHORT_COMMIT = 10
_LONGEST_MESSAGE = 120
_LONGEST_NAME = 300
_LONGEST_TRACEBACK = 4_000

#: The class in page.css for each verdict, severity and outcome that is not "bad".
_TONES = {
    "passed": "good",
    "flaky": "iffy",
    "quarantined": "iffy",
    "warning": "iffy",
    "no-tests": "iffy",
    "note": "quiet",
    "skipped": "quiet",
    "not run": "quiet",
}
#: Each tone has a sign, so that nothing is told by colour alone.
_SIGNS = {"good": "✔", "iffy": "▲", "bad": "✖", "quiet": "○"}
_ACTIONS = {"fix": "Fix", "exclude": "Exclude", "marker": "Mark", "remove": "Remove"}
_TIMELINE_LEGEND = (
    "▲ a leak began, ✖ the process died. Short phases are drawn wider than they were."
)


def render_all(named: Sequence[tuple[str, Report]]) -> str:
    """Return one page for all of a job's invocations. A lone one is shown without its name."""
    html = Fragments("common.html", "report.html")
    parts = []
    for name, report in named:
        parts.append(_header(html, report, name if len(named) > 1 else ""))
        for section in _in_page_order(sections.sections_of(report)):
            parts.append(html.section(section.title, _content(html, section, report)))
    _, first = named[0]
    return html.page(first.verdict, parts, style="", script="")


def _tone(word: str) -> str:
    return _TONES.get(word, "bad")


def _header(html: Fragments, report: Report, name: str) -> Markup:
    build = report.build
    commit = (build.commit or "")[:_SHORT_COMMIT]
    tone = _tone(report.verdict)
    return html(
        "verdict",
        tone=tone,
        sign=_SIGNS[tone],
        verdict=report.verdict,
        meaning=words.meaning(report),
        tally=words.tally(report),
        build=words.join_known(
            " · ", name, build.job, build.branch, commit, f"run {report.run_id}"
        ),
    )


def _in_page_order(all_sections: list[sections.ReportSection]) -> list[sections.ReportSection]:
    """Move the diagnoses up to the findings, so that the answers precede the long timeline."""
    answers = (sections.PrecedentSection, sections.FindingSection, sections.DiagnosisSection)
    return sorted(all_sections, key=lambda section: not isinstance(section, answers))


def _content(html: Fragments, section: sections.ReportSection, report: Report) -> list[Markup]:
    """Return what goes under a section's heading. Without any, the section is left out."""
    match section:
        case sections.PrecedentSection():
            rows = section.rows[:_MOST_ROWS]
            return [html.bullets(f"{subject}: {history}" for subject, history in rows)]
        case sections.FindingSection():
            return _findings(html, section.noteworthy)
        case sections.DiagnosisSection():
            return [_diagnosis(html, group) for group in section.groups[:_MOST_FINDINGS]]
        case sections.TimelineSection():
            return _attempts(html, section)
        case sections.AttentionSection():
            return _tests(html, section.tests, attempt_count=len(report.attempts))
        case sections.QuarantineSection() | sections.DebtSection():
            return [html.bullets(section.lines[:_MOST_ROWS])]
        case sections.InvocationSection():
            return []  # each has a part of the page to itself
        case sections.MarkerSection():
            shown = section.advice[:_MOST_FINDINGS]
            return [html.bullets(_advice(html, advice) for advice in shown)]
        case sections.NoteSection():
            notes = section.notes + [finding.summary for finding in section.findings]
            return [html.bullets(notes[:_MOST_FINDINGS])]


def _left_out(html: Fragments, noun: str, *, total: int, most: int) -> Markup:
    """Return a remark on how many items did not fit, or nothing if all did."""
    if total <= most:
        return Markup()
    return html("aside", text=f"{count_of(total - most, f'more {noun}')} in report.json.")


def _fold(html: Fragments, title: str, text: str, *, is_open: bool) -> Markup:
    """Return preformatted text that a click on its title shows or hides."""
    content = html("pre", text=text)
    return html("fold", open="open" if is_open else "", title=title, content=content)


def _facts(html: Fragments, rows: Iterable[tuple[str, str]]) -> Markup:
    """Return the labelled lines of a card, without those that are empty."""
    parts = [html("fact", name=label.capitalize(), value=value) for label, value in rows if value]
    return joined(parts)


def _findings(html: Fragments, findings: list[Finding]) -> list[Markup]:
    cards = []
    for index, finding in enumerate(findings[:_MOST_FINDINGS]):
        cards.append(_finding(html, finding, is_first=index == 0))
    cards.append(_left_out(html, "finding", total=len(findings), most=_MOST_FINDINGS))
    return cards


def _finding(html: Fragments, finding: Finding, *, is_first: bool) -> Markup:
    rows = words.finding_facts(finding)
    rows.append(("your code", " ← ".join(_own_frames(finding)[:_MOST_OWN_FRAMES])))
    rows.append(("fix", finding.advice))
    if finding.command:
        rows.append(("next", html("code", text=finding.command)))
    rows.append(("signature", html("code", text=finding.signature)))

    evidence = []
    if finding.detail:
        evidence.append(_fold(html, "Output", clip(finding.detail), is_open=True))
    evidence += _stacks(html, finding.stacks, may_open=is_first)
    return html(
        "finding",
        tone=_tone(finding.severity),
        severity=finding.severity,
        kind=finding.kind,
        summary=finding.summary,
        facts=_facts(html, rows),
        evidence=joined(evidence),
    )


def _has_own_code(stack: Stack) -> bool:
    """Return True if a stack has a frame in the project's own Python code."""
    return stack.kind != "native" and any(frame.whose == "user" for frame in stack.frames)


def _own_frames(finding: Finding) -> list[str]:
    """Return the project's frames in the first thread in focus that has any."""
    for stack in finding.stacks:
        if stack.focus and _has_own_code(stack):
            return [stacks.frame_text(frame) for frame in stack.frames if frame.whose == "user"]
    return []


def _stacks(html: Fragments, all_stacks: list[Stack], *, may_open: bool) -> list[Markup]:
    """Return a fold for each distinct stack: those in focus first, then those in own code."""
    ordered = sorted(all_stacks, key=lambda stack: (not stack.focus, not _has_own_code(stack)))
    by_look: dict[tuple[str, ...], list[Stack]] = {}
    for stack in ordered:
        frames = [stacks.frame_text(frame) for frame in stack.frames]
        by_look.setdefault((stack.kind, *frames), []).append(stack)
    groups = list(by_look.values())
    folds = [_stack_fold(html, alike, may_open=may_open) for alike in groups[:_MOST_STACKS]]
    folds.append(_left_out(html, "stack", total=len(groups), most=_MOST_STACKS))
    return folds


def _stack_fold(html: Fragments, alike: list[Stack], *, may_open: bool) -> Markup:
    """Return the fold for the stack that some threads share. Its plumbing is shown in grey."""
    stack = alike[0]
    lines = []
    for frame in stack.frames:
        line = stacks.frame_text(frame) + "\n"
        if is_plumbing(frame):
            line = html("plumbing", text=line)
        lines.append(line)
    title = stacks.title(stack.kind, [other.thread for other in alike])
    title += f", {count_of(len(stack.frames), 'frame')}"
    is_telling = stack.focus and not stacks.is_all_plumbing(stack)
    is_long = stack.kind == "native" and len(stack.frames) > _LONGEST_OPEN_STACK
    return _fold(html, title, joined(lines), is_open=may_open and is_telling and not is_long)


def _diagnosis(html: Fragments, group: Sequence[Diagnosis]) -> Markup:
    diagnosis = group[0]
    rows = [("test", diagnosis.test), *words.diagnosis_facts(group)]
    if diagnosis.command:
        rows.append(("next", html("code", text=diagnosis.command)))
    return html(
        "finding",
        tone="iffy",
        severity="cause",
        kind=diagnosis.cause,
        summary=diagnosis.summary,
        facts=_facts(html, rows),
        evidence=html("pre", text=diagnosis.patch) if diagnosis.patch else "",
    )


def _attempts(html: Fragments, section: sections.TimelineSection) -> list[Markup]:
    """Return the attempts side by side, each with a timeline for each of its processes."""
    columns = []
    for number, attempt in enumerate(section.attempts, start=1):
        findings = [finding for finding in section.findings if finding.attempt == number]
        column = html(
            "attempt",
            number=number,
            tone=_tone(attempt.verdict),
            verdict=attempt.verdict,
            command=clip(" ".join(["pytest", *attempt.args]), _LONGEST_NAME),
            processes=joined(timeline.processes(html, attempt, findings)),
        )
        columns.append(column)
    return [html("attempts", columns=joined(columns)), html("aside", text=_TIMELINE_LEGEND)]


def _tests(html: Fragments, tests: list[Case], *, attempt_count: int) -> list[Markup]:
    """Return a table with a row for each test, and a column for each attempt."""
    numbers = range(1, attempt_count + 1)
    headings = ["Test"] + [f"Attempt {number}" for number in numbers]
    rows = []
    for test in tests[:_MOST_ROWS]:
        cells = joined(_cell(html, test, number) for number in numbers)
        rows.append(html("row", name=clip(test.nodeid, _LONGEST_NAME), cells=cells))
    table = html.table("Tests", headings, rows)
    return [table, _left_out(html, "test", total=len(tests), most=_MOST_ROWS)]


def _cell(html: Fragments, test: Case, number: int) -> Markup:
    """Return the cell for a test's last few executions in the attempt of this number."""
    executions = [execution for execution in test.attempts if execution.attempt == number]
    if not executions:
        return html("cell", text=_outcome(html, "not run"))
    shown = executions[-_MOST_EXECUTIONS_IN_A_CELL:]
    return html("cell", text=joined(_execution(html, execution) for execution in shown))


def _execution(html: Fragments, execution: Execution) -> Markup:
    outcome = _outcome(html, execution.outcome)
    if execution.outcome != "failed":
        return outcome
    title = joined([outcome, " ", first_line(execution.message, _LONGEST_MESSAGE)])
    traceback = clip(execution.text or execution.message, _LONGEST_TRACEBACK)
    return _fold(html, title, traceback, is_open=False)


def _outcome(html: Fragments, outcome: str) -> Markup:
    tone = _tone(outcome)
    return html("outcome", tone=tone, sign=_SIGNS[tone], outcome=outcome)


def _advice(html: Fragments, advice: MarkerAdvice) -> Markup:
    parts = [_ACTIONS[advice.action]]
    target = advice.pattern or words.some(advice.targets)
    if target:
        parts += [" ", html("code", text=target)]
    parts.append(f": {advice.subject}. {advice.reason}")
    return joined(parts)
