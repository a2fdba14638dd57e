"""Chooses the conditions of each run, so that a clean result says something of the old failure.

A test that failed after a polluter passes alone, fixed or not. So its runs repeat the setting that
`diagnose` or `bisect` has proved, or else the tests that ran before it. Each run after the first
also gets new seeds, since a pass with one seed says nothing of the others.
"""

from __future__ import annotations

import os
import random
from collections.abc import Collection
from dataclasses import dataclass, replace

from ...model.command import TrialSpec
from ...model.nodeids import same_test, without_group
from ...model.report import Attempt, Report, TrialSetting
from ...system import builds
from ..recorded import failure_of
from ..target import target_of_test

#: Unless order is known to matter, earlier tests may add only this much time to all runs together.
_SECONDS_FOR_ORDER = 120.0
_HIGHEST_SEED = 2**31


@dataclass(frozen=True)
class Conditions:
    """How one test is to be repeated."""

    failing: TrialSpec
    """What it failed under, as far as that is known. Else just the test."""
    earlier_seconds: float = 0.0
    """How long the tests before it take."""
    order_matters: bool = False
    had_workers: bool = False
    """It failed beside other xdist workers, which these runs lack."""

    def runs_in_order(self, runs: int) -> int:
        """Return how many of the runs are to have the earlier tests. The others run it alone."""
        if self.order_matters or not self.earlier_seconds:
            return runs
        return min(max(int(_SECONDS_FOR_ORDER / self.earlier_seconds), 1), runs)

    def spec_for(self, number: int, *, in_order: bool) -> TrialSpec:
        """Return the spec of one run, counted from 0."""
        spec = self.failing
        if not in_order:
            spec = replace(spec.after([]), imports=())
        has_seeds = not spec.variations.keys().isdisjoint(("hash-seed", "random-seed"))
        if number == 0 and has_seeds:
            return spec
        seed = str(random.randrange(1, _HIGHEST_SEED))
        return spec.varied("hash-seed", seed).varied("random-seed", seed)


def proved_setting(report: Report, test: str) -> TrialSetting | None:
    """Return the setting that a report's diagnosis or finding has for a test's failure."""
    for diagnosis in report.diagnoses:
        if diagnosis.setting and same_test(diagnosis.test, test):
            return diagnosis.setting
    for finding in report.findings:
        if finding.setting and same_test(finding.victim or "", test):
            return finding.setting
    return None


def conditions_for(test: str, report: Report | None, gone: Collection[str] = ()) -> Conditions:
    """Return how to repeat a test, by the run in which it failed. Tests in `gone` do not exist."""
    if report is None:
        return Conditions(TrialSpec((test,)))
    setting = proved_setting(report, test)
    if setting and not any(other in gone for other in setting.tests):
        return Conditions(TrialSpec.from_setting(setting), order_matters=True)
    for case in report.tests:
        if same_test(case.nodeid, test) and failure_of(case):
            target = target_of_test(report, case)
            break
    else:
        return Conditions(TrialSpec((test,)))

    assert target.attempt
    spec = TrialSpec((*target.order, test), imports=None if len(target.files) > 1 else ())
    if target.attempt.hash_seed is not None:
        spec = spec.varied("hash-seed", str(target.attempt.hash_seed))
    if target.attempt.random_seed is not None:
        spec = spec.varied("random-seed", str(target.attempt.random_seed))
    if target.attempt.timezone not in (None, builds.timezone(os.environ)):
        spec = spec.varied("timezone", target.attempt.timezone)
    if any(other in gone for other in target.order):
        spec = replace(spec, imports=None)  # which passes over those that are gone
    earlier = set(target.order)
    seconds = sum(case.duration for case in report.tests if without_group(case.nodeid) in earlier)
    return Conditions(
        spec,
        earlier_seconds=seconds + _collection_seconds(target.attempt),
        order_matters=setting is not None or _is_victim_of_order(test, report),
        had_workers=bool(target.attempt.distribution),
    )


def _collection_seconds(attempt: Attempt) -> float:
    """Return how long an attempt took to collect, which a test alone is mostly spared."""
    for process in attempt.processes:
        times = {start.phase: start.time for start in process.timeline}
        if "collection" in times and "tests" in times:
            return times["tests"] - times["collection"]
    return 0.0


def _is_victim_of_order(test: str, report: Report) -> bool:
    return any(
        finding.kind == "order-dependence" and same_test(finding.victim or "", test)
        for finding in report.findings
    )
