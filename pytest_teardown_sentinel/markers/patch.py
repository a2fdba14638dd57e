"""Makes markers.patch. It reads the user's files, and never writes to them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

from ..journal import events
from ..model import nodeids
from ..model.paths import relative
from ..model.report import MarkerAdvice, MarkerEdits, Report
from ..model.structs import Struct
from ..system.decoding import encoding_of_source
from ..system.diffs import name_in_patch, unified_diff
from ..system.git import repository_top
from ..system.secrets import scrub
from ..verdict.merging import merge_markers
from . import edits, source

#: Returns a file's new text, or None if it cannot safely edit the file.
_Editor = Callable[[str], str | None]


class AdvisedRun(Struct):
    """One of a job's runs that has marker advice, and its own patch."""

    name: str
    report: Report
    patch: bytes


def edits_for(report: Report, gate: events.Gate) -> tuple[MarkerEdits, bytes]:
    """Return the edits that a report's advice calls for, and the exact bytes of their patch.

    `gate` says where pytest's configuration file is, and which threads it excludes already.
    """
    patch, by_hand = make_patch(report.markers, Path(report.rootdir), gate)
    result = MarkerEdits(
        patch=scrub(patch.decode(errors="replace")),
        by_hand=by_hand,
        inifile=gate.inifile,
        excluded=gate.exclude,
    )
    if pattern := edits.combined_pattern(gate.exclude, report.markers):
        result.setting = edits.setting(pattern, toml=is_toml(gate.inifile))
    return result, patch


def job_patch(runs: Sequence[AdvisedRun], *, has_sources: bool) -> bytes:
    """Return one patch for all of a job's runs.

    Two runs of one project may edit the same line, so their patch is made anew from the advice of
    both. That takes the project's files. Without `has_sources`, the first run's patch has to do.
    """
    by_project: dict[str, list[AdvisedRun]] = {}
    for run in runs:
        by_project.setdefault(run.report.rootdir, []).append(run)
    patch = b""
    for rootdir, (first, *others) in by_project.items():
        if not others or not has_sources:
            patch += first.patch
            continue
        all_advice = first.report.markers
        for other in others:
            all_advice = merge_markers(all_advice, other.report.markers)
        stored = first.report.marker_edits or MarkerEdits()
        gate = events.Gate(stored.excluded, stored.inifile)
        joint_patch, _ = make_patch(all_advice, Path(rootdir), gate)
        patch += joint_patch
    return patch


def make_patch(
    all_advice: Sequence[MarkerAdvice], rootdir: Path, gate: events.Gate
) -> tuple[bytes, list[str]]:
    """Return the patch that adds the markers and exclusions, and the files to edit by hand."""
    editors = _module_editors(all_advice, rootdir)
    by_hand = []
    if pattern := edits.combined_pattern(gate.exclude, all_advice):
        if gate.inifile:
            editors[Path(gate.inifile)] = functools.partial(
                edits.set_exclude, pattern=pattern, toml=is_toml(gate.inifile)
            )
        else:
            by_hand.append("pytest's configuration file")

    top = Path(repository_top(str(rootdir)) or rootdir)
    patch = b""
    for path, editor in editors.items():
        try:
            patch += _diff(path, top, editor)
        except (OSError, SyntaxError, ValueError, RecursionError):
            by_hand.append(relative(path, rootdir))
    return patch, by_hand


def is_toml(inifile: str | None) -> bool:
    """Return True if the project configures pytest in a TOML file."""
    return inifile is not None and inifile.endswith(".toml")


def _module_editors(all_advice: Sequence[MarkerAdvice], rootdir: Path) -> dict[Path, _Editor]:
    """Return an editor for each test module that needs markers, in the order of their names."""
    targets_by_file: dict[str, list[list[str]]] = {}
    for advice in all_advice:
        if advice.action != "marker":
            continue
        for target in advice.targets:
            file, *names = nodeids.split(target)
            targets_by_file.setdefault(file, []).append(names)
    return {
        rootdir / file: functools.partial(source.add_markers, targets=targets)
        for file, targets in sorted(targets_by_file.items())
    }


def _diff(path: Path, top: Path, editor: _Editor) -> bytes:
    """Return the patch for one file, in its own encoding. Raise if it must be edited by hand."""
    name = name_in_patch(path, top)
    before = path.read_bytes()
    encoding = encoding_of_source(before)
    edited = editor(before.decode(encoding))
    if edited is None:
        raise ValueError(f"cannot safely edit {name}")
    return unified_diff(name, before, edited.encode(encoding))
