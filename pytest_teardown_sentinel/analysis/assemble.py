"""Puts the result of one attempt together: its tests, findings, exit status and notes."""

from __future__ import annotations

from ..journal.facts import Facts
from ..journal.process_facts import ProcessFacts
from ..model.kinds import FindingKind, Phase
from ..model.layout import MAIN
from ..model.report import (
    Attempt,
    AttemptResult,
    Counts,
    Finding,
    Process,
    Report,
    most_useful_first,
)
from ..model.sources import Sources
from ..model.statuses import HIDDEN_FAILURE, status_for_signal
from ..model.structs import replace
from ..model.text import count_of
from ..model.times import format_time
from ..model.verdicts import Verdict
from .cases import collect_cases
from .errors import unexplained_status
from .exits.deaths import death_finding
from .exits.last_moment import LastMoment
from .findings import findings_and_tests
from .progress import exit_code_of, is_hosted, is_remote, returned_status, was_interrupted

#: How Windows's C runtime may end a process that calls abort().
_WINDOWS_ABORT_CODE = 3
#: pytest's statuses for failed tests. xdist gives 2 for -x, and so does pytest for an error in
#: collection.
_STATUSES_OF_FAILED_TESTS = (1, 2)
_USAGE_ERROR = 4
_NO_TESTS = 5
#: Seconds since the epoch. A damaged file may hold a later time than can be formatted.
_LATEST_START = 2**35
#: What to say for each `Dump.obstacle` that the user can remove.
_OBSTACLE_NOTES = {
    "no-tool": "For native stacks, install pystack (our `native` extra) or gdb.",
    "refused": (
        "ptrace was refused, so there are no native stacks. Allow it, as with "
        "`docker run --cap-add SYS_PTRACE`."
    ),
    "off": "For native stacks, leave --sentinel-native-stacks at auto.",
    "terminal": (
        "There are no native stacks, because stopping the program that called pytest would send "
        "it to the shell's background. For those, run pytest itself."
    ),
}


def analyse(facts: Facts) -> AttemptResult:
    """Return what happened in an attempt that has ended. `facts` is left as it is."""
    # Reading `Facts.main` adds that process if no journal mentions it, so we read it from a copy.
    facts = replace(facts, processes=dict(facts.processes))
    sources = facts.sources()
    info = facts.info

    findings, tests = findings_and_tests(facts, sources)
    counts = Counts.of(tests)
    status = _attempt_status(facts)
    stopped = _how_stopped(facts, findings)
    if status and not stopped and not _is_explained(status, facts.main, findings, counts):
        findings.append(unexplained_status(status))

    # Retries and experiments need the order of the tests. A clean run is spared those long lists.
    is_eventful = bool(status or stopped or findings or counts.failed or counts.flaky)
    with_tests = is_eventful or info.may_be_retry or info.role == "trial"
    return AttemptResult(
        attempt=_attempt(facts, sources, status, with_tests=with_tests),
        tests=tests,
        findings=most_useful_first(findings),
        stopped=stopped,
        supervised=info.supervision != "none",
        rootdir=info.rootdir,
        cwd=info.cwd,
        build=info.build,
    )


def in_progress(facts: Facts) -> Report:
    """Return a report on an attempt that is still running, with its tests' results so far."""
    tests = collect_cases(facts, deaths={})
    return Report(
        run_id=facts.info.run_id,
        verdict="incomplete",
        supervised=facts.info.supervision != "none",
        counts=Counts.of(tests),
        notes=["This run is still going."],
        tests=tests,
    )


def _attempt_status(facts: Facts) -> int | None:
    """Return the attempt's exit status as a shell would show it, or None if it is not known."""
    if facts.deadline:
        return HIDDEN_FAILURE
    for process in facts.processes.values():
        hang = process.hang
        if hang and hang.ended and (hang.mid_run or process.name == MAIN):
            return HIDDEN_FAILURE
    return _main_status(facts.main)


def _main_status(main: ProcessFacts) -> int | None:
    """Return the status of a main process that we did not end ourselves."""
    end = main.exit
    if end is None:
        return returned_status(main)
    if end.signal:
        return end.code or status_for_signal(end.signal)
    if main.fault:  # another thread exited before the fault could end the process
        if main.fault.name == "SIGABRT" and end.code == _WINDOWS_ABORT_CODE:
            return end.code
        return status_for_signal(main.fault.name)
    if is_hosted(main) and main.done:  # the host's own status says nothing about the tests
        return main.done.status
    return exit_code_of(main)


def _has_error(findings: list[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)


def _how_stopped(facts: Facts, findings: list[Finding]) -> Verdict | None:
    """Return the verdict for a pytest that was interrupted, was used wrongly or had no tests."""
    if was_interrupted(facts):
        return "interrupted"
    intended = facts.main.tests_status
    if intended is None or _has_error(findings):
        return None
    if intended.status == _USAGE_ERROR:
        return "usage-error"
    if intended.status != _NO_TESTS:
        return None
    for process in facts.processes.values():  # xdist has no tests if its workers cannot start
        if process.tests_status and process.tests_status.status == _USAGE_ERROR:
            return "usage-error"
    return "no-tests"


def _is_explained(status: int, main: ProcessFacts, findings: list[Finding], counts: Counts) -> bool:
    """Return True if a finding or a failed test accounts for a status other than 0."""
    if _has_error(findings):
        return True
    if not counts.failed:
        return False
    return status in _STATUSES_OF_FAILED_TESTS or is_hosted(main)


def _attempt(facts: Facts, sources: Sources, status: int | None, *, with_tests: bool) -> Attempt:
    """Return the record of how pytest was asked to run, and how its processes ended."""
    info = facts.info
    processes = []
    subtests = []
    for process in facts.processes.values():
        processes.append(_process(LastMoment(facts, process, sources), with_tests=with_tests))
        subtests += process.subtests
    return Attempt(
        verdict="incomplete",
        pytest_exit_code=returned_status(facts.main),
        processes=processes,
        run_id=info.run_id,
        started=format_time(min(max(info.started, 0), _LATEST_START)),
        duration=_last_seen(facts.main),
        args=info.args,
        paths=facts.selection.paths,
        random_seed=facts.selection.seed,
        notes=_notes(facts),
        status=status,
        options=facts.arguments.options,
        masked=info.masked,
        planned=info.role == "retry",
        whole=facts.selection.whole,
        distribution=facts.arguments.distribution,
        gates=list(facts.policies),
        hidden_gates=[policy.name for policy in facts.policies.values() if not policy.judged],
        configured=facts.arguments.configured,
        hash_seed=info.hash_seed,
        timezone=info.timezone,
        subtests=subtests,
        program=info.program,
        junit_time=facts.junit_time,
    )


def _process(last: LastMoment, *, with_tests: bool) -> Process:
    """Return the report's record of one process."""
    process = last.process
    return Process(
        name=process.name,
        exit_code=exit_code_of(process),
        signal=process.exit.signal if process.exit else None,
        phase=_final_phase(last),
        timeline=process.timeline,
        ended=_last_seen(process),
        tests=_tests_run_by(process) if with_tests else [],
        ended_by=_kind_of_death(last),
    )


def _final_phase(last: LastMoment) -> Phase:
    """Return the phase in which a process ended, or in which a request to stop found it stuck."""
    hang = last.process.hang
    if hang and not hang.ended:  # the request may have moved it on since
        return hang.phase
    return last.phase


def _kind_of_death(last: LastMoment) -> FindingKind | None:
    """Return the kind of fault that ended a process, or None if none did."""
    process = last.process
    was_killed = process.exit is not None and process.exit.signal is not None
    if death := death_finding(last):
        return death.kind
    if last.facts.deadline and (was_killed or not process.done):
        return "timeout"
    return None


def _last_seen(process: ProcessFacts) -> float:
    """Return the latest time that is recorded for a process, in seconds from the start."""
    times = [start.time for start in process.timeline]
    if process.done:
        times.append(process.done.t)
    if process.exit:
        times.append(process.exit.t)
    elif process.hang and process.hang.ended and times:  # its exit may not be recorded
        times.append(max(times) + process.hang.seconds)
    return max(times, default=0.0)


def _tests_run_by(process: ProcessFacts) -> list[str]:
    """Return a process's tests in order, each once, without the files that it failed to collect."""
    tests = []
    for execution in process.executions:
        if execution.failure and execution.failure.when == "collect":
            continue
        tests.append(execution.nodeid)
    return list(dict.fromkeys(tests))


def _notes(facts: Facts) -> list[str]:
    """Return the remarks on an attempt, which mostly say what we could not see."""
    processes = facts.processes.values()
    notes = list(facts.notes)
    for process in processes:
        if process.interrupted:
            notes.append(f"Stopped by {process.interrupted.text}.")
    for process in processes:
        if note := _missing_stacks_note(process):
            notes.append(note)
    if facts.info.unsupervised:
        notes.append(f"The exit was not watched, because {facts.info.unsupervised}.")
    if any(is_remote(process) for process in processes if process.name != MAIN):
        notes.append("The exit of remote xdist workers was not watched.")
    if facts.arguments.coverage and any(_died_among_its_tests(process) for process in processes):
        notes.append(
            "A crash lost coverage data: that of the tests before it, until they run again."
        )
    if facts.unreadable:
        notes.append(
            f"{count_of(facts.unreadable, 'line')} of what the run recorded could not be read."
        )
    return list(dict.fromkeys(notes))


def _missing_stacks_note(process: ProcessFacts) -> str | None:
    """Return advice on how to get native stacks, if the process was dumped without any."""
    for dump in process.dumps:
        if any(thread.native for thread in dump.threads):
            return None
    for dump in process.dumps:
        if dump.obstacle in _OBSTACLE_NOTES:
            return _OBSTACLE_NOTES[dump.obstacle]
    return None


def _died_among_its_tests(process: ProcessFacts) -> bool:
    """Return True if a process ran tests, and ended before its session began to finish."""
    return bool(process.exit and process.executions and not process.tests_status)
