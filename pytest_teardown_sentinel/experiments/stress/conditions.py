"""Chooses the conditions of each run, so that a clean result says something of the old failure.

A test that failed after a polluter passes alone, fixed or not. So its runs repeat the setting that
`diagnose` or `bisect` has proved, or else the tests that ran before it. Each run after the first
also gets new seeds, since a pass with one seed says nothing of the others.
"""

from __future__ import annotations

import os
import random
from dataclasses import dataclass, replace

from ...model.command import TrialSpec
from ...model.nodeids import same_test, without_group
from ...model.report import Attempt, Finding, Report, TrialSetting
from ...system import builds
from ..recorded import failure_of, order_dependences_of
from ..target import target_of_test
from .edits import NO_EDITS, Edits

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
    is_proved: bool = False
    """`failing` is what `diagnose` or `bisect` has found."""
    whole_order: TrialSpec | None = None
    """The failed run's order, where `failing` has only a part. It may hold a second polluter."""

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
    """Return the setting that a report has for a test's failure, or for a fault that it causes."""
    for diagnosis in report.diagnoses:
        if diagnosis.setting and same_test(diagnosis.test, test):
            return diagnosis.setting
    for finding in report.findings:
        if finding.setting and same_test(subject_of(finding) or "", test):
            return finding.setting
    return None


def subject_of(finding: Finding) -> str | None:
    """Return the test by whose name a finding is stressed. A fault at exit has no victim."""
    if finding.victim:
        return finding.victim
    return finding.culprit.nodeid if finding.culprit else None


def conditions_for(test: str, report: Report | None, edits: Edits = NO_EDITS) -> Conditions:
    """Return how to repeat a test, by the run in which it failed."""
    if report is None:
        return Conditions(TrialSpec((test,)))
    recorded = _as_recorded(test, report, edits)
    setting = proved_setting(report, test)
    if setting is None:
        return recorded
    proved = TrialSpec.from_setting(setting)
    has_other_tests = len(proved.tests) > 1
    proved = replace(proved, tests=edits.applied_to(proved.tests))
    whole_order = None
    if has_other_tests and set(recorded.failing.tests) - set(proved.tests):
        whole_order = recorded.failing
    return Conditions(proved, order_matters=True, whole_order=whole_order, is_proved=True)


def _as_recorded(test: str, report: Report, edits: Edits) -> Conditions:
    """Return the conditions of the recorded failure, or if there is none, of the test alone."""
    for case in report.tests:
        if same_test(case.nodeid, test) and failure_of(case):
            target = target_of_test(report, case)
            break
    else:
        return Conditions(TrialSpec((test,)))

    assert target.attempt
    tests = (*edits.applied_to(target.order), test)
    imports_all = len(target.files) > 1 or bool(edits.gone)
    spec = TrialSpec(tests, imports=None if imports_all else ())
    if target.attempt.hash_seed is not None:
        spec = spec.varied("hash-seed", str(target.attempt.hash_seed))
    if target.attempt.random_seed is not None:
        spec = spec.varied("random-seed", str(target.attempt.random_seed))
    if target.attempt.timezone not in (None, builds.timezone(os.environ)):
        spec = spec.varied("timezone", target.attempt.timezone)
    earlier = set(target.order)
    seconds = sum(case.duration for case in report.tests if without_group(case.nodeid) in earlier)
    return Conditions(
        spec,
        earlier_seconds=seconds + _collection_seconds(target.attempt),
        order_matters=bool(order_dependences_of(test, report)),
        had_workers=bool(target.attempt.distribution),
    )


def _collection_seconds(attempt: Attempt) -> float:
    """Return how long an attempt took to collect, which a test alone is mostly spared."""
    for process in attempt.processes:
        times = {start.phase: start.time for start in process.timeline}
        if "collection" in times and "tests" in times:
            return times["tests"] - times["collection"]
    return 0.0
