"""Lists what is in the checkout, and how a copy would hold each thing."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from . import tree
from .scope import is_project

Kind = Literal["file", "folder", "link", "channel", "installed", "git-objects"]


class SurveyEntry(NamedTuple):
    """One thing in the checkout.

    A `channel` is a socket, FIFO or device. `installed` and `git-objects` are large folders whose
    contents are not listed: one inside a virtual environment or node_modules, and git's store.
    """

    path: str
    kind: Kind
    status: os.stat_result


def survey(folders: Sequence[Path]) -> Iterator[SurveyEntry]:
    """Yield everything but bytecode, each folder before its contents."""
    for top in folders:
        yield from _survey_folder(str(top))


def _survey_folder(top: str) -> Iterator[SurveyEntry]:
    entered: set[str] = set()
    installations: set[str] = set()
    for path, status in tree.walk(top, entered.__contains__):
        parent, _, name = path.rpartition(os.sep)
        if name == tree.BYTECODE:
            continue
        if tree.is_link(status):
            yield SurveyEntry(path, "link", status)
        elif stat.S_ISREG(status.st_mode):
            yield SurveyEntry(path, "file", status)
        elif not stat.S_ISDIR(status.st_mode):
            yield SurveyEntry(path, "channel", status)
        elif parent in installations:
            yield SurveyEntry(path, "installed", status)
        elif name == "objects" and is_git_folder(parent):
            yield SurveyEntry(path, "git-objects", status)
        else:
            entered.add(path)
            if path != top and _is_installation(path):
                installations.add(path)
            yield SurveyEntry(path, "folder", status)


def is_git_folder(folder: str) -> bool:
    """Tell whether git keeps a repository's or a worktree's own data here."""
    if not os.path.isfile(os.path.join(folder, "HEAD")):
        return False
    return any(os.path.exists(os.path.join(folder, name)) for name in ("refs", "commondir"))


def _is_installation(folder: str) -> bool:
    """Tell whether a package manager, or git-lfs, fills this folder."""
    parent, name = os.path.split(folder)
    if name in ("node_modules", ".tox", ".nox"):
        return True
    if name == "lfs" and is_git_folder(parent):
        return True
    if any(os.path.exists(folder + os.sep + sign) for sign in ("pyvenv.cfg", "conda-meta")):
        return not is_project(Path(folder))  # someone has run `python -m venv .` in their project
    return False
