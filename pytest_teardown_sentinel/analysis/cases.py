"""Gives each test one result, from all of its executions in all processes.

A test is executed more than once if a plugin reruns it, or if it was selected twice. For example,
one that crashes worker gw0 and then passes on gw1 under pytest-rerunfailures has two executions,
a failure with the crash as its message and a pass. Its outcome is "flaky".
"""

from __future__ import annotations

from collections.abc import Mapping

from ..journal.facts import Facts
from ..journal.process_facts import ExecutionFacts, ProcessFacts
from ..model.report import Case, Execution, Unfinished
from ..model.text import first_line
from .progress import is_remote, unfinished_test

#: For one execution, which may have thousands of subtests.
_MOST_SIGNATURES = 100
_MOST_FURTHER_TRACEBACKS = 20
_BEST_TO_WORST = ("skipped", "passed", "failed")

#: The executions of one test, each with the process that it ran in.
_Executions = list[tuple[ExecutionFacts, ProcessFacts]]


def collect_cases(facts: Facts, deaths: Mapping[str, str]) -> list[Case]:
    """Return the result of each test that was selected or ran, in the order of selection.

    `deaths` says what ended each process that died before its tests were done, by its name.
    """
    latest: dict[str, ExecutionFacts | None] = dict.fromkeys(facts.selected)
    # The tests that did anything but pass once. The others may be 100,000, so they get no list.
    eventful_ids = set()
    for process in facts.processes.values():
        for execution in process.executions:
            passed = execution.outcome == "passed" and not execution.teardown_error
            ran_before = latest.get(execution.nodeid) is not None
            if ran_before or not passed or not execution.finished:
                eventful_ids.add(execution.nodeid)
            latest[execution.nodeid] = execution
    eventful = _executions_of(eventful_ids, facts)
    crash_reports = {report.id: report for report in facts.crash_reports}
    rescheduled = {report.id for report in facts.crash_reports if report.outcome != "failed"}
    has_remote_workers = any(is_remote(process) for process in facts.processes.values())

    cases = []
    for nodeid, only_execution in latest.items():
        if nodeid in eventful:
            case = _case(nodeid, eventful[nodeid], deaths, was_rescheduled=nodeid in rescheduled)
        elif only_execution:
            case = Case(nodeid, "passed", only_execution.duration)
        elif has_remote_workers and nodeid in crash_reports:
            # Its worker died before it could send us anything, so we have only xdist's word.
            failure = Execution("failed", message=crash_reports[nodeid].message)
            case = Case(nodeid, "failed", attempts=[failure])
        else:
            case = Case(nodeid, "not_run")
        if case.outcome == "not_run" and nodeid in eventful:
            case.unfinished = _why_unfinished(eventful[nodeid], facts)
        cases.append(case)
    return cases


def _why_unfinished(executions: _Executions, facts: Facts) -> Unfinished:
    """Say why a test that began came to no result."""
    was_the_last = any(execution is process.executions[-1] for execution, process in executions)
    if facts.deadline and was_the_last:
        return "deadline"
    return "other"


def _executions_of(nodeids: set[str], facts: Facts) -> dict[str, _Executions]:
    """Return all the executions of each of these tests."""
    executions: dict[str, _Executions] = {nodeid: [] for nodeid in nodeids}
    for process in facts.processes.values():
        for execution in process.executions:
            if execution.nodeid in executions:
                executions[execution.nodeid].append((execution, process))
    return executions


def _case(
    nodeid: str, executions: _Executions, deaths: Mapping[str, str], *, was_rescheduled: bool
) -> Case:
    """Return a test's result. `was_rescheduled` says that xdist ran it again after a crash."""
    retried = []
    final = []
    for number, (execution, process) in enumerate(executions, start=1):
        death = deaths.get(process.name) if execution is unfinished_test(process) else None
        result = _result_of(execution, process, death)
        if result is None:
            continue
        if execution.retried:
            was_retried = True
        elif death:
            was_retried = was_rescheduled
        else:  # some plugins rerun a test without reporting the earlier tries
            was_retried = not execution.outcome and number < len(executions)
        if was_retried:
            retried.append(result)
        else:
            final.append(result)
    # A test that was selected twice is not retried by its twin: the worse result stands.
    final.sort(key=lambda result: _BEST_TO_WORST.index(result.outcome))
    results = retried + final
    if not results:
        return Case(nodeid, "not_run")

    last = results[-1]
    if last.outcome != "passed":
        # pytest accepts a skip on a rerun, and we never overrule it within one attempt.
        return Case(nodeid, last.outcome, duration=last.duration, attempts=results)
    if any(result.outcome == "failed" for result in results):
        return Case(nodeid, "flaky", duration=last.duration, attempts=results)
    return Case(nodeid, "passed", duration=last.duration)


def _result_of(
    execution: ExecutionFacts, process: ProcessFacts, death: str | None
) -> Execution | None:
    """Return the report's record of one execution, or None if that came to no result.

    `death` says what ended the process, if that happened during this execution.
    """
    result = Execution("failed", process=process.name, duration=round(execution.duration, 6))
    outcome = execution.outcome or execution.expected
    failure = execution.failure
    # A quarantine entry covers the failure, but not a death that follows it.
    if failure and outcome == "failed" and not (death and failure.quarantined):
        result.phase = failure.when
        result.message = failure.message
        result.text = failure.text + _further_failures(execution)
        result.quarantined = failure.quarantined
        _add_exceptions(result, execution)
    elif death:
        result.phase = process.phase
        result.message = death
    elif error := execution.teardown_error:
        result.phase = "teardown"
        result.message = f"{error.exception}: {error.message}"
        result.text = error.text
        result.exception = error.exception
    elif outcome == "failed":
        result.message = "It failed, but pytest never reported how."
    elif outcome == "skipped":
        result.outcome = "skipped"
        if failure:
            result.message = failure.message
            result.xfail = failure.xfail
    elif outcome == "passed":
        result.outcome = "passed"
    else:
        return None
    return result


def _further_failures(execution: ExecutionFacts) -> str:
    """Return the tracebacks of the other subtests that failed, and of a teardown that did too."""
    text = ""
    for number, failure in enumerate(execution.further_failures or ()):
        part = failure.label or f"its {failure.when}"
        if number < _MOST_FURTHER_TRACEBACKS:
            text += f"\n\n--- Also failed: {part} ---\n{failure.text or failure.message}"
        else:
            text += f"\n--- Also failed: {part}: {first_line(failure.message)}"
    return text


def _add_exceptions(result: Execution, execution: ExecutionFacts) -> None:
    """Fill in what a failed execution raised, with the exception behind its failure first."""
    first = execution.exception()
    if first is None:
        return
    result.exception = first.exception
    result.lost_input = first.lost_input
    result.function = first.function
    result.line = first.line
    result.site = first.site
    signatures = [raised.signature for raised in (first, *execution.raised) if raised.signature]
    result.signatures = list(dict.fromkeys(signatures))[:_MOST_SIGNATURES]
