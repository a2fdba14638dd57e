"""markers.md: what to do about each leak."""

from __future__ import annotations

import os
import shlex

from ..edits import config, python
from ..model import events, layout
from ..model.report import MarkerAdvice, Report
from . import words
from .markdown import code, fenced, text

_MOST_PER_SECTION = 200
_MOST_TARGETS = 20
_TITLES = {
    "fix": "Fix these",
    "exclude": "Exclude these by name",
    "marker": "Mark these",
    "remove": "Markers that this run did not need",
}


def render(report: Report, gate: events.Gate, patch_folder: str | None, by_hand: list[str]) -> str:
    lines = ["# Threadleak marker advice", ""]
    if patch_folder:
        patch = os.path.relpath(os.path.join(patch_folder, layout.PATCH), report.rootdir)
        lines += ["To make the edits below, run this in pytest's rootdir:", ""]
        lines += fenced(f"git apply {shlex.quote(patch)}", "sh")
    if by_hand:
        lines += [f"Edit these by hand: {', '.join(map(code, by_hand))}.", ""]
    for action, title in _TITLES.items():
        chosen = [advice for advice in report.markers if advice.action == action]
        if not chosen:
            continue
        lines += [f"## {title}", ""]
        if action == "marker":
            lines += fenced(f"@{python.MARK}", "python")
        elif pattern := config.combined_pattern(gate.exclude, chosen):
            toml = (gate.inifile or "").endswith(".toml")
            lines += fenced(config.setting(pattern, toml=toml), "toml" if toml else "ini")
        for advice in chosen[:_MOST_PER_SECTION]:
            lines += _entry(advice, report)
        if len(chosen) > _MOST_PER_SECTION:
            lines.append(f"- {len(chosen) - _MOST_PER_SECTION:,} more are in report.json.")
        lines.append("")
    return "\n".join(lines)


def _entry(advice: MarkerAdvice, report: Report) -> list[str]:
    lines = [f"- {text(advice.subject)}. {text(advice.reason)}"]
    finding = next((f for f in report.findings if f.signature == advice.signature), None)
    if finding and finding.culprit:
        lines.append(f"  - Started by {code(words.culprit_name(finding.culprit))}")
    if finding and advice.action == "fix" and finding.advice:
        lines.append(f"  - {text(finding.advice)}")
    if advice.action == "marker":
        lines += [f"  - Mark {code(target)}" for target in advice.targets[:_MOST_TARGETS]]
        if len(advice.targets) > _MOST_TARGETS:
            lines.append(f"  - and {len(advice.targets) - _MOST_TARGETS:,} more")
    return lines
