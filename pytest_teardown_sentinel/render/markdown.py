"""summary.md. Users' text is escaped or fenced, so it cannot become markup."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..model.report import Finding, Report
from ..model.text import clip, first_line
from . import stacks, words
from .style import one_line, visible

_MOST_FINDINGS = 20
_MOST_TESTS = 25
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&#8203;"}
_MARKUP = r"[\\`*_\[\]#|~$!&<>@]|:(?=//)|(?<=www)\.|^[-+=]|^\d+(?=[.)])"


def text(value: str) -> str:
    def escape(found: re.Match[str]) -> str:
        return found[0] + "\\" if found[0].isdigit() else _ENTITIES.get(found[0], "\\" + found[0])

    return re.sub(_MARKUP, escape, one_line(clip(value, 1_000)).strip())


def code(value: str) -> str:
    value = one_line(clip(value, 500))
    ticks = "`" * (_longest_run(value) + 1)
    return f"{ticks} {value} {ticks}" if "`" in value else f"`{value or ' '}`"


def fenced(value: str, language: str = "text") -> list[str]:
    value = visible(clip(value.rstrip()))
    fence = "`" * max(3, _longest_run(value) + 1)
    return [fence + language, value, fence, ""]


def _longest_run(value: str) -> int:
    return max(map(len, re.findall("`+", value)), default=0)


def summaries(named: Sequence[tuple[str, Report]]) -> str:
    """Of a job's invocations, each with its name."""
    return "\n".join(summary(report, name if named[1:] else "") for name, report in named)


def summary(report: Report, name: str = "") -> str:
    lines = [f"## teardown-sentinel: {report.verdict}" + f" in {code(name)}" * bool(name), ""]
    lines += [f"{words.meaning(report)} ({words.tally(report)})", ""]
    if known := words.precedents(report):
        lines += [f"### New or known ({len(known):,})", ""]
        lines += [*(f"- {code(subject)}: {text(said)}" for subject, said in known[:100]), ""]
    findings = [finding for finding in report.findings if finding.severity != "note"]
    for finding in findings[:_MOST_FINDINGS]:
        lines += _finding(finding)
    if len(findings) > _MOST_FINDINGS:
        lines += [f"{len(findings) - _MOST_FINDINGS:,} more findings are in report.json.", ""]
    for outcome, title in (("failed", "Failed"), ("flaky", "Flaky"), ("not_run", "Never ran")):
        lines += _tests(report, outcome, title)
    if entries := words.quarantine(report):
        lines += [f"### Quarantine ({len(entries):,})", ""]
        lines += [*(f"- {text(entry)}" for entry in entries[:100]), ""]
    for one in report.diagnoses[:_MOST_FINDINGS]:
        lines += [f"### Why {code(one.test)} fails: {text(one.cause)}", "", text(one.summary), ""]
        lines += [f"- **{n.capitalize()}:** {text(v)}" for n, v in words.diagnosis_facts(one)]
        lines += ["", *(fenced(one.command, "sh") if one.command else ())]
    if debts := words.debts(report):
        lines += [f"### Debts ({len(debts):,})", ""]
        lines += [*(f"- {text(debt)}" for debt in debts[:_MOST_TESTS]), ""]
    notes = report.notes + [
        f.summary for f in report.findings if f.severity == "note" and not f.leak
    ]
    if notes:
        lines += ["### Notes", "", *(f"- {text(note)}" for note in notes[:_MOST_FINDINGS]), ""]
    return "\n".join(lines)


def _finding(finding: Finding) -> list[str]:
    lines = [f"### {finding.severity.capitalize()}: {text(finding.kind)}", ""]
    lines += [text(finding.summary), ""]
    lines += [f"- **{name.capitalize()}:** {text(value)}" for name, value in words.facts(finding)]
    if finding.advice:
        lines.append(f"- **Fix:** {text(finding.advice)}")
    if finding.command:
        lines.append(f"- **Next:** {code(finding.command)}")
    lines += [f"- **Signature:** {code(finding.signature)}", ""]
    if finding.stacks:
        lines += fenced("\n".join(stacks.folded(finding.stacks, most_frames=20)))
    if finding.detail:
        lines += fenced(finding.detail)
    return lines


def _tests(report: Report, outcome: str, title: str) -> list[str]:
    tests = [test for test in report.tests if test.outcome == outcome]
    if not tests:
        return []
    lines = [f"### {title} ({len(tests):,})", ""]
    for test in tests[:_MOST_TESTS]:
        message = words.last_failure(test)
        lines.append(
            f"- {code(test.nodeid)}" + (f": {text(first_line(message))}" if message else "")
        )
    if len(tests) > _MOST_TESTS:
        lines.append(f"- and {len(tests) - _MOST_TESTS:,} more")
    return [*lines, ""]
