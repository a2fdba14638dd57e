"""From the facts of one attempt to its report."""

from __future__ import annotations

import time
from collections.abc import Iterator

from ..journal.facts import Facts, ProcessFacts
from ..model.layout import MAIN
from ..model.report import Attempt, Case, CaseAttempt, Counts, Finding, Process, Report, Verdict
from ..model.sources import Sources
from ..model.statuses import status_of
from ..model.structs import replace
from ..model.text import count_of
from .cases import collect_cases
from .children import child_findings
from .debts.ledger import open_ledger
from .errors import error_findings, own_fault, status_findings, unexplained_status
from .exits.deaths import Death
from .exits.mechanisms import past_python
from .exits.stuck import deadline_finding, plugin_timeouts
from .leaks import leak_groups
from .progress import phase_of, was_interrupted
from .signatures import merge_alike
from .state import blame_state, state_findings
from .threads import missing_stacks_note, threads_of
from .verdict import HIDDEN_FAILURE, usefulness

#: A test that the deadline finds sooner than this was merely unlucky.
_LONG_ENOUGH_TO_HANG = 5
#: How Windows's C runtime may end a process that calls abort().
_ABORTED = ("SIGABRT", 3)
_BY_STATUS: dict[int | None, Verdict] = {4: "usage-error", 5: "no-tests"}


def analyse(facts: Facts) -> Report:
    info, main = facts.info, facts.main
    sources = facts.sources()
    for dump in (dump for process in facts.processes.values() for dump in process.dumps):
        for frame in (frame for one in dump.threads for frame in (*one.python, *one.native)):
            frame.whose = sources.whose(frame)
    ends = (Death(facts, process, sources).explain() for process in facts.processes.values())
    deaths = [finding for finding in ends if finding]
    errors = list(error_findings(facts, sources))
    for finding in (*deaths, *errors):
        blame_state(finding, facts.process(finding.process), sources)
    interrupted = was_interrupted(facts)
    for death in deaths if facts.deadline else ():
        stuck = facts.process(death.process).hang
        if stuck and stuck.mid_run and not stuck.ended and stuck.seconds < _LONG_ENOUGH_TO_HANG:
            death.severity = "note"
    grave = [death for death in deaths if death.mid_run and death.severity != "note"]
    fatal = {d.process: d.summary for d in grave if not (interrupted and d.kind == "killed")}
    tests = collect_cases(facts, fatal)
    for death in (one for one in grave if one.kind == "hang"):
        _count_as_failed(death, facts, tests)
    counts = Counts.of(tests)
    _mark_rescheduled(deaths, tests)
    leaks = leak_groups(facts, sources)
    findings = merge_alike(
        [
            *deaths,
            *([deadline_finding(facts, facts.deadline.seconds)] if facts.deadline else ()),
            *errors,
            *(f for one in facts.processes.values() for f in _of_process(facts, one, sources)),
            *child_findings(facts, tests, sources),
            *status_findings(facts, sources, tests_failed=counts.failed > 0),
            *(group.finding for group in leaks),
            *map(own_fault, facts.own_faults),
        ]
    )

    hung = any(p.hang and p.hang.ended and p.hang.mid_run for p in facts.processes.values())
    status = HIDDEN_FAILURE if hung or facts.deadline else own_status(main)
    stopped = _how_stopped(facts, findings, interrupted)
    explained = stopped or any(finding.severity == "error" for finding in findings)
    # xdist gives 2 for -x, and so does pytest for an error in collection.
    if status and not explained and not (counts.failed and (status in (1, 2) or _hosted(main))):
        findings.append(unexplained_status(status))
    findings.sort(key=usefulness)

    uneventful = not (status or stopped or findings or counts.failed or counts.flaky)
    with_tests = not uneventful or info.last_failed or info.trial or bool(info.previous)
    attempt = Attempt(
        "passed",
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
        planned=info.previous is not None,
        whole=facts.selection.whole,
        distribution=facts.arguments.distribution,
        gates=list(facts.policies),
        hidden_gates=[policy.name for policy in facts.policies.values() if not policy.judged],
        configured=facts.arguments.configured,
        hash_seed=info.hash_seed,
        timezone=info.timezone,
    )
    report = Report(
        run_id=info.run_id,
        verdict="passed",
        supervised=info.unsupervised is None,
        rootdir=info.rootdir,
        cwd=info.cwd,
        build=info.build,
        counts=counts,
        notes=list(attempt.notes),
        findings=findings,
        attempts=[attempt],
        tests=tests,
    )
    return open_ledger(report, stopped, info.settings.exit_code)


def _of_process(facts: Facts, process: ProcessFacts, sources: Sources) -> Iterator[Finding]:
    if process.sent and (interrupt := Death(facts, process, sources).own_interrupt()):
        yield interrupt
    yield from plugin_timeouts(facts, process, sources)
    if process.state_changes or process.growth:
        yield from state_findings(process, sources)


def _hosted(main: ProcessFacts) -> bool:
    return bool(main.start and main.start.hosted)


def in_progress(facts: Facts) -> Report:
    tests = collect_cases(facts, {})
    return Report(
        run_id=facts.info.run_id,
        verdict="incomplete",
        supervised=facts.info.unsupervised is None,
        counts=Counts.of(tests),
        notes=["This run is still going."],
        tests=tests,
    )


def _count_as_failed(hang: Finding, facts: Facts, tests: list[Case]) -> None:
    """Ctrl-C lets pytest leave a hung test in good order, without a result."""
    stuck = facts.process(hang.process).hang
    for test in (one for one in tests if one.nodeid == hang.victim):
        if test.outcome == "not_run" or (test.outcome == "passed" and stuck and stuck.ended):
            failure = CaseAttempt("failed", process=hang.process, phase=hang.phase)
            test.outcome, test.attempts = "failed", [replace(failure, message=hang.summary)]


def _mark_rescheduled(deaths: list[Finding], tests: list[Case]) -> None:
    """pytest-rerunfailures runs a test again after it has taken its worker down."""
    rerun = {test.nodeid: test for test in tests if len(test.attempts) > 1}
    for death in deaths:
        test = rerun.get(death.tests[0]) if death.mid_run and death.tests else None
        if test and test.outcome == "flaky":
            death.retry, death.severity = "not-reproduced", "warning"
        elif test and sum(other.tests[:1] == death.tests[:1] for other in deaths) > 1:
            death.retry = "reproduced"


def own_status(main: ProcessFacts) -> int | None:
    """As a shell would show it."""
    if main.hang and main.hang.ended:
        return HIDDEN_FAILURE
    if main.fault and main.exit and not main.exit.signal:
        aborted = (main.fault.name, main.exit.code) == _ABORTED
        return main.exit.code if aborted else status_of(main.fault.name)
    if main.exit is None or (_hosted(main) and main.done and not main.exit.signal):
        return main.done.status if main.done else None
    return main.exit.code or (status_of(main.exit.signal) if main.exit.signal else main.exit.code)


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
        "native-exit" if past_python(process, threads_of(process)) else phase_of(process),
        process.timeline,
        _last_moment(process),
        list(dict.fromkeys(run.nodeid for run in ran)) if with_tests else [],
    )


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
