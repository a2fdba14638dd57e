"""The command that each finding ends on."""

from __future__ import annotations

import os
import shlex

from ..model.layout import DEFAULT_FOLDER
from ..model.report import Finding, Report
from ..model.run_info import RunInfo

_BISECTABLE = ("crash", "hang", "status-changed", "hook-error", "killed", "early-exit")


def add_commands(report: Report, info: RunInfo) -> None:
    for finding in report.findings:
        finding.command = finding.command or _next_command(finding, info)


def _next_command(finding: Finding, info: RunInfo) -> str | None:
    """Reproduce what we saw a test do. Bisect what we did not."""
    culprit = finding.culprit
    if finding.severity != "error" or finding.kind == "gate":
        return None
    if culprit and culprit.basis == "observed":
        test = culprit.nodeid or next(iter(finding.tests), None)
        if test is None:
            return None
        file, separator, rest = test.partition("::")
        path = os.path.relpath(os.path.join(info.rootdir, file), info.cwd or ".") + separator + rest
        gate = ["--threadleak"] if finding.kind == "thread-leak" else []
        return shlex.join(["pytest", "-p", "teardown_sentinel", *gate, path])
    if finding.kind not in (*_BISECTABLE, "order-dependence") or finding.deliberate:
        return None
    folder = os.path.relpath(info.folder or ".", info.cwd or ".")
    arguments = [] if folder == DEFAULT_FOLDER else [folder]
    return shlex.join(["teardown-sentinel", "bisect", *arguments])
