"""The section that follows pytest's own summary. Without colour, it is also the sidecar's text."""

from __future__ import annotations

import os

from ..model import layout
from ..model.paths import relative
from ..model.report import Diagnosis, Finding, Report
from ..model.text import count_of, first_line
from . import stacks, words
from .style import Style, defuse, one_line, visible

_MOST_FINDINGS = 6
_MOST_TESTS = 5
_DETAIL_LINES = 12
_SEVERITY_COLOURS = {"error": "red", "warning": "yellow", "note": "dim"}


def verdict_colour(verdict: str) -> str:
    return {"passed": "green", **dict.fromkeys(("flaky", "quarantined", "no-tests"), "yellow")}.get(
        verdict, "red"
    )


def has_news(report: Report) -> bool:
    """Whether there is anything that pytest's own summary has not said."""
    noteworthy = bool(report.quarantine or report.history) or any(
        finding.severity != "note" for finding in report.findings
    )
    overruled = report.exit_code and any(one.pytest_exit_code == 0 for one in report.attempts)
    retried = len(report.attempts) > 1 or any(d.state == "tolerated" for d in report.debts)
    return noteworthy or bool(overruled) or retried or report.verdict == "flaky"


def after_run(report: Report, style: Style, folder: str, remark: str | None = None) -> str:
    if has_news(report):
        # A process that died left pytest's progress line unfinished.
        return "\n" + section(report, style, folder)
    exit_seen = "clean exit" if report.supervised else "exit not watched"
    if any(process.phase == "host" for process in report.attempts[-1].processes):
        exit_seen = "exit still to come"
    suffix = f", {exit_seen}" if report.verdict in ("passed", "test-failure") else ""
    if report.markers:
        suffix += f"; {words.markers(report)} (see {layout.MARKERS})"
    if remark:
        suffix += f". {one_line(remark)}"
    return style.paint(
        f"teardown-sentinel: {report.verdict}{suffix}", verdict_colour(report.verdict)
    )


def section(report: Report, style: Style, folder: str | None, *, everything: bool = False) -> str:
    title = f"teardown-sentinel: {report.verdict}"
    lines = [style.rule(title, verdict_colour(report.verdict), "bold")]
    lines += body(report, style, everything=everything)
    if folder is not None:
        lines += ["", defuse(f"Full report: {one_line(_nearby(folder, layout.PAGE))}")]
    return "\n".join(lines)


def body(report: Report, style: Style, *, everything: bool = False) -> list[str]:
    lines = style.wrap(f"{words.meaning(report)} ({words.tally(report)})")
    if known := words.precedents(report):
        lines += ["", f"New or known ({len(known):,}):"]
        for subject, summary in known[: None if everything else 20]:
            lines += style.wrap(f"{subject[:300]} - {summary}", "  ", "    ")
    findings = [f for f in report.findings if everything or f.severity != "note"]
    shown = findings if everything else findings[:_MOST_FINDINGS]
    for finding in shown:
        brief = not everything and finding.severity != "error" and bool(report.errors)
        lines += ["", *finding_lines(finding, style, brief=brief)]
    if len(findings) > len(shown):
        lines += ["", f"... and {count_of(len(findings) - len(shown), 'more finding')}."]
    unclear = len(report.attempts) > 1 or bool(report.quarantine)
    lines += _test_lists(report, style, with_failed=everything or unclear)
    if entries := words.quarantine(report):
        lines += ["", f"Quarantine ({len(entries):,}):"]
        lines += [line for entry in entries[:50] for line in style.wrap(entry[:600], "  ", "    ")]
    for diagnosis in report.diagnoses:
        lines += ["", *diagnosis_lines(diagnosis, style)]
    if debts := words.debts(report):
        lines += ["", f"Debts ({len(debts):,}):"]
        for debt in debts[: None if everything else _MOST_FINDINGS]:
            lines += style.wrap(debt[:600], "  ", "    ")
    if report.invocations:
        lines += ["", "This job's invocations, the worst first:"]
        for one in report.invocations:
            lines += style.wrap(f"{one.verdict}: {one.name} (runs/{one.run_id})", "  ", "    ")
    if report.markers:
        lines += ["", *style.wrap(f"Marker advice, in {layout.MARKERS}: {words.markers(report)}.")]
    if report.notes:
        lines += ["", *(line for note in report.notes[:10] for line in style.wrap(note))]
    return lines


def finding_lines(finding: Finding, style: Style, *, brief: bool = False) -> list[str]:
    label = f"{finding.severity.upper()} {one_line(finding.kind)}:"
    lines = style.wrap(finding.summary, f"{label} ", "  ")
    painted = style.paint(label, _SEVERITY_COLOURS[finding.severity], "bold")
    lines[0] = lines[0].replace(label, painted, 1)
    for name, text in words.facts(finding):
        lines += style.wrap(text, f"  {name + ':':<9}")
    if brief:
        return lines
    evidence = stacks.folded(finding.stacks) + _last_lines(finding.detail)
    lines += [style.paint(defuse(f"    {line}"), "dim") for line in evidence]
    if finding.advice:
        lines += style.wrap(finding.advice, "  fix:     ")
    if finding.command:
        lines.append(f"  next:    {style.paint(defuse(one_line(finding.command)), 'bold')}")
    return lines


def diagnosis_lines(diagnosis: Diagnosis, style: Style) -> list[str]:
    title = f"{diagnosis.cause}: {diagnosis.test} ({count_of(diagnosis.runs, 'run')})"
    lines = [style.paint(line, "bold") for line in style.wrap(title, "", "  ")]
    lines += style.wrap(diagnosis.summary, "  ")
    for name, text in words.diagnosis_facts(diagnosis):
        lines += style.wrap(text, f"  {name + ':':<9}")
    if diagnosis.command:
        lines.append(f"  next:    {style.paint(defuse(one_line(diagnosis.command)), 'bold')}")
    return lines


def _last_lines(detail: str) -> list[str]:
    lines = [line[:300] for line in visible(detail).rstrip().splitlines()]
    return lines if len(lines) <= _DETAIL_LINES else ["...", *lines[-_DETAIL_LINES:]]


def _test_lists(report: Report, style: Style, *, with_failed: bool) -> list[str]:
    lines = []
    titles = {"failed": "Failed", "flaky": "Flaky", "not_run": "Never ran"}
    for outcome, title in titles.items():
        tests = [test for test in report.tests if test.outcome == outcome]
        if not tests or (outcome == "failed" and not with_failed):
            continue
        lines += ["", f"{title} ({len(tests):,}):"]
        for test in tests[:_MOST_TESTS]:
            said = (first_line(a.message, 100) for a in test.attempts if a.outcome == "failed")
            why = "".join(f" - {message}" for message in list(dict.fromkeys(said))[:3] if message)
            lines += style.wrap(test.nodeid[:300] + why, "  ", "    ")
        if len(tests) > _MOST_TESTS:
            lines.append(f"  ... and {len(tests) - _MOST_TESTS:,} more")
    return lines


def _nearby(folder: str, name: str) -> str:
    path = os.path.join(folder, name)
    try:
        nearby = relative(path)
    except OSError:
        return path
    return path if nearby.startswith("..") else nearby
