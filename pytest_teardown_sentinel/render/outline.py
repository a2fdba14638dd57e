"""Reduces a report to what the history keeps of it, apart from its tests.

The history takes this from a report, or else from a property of our JUnit files.
"""

from __future__ import annotations

import os
import shlex

from ..identity.fault import family_of
from ..identity.fault_text import fault_signature
from ..model.history import Conclusion, HistoryFailure, RunOutline, report_key
from ..model.options import WRITING
from ..model.paths import relative
from ..model.report import Finding, Report
from ..model.text import clip
from ..model.verdicts import GREEN
from . import stacks

_LONGEST_STACK = 2_000


def outline_of(report: Report) -> RunOutline:
    """Return how a run went."""
    outline = RunOutline(
        conclusion=_conclusion(report),
        started=report.attempts[0].started if report.attempts else None,
        duration=sum(attempt.duration for attempt in report.attempts),
        recovered=[test.nodeid for test in report.tests if test.outcome == "flaky"],
    )
    for attempt in report.attempts:
        if attempt.junit_time:
            outline.covers.append(attempt.junit_time)
        if attempt.started and attempt.run_id:  # else its id is only a JUnit file's name
            outline.covers.append(report_key(attempt.run_id))
    if outline.conclusion == "pending":
        outline.bystanders = [finding.victim for finding in report.errors if finding.victim]
        return outline
    for finding in report.findings:
        if _counts_as_failure(finding):
            outline.faults.append(_fault(finding, report))
    return outline


def _conclusion(report: Report) -> Conclusion:
    """Return how a run ended, with "pending" for one that says nothing about the code."""
    if report.verdict in GREEN:
        return "success"
    # A job that was cancelled says nothing. One that was found hung, or dead by a test, does.
    for finding in report.errors:
        if finding.kind in ("hang", "timeout") or finding.culprit:
            return "failure"
    if report.verdict in ("incomplete", "interrupted", "no-tests"):
        return "pending"
    if report.verdict == "aborted" and _was_killed_with_its_supervisor(report):
        return "pending"
    return "failure"


def _was_killed_with_its_supervisor(report: Report) -> bool:
    """Return True if a run was supervised, and yet nobody saw how its main process ended."""
    if not report.supervised or not report.attempts or not report.attempts[-1].processes:
        return False
    main = report.attempts[-1].processes[0]
    return main.exit_code is None and not main.signal


def _counts_as_failure(finding: Finding) -> bool:
    """Return True if a finding failed the run, or would have but for a retry or quarantine."""
    # An order dependence only explains a test's failure, which is counted already.
    if finding.severity == "note" or finding.kind == "order-dependence":
        return False
    return finding.severity == "error" or finding.was_retried_away or finding.quarantined


def _fault(finding: Finding, report: Report) -> HistoryFailure:
    failure = HistoryFailure(
        kind="teardown",
        key=finding.signature,
        name=finding.summary,
        message=finding.kind,
        recovered=finding.was_retried_away,
        family=family_of(finding),
        signature=fault_signature(finding),
        victim=finding.victim,
        stack=clip("\n".join(stacks.folded(finding.stacks)), _LONGEST_STACK) or None,
        arguments=_arguments_from_rootdir(report),
    )
    if finding.culprit and finding.culprit.name:
        failure.culprit = finding.culprit.name
        failure.basis = finding.culprit.basis
    return failure


def _arguments_from_rootdir(report: Report) -> str | None:
    """Return a run's arguments as they can be typed in the rootdir of any checkout.

    The options that name this machine's files, or that switch us on, are left out.
    """
    if not report.attempts:
        return None
    attempt = report.attempts[0]
    words = []
    for option in attempt.options:
        is_local = option.dest in (*WRITING, "sentinel_dir", "sentinel_history", "rootdir")
        if not is_local and not option.words[-1].endswith("teardown_sentinel"):
            words += option.words
    names_modules = any(option.dest == "pyargs" for option in attempt.options)
    if names_modules or not report.rootdir:
        return shlex.join([*words, *attempt.paths])
    for path in attempt.paths:
        file, separator, rest = path.partition("::")
        words.append(relative(os.path.join(report.cwd, file), report.rootdir) + separator + rest)
    return shlex.join(words)
