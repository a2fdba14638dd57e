"""What `run` finds out inside the job, so that a red build comes with its answer.

Nothing here changes a verdict or a status. What goes wrong is said, and ends only the search.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ..analysis.commands import can_bisect
from ..model.errors import InputError
from ..model.report import Finding, Report
from ..model.text import count_of, rough_duration
from ..system.stored_text import prose
from .bisect.running import BisectOptions, bisect
from .budget import Budget, OutOfBudget
from .diagnose.chance import pins_for
from .diagnose.session import NOT_FOUND_AGAIN, DiagnosisSession
from .diagnose.undiagnosed import explain_no_diagnosis
from .locating import command_of
from .recorded import failed_tests, order_dependences_of
from .runner import TrialRunner
from .selecting import collect_files_of
from .target import Target, target_of_finding, target_of_test
from .trial import results_by_id

#: Naming the polluters may take this many times as long as the first attempt, and a margin.
_NAMING_FACTOR = 2
_NAMING_MARGIN = 60.0
_UNFINISHED = "the search for its cause was stopped, or has not finished"


def name_polluters(
    report: Report,
    folder: Path,
    args: Sequence[str],
    most_seconds: float | None,
    tell: Callable[[str], None],
) -> None:
    """Find and name the polluter of each test that a replay has shown to depend on order."""
    targets = [
        target_of_test(report, test)
        for test in failed_tests(report)
        if _is_unexplained_victim(test.nodeid, report)
    ]
    if not targets:
        return
    seconds = _NAMING_MARGIN + _NAMING_FACTOR * report.attempts[0].duration
    if most_seconds is not None:
        seconds = min(seconds, most_seconds)
    if not seconds:
        _explain(report, targets, "--replay-budget 0 left no time to look for the test to blame")
        return
    _explain(report, targets, _UNFINISHED)
    tell(f"Looking for the earlier test to blame, for {rough_duration(seconds)} at most")
    options = BisectOptions(checks_the_rest=False)
    with (
        _reporting_early_end(report, tell),
        _runner(report, targets[0], folder, args, Budget(tell, seconds)) as runner,
    ):
        for target in targets:
            answer, is_named = bisect(runner, report, target, options)
            reason = None
            if is_named:
                options.known_polluters += answer.tests
            elif answer.complete:
                reason = f"{count_of(answer.runs, 'run')} of `bisect` proved no other test guilty"
            else:
                reason = f"the search for the test to blame used up its {seconds:.0f} s"
            _explain(report, [target], reason)


def announce_investigation(report: Report) -> None:
    """Note on each failed test that its diagnosis is to come. That stands if the job is killed."""
    tests = [test.nodeid for test in failed_tests(report)]
    explain_no_diagnosis(report, tests, _UNFINISHED)


def _explain(report: Report, targets: Sequence[Target], reason: str | None) -> None:
    explain_no_diagnosis(report, [target.victim or "" for target in targets], reason)


def _explain_the_rest(report: Report, reason: str) -> None:
    """Give a reason to the tests that were still waiting for the search."""
    for group in report.undiagnosed:
        if group.reason == _UNFINISHED:
            group.reason = reason


def _is_unexplained_victim(nodeid: str, report: Report) -> bool:
    findings = order_dependences_of(nodeid, report)
    return bool(findings) and findings[0].culprit is None


def investigate(
    report: Report, folder: Path, args: Sequence[str], seconds: float, tell: Callable[[str], None]
) -> None:
    """Bisect the run's first fault and diagnose its failed tests, into `report`."""
    whole = Budget(tell, seconds)
    tests = failed_tests(report)
    # A victim of order is sure to have an answer, and its polluter may explain others too.
    tests.sort(key=lambda test: not _is_unexplained_victim(test.nodeid, report))
    with _reporting_early_end(report, tell):
        if fault := _fault_to_bisect(report):
            target = target_of_finding(report, fault)
            budget = Budget(tell, seconds / 2 if tests else seconds)
            tell(f"Bisecting: {target.title}")
            with _runner(report, target, folder, args, budget) as runner:
                bisect(runner, report, target, BisectOptions())
        if tests:
            whole.check()
            _diagnose([target_of_test(report, test) for test in tests], report, folder, args, whole)


def _fault_to_bisect(report: Report) -> Finding | None:
    """Return the first fault that can be bisected, unless we have seen who caused it."""
    for finding in report.findings:
        if can_bisect(finding) and not finding.deliberate:
            is_explained = finding.culprit is not None and finding.culprit.basis == "observed"
            return None if is_explained else finding
    return None


def _diagnose(
    targets: list[Target], report: Report, folder: Path, args: Sequence[str], budget: Budget
) -> None:
    with _runner(report, targets[0], folder, args, budget) as runner:
        runner.pins = pins_for(targets[0].attempt)
        collected = collect_files_of(runner, [target.victim or "" for target in targets])
        existing = collected.existing()
        missing = [target for target in targets if target.victim not in existing]
        _explain(report, missing, NOT_FOUND_AGAIN)
        found = [target for target in targets if target.victim in existing]
        session = DiagnosisSession(runner, found)
        try:
            session.run()
        finally:
            session.answers(report)


def _runner(
    report: Report, target: Target, folder: Path, args: Sequence[str], budget: Budget
) -> TrialRunner:
    command = command_of(report, target.attempt or report.attempts[0], folder, args)
    return TrialRunner(command, budget, results_by_id(report))


@contextlib.contextmanager
def _reporting_early_end(report: Report, tell: Callable[[str], None]) -> Iterator[None]:
    """Catch what ends a search early, and say why, to the user and in the report."""
    try:
        yield
    except OutOfBudget:
        tell("The search ended early: its time is up.")
        _explain_the_rest(report, "the search's time was up before it came to this test")
    except (InputError, OSError) as error:
        tell(f"The search ended early: {error}.")
        _explain_the_rest(report, prose(f"the search ended early: {error}"))
