"""Writes up the advice of a job's runs as markers.md."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence

from ..model import layout
from ..model.paths import relative
from ..model.report import MARK, Finding, MarkerAdvice, MarkerEdits, Report
from ..render import words
from ..render.markdown import code, fenced, text
from .patch import AdvisedRun, is_toml

_MOST_PER_SECTION = 200
_MOST_TARGETS = 20
_TITLES = {
    "fix": "Fix these",
    "exclude": "Exclude these by name",
    "marker": "Mark these",
    "remove": "Markers that this run did not need",
}


def render_job(runs: Sequence[AdvisedRun], *, has_patch: bool) -> str:
    """Return markers.md for all of a job's runs that have advice. A lone one is not named."""
    lines = ["# Threadleak marker advice", ""]
    if has_patch:
        report = runs[0].report
        patch = relative(os.path.join(report.folder, layout.PATCH), report.rootdir)
        lines += ["To make the edits below, run this in pytest's rootdir:", ""]
        lines += fenced(f"git apply {shlex.quote(patch)}", "sh")
    for run in runs:
        if len(runs) > 1:
            lines += [f"# In {code(run.name)}", ""]
        lines += _run_lines(run.report)
    return "\n".join(lines)


def _run_lines(report: Report) -> list[str]:
    lines = []
    marker_edits = report.marker_edits or MarkerEdits()
    if marker_edits.by_hand:
        names = ", ".join(code(name) for name in marker_edits.by_hand)
        lines += [f"Edit these by hand: {names}.", ""]
    for action, title in _TITLES.items():
        chosen = [advice for advice in report.markers if advice.action == action]
        if not chosen:
            continue
        lines += [f"## {title}", ""]
        lines += _code_to_add(action, marker_edits)
        for advice in chosen[:_MOST_PER_SECTION]:
            lines += _advice_lines(advice, _finding_behind(advice, report))
        if len(chosen) > _MOST_PER_SECTION:
            lines.append(f"- {len(chosen) - _MOST_PER_SECTION:,} more are in report.json.")
        lines.append("")
    return lines


def _code_to_add(action: str, marker_edits: MarkerEdits) -> list[str]:
    """Return a block with the marker or setting that the advice of one action calls for."""
    if action == "marker":
        return fenced(f"@{MARK}", "python")
    if action != "exclude" or not marker_edits.setting:
        return []
    return fenced(marker_edits.setting, "toml" if is_toml(marker_edits.inifile) else "ini")


def _finding_behind(advice: MarkerAdvice, report: Report) -> Finding | None:
    for finding in report.findings:
        if finding.signature == advice.signature:
            return finding
    return None


def _advice_lines(advice: MarkerAdvice, finding: Finding | None) -> list[str]:
    lines = [f"- {text(advice.subject)}. {text(advice.reason)}"]
    if finding and finding.culprit:
        lines.append(f"  - Started by {code(words.culprit_name(finding.culprit))}")
    if finding and finding.advice and advice.action == "fix":
        lines.append(f"  - {text(finding.advice)}")
    if advice.action == "marker":
        lines += [f"  - Mark {code(target)}" for target in advice.targets[:_MOST_TARGETS]]
        if len(advice.targets) > _MOST_TARGETS:
            lines.append(f"  - and {len(advice.targets) - _MOST_TARGETS:,} more")
    return lines
