"""Which replays would put a run's open debts to the test, and how long each would take."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..identity.failure import FailureId, failure_key
from ..model.report import Debt, Finding, Report
from ..verdict.debts import COVERAGE_GATE, FLAKY_GATE
from ..verdict.earlier import EarlierAttempts, has_unlike_workers

#: These are cleared by a test's pass in its place, and so by the same replay.
_ABOUT_ONE_TEST = ("failed-test", "later-tests")


@dataclass
class Replay:
    """One rerun of tests in their first order, and the debts that it could clear."""

    tests: list[str] | None
    """None for the whole suite, distributed as it was."""
    worker: str | None = None
    """The name of the xdist worker to run them in, if they first ran in one."""
    debts: list[Debt] = field(default_factory=list)

    @property
    def is_optional(self) -> bool:
        """Whether a user's --replay-budget may leave it out."""
        return all(debt.replay or debt.kind == "failed-test" for debt in self.debts)

    def up_to_the_failures(self) -> Replay | None:
        """Return the cheaper replay that ends at the last failed test, if there is one."""
        if self.tests is None:
            return None
        debts = [debt for debt in self.debts if debt.kind == "failed-test"]
        failed = {debt.subject for debt in debts}
        places = [place for place, nodeid in enumerate(self.tests, 1) if nodeid in failed]
        if not places:
            return None
        return Replay(self.tests[: places[-1]], self.worker, debts)

    def seconds(self, earlier: EarlierAttempts) -> float:
        """Estimate its length from the first attempt's start-up and each test's last duration."""
        first = earlier.report.attempts[0]
        starting = 0.0
        for process in first.processes:
            for start in process.timeline:
                if start.phase == "tests":
                    starting = max(starting, start.time)
        testing = sum(earlier.tests[nodeid].duration for nodeid in self.tests or earlier.tests)
        if self.tests is None:
            workers = len(first.processes) - 1
            testing /= max(workers, 1)
        return starting + testing


def replays_needed(earlier: EarlierAttempts) -> list[Replay]:
    """Return the replays that could clear a debt, longest first, since that may do for the rest."""
    report = earlier.report
    standing = {id(debt) for debt in report.open_debts if stands(debt, earlier)}
    fatal = _tests_that_always_die(report, standing)
    replays: dict[object, Replay] = {}
    for debt in report.open_debts:
        if id(debt) in standing or _follows_its_test(debt, earlier):
            continue
        if standing and not _tells_flaky_from_steady(debt, earlier):  # the run is lost anyway
            continue
        key, replay = _replay_for(debt, earlier, fatal)
        if not fatal.isdisjoint(replay.tests or earlier.tests):
            continue
        shared = replays.setdefault(key, replay)
        if len(replay.tests or ()) > len(shared.tests or ()):
            shared.tests = replay.tests
        shared.debts.append(debt)
    return sorted(replays.values(), key=lambda replay: -len(replay.tests or earlier.tests))


def _replay_for(debt: Debt, earlier: EarlierAttempts, fatal: set[str]) -> tuple[object, Replay]:
    """Return the replay that a debt needs, and a key that is equal for debts that can share it."""
    report = earlier.report
    first = report.attempts[0]
    attempt = report.attempt_of(debt)
    process = earlier.process_of(debt)
    about_one_test = debt.kind in _ABOUT_ONE_TEST
    if about_one_test and earlier.has_serial_place(debt.subject):
        tests = _before_any_death(earlier.suite_order, debt.subject, fatal)
        if fatal.isdisjoint(tests):
            return "serial", Replay(tests)
    if process and not has_unlike_workers(attempt):
        worker = process.name if attempt.distribution else None
        tests = process.tests
        if about_one_test:
            tests = _before_any_death(tests, debt.subject, fatal)
        return (process.name, tuple(process.tests), about_one_test), Replay(tests, worker)
    # It takes the whole suite. Debts whose replay is optional get one of their own.
    key = ("suite", debt.replay is None)
    if not first.distribution and first.whole and not _failed_to_collect_any(report):
        return key, Replay(earlier.suite_order)
    return key, Replay(None)


def _before_any_death(tests: list[str], subject: str, fatal: set[str]) -> list[str]:
    """Cut the tests after `subject` short of the first that is sure to end the process."""
    if not fatal or subject not in tests:
        return tests
    for place in range(tests.index(subject) + 1, len(tests)):
        if tests[place] in fatal:
            return tests[:place]
    return tests


def tests_that_died(report: Report) -> set[str]:
    """Return the tests in which a process has crashed, hung or been killed."""
    tests = set()
    for finding in report.errors:
        if finding.mid_run:
            tests.update(finding.tests)
    return tests


def _tests_that_always_die(report: Report, standing: set[int]) -> set[str]:
    """Return the tests that ended their process in every try.

    `standing` has the `id` of each debt that no replay would clear.
    """
    lost = {debt.subject for debt in report.debts if id(debt) in standing}
    return tests_that_died(report) & lost


def _failed_to_collect_any(report: Report) -> bool:
    """Return True if some file could not be collected, in whichever attempt."""
    for test in report.tests:
        if any(failure.phase == "collect" for failure in test.failures):
            return True
    return False


def _finding_of(debt: Debt, earlier: EarlierAttempts) -> Finding | None:
    return earlier.findings[debt.subject] if debt.kind == "finding" else None


def _follows_its_test(debt: Debt, earlier: EarlierAttempts) -> bool:
    """Return True for a death in a test, which is cleared when that test's failure is."""
    finding = _finding_of(debt, earlier)
    return finding is not None and finding.mid_run and bool(finding.tests)


def _tells_flaky_from_steady(debt: Debt, earlier: EarlierAttempts) -> bool:
    """Return True if a replay would tell the user something about a fault, even in a red run."""
    if debt.kind == "failed-test":
        return True
    finding = _finding_of(debt, earlier)
    return finding is not None and not finding.gate


def stands(debt: Debt, earlier: EarlierAttempts) -> bool:
    """Return True if no replay would clear the debt. The cheap retries have been made by now."""
    if debt.kind == "failed-test":
        return _failure_stands(debt, earlier)
    if debt.kind == "never-ran":
        return debt.replay is None
    finding = _finding_of(debt, earlier)
    if finding is None:
        return False
    if finding.gate == FLAKY_GATE:
        return True
    if not finding.is_policy:
        return finding.phase == "unknown"
    # A policy will only say the same again, unless it judged a run with something else amiss.
    excuses = {"unseen-exit"}
    if finding.gate != COVERAGE_GATE:
        excuses.add("failed-test")
    return not any(other.kind in excuses for other in earlier.report.debts)


def _failure_stands(debt: Debt, earlier: EarlierAttempts) -> bool:
    """Return True if a test has failed alone just as it did in its place."""
    if debt.replay is not None:  # it has passed alone
        return False
    if debt.subject in tests_that_died(earlier.report):
        return True
    # Out of its place a test may fail for another reason: it needs one that ran before it. One that
    # first failed in a later attempt has passed in its place before.
    failures = earlier.tests[debt.subject].failures
    ways = {failure_key(FailureId.of(failure), "exception") for failure in failures}
    return len(ways) <= 1 and debt.attempt == 1
