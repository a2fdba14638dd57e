"""From the facts of one attempt to its report."""

from __future__ import annotations

import time

from ..journal.facts import Facts, ProcessFacts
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
from ..model.statuses import HIDDEN_FAILURE, status_for_signal
from ..model.text import count_of
from ..model.verdicts import Verdict
from .cases import collect_cases
from .errors import unexplained_status
from .findings import findings_and_tests
from .progress import missing_stacks_note, phase_of, was_interrupted

#: How Windows's C runtime may end a process that calls abort().
_ABORTED = ("SIGABRT", 3)
_BY_STATUS: dict[int | None, Verdict] = {4: "usage-error", 5: "no-tests"}


def analyse(facts: Facts) -> AttemptResult:
    info, main = facts.info, facts.main
    findings, tests = findings_and_tests(facts)
    counts, interrupted = Counts.of(tests), was_interrupted(facts)

    hung = any(p.hang and p.hang.ended and p.hang.mid_run for p in facts.processes.values())
    status = HIDDEN_FAILURE if hung or facts.deadline else own_status(main)
    stopped = _how_stopped(facts, findings, interrupted)
    explained = stopped or any(finding.severity == "error" for finding in findings)
    # xdist gives 2 for -x, and so does pytest for an error in collection.
    if status and not explained and not (counts.failed and (status in (1, 2) or _hosted(main))):
        findings.append(unexplained_status(status))
    findings = most_useful_first(findings)

    uneventful = not (status or stopped or findings or counts.failed or counts.flaky)
    with_tests = not uneventful or info.may_be_retry or info.role == "trial"
    attempt = Attempt(
        "incomplete",
        main.done.status if main.done else None,
        [_process(process, with_tests=with_tests) for process in facts.processes.values()],
        info.run_id,
        time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(min(max(info.started, 0), 2**35))),
        _last_moment(main),
        info.args,
        facts.selection.paths,
        facts.selection.seed,
        _notes(facts),
        status,
        facts.arguments.options,
        info.masked,
        planned=info.role == "retry",
        whole=facts.selection.whole,
        distribution=facts.arguments.distribution,
        gates=list(facts.policies),
        hidden_gates=[policy.name for policy in facts.policies.values() if not policy.judged],
        configured=facts.arguments.configured,
        hash_seed=info.hash_seed,
        timezone=info.timezone,
        subtests=[one for process in facts.processes.values() for one in process.subtests],
    )
    return AttemptResult(
        attempt=attempt,
        tests=tests,
        findings=findings,
        stopped=stopped,
        supervised=info.supervision != "none",
        rootdir=info.rootdir,
        cwd=info.cwd,
        build=info.build,
    )


def _hosted(main: ProcessFacts) -> bool:
    return bool(main.start and main.start.hosted)


def in_progress(facts: Facts) -> Report:
    tests = collect_cases(facts, {})
    return Report(
        run_id=facts.info.run_id,
        verdict="incomplete",
        supervised=facts.info.supervision != "none",
        counts=Counts.of(tests),
        notes=["This run is still going."],
        tests=tests,
    )


def own_status(main: ProcessFacts) -> int | None:
    """As a shell would show it."""
    if main.hang and main.hang.ended:
        return HIDDEN_FAILURE
    if main.fault and main.exit and not main.exit.signal:
        aborted = (main.fault.name, main.exit.code) == _ABORTED
        return main.exit.code if aborted else status_for_signal(main.fault.name)
    if main.exit is None or (_hosted(main) and main.done and not main.exit.signal):
        return main.done.status if main.done else None
    return main.exit.code or (
        status_for_signal(main.exit.signal) if main.exit.signal else main.exit.code
    )


def _how_stopped(facts: Facts, findings: list[Finding], interrupted: bool) -> Verdict | None:
    main = facts.main
    intended = main.tests_status.status if main.tests_status else None
    ended_normally = all(finding.severity != "error" for finding in findings)
    if intended in _BY_STATUS and ended_normally and not interrupted:
        return _BY_STATUS[intended]
    return "interrupted" if interrupted else None


def _last_moment(process: ProcessFacts) -> float:
    times = [start.time for start in process.timeline]
    times += [event.t for event in (process.done, process.exit) if event]
    return max(times, default=0.0)


def _process(process: ProcessFacts, *, with_tests: bool) -> Process:
    end = process.exit
    ran = (run for run in process.executions if not (run.failure and run.failure.when == "collect"))
    return Process(
        process.name,
        end.code if end else None,
        end.signal if end else None,
        _last_phase(process),
        process.timeline,
        _last_moment(process),
        list(dict.fromkeys(run.nodeid for run in ran)) if with_tests else [],
    )


def _last_phase(process: ProcessFacts) -> str:
    if not process.dumps:
        return phase_of(process)
    from .exits.mechanisms import past_python
    from .threads import threads_of

    return "native-exit" if past_python(process, threads_of(process)) else phase_of(process)


def _notes(facts: Facts) -> list[str]:
    notes = list(facts.notes)
    notes += [f"Stopped by {p.interrupt}." for p in facts.processes.values() if p.interrupt]
    notes += filter(None, map(missing_stacks_note, facts.processes.values()))
    if facts.info.unsupervised:
        notes.append(f"The exit was not watched, because {facts.info.unsupervised}.")
    if any(p.start and not p.start.local for p in facts.processes.values() if p.name != MAIN):
        notes.append("The exit of remote xdist workers was not watched.")
    died = (p for p in facts.processes.values() if p.exit and not p.tests_status and p.executions)
    if facts.arguments.coverage and any(died):
        notes.append(
            "A crash lost coverage data: that of the tests before it, until they run again."
        )
    if facts.unreadable:
        notes.append(f"{count_of(facts.unreadable, 'line')} of the journal could not be read.")
    return list(dict.fromkeys(notes))
