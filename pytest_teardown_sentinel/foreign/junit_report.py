"""A report from a JUnit file and an exit status alone, for a run that had no plugin."""

from __future__ import annotations

import re

from ..analysis.assemble import merge_alike
from ..analysis.signatures import masked, signature
from ..analysis.verdict import decide_exit_code, decide_verdict, usefulness
from ..model.layout import MAIN
from ..model.report import Attempt, Case, Counts, Culprit, Finding, Process, Report, Verdict
from ..model.signals import FAULTS, STOP_REQUESTS, signal_name
from ..model.structs import replace
from ..model.text import first_line
from .junit import JunitFile

_WITH_PLUGIN = "Run with `pytest -p teardown_sentinel` to get the stack and the test to blame."
_GATES = {6: "pytest's limit on warnings", 7: "--fail-on-flaky"}
_STOPS: dict[int, Verdict] = {4: "usage-error", 5: "no-tests"}
#: pytest's long tracebacks show a function's source from its decorator on.
_DEFINITION = re.compile(
    r"^(?P<decorators>(?:    [@ )].*\n){0,20}?)    (?:async )?def (?P<name>\w+)", re.M
)
_WIDE_SCOPE = re.compile(r"""scope\s*=\s*["'](?:class|module|package|session)""")
_WIDE_NAMES = ("tearDownClass", "tearDownModule", "teardown_class", "teardown_module")


def report_from(file: JunitFile, name: str, status: int) -> Report:
    """`status` is as a shell shows it."""
    tests, findings = [], []
    for index, test in enumerate(file.tests):
        finding = None
        if file.by_pytest and test.outcome == "failed":
            finding = _not_the_tests_failure(test, is_last=index == len(file.tests) - 1)
        if finding and not finding.mid_run:
            test = replace(test, outcome="passed", attempts=[])
        tests.append(test)
        findings += [finding] if finding else []
    for test in file.also_in_teardown if file.by_pytest else ():
        is_last = test.nodeid == file.tests[-1].nodeid if file.tests else False
        findings += filter(None, [_not_the_tests_failure(test, is_last=is_last)])
    counts = Counts.of(tests)
    signal = signal_name(status - 128) if 128 < status < 160 else None
    failed = bool(counts.failed or findings)
    stopped = _STOPS.get(status) if not tests and not (file.damage and status == 5) else None
    if (
        signal in STOP_REQUESTS
        or file.interrupted
        or (status == 2 and file.by_pytest and not failed)
    ):
        stopped = "interrupted"
    if file.damage:
        findings.append(_damaged(name, file.damage, status))
    elif file.session and file.session.outcome == "failed":
        findings.append(_from_sidecar(file.session))
    elif status and not stopped and (signal or not failed):
        findings.append(_from_status(status, signal, file))
    elif not tests and not file.session:
        stopped = stopped or "no-tests"
    findings = sorted(merge_alike(findings), key=usefulness)
    verdict = decide_verdict(counts, findings, stopped)
    ran = [test.nodeid for test in tests if test.outcome != "not_run" and verdict != "passed"]
    process = Process(MAIN, None if signal else status, signal, tests=ran)
    notes = [f"{name} holds no test."] if not tests and not file.damage else []
    return Report(
        run_id=name,
        verdict=verdict,
        exit_code=decide_exit_code(verdict, status or 5 * (verdict == "no-tests"), "auto"),
        counts=counts,
        notes=notes,
        findings=findings,
        attempts=[Attempt(verdict, None if signal else status, [process], name, notes=notes)],
        tests=tests,
    )


def _finding(kind: str, summary: str, *identity: object, phase: str = "session-finish") -> Finding:
    return Finding(
        kind, "error", summary, MAIN, phase, signature(kind, *identity), advice=_WITH_PLUGIN
    )


def _not_the_tests_failure(test: Case, *, is_last: bool) -> Finding | None:
    failure = test.attempts[-1]
    if "crashed while running" in failure.message:
        finding = _finding("crash", first_line(failure.message), test.nodeid, phase="call")
        finding.mid_run, finding.tests = True, [test.nodeid]
        finding.culprit = Culprit(test.nodeid, reason="it was running at the time")
        return finding
    if failure.message.startswith("Failed: Test leaked ["):
        finding = _finding(
            "thread-leak", first_line(failure.message[8:]), test.nodeid, phase="call"
        )
        finding.deliberate, finding.tests = True, [test.nodeid]
        finding.culprit = Culprit(test.nodeid, reason="pytest-threadleak failed it")
        return finding
    if failure.phase != "teardown":
        return None
    definition = _DEFINITION.search("    " + failure.text + "\n")
    if definition:
        if (
            not _WIDE_SCOPE.search(definition["decorators"])
            and definition["name"] not in _WIDE_NAMES
        ):
            return None
    elif not is_last:  # with no source to go by, only the last test's error is in doubt
        return None
    fixture = definition["name"] if definition else None
    named = f"fixture '{fixture}'" if fixture else "a fixture, probably a wider one,"
    summary = f"The teardown of {named} raised {first_line(failure.message)}"
    identity = fixture, masked(first_line(failure.message))
    finding = _finding("fixture-error", summary, *identity, phase="fixture-teardown")
    finding.culprit = Culprit(fixture=fixture, reason="it is in the traceback") if fixture else None
    finding.detail = failure.text
    return finding


def _damaged(name: str, damage: str, status: int) -> Finding:
    summary = f"{name} is {damage}, so results are lost (exit status {status})"
    finding = _finding("early-exit", summary, name, phase="unknown")
    finding.mid_run = True
    finding.advice = (
        "Check the path. If pytest died, `-p teardown_sentinel` would keep its results."
    )
    return finding


def _from_sidecar(session: Case) -> Finding:
    failure = session.attempts[-1]
    finding = _finding("status-changed", failure.message, masked(failure.message), phase="unknown")
    finding.detail, finding.advice = failure.text, ""
    return finding


def _from_status(status: int, signal: str | None, file: JunitFile) -> Finding:
    after = "after its results were written"
    if signal:
        kind = "crash" if signal in FAULTS else "killed"
        return replace(_finding(kind, f"{signal} ended the process {after}", signal), signal=signal)
    if status == 124:
        return _finding("hang", f"`timeout` ended the process {after}")
    if file.by_pytest and status in _GATES:
        return _finding("gate", f"Exit status {status} means {_GATES[status]}", status)
    if file.by_pytest and status == 3:
        finding = _finding("hook-error", "pytest had an internal error", phase="unknown")
        finding.mid_run = True
        return finding
    return _finding(
        "status-changed", f"The exit status is {status} although no test failed", status
    )
