"""Gathers all the findings of one attempt, together with the results of its tests.

The two depend on each other. A *death*, which is the finding for how a process ended, fails the
test in which it struck. If that test then passed in another worker, the death is only a warning.
"""

from __future__ import annotations

from ..identity.fault import merge_alike
from ..journal.facts import Facts
from ..model.report import Case, Execution, Finding
from ..model.sources import Sources
from .cases import collect_cases
from .children import child_findings
from .collection import mismatch_findings
from .errors import error_findings, probe_error_finding
from .exits.deaths import death_finding
from .exits.killed import self_interrupt_finding
from .exits.last_moment import LastMoment
from .exits.stuck import had_only_just_begun
from .exits.timeouts import deadline_finding, survived_timeout_findings
from .gates import gate_findings
from .joins.remnants import remnant_findings
from .leak_findings import leak_groups
from .progress import was_interrupted
from .state_leaks import blame_state_for_death, state_findings


def findings_and_tests(facts: Facts, sources: Sources) -> tuple[list[Finding], list[Case]]:
    """Return an attempt's findings, with those that are alike merged, and its tests' results."""
    deaths = _deaths(facts, sources)
    tests = _tests(facts, list(deaths.values()))
    _mark_rescheduled(list(deaths.values()), tests)

    findings = list(deaths.values())
    if facts.deadline:
        findings.append(deadline_finding(facts, facts.deadline.seconds, sources))
    findings += error_findings(facts, sources)
    for process in facts.processes.values():
        last = LastMoment(facts, process, sources)
        if interrupt := self_interrupt_finding(last):
            findings.append(interrupt)
        findings += survived_timeout_findings(last, deaths.get(process.name))
        findings += remnant_findings(process, sources)
        findings += state_findings(process, sources)
    findings += mismatch_findings(facts)
    findings += child_findings(facts, tests, sources)
    findings += gate_findings(facts, tests, sources)
    findings += [group.finding for group in leak_groups(facts, sources)]
    findings += [probe_error_finding(cause) for cause in facts.own_faults]
    return merge_alike(findings), tests


def _deaths(facts: Facts, sources: Sources) -> dict[str, Finding]:
    """Return the finding for each process that did not end in good order, by the process's name."""
    deaths = {}
    for process in facts.processes.values():
        death = death_finding(LastMoment(facts, process, sources))
        if death is None:
            continue
        if not had_only_just_begun(facts, process):
            blame_state_for_death(death, process, sources)
        deaths[process.name] = death
    return deaths


def _tests(facts: Facts, deaths: list[Finding]) -> list[Case]:
    """Return the result of each test. One that a death struck in has failed."""
    interrupted = was_interrupted(facts)
    fatal = []
    for death in deaths:
        if not death.mid_run or death.severity == "note":
            continue
        if interrupted and death.kind == "killed":
            continue  # whoever stopped the run has no complaint about the test
        fatal.append(death)

    tests = collect_cases(facts, deaths={death.process: death.summary for death in fatal})
    for death in fatal:
        if death.kind == "hang":
            _fail_hung_test(death, facts, tests)
    return tests


def _fail_hung_test(death: Finding, facts: Facts, tests: list[Case]) -> None:
    """Fail the test that hung, where pytest has not. Ctrl-C lets it leave one without a result."""
    hang = facts.processes[death.process].hang
    we_ended_it = hang is not None and hang.ended
    for test in tests:
        if test.nodeid != death.victim:
            continue
        if test.outcome == "not_run" or (test.outcome == "passed" and we_ended_it):
            test.outcome = "failed"
            test.unfinished = None
            test.attempts = [
                Execution("failed", process=death.process, phase=death.phase, message=death.summary)
            ]


def _mark_rescheduled(deaths: list[Finding], tests: list[Case]) -> None:
    """Record on each death what its test did when it ran again within this attempt.

    pytest-rerunfailures runs a test again after it has taken its xdist worker down.
    """
    rerun = {test.nodeid: test for test in tests if len(test.attempts) > 1}
    victims = [death.victim for death in deaths]
    for death in deaths:
        if not death.mid_run or death.victim not in rerun:
            continue
        if rerun[death.victim].outcome == "flaky":
            death.retry = "not-reproduced"
            death.severity = "warning"
        elif victims.count(death.victim) > 1:
            death.retry = "reproduced"
