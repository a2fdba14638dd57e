"""Finds the report that a command is asked about, and finishes it from its journals if need be."""

from __future__ import annotations

import os
from pathlib import Path

from ..analysis.assemble import in_progress
from ..folder import report_file
from ..folder.listing import attempt_folders, is_alive, report_folder_of
from ..journal.reader import read_facts
from ..model import layout
from ..model.errors import InputError
from ..model.report import Report
from ..model.verdicts import worst_first
from ..system.output import warn
from .attempts import recover
from .publish import PublishError, publish


def default_folder() -> Path:
    """Return the nearest report folder. It is in the rootdir, which may be above where we are."""
    for parent in (Path(), *Path.cwd().parents):
        if (parent / layout.DEFAULT_FOLDER).is_dir():
            return parent / layout.DEFAULT_FOLDER
    return Path(layout.DEFAULT_FOLDER)


def load_report(path: str | os.PathLike[str]) -> Report:
    """Read the report of any release, from a report folder, a folder in its runs/, or a file.

    It changes no file. Raises InputError, which names the cause.
    """
    return latest_report(Path(path), store=False)


def latest_report(path: Path, *, store: bool = True) -> Report:
    """Return the report at a path, which is any that `load_report` takes.

    If the latest attempt was killed before it had finished its report, that is done now. With
    `store`, the folder's files are then brought up to date too.
    """
    file = path if os.path.isfile(path) else path / layout.REPORT
    if os.path.isfile(file):
        report = report_file.load(file)
        if report.verdict == "incomplete":
            for attempt_folder in attempt_folders(file.parent):
                if attempt_folder.name == report.run_id:
                    return _finish_late(attempt_folder, store=store)
        return report
    if os.path.isfile(path / layout.RUN_INFO):
        return _finish_late(path, store=False)
    raise InputError(
        f"there is no report in {path}. Run `pytest -p teardown_sentinel` first, "
        "or name the folder that holds report.json"
    )


def job_reports(latest: Report, path: Path) -> list[Report]:
    """Return the latest report, and those of its job's other runs that are still in the folder."""
    report_folder = path if path.is_dir() else path.parent
    folders = {folder.name: folder for folder in attempt_folders(report_folder)}
    reports = [latest]
    for invocation in latest.invocations:
        if invocation.run_id != latest.run_id and invocation.run_id in folders:
            reports.append(latest_report(folders[invocation.run_id]))
    return reports


def worst_report(path: Path) -> Report:
    """Return the latest report, unless another run of the same job did worse."""
    reports = job_reports(latest_report(path), path)
    return min(reports, key=lambda report: worst_first(report.verdict))


def _finish_late(attempt_folder: Path, *, store: bool) -> Report:
    """Make the report of an attempt that has none: a final one, or one so far if it is alive."""
    if is_alive(attempt_folder):
        return in_progress(read_facts(attempt_folder))
    report, own, facts = recover(attempt_folder)
    if store:
        at_home = Path(facts.info.folder).resolve() == report_folder_of(attempt_folder).resolve()
        try:
            publish(report, own, facts, attempt_folder, at_home=at_home)
        except PublishError as error:
            warn(f"{error}.")
    return report
