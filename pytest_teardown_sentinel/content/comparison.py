"""Compares the project's files after an attempt with those after the attempts before it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ..journal.facts import Facts
from ..model import layout
from ..model.attempt import AttemptInfo
from ..model.report import Attempt
from . import alterations, edits, snapshot
from .snapshot import Alteration
from .stored import load_snapshot, store_snapshot


class Content:
    """The project's files at the end of one attempt."""

    def __init__(self, facts: Facts, attempt_folder: Path) -> None:
        self._facts = facts
        self._folder = attempt_folder
        self._now = snapshot.take(facts.info.rootdir, facts.info.started, facts.info.folder)
        self._before = load_snapshot(attempt_folder / layout.SOURCE_AT_START)
        self._earlier_alterations: list[Alteration] = []

    def edit_since(self, earlier_folder: Path, earlier: AttemptInfo) -> str | None:
        """Name something that the user has changed since that run."""
        if self._now is None:
            return None
        read = self._facts.reads
        stored = earlier_folder / layout.SOURCE
        before = load_snapshot(stored)
        if before is None:
            return edits.code_newer_than(self._now, earlier.started, read)
        if edit := edits.first_edit(before, self._now, read):
            return edit
        return edits.outside_code_newer_than(stored, self._now, read, self._facts.info.rootdir)

    def note_altered_files(self, attempt: Attempt, earlier_run_ids: Sequence[str]) -> None:
        """Note in the attempt which files it used that those earlier ones had altered.

        Call this before `store`, which then compares with the last of their snapshots.
        """
        used = []
        for run_id in earlier_run_ids:
            if before := load_snapshot(self._folder.parent / run_id / layout.SOURCE):
                self._before = before
                self._earlier_alterations += before.alterations
                used += alterations.used_by(self._facts, before, self._now)
        attempt.changed_files = sorted({alteration.path for alteration in used})
        if used:
            attempt.notes.append(_explanation(used))

    def store(self) -> None:
        """Keep the snapshot for a retry, with all that the attempts so far have altered."""
        if self._now is not None:
            own = alterations.find(self._before, self._now, self._facts)
            self._now.alterations = [*self._earlier_alterations, *own]
        store_snapshot(self._now, self._folder / layout.SOURCE)


def _explanation(used: Sequence[Alteration]) -> str:
    """Return the note that says why a retry that used these files clears nothing."""
    first = used[0]
    others = len({alteration.path for alteration in used}) - 1
    what = f"{first.path} and {others:,} more files" if others else first.path
    return (
        f"The retry proves nothing: it used {what}, {first.how} while an earlier attempt ran. "
        "If the new content is right, commit it or generate it before the tests. If it is only a "
        "cache or scratch data, have git ignore it or use tmp_path. Then run again, without --lf."
    )
