"""Finds the report that a command is asked about, finishing it from its journal if need be."""

from __future__ import annotations

import os
from pathlib import Path

from ..analysis.assemble import in_progress
from ..folder import report_file
from ..folder.listing import is_alive, list_runs
from ..journal.reader import read_facts
from ..model import layout
from ..model.errors import InputError
from ..model.report import Report
from ..model.verdicts import worst_first
from ..system.output import warn
from . import publish
from .attempts import recover


def default_folder() -> Path:
    """The report folder is in the rootdir, which may be above the working directory."""
    for parent in (Path(), *Path.cwd().parents):
        if (parent / layout.DEFAULT_FOLDER).is_dir():
            return parent / layout.DEFAULT_FOLDER
    return Path(layout.DEFAULT_FOLDER)


def load_report(path: str | os.PathLike[str]) -> Report:
    """The report of any release, from a report folder, one run's folder in it, or a report.json.

    It changes no file. Raises InputError, which names the cause.
    """
    return latest_report(Path(path), store=False)


def latest_report(path: Path, *, store: bool = True) -> Report:
    """`path` is a report folder, one run's folder inside it, or a report.json."""
    file = path if os.path.isfile(path) else path / layout.REPORT
    if os.path.isfile(file):
        report = report_file.load(file)
        runs = [run for run in list_runs(file.parent) if run.name == report.run_id]
        return _finish(runs[0], store=store) if report.verdict == "incomplete" and runs else report
    if os.path.isfile(path / layout.RUN_INFO):
        return _finish(path, store=False)
    raise InputError(
        f"there is no report in {path}. Run `pytest -p teardown_sentinel` first, "
        "or name the folder that holds report.json"
    )


def job_reports(latest: Report, path: Path) -> list[Report]:
    """That report, and those of the other invocations of its job that are still in the folder."""
    runs = {run.name: run for run in list_runs(path if path.is_dir() else path.parent)}
    others = (one.run_id for one in latest.invocations if one.run_id != latest.run_id)
    return [latest, *(latest_report(runs[name]) for name in others if name in runs)]


def worst_report(path: Path) -> Report:
    """The latest, unless another invocation of the same job did worse."""
    return min(
        job_reports(latest_report(path), path), key=lambda report: worst_first(report.verdict)
    )


def _finish(run_folder: Path, *, store: bool) -> Report:
    if is_alive(run_folder):
        return in_progress(read_facts(run_folder))
    report, own, facts = recover(run_folder)
    if store:
        at_home = Path(facts.info.folder).resolve() == run_folder.parent.parent.resolve()
        try:
            publish.publish(report, own, facts, run_folder, at_home=at_home)
        except publish.PublishError as error:
            warn(f"{error}.")
    return report
