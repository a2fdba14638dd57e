"""Runs one test again and again, and counts its failures by their kind."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from ...identity import fault_text
from ...identity.failure import failure_key, signature_of
from ...model.command import TrialSpec
from ...model.nodeids import same_test
from ...model.report import Finding
from ...model.stats import upper_bound
from ...model.text import rough_duration
from ..runner import NO_PAUSE, TrialRunner
from ..trial import Trial
from .conditions import Conditions


@dataclass
class DistinctFailure:
    """One way in which a test has failed."""

    signature: str
    count: int
    command: str
    """A command that has failed in this way."""


@dataclass
class Stressed:
    """What the runs of one test have shown."""

    nodeid: str
    runs: int = 0
    failures: int = 0
    rate_high: float = 1.0
    """The upper bound of its rate of failure, at 95% confidence."""
    skipped: int = 0
    """Runs that do not count, since the test did not run in them."""
    distinct: list[DistinctFailure] = field(default_factory=list)
    earlier_tests: int = 0
    """How many tests ran before it in some of the runs, as they did when it failed."""
    runs_in_order: int = 0
    """How many of the runs had those earlier tests."""
    vary: list[str] = field(default_factory=list)
    """What every run kept of the setting that failed, each as NAME=VALUE."""
    had_workers: bool = False
    """It failed beside other xdist workers, which these runs lacked."""
    repeats_cause: bool = False
    """The runs repeated what `diagnose` or `bisect` had found, and not the whole failed run."""
    whole_order: int = 0
    """If they all passed: how many tests came before it in one more run, as in the failed one."""
    cause: str | None = None
    """With --shuffle: "order" or "needs-earlier-test", if that is proved."""
    culprit: str | None = None
    """The test that breaks it, or that it needs."""
    summary: str = ""
    """What the search for that has found, in a sentence. Empty if there was none."""


class Repetition:
    """The runs of one test. `result` is up to date after each, so an interruption loses none."""

    def __init__(self, runner: TrialRunner, test: str, conditions: Conditions) -> None:
        kept = conditions.failing.varied("hash-seed", None).varied("random-seed", None)
        self.result = Stressed(
            test,
            earlier_tests=len(conditions.failing.tests) - 1,
            vary=kept.as_setting().vary,
            had_workers=conditions.had_workers,
            repeats_cause=conditions.is_proved,
        )
        self._runner = runner
        self._conditions = conditions
        self._distinct: dict[str, DistinctFailure] = {}

    def run(self, runs: int, jobs: int, progress: Callable[[str], None]) -> None:
        """Make so many runs, `jobs` of them at a time."""
        conditions = self._conditions
        runs_in_order = conditions.runs_in_order(runs)
        self._runner.limits.fallback_test_timeout = None  # until we know how long it takes
        began = time.monotonic()
        for first in range(0, runs, jobs):
            numbers = range(first, min(first + jobs, runs))
            specs = []
            for number in numbers:
                # Once it has failed in its old order, runs without that would only hide it.
                in_order = number < runs_in_order or self._has_failed_in_order()
                specs.append(conditions.spec_for(number, in_order=in_order))
            for trial in self._runner.all_fresh([(spec, NO_PAUSE) for spec in specs]):
                self._count(trial)
            done = numbers.stop
            if done < runs:
                seconds = (time.monotonic() - began) / done * (runs - done)
                progress(f"  ... {done} of {runs} runs made ({rough_duration(seconds)} to go)")
        if conditions.whole_order and not self.result.failures:
            progress("  ... once more, after all the tests that ran before it when it failed")
            self._run_whole_order(conditions.whole_order)

    def _run_whole_order(self, spec: TrialSpec) -> None:
        """Look for a second polluter. This run counts only if it fails."""
        self._runner.limits.fallback_test_timeout = None  # the other tests may be slower
        trial = self._runner.fresh(spec)
        if self._failure_in(trial):
            self._count(trial)
        case = trial.result_of(self.result.nodeid)
        if case and case.outcome in ("passed", "failed"):
            self.result.whole_order = len(spec.tests) - 1

    def _has_failed_in_order(self) -> bool:
        result = self.result
        return result.failures > 0 and result.runs_in_order == result.runs

    def _count(self, trial: Trial) -> None:
        result = self.result
        case = trial.result_of(result.nodeid)
        signature = self._failure_in(trial)
        if signature is None and (case is None or case.outcome != "passed"):
            result.skipped += 1
            return
        result.runs += 1
        if len(trial.spec.tests) > 1:
            result.runs_in_order += 1
        if signature:
            result.failures += 1
            self._note_failure(signature, trial)
        else:
            slowest = max(test.duration for test in trial.tests)
            self._runner.limits.allow_for(slowest)
        result.rate_high = upper_bound(result.failures, result.runs)

    def _note_failure(self, signature: str, trial: Trial) -> None:
        kind = failure_key(signature, "broad")  # those that differ only in numbers share a command
        if kind not in self._distinct:
            command, _ = self._runner.shell_lines(trial.spec)
            self._distinct[kind] = DistinctFailure(signature, 0, command)
            self.result.distinct.append(self._distinct[kind])
        self._distinct[kind].count += 1

    def _failure_in(self, trial: Trial) -> str | None:
        """Return the signature of the test's failure, or of a fault that is its doing."""
        if trial.report is None:
            return "pytest recorded nothing"
        case = trial.result_of(self.result.nodeid)
        if case and case.first_failure:
            return signature_of(case.first_failure) or case.first_failure.message
        for finding in trial.report.findings:
            is_leak = finding.traits.is_leak and finding.severity != "note"
            if (finding.severity == "error" or is_leak) and self._is_its_doing(finding, trial):
                return fault_text.fault_signature(finding) or finding.summary
        return None

    def _is_its_doing(self, finding: Finding, trial: Trial) -> bool:
        """Return True unless a finding may be that of an earlier test in the trial."""
        if len(trial.spec.tests) == 1:
            return True
        is_of_the_cause = self._conditions.is_proved and trial.spec != self._conditions.whole_order
        if is_of_the_cause and finding.severity == "error":
            return True
        culprit = finding.culprit.nodeid if finding.culprit else None
        return any(same_test(test or "", self.result.nodeid) for test in (culprit, finding.victim))
