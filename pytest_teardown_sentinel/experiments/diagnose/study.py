"""What is known of one test so far, and what it takes to prove a cause."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ...identity.failure import FailureId, failure_key
from ...model import stats
from ...model.nodeids import same_test
from ...model.report import Attempt, Report
from ..lab import Lab, Outcome, Setting


@dataclass
class Proof:
    failing: Setting
    summary: str
    advice: str = ""
    culprit: str | None = None
    state: list[str] = field(default_factory=list)
    location: str | None = None


class Study:
    def __init__(
        self, lab: Lab, test: str, report: Report | None, tell: Callable[[str], None]
    ) -> None:
        self.lab, self.test, self.tell = lab, test, tell
        self.others = [one for one in lab.tests if one != test]
        self.alone = Setting((test,))
        self.fails_alone = False
        self.thorough = False
        """The likely experiments have all come to nothing."""
        self.passes = self.failures = 0
        self.not_tried: list[str] = []
        self._seen: dict[str, list[bool | None]] = {}
        self.recorded: Attempt | None = None
        self.before: list[str] = []
        self._exception = ""
        if report:
            self._start_from(report)
        dests = [option.dest for option in lab.attempt.options] + lab.attempt.configured
        distributed = self.recorded and self.recorded.distribution
        self.parallel = bool(distributed or {"numprocesses", "tx"}.intersection(dests))

    def _start_from(self, report: Report) -> None:
        cases = (one for one in report.tests if same_test(self.test, one.nodeid))
        failures = (
            (case, one) for case in cases for one in case.attempts if one.outcome == "failed"
        )
        for case, failure in failures:
            self.recorded, self._exception = report.attempt_of(failure), failure.exception
            ran = next((p.tests for p in self.recorded.processes if p.name == failure.process), [])
            known = set(self.others)
            earlier = ran[: ran.index(case.nodeid)] if case.nodeid in ran else []
            self.before = [test for test in earlier if test in known]
            self.lab.test_seconds = 30 + 10 * max(test.duration for test in report.tests)
            return

    @property
    def noisy(self) -> bool:
        """One and the same setting has both failed and passed."""
        return any(True in seen and False in seen for seen in self._seen.values())

    def note(self, setting: Setting, outcome: Outcome) -> bool | None:
        """Whether the test failed. None if it did not run, or failed in another way than it had."""
        report = outcome.trial.report
        case = (
            next((one for one in report.tests if one.nodeid == self.test), None) if report else None
        )
        kinds = (
            {failure_key(FailureId.of(one), "exception") for one in case.failures} if case else None
        )
        failed = None
        if kinds and (not self._exception or self._exception in kinds):
            failed = True
        elif case and case.outcome == "passed":
            failed = False
        self.passes, self.failures = self.passes + (failed is False), self.failures + bool(failed)
        self._seen.setdefault(repr(setting), []).append(failed)
        return failed

    def try_all(self, settings: Sequence[Setting]) -> list[bool | None]:
        return list(map(self.note, settings, self.lab.run(settings)))

    def fails(self, setting: Setting) -> bool | None:
        """It runs only a setting that it has not tried yet."""
        return (self._seen.get(repr(setting)) or self.try_all([setting]))[-1]

    def observe(self, setting: Setting) -> Outcome:
        return self.lab.run([setting])[0]

    def confirm(self, failing: Setting, passing: Setting) -> bool:
        """One setting fails every time. The other passes every time, or if noisy mostly."""
        times = stats.NOISY_PROOF_RUNS if self.noisy else stats.PROOF_RUNS
        for setting in (failing, passing):
            seen = self._seen.setdefault(repr(setting), [])
            if not all(self._seen[repr(failing)]):
                return False
            self.try_all([setting] * (times - len(seen)))
        bad, good = self._seen[repr(failing)], self._seen[repr(passing)]
        if self.noisy and len(bad) < stats.NOISY_PROOF_RUNS and all(bad):
            return self.confirm(failing, passing)
        # By chance alone, all failures would rarely fall to the one side.
        return all(bad) and good.count(False) >= len(good) * stats.PROOF_PASSING_SHARE
