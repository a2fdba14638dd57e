"""Findings for child processes that crash, or that run on as pytest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..identity.fault import digest
from ..identity.varying import mask_for_digest
from ..journal.events import ChildCrashed
from ..journal.facts import Facts, ProcessFacts
from ..model.report import Case, Finding, Stack
from ..model.sources import Sources
from .blame import culprit_for


def _crash_finding(process: ProcessFacts, crash: ChildCrashed, sources: Sources) -> Finding:
    where = sources.user_location(crash.origin.frames)
    suspect = crash.job or crash.origin
    reason = "it gave the last job" if crash.job else "it started that process"
    return Finding(
        "crash",
        "warning",
        f"{crash.signal} ended child process '{crash.name[:70]}'",
        process.name,
        "tests",
        digest("child-crash", crash.signal, mask_for_digest(where or crash.name)),
        # A pool may be shared, and its worker may have done any test's job.
        culprit_for(suspect, sources, reason, observed=False),
        [Stack(crash.name, "creation", sources.shortened(crash.origin.frames))],
        advice="Run the child's code alone under `python -X faulthandler` to see where.",
        tests=[suspect.test] if suspect.test else [],
        signal=crash.signal,
    )


def child_findings(facts: Facts, tests: Sequence[Case], sources: Sources) -> Iterator[Finding]:
    failed = {test.nodeid for test in tests if test.outcome == "failed"}
    for process in facts.processes.values():
        for crash in process.crashed_children:
            involved = {crash.origin.test, (crash.job or crash.origin).test}
            if crash.examined and failed.isdisjoint(involved):
                continue  # the test knows, and is content
            yield _crash_finding(process, crash, sources)
    for fork in facts.ran_on:
        yield Finding(
            "process-leak",
            "warning",
            "A forked child did not exit, and ran on as a second pytest",
            phase="tests",
            signature=digest(
                "ran-on", mask_for_digest(sources.user_location(fork.origin.frames) or "")
            ),
            culprit=culprit_for(fork.origin, sources, "it called fork", observed=True),
            stacks=[Stack("the fork", "creation", sources.shortened(fork.origin.frames))],
            advice="End the child with os._exit in a `finally`: pytest catches sys.exit.",
            tests=[fork.origin.test] if fork.origin.test else [],
        )
