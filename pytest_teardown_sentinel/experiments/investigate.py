"""`run --investigate`: bisects and diagnoses inside the job, so that a red build has its answer."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ..analysis.commands import can_bisect
from ..model.errors import InputError
from ..model.report import Attempt, Diagnosis, Report
from ..model.structs import replace
from .bisect import bisect
from .bisect.target import choose
from .bisect.trials import Budget
from .diagnose.search import diagnose
from .lab import Lab


def failed_tests(report: Report) -> dict[str, Attempt]:
    """Those that ran and failed, with the attempt in which they first did. The flaky come first."""
    failures: dict[str, Attempt] = {}
    for test in sorted(report.tests, key=lambda test: test.outcome != "flaky"):
        for one in test.attempts:
            if one.outcome == "failed" and one.phase != "collect" and test.classname is None:
                failures.setdefault(test.nodeid, report.attempt_of(one))
    return failures


def diagnose_each(
    lab: Lab, tests: Iterable[str], report: Report | None, tell: Callable[[str], None]
) -> Iterator[Diagnosis]:
    """Each answer also goes into the report, if that has the test."""
    tests, end = list(tests), lab.deadline
    for number, test in enumerate(tests):
        if number and time.monotonic() >= end:
            tell(f"The budget ran out before {test}.")
            return
        left = end - time.monotonic()  # one hard case must not take all the time
        lab.deadline = end - left + max(left / (len(tests) - number), min(left, 30))
        answer, masked = diagnose(lab, test, report, tell)
        if report and any(one.nodeid == test for one in report.tests):
            kept = [one for one in report.diagnoses if one.test != test]
            report.diagnoses = [*kept, replace(answer, command=masked)]
        yield answer


def investigate(
    report: Report, folder: Path, args: list[str], seconds: float, tell: Callable[[str], None]
) -> None:
    """Adds the answers to `report`. What goes wrong here is said, and changes nothing else."""
    end, tests = time.monotonic() + seconds, failed_tests(report)
    faults = [one for one in report.findings if can_bisect(one) and not one.deliberate]
    try:
        if any(not (one.culprit and one.culprit.basis == "observed") for one in faults[:1]):
            budget = Budget(300, seconds / 2 if tests else seconds, 3.0, 1)
            bisect(report, choose(report, None, faults[0].signature), folder, args, budget, tell)
        if tests and (left := end - time.monotonic()) > 0:
            with Lab(None, args, folder, left) as lab:
                collected = set(lab.tests)
                list(diagnose_each(lab, filter(collected.__contains__, tests), report, tell))
    except (InputError, OSError) as error:
        tell(f"The investigation ended early: {error}.")
