"""Gathers the findings of one attempt. A healthy run does not load this, or what it imports."""

from __future__ import annotations

from collections.abc import Iterator

from ..identity.fault import merge_alike
from ..journal.facts import Facts, ProcessFacts
from ..model.report import Case, Execution, Finding
from ..model.sources import Sources
from ..model.structs import replace
from .cases import collect_cases
from .children import child_findings
from .errors import error_findings, own_fault, status_findings
from .exits.deaths import Death
from .exits.stuck import deadline_finding, plugin_timeouts
from .leaks import leak_groups
from .progress import was_interrupted
from .state import blame_state, state_findings

#: A test that the deadline finds sooner than this was merely unlucky.
_LONG_ENOUGH_TO_HANG = 5


def findings_and_tests(facts: Facts) -> tuple[list[Finding], list[Case]]:
    """They come together, since a death fails the test in which it struck."""
    sources = facts.sources()
    for dump in (dump for process in facts.processes.values() for dump in process.dumps):
        for frame in (frame for one in dump.threads for frame in (*one.python, *one.native)):
            frame.whose = sources.whose(frame)
    ends = (Death(facts, process, sources).explain() for process in facts.processes.values())
    deaths = [finding for finding in ends if finding]
    errors = list(error_findings(facts, sources))
    for finding in (*deaths, *errors):
        blame_state(finding, facts.process(finding.process), sources)
    for death in deaths if facts.deadline else ():
        stuck = facts.process(death.process).hang
        if stuck and stuck.mid_run and not stuck.ended and stuck.seconds < _LONG_ENOUGH_TO_HANG:
            death.severity = "note"
    interrupted = was_interrupted(facts)
    grave = [death for death in deaths if death.mid_run and death.severity != "note"]
    fatal = {d.process: d.summary for d in grave if not (interrupted and d.kind == "killed")}
    tests = collect_cases(facts, fatal)
    for death in (one for one in grave if one.kind == "hang"):
        _count_as_failed(death, facts, tests)
    _mark_rescheduled(deaths, tests)
    findings = [
        *deaths,
        *([deadline_finding(facts, facts.deadline.seconds)] if facts.deadline else ()),
        *errors,
        *(f for one in facts.processes.values() for f in _of_process(facts, one, sources)),
        *child_findings(facts, tests, sources),
        *status_findings(facts, sources, tests),
        *(group.finding for group in leak_groups(facts, sources)),
        *map(own_fault, facts.own_faults),
    ]
    return merge_alike(findings), tests


def _of_process(facts: Facts, process: ProcessFacts, sources: Sources) -> Iterator[Finding]:
    if process.sent and (interrupt := Death(facts, process, sources).own_interrupt()):
        yield interrupt
    yield from plugin_timeouts(facts, process, sources)
    if process.state_changes or process.growth:
        yield from state_findings(process, sources)


def _count_as_failed(hang: Finding, facts: Facts, tests: list[Case]) -> None:
    """Ctrl-C lets pytest leave a hung test in good order, without a result."""
    stuck = facts.process(hang.process).hang
    for test in (one for one in tests if one.nodeid == hang.victim):
        if test.outcome == "not_run" or (test.outcome == "passed" and stuck and stuck.ended):
            failure = Execution("failed", process=hang.process, phase=hang.phase)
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
