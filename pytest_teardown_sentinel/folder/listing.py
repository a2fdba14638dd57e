"""The runs in a report folder: which there are, which are alive, and which may go."""

from __future__ import annotations

import contextlib
import os
import re
import time
from pathlib import Path

from ..journal.reader import read_info
from ..model import layout
from ..model.attempt import AttemptInfo
from ..model.errors import InputError
from ..system import files
from ..system.private_folder import shared_secrets_path
from . import real_args

KEPT_RUNS = 20
#: Of older runs that --lf could still retry.
_KEPT_OWING = 50
_RUN_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{9}")
_ONE_DAY = 86_400


def list_runs(report_folder: Path) -> list[Path]:
    """Newest first."""
    try:
        names = os.listdir(report_folder / layout.RUNS)
    except OSError:
        return []
    ids = sorted(filter(_RUN_ID.fullmatch, names), reverse=True)
    return [report_folder / layout.RUNS / name for name in ids]


def is_alive(run_folder: Path) -> bool:
    try:
        descriptor = files.lock(run_folder)
    except BlockingIOError:
        return True
    if descriptor is None:  # no locks here, so go by age
        unfinished = not (run_folder / layout.REPORT).exists()
        return unfinished and time.time() - run_folder.stat().st_mtime < _ONE_DAY
    os.close(descriptor)
    return False


def infos(report_folder: Path) -> list[tuple[Path, AttemptInfo]]:
    """Of the runs that can be read, newest first."""
    found = []
    for run_folder in list_runs(report_folder):
        with contextlib.suppress(InputError):
            found.append((run_folder, read_info(run_folder)))
    return found


def place_of(info: AttemptInfo) -> tuple[object, ...]:
    """A retry belongs to the same project, environment and job as its first attempt."""
    build = info.build
    job = build.ci, build.job, build.run, build.attempt, build.instance
    return info.rootdir, info.environment, info.name, *job


def _needed(report_folder: Path, job: str | None) -> set[str]:
    """This job's runs, those that --lf could retry, and the earlier attempts of any that stay."""
    needed, seen, owing = set(), set(), 0
    for index, (folder, info) in enumerate(infos(report_folder)):
        key = (*place_of(info), info.cwd, *info.selection)
        owes = key not in seen and (folder / layout.SOURCE).exists() and owing < _KEPT_OWING
        owing += owes
        seen.add(key)
        recent = index < KEPT_RUNS or (job is not None and info.job == job)
        if owes or recent or folder.name in needed or is_alive(folder):
            needed.update([folder.name, info.previous or ""])
    return needed


def prune(current: Path, job: str | None) -> None:
    old = list_runs(current.parent.parent)[KEPT_RUNS:]
    eventful = job or any((folder / layout.SOURCE).exists() for folder in old)
    needed = _needed(current.parent.parent, job) if old and eventful else set()
    for folder in (one for one in old if one != current and one.name not in needed):
        with contextlib.suppress(OSError):
            if not folder.is_symlink() and not is_alive(folder):
                with contextlib.suppress(InputError):
                    if read_info(folder).masked:
                        real_args.discard(folder.name)
                files.remove(shared_secrets_path(folder.name))  # if the run was killed outright
                for path in sorted(folder.rglob("*"), reverse=True):
                    path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()
                folder.rmdir()
