"""The attempts in a report folder: which there are, which are alive, and which may be deleted."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import time
from pathlib import Path

from ..journal.reader import read_info
from ..model import layout
from ..model.attempt import AttemptInfo
from ..model.errors import InputError
from ..system import files
from ..system.private_folder import shared_secrets_path
from . import real_args

#: This many of the latest attempts are always kept.
KEPT_RUNS = 20
#: The most older ones that are kept because --lf could still retry them.
_KEPT_FOR_RETRY = 50
_RUN_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{9}")
_ONE_DAY = 86_400


def report_folder_of(attempt_folder: Path) -> Path:
    """Return the report folder that holds runs/ID."""
    return attempt_folder.parent.parent


def attempt_folders(report_folder: Path) -> list[Path]:
    """Return the folder of each attempt, newest first."""
    runs = report_folder / layout.RUNS
    try:
        names = os.listdir(runs)
    except OSError:
        return []
    return [runs / name for name in sorted(names, reverse=True) if _RUN_ID.fullmatch(name)]


def readable_attempts(report_folder: Path) -> list[tuple[Path, AttemptInfo]]:
    """Return the folder and the run.json of each attempt where that can be read, newest first."""
    found = []
    for folder in attempt_folders(report_folder):
        with contextlib.suppress(InputError):
            found.append((folder, read_info(folder)))
    return found


def is_alive(attempt_folder: Path) -> bool:
    """Return True while some process of the attempt still holds the lock on its folder."""
    try:
        descriptor = files.lock(attempt_folder)
    except BlockingIOError:
        return True
    if descriptor is None:  # this file system has no locks, so go by age
        if (attempt_folder / layout.REPORT).exists():
            return False
        return time.time() - attempt_folder.stat().st_mtime < _ONE_DAY
    os.close(descriptor)
    return False


def has_ended(attempt_folder: Path) -> bool:
    """Return True if an attempt has written its report, or has died without one."""
    return (attempt_folder / layout.REPORT).exists() or not is_alive(attempt_folder)


def setting_of(info: AttemptInfo) -> tuple[object, ...]:
    """Return an attempt's project, environment and CI job. Its retries have the same."""
    build = info.build
    job = (build.ci, build.job, build.run, build.attempt, build.instance)
    return (info.rootdir, info.environment, info.name, *job)


def prune(current: Path, job: str | None) -> None:
    """Delete the old attempts that nothing needs any more. `current` is the one that has ended."""
    report_folder = report_folder_of(current)
    old = attempt_folders(report_folder)[KEPT_RUNS:]
    if not old:
        return
    needed = {current.name}
    if job or any(_left_debts(folder) for folder in old):  # else no run.json need be read
        needed |= _needed_attempts(report_folder, job)
    for folder in old:
        if folder.name not in needed:
            with contextlib.suppress(OSError):
                _delete(folder)


def _left_debts(attempt_folder: Path) -> bool:
    """Return True if an attempt awaits a retry, since only such a one stores a snapshot."""
    return (attempt_folder / layout.SOURCE).exists()


def _needed_attempts(report_folder: Path, job: str | None) -> set[str]:
    """Return the ids of this job's attempts, those that --lf could retry, and their forerunners."""
    needed = set()
    seen_selections = set()
    kept_for_retry = 0
    for index, (folder, info) in enumerate(readable_attempts(report_folder)):
        selection = (*setting_of(info), info.cwd, *info.selection)
        is_latest = selection not in seen_selections
        seen_selections.add(selection)
        awaits_retry = is_latest and _left_debts(folder) and kept_for_retry < _KEPT_FOR_RETRY
        if awaits_retry:
            kept_for_retry += 1
        is_recent = index < KEPT_RUNS or (job is not None and info.job == job)
        if awaits_retry or is_recent or folder.name in needed or is_alive(folder):
            needed.add(folder.name)
            if info.previous:
                needed.add(info.previous)
    return needed


def _delete(attempt_folder: Path) -> None:
    """Delete an attempt that is no longer alive, and the secrets that are kept for it elsewhere."""
    if attempt_folder.is_symlink() or is_alive(attempt_folder):
        return
    with contextlib.suppress(InputError):
        if read_info(attempt_folder).masked:
            real_args.discard(attempt_folder.name)
    files.remove(shared_secrets_path(attempt_folder.name))  # it remains if the run was killed
    shutil.rmtree(attempt_folder)
