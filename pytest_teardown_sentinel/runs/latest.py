"""Finds the report that a command is asked about, finishing it from its journal if need be."""

from __future__ import annotations

from pathlib import Path

from ..analysis.assemble import analyse, in_progress
from ..model import events, layout, report_file
from ..model.errors import InputError
from ..model.report import Report
from ..system.output import warn
from . import publishing
from .folder import is_alive, list_runs
from .reading import read_run


def default_folder() -> Path:
    """The report folder is in the rootdir, which may be above the working directory."""
    for parent in (Path(), *Path.cwd().parents):
        if (parent / layout.DEFAULT_FOLDER).is_dir():
            return parent / layout.DEFAULT_FOLDER
    return Path(layout.DEFAULT_FOLDER)


def latest_report(path: Path) -> Report:
    """`path` is a report folder, one run's folder inside it, or a report.json."""
    file = path if path.is_file() else path / layout.REPORT
    if file.is_file():
        report = report_file.load(file)
        runs = [run for run in list_runs(file.parent) if run.name == report.run_id]
        return _finish(runs[0], publish=True) if report.verdict == "incomplete" and runs else report
    if (path / layout.RUN_INFO).is_file():
        return _finish(path, publish=False)
    raise InputError(
        f"there is no report in {path}. Run `pytest -p teardown_sentinel` first, "
        "or name the folder that holds report.json"
    )


def _finish(run_folder: Path, *, publish: bool) -> Report:
    alive = is_alive(run_folder)
    facts = read_run(run_folder)
    if alive:
        return in_progress(facts)
    if facts.main.done and not facts.info.unsupervised and facts.main.exit is None:
        facts.main.exit = events.Exit()  # pytest returned, but nobody saw the process end
    report = analyse(facts)
    if publish:
        at_home = Path(facts.info.folder).resolve() == run_folder.parent.parent.resolve()
        try:
            publishing.publish(report, report, facts, run_folder, at_home=at_home)
        except publishing.PublishError as error:
            warn(f"{error}.")
    return report
