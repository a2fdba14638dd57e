"""Finds the quarantine file: the one that the user names, or else the one in the rootdir."""

from __future__ import annotations

import os
from pathlib import Path

from ..model import layout
from ..system.files import StrPath


def locate(named: str | None, rootdir: StrPath) -> str | None:
    """Return the path of the quarantine file that is in force, or None if there is none.

    `named` is the user's choice: a path, "off", or nothing for the rootdir's file if it has one.
    """
    if named == "off":
        return None
    if named:
        return named
    default = default_path(rootdir)
    # A broken link counts, so that it is reported instead of silently covering nothing.
    if os.path.lexists(default):
        return default
    return None


def default_path(rootdir: StrPath) -> str:
    """Return where a project's quarantine file is, or would be."""
    return os.path.join(rootdir, layout.QUARANTINE)


def guess_rootdir(report_folder: Path, recorded_rootdir: str | None = None) -> Path:
    """Return the rootdir for a command that has no pytest to ask.

    That is the rootdir that a report has recorded, if we are inside it. Else it is the nearest
    folder with a quarantine file, and else the one that holds the report folder.
    """
    enclosing = [Path.cwd(), *Path.cwd().parents]
    if recorded_rootdir and Path(recorded_rootdir) in enclosing:
        return Path(recorded_rootdir)
    for folder in enclosing:
        if os.path.exists(default_path(folder)):
            return folder
    return report_folder.resolve().parent
