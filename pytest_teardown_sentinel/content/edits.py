"""Tells whether the user has changed the project between a run and its `--lf`.

If so, `--lf` is a new run, and a test that has been fixed is `passed` and not `flaky`. That forgets
what the first attempt showed, so in doubt we say that nothing has changed: what a run wrote is its
output, and a file that comes or goes counts only if it is code.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection
from pathlib import Path

from .snapshot import CODE, DELETED, OUTPUT, SETTINGS, File, Snapshot, have_same_content


def first_edit(before: Snapshot, after: Snapshot, read: Collection[str]) -> str | None:
    """Name something that the user has changed. `read` has the files that the later run used."""
    if before.packages != after.packages:
        return "the installed packages"
    old = _present(before)
    new = _present(after)
    altered = {alteration.path for alteration in before.alterations}
    for path in sorted(old.keys() | new.keys()):
        earlier = old.get(path)
        later = new.get(path)
        if earlier and later and path in altered and earlier.committed != later.committed:
            return path  # a test had brought it up to date, and the user has committed that
        if _is_edit(earlier, later) and _belongs_to_the_run(later or old[path], read):
            return path
    return None


def code_newer_than(snapshot: Snapshot, moment: float, read: Collection[str]) -> str | None:
    """Name edited code by its time alone, for an attempt that was killed before its snapshot."""
    for file in snapshot.files:
        is_edited = _is_code_or_settings(file) and not file.written and file.changed_at > moment
        if is_edited and _belongs_to_the_run(file, read):
            return file.path
    return None


def outside_code_newer_than(
    reference: Path, snapshot: Snapshot, read: Collection[str], rootdir: str
) -> str | None:
    """Name code that no snapshot covers, such as an editable dependency, if it is newer."""
    covered = snapshot.by_path()
    for path in sorted(read):
        if path in covered or not path.startswith("../") or not path.endswith(CODE):
            continue
        with contextlib.suppress(OSError):
            if Path(rootdir, path).stat().st_mtime > reference.stat().st_mtime:
                return path
    return None


def _present(snapshot: Snapshot) -> dict[str, File]:
    return {file.path: file for file in snapshot.files if file.digest != DELETED}


def _is_code_or_settings(file: File) -> bool:
    return file.path.endswith(CODE + SETTINGS)


def _is_edit(earlier: File | None, later: File | None) -> bool:
    """Return True if the user, and not a run, has made the difference. None is a missing file."""
    if later and later.written:
        return False
    if earlier is None or later is None:
        return any(file is not None and _is_code_or_settings(file) for file in (earlier, later))
    is_output = earlier.written or earlier.path.endswith(OUTPUT)
    if is_output and not _is_code_or_settings(earlier):
        return False
    return not have_same_content(earlier, later)


def _belongs_to_the_run(file: File, read: Collection[str]) -> bool:
    """Return False for an unread file that git ignores, or that is elsewhere in a monorepo."""
    if file.ignored or file.path.startswith("../"):
        return file.path in read
    return True
