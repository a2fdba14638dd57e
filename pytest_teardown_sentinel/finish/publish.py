"""Writes the files that describe a finished run."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..analysis.commands import add_commands
from ..folder import real_args, report_file
from ..folder.listing import attempt_folders, prune, report_folder_of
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
from ..system.real import read_file
from ..verdict.ledger import forget_green_orders
from .jobs import JobRun, as_invocation, runs_of_job

#: What to write at each path. None is for a file that must not exist.
_Contents = dict[Path, str | bytes | Report | None]


class PublishError(Exception):
    """Some file could not be written. The others were."""


def publish(
    report: Report, own: Report | None, facts: Facts, attempt_folder: Path, *, at_home: bool = True
) -> None:
    """Write a run's files, after adding to its findings the commands that repeat them.

    `own` is the report of this attempt alone. If it is given, it stands in for the JUnit XML that
    pytest died before writing. A folder that is not `at_home` came from another machine, so the
    paths in it mean nothing, and nothing is written outside it.
    """
    info = facts.info
    folder = report_folder_of(attempt_folder)
    contents: _Contents = {}
    test_lists = add_commands(report, info) if report.findings else {}
    if info.role != "trial":
        forget_green_orders(report)

    pytests_xml = events.Junit()
    if at_home:
        pytests_xml = facts.junit or events.Junit(info.junit, info.junit_stamp)
    for path, tests in test_lists.items():
        contents[attempt_folder / Path(path).name] = tests
    if own and pytests_xml.path and _lacks_its_xml(own, info, pytests_xml):
        contents[Path(pytests_xml.path)] = junit.render(own)
    own_patch = _add_marker_edits(report, facts.gate)
    if report.markers:
        contents[attempt_folder / layout.PATCH] = own_patch or None

    junit_paths = {pytests_xml.path}
    if at_home and info.last_failed:
        # A retry may write other files than its first attempt, whose sidecar must not stay behind.
        junit_paths |= _earlier_junit_paths(report, info)
    with _locked(folder):  # so that of two runs that end at once, the later one sees the other
        runs = runs_of_job(JobRun(report, info, attempt_folder))
        contents |= _marker_files(runs, own_patch, attempt_folder, at_home=at_home)
        if info.may_be_retry:  # its start has kept these, which may be of an unrelated run
            contents[folder / layout.SIDECAR] = None
            contents[folder / layout.MERGED] = None
        if pytests_xml.path and len(runs) > 1:
            contents |= _default_sidecar_for_others(runs, folder)
        contents |= _sidecars(runs, info, junit_paths, folder)
        if any(run.info.is_managed or run.report.was_retried for run in runs):
            whole_reports = [(run.name, run.report_with_tests()) for run in runs]
            contents[folder / layout.MERGED] = junit.merged(whole_reports)
        contents[attempt_folder / layout.REPORT] = report
        contents |= _top_files(report, runs, folder)
        if report.verdict != "passed":  # this copy stays when a later run replaces the other
            contents[attempt_folder / layout.PAGE] = contents[folder / layout.PAGE]
        _write(contents)
    if info.masked and report.verdict == "passed":  # nobody will want to repeat it
        real_args.discard(info.run_id)
    prune(attempt_folder, info.job)


def amend(report: Report, path: Path) -> None:
    """Store a report again after `bisect` or `diagnose` has added to it.

    `path` is the report.json that it was read from, or the one at the top of its folder. The files
    at the top go on describing the latest run, and change only if this is one of that run's job.
    """
    if report.verdict == "incomplete":  # it is still going, and will write its own
        return
    if (path.parent / layout.RUN_INFO).exists():  # an attempt's own, inside runs/
        top_path = report_folder_of(path.resolve().parent) / path.name
        if top_path.exists():
            path = top_path
    folder = path.parent
    stored = replace(report, invocations=[])
    attempts = {attempt.name: attempt for attempt in attempt_folders(folder)}
    with _locked(folder):
        if report.run_id in attempts:
            own_folder = attempts[report.run_id]
            page = report_page.render_all([("", stored)])
            _write({own_folder / layout.REPORT: stored, own_folder / layout.PAGE: page})
        latest = report_file.load(path)
        is_latest = latest.run_id == report.run_id
        is_report_folder = path.name == layout.REPORT and (folder / layout.SUMMARY).exists()
        if not is_report_folder:  # a lone file, as after a download
            if is_latest:
                _write({path: stored})
        elif is_latest:
            _rewrite_top_files(report, attempts.get(report.run_id), folder)
        elif any(invocation.run_id == report.run_id for invocation in latest.invocations):
            _rewrite_top_files(latest, attempts.get(latest.run_id), folder)


def _rewrite_top_files(latest: Report, attempt_folder: Path | None, folder: Path) -> None:
    """Describe the latest run again, with the other runs of its job as they now stand."""
    runs = []
    if attempt_folder:
        with contextlib.suppress(InputError):
            runs = runs_of_job(JobRun(latest, read_info(attempt_folder), attempt_folder))
    _write(_top_files(latest, runs, folder))


def _top_files(latest: Report, runs: Sequence[JobRun], folder: Path) -> _Contents:
    """Return the summary and the page for all of a job's runs, and the latest one's report.json."""
    named_reports = [(run.name, run.report) for run in runs] or [("", latest)]
    if len(runs) > 1:
        latest = replace(latest, invocations=[as_invocation(run) for run in runs])
    return {
        folder / layout.SUMMARY: markdown.summaries(named_reports),
        folder / layout.PAGE: report_page.render_all(named_reports),
        folder / layout.REPORT: latest,
    }


def _sidecars(
    runs: Sequence[JobRun], info: AttemptInfo, junit_paths: set[str | None], folder: Path
) -> _Contents:
    """Return the sidecar for each of these paths. It covers every run that has our --junitxml."""
    sharing = [(run.name, run.report) for run in runs if run.info.junit == info.junit]
    sidecar = junit.sidecar(sharing)
    return {Path(sidecar_path(str(folder), path)): sidecar for path in junit_paths}


def _default_sidecar_for_others(runs: Sequence[JobRun], folder: Path) -> _Contents:
    """Return sentinel.xml for the job's runs without --junitxml. Our start has made it red."""
    others = [(run.name, run.report) for run in runs if run.info.junit is None]
    if not others:
        return {}
    return {folder / layout.SIDECAR: junit.sidecar(others)}


def _earlier_junit_paths(report: Report, info: AttemptInfo) -> set[str]:
    """Return where the earlier attempts of a run had pytest write its XML."""
    paths = set()
    for attempt in report.attempts[:-1]:
        with contextlib.suppress(InputError):
            earlier = read_info(Path(info.folder, layout.RUNS, attempt.run_id))
            if earlier.junit:
                paths.add(earlier.junit)
    return paths


def _add_marker_edits(report: Report, gate: events.Gate) -> bytes:
    """Put into a report the edits that its marker advice calls for, and return their patch."""
    if not report.markers:
        return b""
    # Editing needs tomlkit, whose import would double what a healthy run pays for its report.
    from ..markers.patch import edits_for

    report.marker_edits, patch = edits_for(report, gate)
    return patch


def _marker_files(
    runs: Sequence[JobRun], own_patch: bytes, own_folder: Path, *, at_home: bool
) -> _Contents:
    """Return markers.md and markers.patch for all of a job's runs, or None for one they lack."""
    folder = report_folder_of(own_folder)
    advised = [run for run in runs if run.report.marker_edits]
    if not advised:
        return {folder / layout.MARKERS: None, folder / layout.PATCH: None}
    from ..markers.markdown import render_job
    from ..markers.patch import AdvisedRun, job_patch

    entries = []
    for run in advised:
        patch = own_patch
        if run.folder != own_folder:
            patch = read_file(str(run.folder / layout.PATCH))
        entries.append(AdvisedRun(run.name, run.report, patch))
    patch = job_patch(entries, has_sources=at_home)
    return {
        folder / layout.MARKERS: render_job(entries, has_patch=bool(patch)),
        folder / layout.PATCH: patch or None,
    }


def _lacks_its_xml(own: Report, info: AttemptInfo, xml: events.Junit) -> bool:
    """Return True if pytest should have written its JUnit XML in this attempt, but has not."""
    if xml.path is None or own.verdict == "usage-error" or info.role == "retry":
        return False
    if files.stamp(xml.path) in (None, xml.stamp):
        return True
    try:
        return not _ends_like_junit(xml.path)
    except OSError:  # we must not overwrite what we cannot read
        return False


def _ends_like_junit(path: str) -> bool:
    """Return True if a file ends by closing a suite, and so was not cut off half-way."""
    with open(path, "rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - 4096, 0))
        last_line = file.read().rstrip().rpartition(b"\n")[2]
    return b"</testsuite" in last_line[-40:]


def _write(contents: _Contents) -> None:
    """Write every file that can be written, and then raise `PublishError` if any could not."""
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
def _locked(folder: Path) -> Iterator[None]:
    """Keep other runs out of the report folder, which is made again if a test has deleted it."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # each write then names its own failure
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(files.exclusively(folder))
        yield
