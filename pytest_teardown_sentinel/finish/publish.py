"""Writes the files that describe a finished run."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from ..folder import real_args, report_file
from ..folder.listing import list_runs, prune
from ..folder.opening import sidecar_path
from ..journal import events
from ..journal.facts import Facts
from ..journal.reader import read_info
from ..model import layout
from ..model.attempt import AttemptInfo
from ..model.errors import InputError
from ..model.report import Report
from ..model.structs import replace
from ..render import junit, markdown
from ..render.html import report_page
from ..system import files
from ..verdict.ledger import forget_green_orders
from . import jobs
from .jobs import JobRun

#: None for a file that must not exist.
Contents = dict[Path, str | bytes | Report | None]


class PublishError(Exception):
    """Some file could not be written. The others were."""


def publish(
    report: Report, own: Report | None, facts: Facts, run_folder: Path, *, at_home: bool = True
) -> None:
    """`own` is this attempt alone, which is what pytest's XML would have held.

    A folder that is not `at_home` came from another machine, so the paths in it mean nothing.
    """
    folder, info = run_folder.parent.parent, facts.info
    xml = (facts.junit or events.Junit(info.junit, info.junit_stamp)) if at_home else events.Junit()
    lists = {}
    if report.errors:
        from ..analysis.commands import add_commands

        lists = add_commands(report, info)
    if info.role != "trial":
        forget_green_orders(report)
    contents: Contents = {Path(path): text for path, text in lists.items() if at_home}
    expected = own and own.verdict != "usage-error" and not info.previous
    if own and xml.path and expected and not _pytest_wrote(xml.path, xml.stamp):
        contents[Path(xml.path)] = junit.render(own)
    contents[folder / layout.MARKERS] = contents[folder / layout.PATCH] = None
    if report.markers:
        contents.update(_marker_files(report, folder, facts.gate))
    with _held(folder):  # so that of two runs that end at once, the later one sees the other
        siblings = jobs.of_job(JobRun(report, info, run_folder))
        sharing = [one for one in siblings if one.info.junit == info.junit]
        sidecar = junit.sidecar([(one.name, one.report) for one in sharing])
        for path in {xml.path, *(_earlier_junit(report, info) if at_home else ())}:
            contents[Path(sidecar_path(str(folder), path))] = sidecar
        others = [(one.name, one.report) for one in siblings if one.info.junit is None]
        if xml.path and others and siblings[1:]:
            contents[folder / layout.SIDECAR] = junit.sidecar(others)
        if any(one.info.is_managed or one.report.was_retried for one in siblings):
            whole = [(one.name, one.with_tests()) for one in siblings]
            contents[folder / layout.MERGED] = junit.merged(whole)
        contents[run_folder / layout.REPORT] = report
        _write(contents | _describe(report, siblings, folder))
    if info.masked and report.verdict == "passed":
        real_args.discard(info.run_id)
    prune(run_folder, info.job)


def _earlier_junit(report: Report, info: AttemptInfo) -> Iterator[str]:
    """A retry may write other files than its first attempt, whose sidecar must not stay behind."""
    for attempt in report.attempts[:-1] if info.last_failed else ():
        with contextlib.suppress(InputError):
            if path := read_info(Path(info.folder, layout.RUNS, attempt.run_id)).junit:
                yield path


def amend(report: Report, path: Path) -> None:
    """Store a report that has been added to. The top of its folder stays the latest run's."""
    if (path.parent / layout.RUN_INFO).exists():  # one run's own, inside runs/
        top_file = path.resolve().parent.parent.parent / path.name
        path = top_file if top_file.exists() else path
    folder, stored = path.parent, replace(report, invocations=[])
    runs = {run_folder.name: run_folder for run_folder in list_runs(folder)}
    with _held(folder):
        if report.run_id in runs:
            _write({runs[report.run_id] / layout.REPORT: stored})
        top = report_file.load(path)
        top = report if top.run_id == report.run_id else top
        if path.name != layout.REPORT or not (folder / layout.SUMMARY).exists():
            _write({path: stored} if top is report else {})
        elif top is report or any(one.run_id == report.run_id for one in top.invocations):
            siblings = []
            with contextlib.suppress(KeyError, InputError):
                run_folder = runs[top.run_id]
                siblings = jobs.of_job(JobRun(top, read_info(run_folder), run_folder))
            _write(_describe(top, siblings, folder))


def _describe(report: Report, siblings: list[JobRun], folder: Path) -> Contents:
    """The files at the top of the report folder. report.json stays that of the latest run."""
    named = [(one.name, one.report) for one in siblings] or [("", report)]
    if siblings[1:]:
        report = replace(report, invocations=jobs.listed(siblings))
    return {
        folder / layout.SUMMARY: markdown.summaries(named),
        folder / layout.PAGE: report_page.render_all(named),
        folder / layout.REPORT: report,
    }


def _marker_files(report: Report, folder: Path, gate: events.Gate) -> Contents:
    from ..markers.files import make_patch, render

    patch, by_hand = make_patch(report.markers, Path(report.rootdir), gate)
    return {
        folder / layout.MARKERS: render(report, gate, str(folder) if patch else None, by_hand),
        folder / layout.PATCH: patch or None,
    }


def _write(contents: Contents) -> None:
    failures = []
    for path, content in contents.items():
        try:
            if content is None:
                files.remove(path)
            elif isinstance(content, Report):
                files.write_atomically(path, report_file.pieces(content))
            else:
                files.write_atomically(path, content)
        except OSError as error:
            failures.append(f"cannot write {path}: {error.strerror}")
    if failures:
        raise PublishError(failures[0])


@contextlib.contextmanager
def _held(folder: Path) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # each write then names its own failure
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(files.exclusively(folder))
        yield


def _pytest_wrote(path: str, stamp_before: str | None) -> bool:
    if files.stamp(path) in (None, stamp_before):
        return False
    try:
        with open(path, "rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - 4096, 0))
            return b"</testsuite" in file.read().rstrip().rpartition(b"\n")[2][-40:]
    except OSError:
        return True
