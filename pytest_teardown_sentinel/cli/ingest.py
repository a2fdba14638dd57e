"""`teardown-sentinel history ingest`: adds files to the history. `history` has its arguments."""

from __future__ import annotations

import argparse
import shutil
import tempfile
from pathlib import Path

from ..finish.attempts import stored_report
from ..history import ingest
from ..history.store import Store, open_store
from ..history.writing import AddedCounts
from ..model.errors import InputError
from ..model.structs import fields_of
from ..model.text import count_of
from .arguments import BAD_INPUT
from .console import CommandResult, Console


def handle(arguments: argparse.Namespace, console: Console) -> CommandResult:
    """Add every file that can be read. If any cannot, say so and exit as for bad input."""
    given = ingest.RunOverrides(arguments.commit, arguments.branch, arguments.job, arguments.time)
    paths = ingest.files_of(arguments.paths)
    added = AddedCounts()
    problems = []
    used_any = False
    with open_store(arguments.db, create=True) as store:
        for number, path in enumerate(paths, start=1):
            try:
                remark = _add_file(path, given, store, added)
            except InputError as error:
                # A folder of artifacts holds all sorts of files, but a named one was meant.
                if isinstance(error, ingest.UnrelatedFile) and path not in arguments.paths:
                    continue
                problems.append(f"{path}: {error}")
                console.error(f"skipped {path}: {error}")
                continue
            used_any = True
            if remark:
                console.warn(f"{path}: {remark}.")
            console.progress(f"{number:,} of {len(paths):,} files ...")
    if not used_any and not problems:
        raise InputError("found no report, JUnit file or job record there")
    return CommandResult(
        data={**fields_of(added), "skipped": problems},
        text=f"Added {count_of(added.runs, 'run')}, {count_of(added.jobs, 'job record')} "
        f"and {count_of(added.tests, 'test result')}.",
        status=BAD_INPUT if problems else 0,
    )


def _add_file(
    path: Path, given: ingest.RunOverrides, store: Store, added: AddedCounts
) -> str | None:
    """Store a file's runs, and count them in `added`. Return a remark if part of it was skipped."""
    if ingest.is_database(path):
        _merge_history(path, store, added)
        return None
    runs, remark = ingest.read_runs(path, given, stored_report)
    store.add(runs, added)
    return remark


def _merge_history(path: Path, store: Store, added: AddedCounts) -> None:
    """Add the runs of another history, which stays as it is."""
    with tempfile.TemporaryDirectory() as folder:
        # Opening it may migrate it, so the copy must be writable even if the original is not.
        copy = shutil.copyfile(path, Path(folder, path.name))
        with open_store(str(copy)) as other:
            store.add_store(other, added)
