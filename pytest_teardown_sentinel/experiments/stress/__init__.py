"""Repeats tests in fresh processes. Node ids go in, and each one's rate and failures come out."""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import dataclass, field

from ...identity import fault_text
from ...identity.failure import failure_key, signature_of
from ...model.report import Report
from ...model.stats import upper_bound
from ..lab import Lab, Outcome, Setting


@dataclass
class Failure:
    signature: str
    count: int
    command: str
    """It failed that way."""


@dataclass
class Stressed:
    nodeid: str
    runs: int = 0
    failures: int = 0
    rate_high: float = 1.0
    """At 95%."""
    skipped: int = 0
    """Runs that do not count, since the test did not run in them."""
    distinct: list[Failure] = field(default_factory=list)


def stress(lab: Lab, result: Stressed, runs: int, progress: Callable[[Stressed], None]) -> None:
    """Fills in `result` as it goes, so that it holds whatever an interruption leaves."""
    seeds = random.sample(range(1, 2**31), runs)
    dials = ({"hash-seed": str(seed), "random-seed": str(seed)} for seed in seeds)
    settings = [Setting((result.nodeid,), one) for one in dials]
    kinds: dict[str, Failure] = {}

    def count(setting: Setting, outcome: Outcome) -> None:
        report = outcome.trial.report
        signature = _failure_in(report) if report else "pytest recorded nothing"
        ran = signature or (report and report.counts.passed)
        result.runs, result.skipped = result.runs + bool(ran), result.skipped + (not ran)
        result.failures += bool(signature)
        if signature:
            kind = failure_key(
                signature, "broad"
            )  # failures that differ only in numbers share one command
            if kind not in kinds:
                kinds[kind] = Failure(signature, 0, lab.command(setting))
                result.distinct.append(kinds[kind])
            kinds[kind].count += 1
        progress(result)

    try:
        count(settings[0], lab.size_up(settings[0]))
        lab.run(settings[1:], count)
    finally:
        result.rate_high = upper_bound(result.failures, result.runs)


def _failure_in(report: Report) -> str | None:
    findings = [
        f
        for f in report.findings
        if f.severity == "error" or (f.traits.is_leak and f.severity != "note")
    ]
    for attempt in (one for test in report.tests for one in test.attempts):
        if attempt.outcome == "failed":
            return signature_of(attempt) or attempt.message
    return next((fault_text.fault_signature(fault) or fault.summary for fault in findings), None)
