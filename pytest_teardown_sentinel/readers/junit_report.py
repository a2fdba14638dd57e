"""A report from a JUnit file and an exit status alone, for a run that had no plugin."""

from __future__ import annotations

import re

from ..identity.fault import digest, merge_alike
from ..identity.varying import mask_for_digest
from ..model.kinds import FindingKind, Phase
from ..model.layout import MAIN
from ..model.report import (
    Attempt,
    AttemptResult,
    Case,
    Counts,
    Culprit,
    Finding,
    Process,
    most_useful_first,
)
from ..model.statuses import Status, decode_status
from ..model.structs import replace
from ..model.text import first_line
from ..model.verdicts import Verdict
from .junit import JunitFile

_WITH_PLUGIN = "Run with `pytest -p teardown_sentinel` to get the stack and the test to blame."
#: pytest's long tracebacks show a function's source from its decorator on.
_DEFINITION = re.compile(
    r"^(?P<decorators>(?:    [@ )].*\n){0,20}?)    (?:async )?def (?P<name>\w+)", re.M
)
_WIDE_SCOPE = re.compile(r"""scope\s*=\s*["'](?:class|module|package|session)""")
_WIDE_NAMES = ("tearDownClass", "tearDownModule", "teardown_class", "teardown_module")


def result_from(file: JunitFile, name: str, number: int) -> AttemptResult:
    """`number` is the exit status, in any spelling."""
    status = decode_status(number, pytest=file.by_pytest or not file.tests)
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
    # Another runner's status for failed tests may be any number.
    explained = status.kind == "tests-failed" or (status.kind == "other" and not file.by_pytest)
    stopped = _how_stopped(file, status, failed=bool(counts.failed or findings))
    if file.damage:
        findings.append(_damaged(name, file.damage, number))
    elif file.session and file.session.outcome == "failed":
        findings.append(_from_sidecar(file.session))
    elif status.shell and not stopped and status.kind != "stopped":
        if not (explained and (counts.failed or findings)):
            findings.append(_from_status(status, number))
    elif not tests and not file.session:
        stopped = stopped or "no-tests"
    code, signal = (None, status.name) if status.is_death else (status.shell, None)
    ran = [test.nodeid for test in tests if test.outcome != "not_run"]
    notes = [f"{name} holds no test."] if not tests and not file.damage else []
    attempt = Attempt(
        "incomplete", code, [Process(MAIN, code, signal, tests=ran)], name, notes=notes
    )
    attempt.status = status.shell or 5 * (stopped == "no-tests")
    return AttemptResult(
        attempt=attempt,
        tests=tests,
        findings=most_useful_first(merge_alike(findings)),
        stopped=stopped,
        # By an error in collection, or by xdist's -x.
        left_out_unknown_tests=status.kind == "stopped" and not stopped,
    )


def _how_stopped(file: JunitFile, status: Status, *, failed: bool) -> Verdict | None:
    """An internal error, like Ctrl-C, leaves a testcase with no name."""
    if file.interrupted and status.kind != "internal-error":
        return "interrupted"
    if status.kind == "stopped" and (status.is_death or not (failed or file.damage)):
        return "interrupted"
    if not file.tests and status.kind == "usage-error":
        return "usage-error"
    return "no-tests" if status.kind == "no-tests" and not (file.tests or file.damage) else None


def _finding(
    kind: FindingKind, summary: str, *identity: object, phase: Phase = "session-finish"
) -> Finding:
    return Finding(
        kind, "error", summary, MAIN, phase, digest(kind, *identity), advice=_WITH_PLUGIN
    )


def _not_the_tests_failure(test: Case, *, is_last: bool) -> Finding | None:
    failure = test.attempts[-1]
    if "crashed while running" in failure.message:
        finding = _finding("crash", first_line(failure.message), test.nodeid, phase="call")
        finding.mid_run, finding.tests = True, [test.nodeid]
        finding.victim = test.nodeid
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
    identity = fixture, mask_for_digest(first_line(failure.message))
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
    finding = _finding(
        "status-changed", failure.message, mask_for_digest(failure.message), phase="unknown"
    )
    finding.detail, finding.advice = failure.text, ""
    return finding


def _from_status(status: Status, number: int) -> Finding:
    after = "after its results were written"
    if status.is_death:
        finding = _finding(
            "crash" if status.kind == "crash" else "killed",
            f"{status.name} ended the process {after}",
            status.name,
        )
        return replace(finding, signal=status.name)
    if status.kind == "timeout":
        return _finding("hang", f"`timeout` ended the process {after}")
    if status.kind == "gate":
        return _finding("gate", f"Exit status {number} means {status.name}", number)
    if status.kind == "internal-error":
        finding = _finding("hook-error", "pytest had an internal error", phase="unknown")
        return replace(finding, mid_run=True)
    summary = f"The exit status is {number}, which no failed test explains"
    return _finding("status-changed", summary, number)
