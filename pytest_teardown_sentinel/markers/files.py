"""Makes markers.patch and markers.md. It reads the user's files, and never writes to them."""

from __future__ import annotations

import codecs
import difflib
import functools
import io
import os
import shlex
import tokenize
from collections.abc import Callable, Sequence
from pathlib import Path

from ..journal import events
from ..model import layout, nodeids
from ..model.paths import relative
from ..model.report import MarkerAdvice, Report
from ..render import words
from ..render.markdown import code, fenced, text
from . import edits

_Editor = Callable[[str], str | None]
_MOST_PER_SECTION = 200
_MOST_TARGETS = 20
_TITLES = {
    "fix": "Fix these",
    "exclude": "Exclude these by name",
    "marker": "Mark these",
    "remove": "Markers that this run did not need",
}


def make_patch(
    advice: Sequence[MarkerAdvice], rootdir: Path, gate: events.Gate
) -> tuple[bytes, list[str]]:
    """The patch, and the files that it could not cover."""
    by_file: dict[str, list[list[str]]] = {}
    for target in (target for one in advice if one.action == "marker" for target in one.targets):
        file, *names = nodeids.split(target)
        by_file.setdefault(file, []).append(names)
    editors: dict[Path, _Editor] = {
        rootdir / file: functools.partial(edits.add_markers, targets=targets)
        for file, targets in sorted(by_file.items())
    }
    by_hand = []
    if pattern := edits.combined_pattern(gate.exclude, advice):
        if gate.inifile:
            toml = gate.inifile.endswith(".toml")
            editors[Path(gate.inifile)] = lambda text: edits.set_exclude(text, pattern, toml=toml)
        else:
            by_hand.append("pytest's configuration file")
    # `git apply` silently skips paths that are not given from the top of the repository.
    top = next((one for one in (rootdir, *rootdir.parents) if (one / ".git").exists()), rootdir)
    patch = b""
    for path, edit in editors.items():
        try:
            patch += _diff(path.relative_to(top).as_posix(), path.read_bytes(), edit)
        except (OSError, SyntaxError, ValueError, RecursionError):
            by_hand.append(relative(path, rootdir))
    return patch, by_hand


def _diff(name: str, before: bytes, edit: _Editor) -> bytes:
    encoding = tokenize.detect_encoding(io.BytesIO(before).readline)[0].removesuffix("-sig")
    mark = codecs.BOM_UTF8 if before.startswith(codecs.BOM_UTF8) else b""
    edited = edit(before[len(mark) :].decode(encoding))
    if edited is None or not name.isprintable() or '"' in name or "\\" in name:
        raise ValueError(name)
    old, new = (io.BytesIO(data).readlines() for data in (before, mark + edited.encode(encoding)))
    a, b = (os.fsencode(f"{side}/{name}" + "\t" * (" " in name)) for side in "ab")
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for line in difflib.diff_bytes(difflib.unified_diff, old, new, a, b)
    )


def render(report: Report, gate: events.Gate, patch_folder: str | None, by_hand: list[str]) -> str:
    lines = ["# Threadleak marker advice", ""]
    if patch_folder:
        patch = relative(os.path.join(patch_folder, layout.PATCH), report.rootdir)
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
            lines += fenced(f"@{edits.MARK}", "python")
        elif pattern := edits.combined_pattern(gate.exclude, chosen):
            toml = (gate.inifile or "").endswith(".toml")
            lines += fenced(edits.setting(pattern, toml=toml), "toml" if toml else "ini")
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
