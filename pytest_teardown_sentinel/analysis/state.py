"""Findings for what a test left changed in its process, and for the later test that died of it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from ..identity.fault import digest
from ..journal.events import StateLeft
from ..journal.facts import ExecutionFacts, ProcessFacts
from ..model import nodeids
from ..model.report import Culprit, Finding
from ..model.sources import Sources
from .blame import culprit_for, had_company, state_left

_ALARM_SLACK = 0.5
_LEAKING_TESTS, _LEAKED_FILES = 8, 24
#: How a test fails of each: the class of its exception, or the system's words for the error.
_SYMPTOMS = {
    "cwd": r"FileNotFoundError(?!.*: '(/|\w:))",
    "recursion limit": "RecursionError",
    "RLIMIT_NOFILE": "Too many open files",
    "RLIMIT_AS": "MemoryError|Cannot allocate memory|can't start new thread",
    "RLIMIT_FSIZE": "File too large",
    "SIGCHLD": "ChildProcessError",
    "sys.stdout": "closed file|Bad file descriptor",
    "sys.stderr": "closed file|Bad file descriptor",
}
#: The state that makes each signal fatal, where that is not the signal's own handler.
_CAUSES = {"SIGALRM": "alarm", "SIGXCPU": "RLIMIT_CPU", "SIGXFSZ": "RLIMIT_FSIZE"}
_NAMES = {"cwd": "the working directory", "recursion limit": "the recursion limit"}


def _words(change: StateLeft) -> str:
    if change.name == "alarm":
        return "an alarm armed (signal.alarm or setitimer)"
    handler = f"the handler of {change.name}" if change.name.startswith("SIG") else change.name
    return f"{_NAMES.get(change.name, handler)} as {change.new}, from {change.old}"


def _culprit(change: StateLeft, sources: Sources, *, observed: bool) -> Culprit | None:
    return culprit_for(change.origin, sources, f"it left {_words(change)}", observed=observed)


def _is_own_doing(change: StateLeft, process: ProcessFacts) -> bool:
    """Return whether only the running test can have made this change."""
    if change.name.startswith("SIG"):  # no other thread can set a handler
        return True
    return not had_company(process, change.origin.test)


def blame_state(death: Finding, process: ProcessFacts, sources: Sources) -> None:
    """Names the earlier test, unless the finding has better evidence."""
    if not death.mid_run or (death.culprit and death.culprit.basis == "observed"):
        return
    left, signal = state_left(process), process.exit.signal if process.exit else None
    names = [_CAUSES.get(signal or ""), signal] if death.kind == "killed" else ["alarm"]
    if death.kind == "hook-error":
        names = [name for name, symptom in _SYMPTOMS.items() if re.search(symptom, death.summary)]
    change = next((left[name] for name in names if name in left), None)
    if change and change.due and process.exit and change.due > process.exit.t + _ALARM_SLACK:
        return  # it was not due, so a later test has set its own
    if change and death.kind != "hang" and not death.requested:
        death.culprit = _culprit(change, sources, observed=signal == "SIGALRM")
        death.advice = "Put that back in a `finally` or a fixture's teardown."


def state_findings(process: ProcessFacts, sources: Sources) -> Iterator[Finding]:
    failed = [(n, run) for n, run in enumerate(process.executions, 1) if run.outcome == "failed"]
    changes, ends = process.state_changes, dict[str, int]()
    findings = []
    for change, count in reversed(changes):
        until, ends[change.name] = ends.get(change.name), count
        if not change.in_force:
            continue
        during = [run for n, run in failed if count < n and (until is None or n <= until)]
        if change.name == "alarm":  # it went off in the test after which it was no longer armed
            during = [run for n, run in failed if n == until]
        victim = next((run.nodeid for run in during if _suffers(run, change)), None)
        test = nodeids.without_parameters(change.origin.test or "")
        finding = Finding(
            "state-leak",
            "warning" if victim or change.risky else "note",
            f"A test left {_words(change)}"
            + ", and a later one failed as if of that" * bool(victim),
            process.name,
            "tests",
            digest("state-leak", change.name, test),
            _culprit(change, sources, observed=_is_own_doing(change, process)),
            advice="Put it back in a `finally` or a fixture's teardown, or use monkeypatch.",
            tests=[change.origin.test or ""],
            victim=victim,
        )
        findings.append(finding)
    findings.reverse()
    yield from sorted(findings, key=lambda finding: finding.victim is None)
    yield from _open_files(process, [run for _, run in failed])


def _suffers(run: ExecutionFacts, change: StateLeft) -> bool:
    raised = run.exception()
    said = f"{raised.exception if raised else ''} {run.failure.message if run.failure else ''}"
    if change.name == "recursion limit" and 2 * int(change.new) > int(change.old):
        return False
    return change.name == "alarm" or bool(re.search(_SYMPTOMS.get(change.name, "(?!)"), said))


def _open_files(process: ProcessFacts, failed: Sequence[ExecutionFacts]) -> Iterator[Finding]:
    """Steady growth: one test that opens a pool of connections is none."""
    growth = [one for one in process.growth if one.unit == "files"]
    by_function: Counter[str] = Counter()
    for one in growth:
        by_function[nodeids.without_parameters(one.test)] += one.amount
    leaking = [one.test for one in growth if one.amount > 0]
    if len(leaking) < _LEAKING_TESTS or by_function.total() < _LEAKED_FILES:
        return
    ((worst, most),) = by_function.most_common(1)
    first = next(test for test in leaking if nodeids.without_parameters(test) == worst)
    messages = ((run.nodeid, run.failure.message) for run in failed if run.failure)
    yield Finding(
        "state-leak",
        "warning",
        f"Open files keep growing: {len(leaking):,} tests left {by_function.total():,} more open",
        process.name,
        "tests",
        digest("state-leak", "open files"),
        Culprit(first, reason=f"it left {most:,} of them")
        if most * 2 > by_function.total()
        else None,
        advice="Close what these tests, or a fixture that they share, open.",
        tests=leaking[:100],
        victim=next((test for test, said in messages if _SYMPTOMS["RLIMIT_NOFILE"] in said), None),
    )
