"""`teardown-sentinel run`: which attempt to make next, until none would help."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..analysis.attempts import failed_to_collect, tests_needed
from ..model.plan import Plan
from ..model.report import Finding, Report
from ..model.text import count_of
from .runner import Runner, Trial


def attempts(
    args: list[str], retries: int, tell: Callable[[str], None], *, quiet_stdout: bool
) -> Iterator[Trial]:
    """The report of each covers those before it too."""
    planner, plan, purpose = Planner(retries), Plan(args=args), "running pytest"
    runner = Runner(lambda report: bool(report.exit_code), quiet_stdout=quiet_stdout)
    for number in itertools.count(1):
        tell(f"attempt {number}: {purpose}")
        yield (trial := runner.run(plan))
        if not trial.report or trial.stop_request or not (following := planner.after(trial.report)):
            return
        purpose = following.purpose
        plan = Plan(args=args, replay=True, previous=trial.report.run_id, tests=following.tests)


class Next(NamedTuple):
    tests: list[str] | None
    """None for the whole selection."""
    purpose: str


class Planner:
    """Each failed test gets `retries` more goes, and so does the teardown. Resuming is free."""

    def __init__(self, retries: int) -> None:
        self._retries = retries
        self._teardown_goes = 0
        self._idle_attempts = 0

    def after(self, report: Report) -> Next | None:
        last = report.attempts[-1]
        if last.verdict in ("interrupted", "usage-error", "no-tests", "incomplete"):
            return None
        ran = {nodeid for process in last.processes for nodeid in process.tests}
        if not ran and last.verdict != "passed":  # it got no further than collection
            self._idle_attempts += 1
            if self._idle_attempts > self._retries:
                return None
            if not report.tests or any(map(failed_to_collect, report.tests)):
                return Next(None, "trying again from collection")

        failures = [t for t in report.tests if t.outcome == "failed" and not failed_to_collect(t)]
        failed = [
            test.nodeid
            for test in failures
            if len({one.attempt for one in test.attempts if one.outcome == "failed"})
            <= self._retries
        ]
        # After a failure that stands, tests were left out on purpose, as by -x.
        resume = failed or last.verdict == "aborted" or not report.counts.failed
        unrun = [test.nodeid for test in report.tests if resume and test.outcome == "not_run"]
        exhausted = {test.nodeid for test in failures} - set(failed)
        fatal = {nodeid for finding in report.errors if finding.mid_run for nodeid in finding.tests}
        needed = []
        if not unrun and self._teardown_goes < self._retries:
            wanted = (nodeid for f in report.errors for nodeid in _needed(f, report))
            needed = [n for n in wanted if n not in exhausted or n not in fatal]
            self._teardown_goes += bool(needed)
        pending = {*failed, *unrun}
        tests = dict.fromkeys([*needed, *(t.nodeid for t in report.tests if t.nodeid in pending)])
        purposes = {
            f"retrying {count_of(len(failed), 'failed test')}": failed,
            f"resuming {count_of(len(unrun), 'test')} that never ran": unrun,
            f"rerunning {count_of(len(set(needed)), 'test')} for a teardown failure": needed,
        }
        # A test that took its process down goes last, so that it cannot stop the others again.
        ordered = sorted(tests, key=lambda nodeid: nodeid in fatal)
        purpose = ", ".join(text for text, some in purposes.items() if some)
        return Next(ordered, purpose) if ordered else None


def _needed(finding: Finding, report: Report) -> list[str]:
    """A policy will only say the same again, and a crashed test is retried as a failed one."""
    if (finding.deliberate and finding.kind != "thread-leak") or (
        finding.mid_run and finding.tests
    ):
        return []
    # xdist's controller runs no test, but any one will do to see a process through.
    return tests_needed(finding, report) or [test.nodeid for test in report.tests[:1]]
