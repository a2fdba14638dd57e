"""One result per test, from all of its executions in all processes."""

from __future__ import annotations

from ..journal.facts import ExecutionFacts, Facts, ProcessFacts
from ..model.report import Case, Execution, Outcome
from .progress import unfinished_test

#: Of one execution, which may have thousands of subtests.
_MOST_SIGNATURES = 100


def collect_cases(facts: Facts, deaths: dict[str, str]) -> list[Case]:
    """`deaths` says what ended each process that died before its tests were done."""
    last: dict[str, ExecutionFacts | None] = dict.fromkeys(facts.selected)
    # Kept apart from the tests that passed in their only execution, which may be 100,000.
    eventful: dict[str, list[tuple[ExecutionFacts, ProcessFacts]]] = {}
    for process in facts.processes.values():
        for run in process.executions:
            simply_passed = run.outcome == "passed" and run.finished and not run.teardown_error
            if last.get(run.nodeid) or not simply_passed:
                eventful[run.nodeid] = []
            last[run.nodeid] = run
    for process in facts.processes.values():
        for run in process.executions:
            if run.nodeid in eventful:
                eventful[run.nodeid].append((run, process))
    crash_reports = {report.id: report for report in facts.crash_reports}
    rescheduled = {report.id for report in facts.crash_reports if report.outcome != "failed"}
    remote = any(process.start and not process.start.local for process in facts.processes.values())

    cases = []
    for nodeid, only in last.items():
        if nodeid in eventful:
            cases.append(_case(nodeid, eventful[nodeid], deaths, nodeid in rescheduled))
        elif only:
            cases.append(Case(nodeid, "passed", only.duration, []))
        elif remote and nodeid in crash_reports:  # it died before it could send us anything
            attempt = Execution("failed", message=crash_reports[nodeid].message)
            cases.append(Case(nodeid, "failed", 0.0, [attempt]))
        else:
            cases.append(Case(nodeid, "not_run"))
    return cases


def _case(
    nodeid: str,
    executions: list[tuple[ExecutionFacts, ProcessFacts]],
    deaths: dict[str, str],
    rescheduled: bool,
) -> Case:
    earlier: list[Execution] = []
    final: list[Execution] = []
    for index, (execution, process) in enumerate(executions):
        death = deaths.get(process.name) if execution is unfinished_test(process) else None
        if attempt := _attempt(execution, process, death):
            unreported = not execution.outcome and index + 1 < len(executions) and not death
            retried = execution.retried or unreported or (death and rescheduled)
            (earlier if retried else final).append(attempt)
    # A test that was selected twice is not retried by its twin: the worse result stands.
    final.sort(key=lambda attempt: ("skipped", "passed", "failed").index(attempt.outcome))
    attempts = earlier + final
    if not attempts:
        return Case(nodeid, "not_run")
    # pytest accepts a skip on a rerun, and we never overrule it within one run.
    outcome: Outcome = attempts[-1].outcome
    if outcome == "passed" and any(attempt.outcome == "failed" for attempt in attempts):
        outcome = "flaky"
    return Case(nodeid, outcome, attempts[-1].duration, [] if outcome == "passed" else attempts)


def _attempt(
    execution: ExecutionFacts, process: ProcessFacts, death: str | None
) -> Execution | None:
    attempt = Execution("failed", process=process.name, duration=round(execution.duration, 6))
    outcome, failure = execution.outcome or execution.expected, execution.failure
    if failure and outcome == "failed" and not (death and failure.quarantined):
        attempt.phase, attempt.message, attempt.text = failure.when, failure.message, failure.text
        attempt.quarantined = failure.quarantined
        _add_exceptions(attempt, execution)
    elif death:
        attempt.phase, attempt.message = process.phase, death
    elif error := execution.teardown_error:
        attempt.phase, attempt.text, attempt.exception = "teardown", error.text, error.exception
        attempt.message = f"{error.exception}: {error.message}"
    elif outcome == "failed":
        attempt.message = "It failed, but pytest never reported how."
    elif outcome == "skipped":
        attempt.outcome, attempt.message = "skipped", failure.message if failure else ""
        attempt.xfail = bool(failure and failure.xfail)
    elif outcome == "passed":
        attempt.outcome = "passed"
    else:
        return None
    return attempt


def _add_exceptions(attempt: Execution, execution: ExecutionFacts) -> None:
    first = execution.exception()
    if first is None:
        return
    attempt.exception = first.exception
    attempt.function = first.function
    attempt.site = first.site
    signatures = (raised.signature for raised in (first, *execution.raised) if raised.signature)
    attempt.signatures = list(dict.fromkeys(signatures))[:_MOST_SIGNATURES]
