"""Finds the state through which earlier tests turn a test's outcome round."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from ...model.command import TrialSpec
from ...model.paths import relative
from ..trial import Trial
from .study import Study

_MOST_PUT_BACK = 6
_MOST_LISTED = 10


def state_behind(study: Study, turning: TrialSpec) -> list[str]:
    """Return what the earlier tests leave. If putting one item back undoes that, only that one."""
    study.announce("looking for the state that is left behind")
    turning = replace(turning, variations={**study.alone.variations, **turning.variations})
    seen = study.observe(turning.varied("order", "watch"))
    changes = {name: f"{name}: {old} -> {new}" for name, old, new in seen.said("changed")}
    for name in list(changes)[:_MOST_PUT_BACK]:
        if study.quick(turning.varied("order", name)) == study.sign_alone:
            return [changes[name]]
    files = _changed_files(seen, Path(study.runner.command.rootdir))
    if len(files) == 1 and not changes:
        return files
    return [f"{text} (not confirmed)" for text in [*files, *changes.values()][:_MOST_LISTED]]


def _changed_files(trial: Trial, rootdir: Path) -> list[str]:
    """Describe a trial's changes, without git's own: even `git status` rewrites the index."""
    lines = []
    for change in sorted(trial.changes or []):
        name = relative(change.path, rootdir.resolve())
        if ".git" in name.split("/"):
            continue
        if change.is_folder:
            name += "/"
        lines.append(f"file {name}: {change.how}")
    return lines
