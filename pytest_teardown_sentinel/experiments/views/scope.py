"""Decides which folders count as the checkout, and so get a view."""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path

from ...model.plan import Plan
from ...system.git import repository_top, run_git

#: The files by which pytest chooses a rootdir.
_PROJECT_FILES = (
    "pytest.toml",
    ".pytest.toml",
    "pytest.ini",
    ".pytest.ini",
    "pyproject.toml",
    "tox.ini",
    "setup.cfg",
    "setup.py",
)


def folders_for(plan: Plan) -> tuple[Path, ...]:
    """Return the folders that the plan's trial must not change. None is inside another."""
    cwd = Path(plan.cwd or ".").resolve()
    folders: set[Path] = set()
    for start in (cwd, *_rootdirs(plan, cwd)):
        if checkout := _checkout_around(start, cwd):
            folders.add(checkout)
            folders.update(_git_folders(checkout))
    return tuple(sorted(folder for folder in folders if folders.isdisjoint(folder.parents)))


def _rootdirs(plan: Plan, cwd: Path) -> list[Path]:
    """Return the plan's rootdir, or else the projects from which pytest may choose one."""
    if plan.rootdir:
        return [Path(plan.rootdir).resolve()]
    starts = [cwd]
    for arg in plan.args:
        path = arg.removeprefix("--rootdir=").partition("::")[0]
        if os.path.exists(cwd / path):
            starts.append((cwd / path).resolve())
    rootdirs = []
    for start in starts:
        if project := next(filter(is_project, (start, *start.parents)), None):
            rootdirs.append(project)
    return rootdirs


def is_project(folder: Path) -> bool:
    """Tell whether pytest could take this folder for its rootdir."""
    return any(os.path.isfile(folder / name) for name in _PROJECT_FILES)


def _checkout_around(folder: Path, cwd: Path) -> Path | None:
    """Return the repository that holds `folder`, else the folder, unless that is far too much."""
    top = repository_top(str(folder))
    if top and not _is_too_wide(Path(top), cwd):
        return Path(top)
    if not _is_too_wide(folder, cwd):
        return folder
    return None


def _is_too_wide(folder: Path, cwd: Path) -> bool:
    """Tell whether this is `/` or the home folder, which a repository of dotfiles may be."""
    if folder == folder.parent:
        return True
    if folder != Path(os.path.expanduser("~")).resolve():
        return False
    is_meant = folder == cwd and is_project(folder)  # some CI jobs set HOME to the checkout
    return not is_meant


@cache
def _git_folders(checkout: Path) -> list[Path]:
    """Return where a linked worktree or a submodule keeps its commits, outside the checkout."""
    if not (checkout / ".git").is_file() and not (checkout / ".git").is_symlink():
        return []
    answer = run_git(checkout, "rev-parse", "--git-common-dir")
    if not answer:
        return []
    return [(checkout / os.fsdecode(answer).rstrip("\r\n")).resolve()]
