"""Which replays would put a run's open debts to the test, and how long each would take."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..model.report import Debt, Finding, Report
from ..verdict.evidence import COVERAGE, FLAKY_GATE, EarlierAttempts, has_unlike_workers

#: These are cleared by a test's pass in its place, and so by the same replay.
_ABOUT_ONE_TEST = ("failed-test", "later-tests")


@dataclass
class Replay:
    """One rerun of tests in their first order, and the debts that it could clear."""

    tests: list[str] | None
    """None for the whole suite, distributed as it was."""
    worker: str | None = None
    debts: list[Debt] = field(default_factory=list)

    @property
    def is_optional(self) -> bool:
        """Whether a user's --replay-budget may leave it out."""
        return all(debt.replay or debt.kind == "failed-test" for debt in self.debts)

    def up_to_the_failures(self) -> Replay | None:
        """Return the cheaper replay that ends at the last failed test, if there is one."""
        debts = [debt for debt in self.debts if debt.kind == "failed-test"]
        failed = {debt.subject for debt in debts}
        places = [place for place, nodeid in enumerate(self.tests or (), 1) if nodeid in failed]
        if self.tests is None or not places:
            return None
        return Replay(self.tests[: places[-1]], self.worker, debts)

    def seconds(self, past: EarlierAttempts) -> float:
        """Estimate its length from the first attempt's start-up and each test's last duration."""
        first = past.report.attempts[0]
        starts = [start for process in first.processes for start in process.timeline]
        starting = max((start.time for start in starts if start.phase == "tests"), default=0.0)
        testing = sum(past.tests[nodeid].duration for nodeid in self.tests or past.tests)
        if self.tests is None:
            testing /= max(len(first.processes) - 1, 1)
        return starting + testing


def replays_needed(past: EarlierAttempts) -> list[Replay]:
    """Return them with the longest first, since that may do for the shorter ones too."""
    report = past.report
    standing = {id(debt) for debt in report.open_debts if stands(debt, past)}
    fatal = _tests_that_always_die(report, standing)
    replays: dict[object, Replay] = {}
    for debt in report.open_debts:
        if id(debt) in standing or _follows_its_test(debt, past):
            continue
        if standing and not _tells_flaky_from_steady(debt, past):  # the run is lost anyway
            continue
        key, replay = _replay_for(debt, past, fatal)
        if not fatal.isdisjoint(replay.tests or past.tests):
            continue
        shared = replays.setdefault(key, replay)
        if len(replay.tests or ()) > len(shared.tests or ()):
            shared.tests = replay.tests
        shared.debts.append(debt)
    return sorted(replays.values(), key=lambda replay: -len(replay.tests or past.tests))


def _replay_for(debt: Debt, past: EarlierAttempts, fatal: set[str]) -> tuple[object, Replay]:
    """Return the replay that a debt needs, and a key that is equal for debts that can share it."""
    report = past.report
    first = report.attempts[0]
    attempt = report.attempt_of(debt)
    process = past.process_of(debt)
    about_one_test = debt.kind in _ABOUT_ONE_TEST
    if about_one_test and past.has_serial_place(debt.subject):
        tests = _before_any_death(past.everything, debt.subject, fatal)
        if fatal.isdisjoint(tests):
            return "serial", Replay(tests)
    if process and not has_unlike_workers(attempt):
        worker = process.name if attempt.distribution else None
        tests = process.tests
        if about_one_test:
            tests = _before_any_death(tests, debt.subject, fatal)
        return (process.name, tuple(process.tests), about_one_test), Replay(tests, worker)
    in_order = not first.distribution and first.whole and not _failed_to_collect_any(report)
    return debt.replay is None, Replay(past.everything if in_order else None)


def _before_any_death(tests: list[str], subject: str, fatal: set[str]) -> list[str]:
    """Cut the tests after `subject` short of the first that is sure to end the process."""
    if not fatal or subject not in tests:
        return tests
    for place in range(tests.index(subject) + 1, len(tests)):
        if tests[place] in fatal:
            return tests[:place]
    return tests


def _tests_that_always_die(report: Report, standing: set[int]) -> set[str]:
    lost = {debt.subject for debt in report.debts if id(debt) in standing}
    died = {nodeid for finding in report.errors if finding.mid_run for nodeid in finding.tests}
    return died & lost


def _failed_to_collect_any(report: Report) -> bool:
    executions = (execution for test in report.tests for execution in test.attempts)
    return any(one.phase == "collect" and one.outcome == "failed" for one in executions)


def _finding_of(debt: Debt, past: EarlierAttempts) -> Finding | None:
    return past.findings[debt.subject] if debt.kind == "finding" else None


def _follows_its_test(debt: Debt, past: EarlierAttempts) -> bool:
    """Return True for a death in a test, which is cleared when that test's failure is."""
    finding = _finding_of(debt, past)
    return bool(finding and finding.mid_run and finding.tests)


def _tells_flaky_from_steady(debt: Debt, past: EarlierAttempts) -> bool:
    finding = _finding_of(debt, past)
    return debt.kind == "failed-test" or (finding is not None and not finding.gate)


def stands(debt: Debt, past: EarlierAttempts) -> bool:
    """Return True if no replay would clear the debt. The cheap retries have been made by now."""
    if debt.kind == "failed-test":
        return _failure_stands(debt, past)
    if debt.kind == "never-ran":
        return debt.replay is None
    finding = _finding_of(debt, past)
    if finding is None:
        return False
    if finding.gate == FLAKY_GATE:
        return True
    is_policy = finding.deliberate and not finding.tests
    if not is_policy:
        return finding.phase == "unknown"
    # A policy will only say the same again, unless it judged a run with something else amiss.
    excuses = ("unseen-exit",) if finding.gate == COVERAGE else ("failed-test", "unseen-exit")
    return not any(other.kind in excuses for other in past.report.debts)


def _failure_stands(debt: Debt, past: EarlierAttempts) -> bool:
    if debt.replay is not None:  # it has passed alone
        return False
    if any(finding.mid_run and debt.subject in finding.tests for finding in past.report.errors):
        return True
    # Out of its place a test may fail for another reason: it needs one that ran before it.
    executions = past.tests[debt.subject].attempts
    exceptions = {one.exception for one in executions if one.outcome == "failed"}
    return len(exceptions) <= 1 and debt.attempt == 1
