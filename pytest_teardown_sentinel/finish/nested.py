"""Brings the findings of a pytest that a failed test had started into the outer report."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from ..folder.listing import is_alive, list_runs
from ..identity.fault import merge_alike
from ..journal.reader import read_info
from ..model import layout
from ..model.errors import InputError
from ..model.paths import relative
from ..model.report import Finding, Report, most_useful_first
from ..model.structs import replace
from .attempts import stored_report


def adopt(report: Report, run_folder: Path) -> None:
    """They are warnings, since the outer test's failure is what fails the run."""
    failed = {
        test.nodeid for test in report.tests if test.outcome in ("failed", "flaky", "quarantined")
    }
    inner = merge_alike(_findings(run_folder / layout.NESTED, failed, report)) if failed else []
    explained = {(one.signal, test) for one in inner for test in one.tests}  # as a child's crash
    own = [
        f
        for f in report.findings
        if f.severity == "error" or (f.signal or "", *f.tests) not in explained
    ]
    report.findings = most_useful_first([*inner, *own])


def _findings(folder: Path, failed: set[str], outer: Report) -> Iterator[Finding]:
    runs = list_runs(folder)
    for pointer in folder.glob("[0-9]*"):  # to a run that named the plugin, and has its own folder
        runs.append(Path(os.fsdecode(pointer.read_bytes())))
    for run in sorted(runs, key=lambda run: run.name):
        with contextlib.suppress(InputError, OSError):
            test = read_info(run).outer_test
            if test in failed and ((run / layout.REPORT).exists() or not is_alive(run)):
                inner = stored_report(run)
                yield from (_as_outer(one, inner, outer, test) for one in inner.errors)


def _as_outer(finding: Finding, inner: Report, outer: Report, test: str | None) -> Finding:
    prefix = relative(inner.rootdir, outer.rootdir)
    culprit = finding.culprit and replace(finding.culprit)
    if culprit and prefix != ".":  # ids are relative to a rootdir
        culprit.nodeid = culprit.nodeid and f"{prefix}/{culprit.nodeid}"
        culprit.location = culprit.location and os.path.join(prefix, culprit.location)
    return replace(
        finding,
        severity="warning",
        summary=f"In a pytest that a failed test had started: {finding.summary}",
        process=layout.MAIN,
        processes=[],
        culprit=culprit,
        command=None,
        mid_run=False,
        deliberate=False,
        tests=[test],
        attempt=1,
        retry=None,
        time=None,
        victim=test,
    )
