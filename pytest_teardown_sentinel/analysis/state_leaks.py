"""Findings for what a test left changed in its process, and blame for what came of that.

The probe compares such things as the working directory, the resource limits and the signal
handlers after each test, and records a `StateLeft` for each difference. A change alone may do no
harm, so we look for a later test that failed with its typical *symptom*.

For example, `test_a` lowers RLIMIT_NOFILE, and `test_c` fails with "Too many open files" before
anyone has raised it again. The finding names `test_a` as the culprit and `test_c` as the victim.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from ..identity.fault import digest
from ..journal.events import StateLeft
from ..journal.process_facts import ExecutionFacts, ProcessFacts
from ..model import nodeids
from ..model.report import Culprit, Finding
from ..model.sources import Sources
from .blame import culprit_for, ran_beside_leaked_thread, state_left

#: By how many seconds an alarm may seem to go off early, since two processes read the clock.
_ALARM_SLACK = 0.5
#: Open files count as growing once this many tests have left this many more open in all. One test
#: that opens a pool of connections is no leak.
_FEWEST_LEAKING_TESTS = 8
_FEWEST_LEAKED_FILES = 24
_MOST_TESTS_NAMED = 100

_OUT_OF_FILES = "Too many open files"
#: How a test fails of each change: a regex for the exception's class, or the system's own words.
_SYMPTOMS = {
    "cwd": r"FileNotFoundError(?!.*: '(/|\w:))",  # only for a relative path
    "recursion limit": "RecursionError",
    "RLIMIT_NOFILE": _OUT_OF_FILES,
    "RLIMIT_AS": "MemoryError|Cannot allocate memory|can't start new thread",
    "RLIMIT_FSIZE": "File too large",
    "SIGCHLD": "ChildProcessError",
    "sys.stdout": "closed file|Bad file descriptor",
    "sys.stderr": "closed file|Bad file descriptor",
}
#: The change that makes the kernel send each of these signals.
_CAUSE_OF_SIGNAL = {"SIGALRM": "alarm", "SIGXCPU": "RLIMIT_CPU", "SIGXFSZ": "RLIMIT_FSIZE"}
_NAMES_IN_WORDS = {"cwd": "the working directory", "recursion limit": "the recursion limit"}


def _describe_change(change: StateLeft) -> str:
    """Return the words that follow "A test left"."""
    if change.name == "alarm":
        return "an alarm armed (signal.alarm or setitimer)"
    if change.name.startswith("SIG"):
        subject = f"the handler of {change.name}"
    else:
        subject = _NAMES_IN_WORDS.get(change.name, change.name)
    return f"{subject} changed from {change.old} to {change.new}"


def _how_to_undo(change: StateLeft) -> str:
    """Return the advice for one kind of change."""
    if change.name == "alarm":
        return "Cancel it with signal.alarm(0), in a `finally` or a fixture's teardown."
    if change.name == "cwd":
        return "Change it with monkeypatch.chdir, which puts it back."
    if change.name.startswith("sys.std"):
        return "Use the capsys fixture, or replace it with monkeypatch.setattr. Do not close it."
    if change.name.startswith("SIG"):
        return "Keep what signal.signal returns, and put that back in a fixture's teardown."
    return "Put the old value back, in a `finally` or a fixture's teardown."


def _who_left(change: StateLeft, sources: Sources, *, observed: bool) -> Culprit | None:
    reason = f"it left {_describe_change(change)}"
    return culprit_for(change.origin, sources, reason, observed=observed)


# Blame for another finding


def blame_state_for_death(death: Finding, process: ProcessFacts, sources: Sources) -> None:
    """Put a death on the earlier test that left the alarm, limit or signal handler behind it."""
    if death.kind == "hang" or death.requested:
        return
    signal = process.exit.signal if process.exit else None
    causes = []
    if death.kind != "killed":
        causes.append("alarm")  # its handler may crash or exit, in whichever test it finds
    elif signal:
        if signal in _CAUSE_OF_SIGNAL:
            causes.append(_CAUSE_OF_SIGNAL[signal])
        causes.append(signal)  # its own handler, which a test may have taken away
    _blame_first_left(death, causes, process, sources)


def blame_state_for_error(
    finding: Finding, raised: str, process: ProcessFacts, sources: Sources
) -> None:
    """Put an exception in pytest itself on the earlier test whose change has that symptom.

    `raised` is the exception's class and the start of its own message.
    """
    causes = [name for name, symptom in _SYMPTOMS.items() if re.search(symptom, raised)]
    _blame_first_left(finding, causes, process, sources)


def _blame_first_left(
    finding: Finding, causes: Sequence[str], process: ProcessFacts, sources: Sources
) -> None:
    """Blame whoever left the first of these changes, unless the finding has better evidence."""
    if not finding.mid_run:
        return
    if finding.culprit and finding.culprit.basis == "observed":
        return
    in_force = state_left(process)
    changes = [in_force[name] for name in causes if name in in_force]
    if not changes:
        return
    change = changes[0]
    end = process.exit
    if end and change.due and change.due > end.t + _ALARM_SLACK:
        return  # that alarm was not due, so a later test has set its own
    died_of_alarm = end is not None and end.signal == "SIGALRM"
    finding.culprit = _who_left(change, sources, observed=died_of_alarm)
    finding.advice = _how_to_undo(change)


# Findings of their own


def state_findings(process: ProcessFacts, sources: Sources) -> list[Finding]:
    """Return a finding for each change that a test left in a process, those with a victim first."""
    failures = {}
    for number, execution in enumerate(process.executions, start=1):
        if execution.outcome == "failed":
            failures[number] = execution

    findings = []
    for change, made_in, replaced_in in _lifetimes(process):
        if change.in_force:
            victim = _victim_of(change, made_in, replaced_in, failures)
            findings.append(_state_finding(process, change, victim, sources))
    findings.sort(key=lambda finding: finding.victim is None)
    if growth := _open_files_finding(process):
        findings.append(growth)
    return findings


def _lifetimes(process: ProcessFacts) -> list[tuple[StateLeft, int, int | None]]:
    """Return each change, with the numbers of the executions that made it and that replaced it."""
    lifetimes = []
    next_changed_in: dict[str, int] = {}
    for change, made_in in reversed(process.state_changes):
        lifetimes.append((change, made_in, next_changed_in.get(change.name)))
        next_changed_in[change.name] = made_in
    lifetimes.reverse()
    return lifetimes


def _victim_of(
    change: StateLeft, made_in: int, replaced_in: int | None, failures: dict[int, ExecutionFacts]
) -> str | None:
    """Return the first test that seems to have failed of a change.

    `failures` holds the failed executions of its process, by their numbers.
    """
    if change.name == "alarm":  # it went off in the test after which it was no longer armed
        return failures[replaced_in].nodeid if replaced_in in failures else None
    for number, execution in failures.items():
        if replaced_in is not None and number > replaced_in:
            break
        if number > made_in and _has_symptom(execution, change):
            return execution.nodeid
    return None


def _has_symptom(execution: ExecutionFacts, change: StateLeft) -> bool:
    """Return True if an execution failed in the way that this change makes tests fail."""
    raised = execution.exception()
    if change.name.startswith("SIG") and raised and raised.function:
        raised_in = raised.function.rpartition("::")[2]
        if raised_in == change.new.rpartition(".")[2]:  # the handler itself
            return True
    if change.name not in _SYMPTOMS:
        return False
    if change.name == "recursion limit" and 2 * int(change.new) > int(change.old):
        return False  # unless it was at least halved, the test's recursion is likelier endless
    exception = raised.exception if raised else ""
    message = execution.failure.message if execution.failure else ""
    return re.search(_SYMPTOMS[change.name], f"{exception} {message}") is not None


def _state_finding(
    process: ProcessFacts, change: StateLeft, victim: str | None, sources: Sources
) -> Finding:
    """Return the finding for one change. `victim` is the later test that failed of it."""
    test = change.origin.test or ""
    summary = f"A test left {_describe_change(change)}"
    if victim:
        summary += ", and a later test failed with the error that this causes"
    return Finding(
        kind="state-leak",
        severity="warning" if victim or change.risky else "note",
        summary=summary,
        process=process.name,
        phase="tests",
        signature=digest("state-leak", change.name, nodeids.without_parameters(test)),
        culprit=_who_left(change, sources, observed=_is_own_doing(change, process)),
        advice=_how_to_undo(change),
        tests=[test],
        victim=victim,
    )


def _is_own_doing(change: StateLeft, process: ProcessFacts) -> bool:
    """Return True if only the running test can have made this change."""
    if change.name.startswith("SIG"):  # no other thread can set a handler
        return True
    return not ran_beside_leaked_thread(process, change.origin.test)


def _open_files_finding(process: ProcessFacts) -> Finding | None:
    """Return a warning if the number of open files grew steadily from test to test."""
    by_function: Counter[str] = Counter()
    leaking_tests = []
    for growth in process.growth:
        if growth.unit != "files":
            continue
        by_function[nodeids.without_parameters(growth.test)] += growth.amount
        if growth.amount > 0:
            leaking_tests.append(growth.test)
    total = by_function.total()
    if len(leaking_tests) < _FEWEST_LEAKING_TESTS or total < _FEWEST_LEAKED_FILES:
        return None

    culprit = None
    worst_function, most_files = by_function.most_common(1)[0]
    if most_files > total / 2:
        its_tests = [
            test for test in leaking_tests if nodeids.without_parameters(test) == worst_function
        ]
        culprit = Culprit(nodeid=its_tests[0], reason=f"it left {most_files:,} of them")
    return Finding(
        kind="state-leak",
        severity="warning",
        summary=f"Open files keep growing: {len(leaking_tests):,} tests left {total:,} more open",
        process=process.name,
        phase="tests",
        signature=digest("state-leak", "open files"),
        culprit=culprit,
        advice="Close what these tests, or a fixture that they share, open.",
        tests=leaking_tests[:_MOST_TESTS_NAMED],
        victim=_first_test_out_of_files(process),
    )


def _first_test_out_of_files(process: ProcessFacts) -> str | None:
    """Return the first test that failed because it could open no more files."""
    for execution in process.executions:
        failure = execution.failure
        if execution.outcome == "failed" and failure and _OUT_OF_FILES in failure.message:
            return execution.nodeid
    return None
