"""Tells whether a checkout has uncommitted edits, so that the history does not blame its commit."""

from __future__ import annotations

import hashlib
import os

from ..system import files
from ..system.git import repository_top, run_git
from .snapshot import OUTPUT, is_hidden

#: An untracked file that ends so is some run's output, such as the history itself.
_WRITTEN_BY_RUNS = (*OUTPUT, ".db", ".db-journal")
_UNTRACKED = "??"
_GIT_SECONDS = 5.0
#: More changed files than this are not looked at one by one.
_MOST_FILES = 2_000
_DIGEST_BYTES = 8


def digest_of_edits(rootdir: str, report_folder: str) -> str | None:
    """Return a text that is equal while the uncommitted edits are. Return None if there are none.

    Where that cannot be told, the text is one that no other run has.
    """
    top = repository_top(rootdir)
    if top is None:
        return None
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all")
    status = run_git(top, "--no-optional-locks", "status", *options, timeout=_GIT_SECONDS)
    if status is None:
        return os.urandom(_DIGEST_BYTES).hex()

    edited = []
    for line in filter(None, os.fsdecode(status).split("\0")):
        state = line[:2]
        path = line[3:]
        if state != _UNTRACKED or not _is_output(path, top, report_folder):
            edited.append(path)
    if not edited:
        return None
    if len(edited) > _MOST_FILES:
        return os.urandom(_DIGEST_BYTES).hex()
    stamps = [(path, files.stamp(os.path.join(top, path))) for path in edited]
    return hashlib.blake2b(ascii(stamps).encode(), digest_size=_DIGEST_BYTES).hexdigest()


def _is_output(path: str, top: str, report_folder: str) -> bool:
    """Return True if an untracked file is a tool's doing. `path` is from the repository's top."""
    whole_path = os.path.normpath(os.path.join(top, path))
    is_ours = report_folder != top and whole_path.startswith(report_folder + os.sep)
    return is_hidden(path) or is_ours or path.endswith(_WRITTEN_BY_RUNS)
