"""Writes the files that describe a finished run."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from ..analysis.assemble import analyse
from ..journal import events
from ..journal.facts import Facts
from ..model import layout, report_file
from ..model.report import Report
from ..render import junit, markdown
from ..render.html import report_page
from ..system import files
from .folder import list_runs, prune
from .start import sidecar_path

#: None for a file that must not exist.
Contents = dict[Path, str | bytes | None]


class PublishError(Exception):
    """Some file could not be written. The others were."""


def report_of(facts: Facts) -> Report:
    """Of that attempt alone."""
    report = analyse(facts)
    if report.findings or facts.markers:
        from ..markers.advice import marker_advice

        report.markers = marker_advice(facts, report)
    return report


def publish(
    report: Report, own: Report, facts: Facts, run_folder: Path, *, at_home: bool = True
) -> None:
    """`own` is this attempt alone, which is what pytest's XML would have held.

    A folder that is not `at_home` came from another machine, so the paths in it mean nothing.
    """
    folder, info = run_folder.parent.parent, facts.info
    xml = (facts.junit or events.Junit(info.junit, info.junit_stamp)) if at_home else events.Junit()
    stored = report_file.dumps(report)
    contents: Contents = {}
    expected = xml.path and own.verdict != "usage-error" and not info.previous
    if xml.path and expected and not _pytest_wrote(xml.path, xml.stamp):
        contents[Path(xml.path)] = junit.render(own)
    contents[run_folder / layout.REPORT] = stored
    contents[Path(sidecar_path(str(folder), xml.path))] = junit.sidecar(report)
    contents[folder / layout.MARKERS] = contents[folder / layout.PATCH] = None
    if report.markers:
        contents.update(_marker_files(report, folder, facts.gate))
    if len(report.attempts) > 1:
        contents[folder / layout.MERGED] = junit.render(report, alone=True)
    contents.update(describe(report, folder, stored))
    write_all(folder, contents)
    prune(run_folder)


def amend(report: Report, path: Path) -> None:
    """Store a report that has been added to, unless a newer run has taken its place."""
    folder, stored = path.parent, report_file.dumps(report)
    contents: Contents = {}
    if report_file.load(path).run_id == report.run_id:
        whole_folder = path.name == layout.REPORT and (folder / layout.SUMMARY).exists()
        contents = describe(report, folder, stored) if whole_folder else {path: stored}
    for run_folder in list_runs(folder):
        if run_folder.name == report.run_id:
            contents[run_folder / layout.REPORT] = stored
    write_all(folder, contents)


def describe(report: Report, folder: Path, stored: str) -> Contents:
    """The files at the top of the report folder."""
    return {
        folder / layout.SUMMARY: markdown.summary(report),
        folder / layout.PAGE: report_page.render(report),
        folder / layout.REPORT: stored,
    }


def _marker_files(report: Report, folder: Path, gate: events.Gate) -> Contents:
    from ..markers.files import make_patch, render

    patch, by_hand = make_patch(report.markers, Path(report.rootdir), gate)
    return {
        folder / layout.MARKERS: render(report, gate, str(folder) if patch else None, by_hand),
        folder / layout.PATCH: patch or None,
    }


def write_all(folder: Path, contents: Contents) -> None:
    failures = []
    with _held(folder):
        for path, content in contents.items():
            try:
                if content is None:
                    files.remove(path)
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
