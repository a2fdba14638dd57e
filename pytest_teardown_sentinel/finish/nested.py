"""Brings the findings of a pytest that a failed test had started into the outer report."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path

from ..folder.listing import attempt_folders, has_ended
from ..identity.fault import merge_alike
from ..journal.reader import read_info
from ..model import layout
from ..model.errors import InputError
from ..model.paths import relative
from ..model.report import Culprit, Finding, Report, most_useful_first
from ..model.structs import replace
from .attempts import stored_report


def adopt_nested_findings(report: Report, attempt_folder: Path) -> None:
    """Add the errors of the inner runs to an attempt's report, and delete their records.

    They become warnings, since the outer test's failure is what fails the run.
    """
    nested_folder = attempt_folder / layout.NESTED
    if not nested_folder.exists():
        return
    inner = merge_alike(_inner_errors(nested_folder, report))
    # The outer run saw an inner pytest's crash too, as that of a child, but knows less about it.
    explained = {(finding.signal, test) for finding in inner for test in finding.tests}
    kept = []
    for finding in report.findings:
        if finding.severity == "error" or (finding.signal or "", *finding.tests) not in explained:
            kept.append(finding)
    report.findings = most_useful_first([*inner, *kept])
    shutil.rmtree(nested_folder, ignore_errors=True)


def _inner_errors(nested_folder: Path, outer: Report) -> list[Finding]:
    """Return the errors of the runs that failed tests have started, worded for the outer report."""
    failed_tests = {test.nodeid for test in outer.tests if test.has_failed}
    if not failed_tests:
        return []
    folders = attempt_folders(nested_folder)
    # A run that named the plugin has its own report folder, and has left its path here.
    for pointer in nested_folder.glob("[0-9]*"):
        folders.append(Path(os.fsdecode(pointer.read_bytes())))
    findings = []
    for folder in sorted(folders, key=lambda folder: folder.name):
        with contextlib.suppress(InputError, OSError):
            test = read_info(folder).outer_test
            if test in failed_tests and has_ended(folder):
                inner = stored_report(folder)
                prefix = relative(inner.rootdir, outer.rootdir)
                findings += [_as_outer(error, prefix, test) for error in inner.errors]
    return findings


def _as_outer(finding: Finding, prefix: str, test: str | None) -> Finding:
    """Reword an inner run's error as a warning about the outer test that started it."""
    return replace(
        finding,
        severity="warning",
        summary=f"In a pytest that a failed test had started: {finding.summary}",
        process=layout.MAIN,
        processes=[],
        culprit=_rebased(finding.culprit, prefix),
        command=None,
        mid_run=False,
        deliberate=False,
        tests=[test],
        attempt=1,
        retry=None,
        time=None,
        victim=test,
    )


def _rebased(culprit: Culprit | None, prefix: str) -> Culprit | None:
    """Make a culprit's paths relative to the outer rootdir. `prefix` leads to the inner one."""
    if culprit is None or prefix == ".":
        return culprit
    culprit = replace(culprit)
    if culprit.nodeid:
        culprit.nodeid = f"{prefix}/{culprit.nodeid}"
    if culprit.location:
        culprit.location = os.path.join(prefix, culprit.location)
    return culprit
