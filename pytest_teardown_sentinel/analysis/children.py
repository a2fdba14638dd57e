"""Findings for child processes that crash, and for forked ones that run on as a second pytest."""

from __future__ import annotations

from collections.abc import Sequence

from ..identity.fault import digest
from ..identity.varying import mask_for_digest
from ..journal.events import ChildCrashed, RanOn
from ..journal.facts import Facts
from ..journal.process_facts import ProcessFacts
from ..model.report import Case, Finding, Stack
from ..model.sources import Sources
from .blame import LONGEST_NAME, culprit_for


def child_findings(facts: Facts, tests: Sequence[Case], sources: Sources) -> list[Finding]:
    """Return a warning for each child process that crashed unexpectedly, or failed to exit."""
    failed_tests = {test.nodeid for test in tests if test.outcome == "failed"}
    findings = []
    for process in facts.processes.values():
        for crash in process.crashed_children:
            if not _was_expected(crash, failed_tests):
                findings.append(_child_crash_finding(process, crash, sources))
    for fork in facts.ran_on:
        findings.append(_ran_on_finding(fork, sources))
    return findings


def _was_expected(crash: ChildCrashed, failed_tests: set[str]) -> bool:
    """Return True if the tests look at how their child ended, and did not fail over it."""
    involved = {crash.origin.test}
    if crash.job:
        involved.add(crash.job.test)
    return crash.examined and failed_tests.isdisjoint(involved)


def _child_crash_finding(process: ProcessFacts, crash: ChildCrashed, sources: Sources) -> Finding:
    """Return the warning for a child process that a fault ended."""
    started_at = sources.user_location(crash.origin.frames)
    suspect = crash.job or crash.origin
    reason = "it gave the last job" if crash.job else "it started that process"
    return Finding(
        kind="crash",
        severity="warning",
        summary=f"{crash.signal} ended child process '{crash.name[:LONGEST_NAME]}'",
        process=process.name,
        phase="tests",
        signature=digest("child-crash", crash.signal, mask_for_digest(started_at or crash.name)),
        # A pool may be shared, and its worker may have done any test's job.
        culprit=culprit_for(suspect, sources, reason, observed=False),
        stacks=[Stack(crash.name, "creation", sources.shortened(crash.origin.frames))],
        advice="Run the child's code alone under `python -X faulthandler` to see where.",
        tests=[suspect.test] if suspect.test else [],
        signal=crash.signal,
    )


def _ran_on_finding(fork: RanOn, sources: Sources) -> Finding:
    """Return the warning for a forked child that went back into pytest's loop."""
    origin = fork.origin
    forked_at = sources.user_location(origin.frames) or ""
    return Finding(
        kind="process-leak",
        severity="warning",
        summary="A forked child did not exit, and ran on as a second pytest",
        phase="tests",
        signature=digest("ran-on", mask_for_digest(forked_at)),
        culprit=culprit_for(origin, sources, "it called fork", observed=True),
        stacks=[Stack("the fork", "creation", sources.shortened(origin.frames))],
        advice="End the child with os._exit in a `finally`: pytest catches sys.exit.",
        tests=[origin.test] if origin.test else [],
    )
