"""Works out what happened in a run without our plugin, from its JUnit file and exit status.

Two things become findings. One is a failed test that is not to blame, as when a wider fixture
raised in its teardown. The other is an ending that the tests do not explain, such as status 139
after they have all passed.
"""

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
    Culprit,
    Execution,
    Finding,
    Process,
    most_useful_first,
)
from ..model.statuses import Status, decode_status
from ..model.structs import replace
from ..model.text import first_line
from ..model.verdicts import Verdict
from .junit import JunitFile

_USE_THE_PLUGIN = "Run with `pytest -p teardown_sentinel` to get the stack and the test to blame."
#: pytest's exit status when it has collected nothing.
_NO_TESTS_STATUS = 5
#: What xdist and pytest-threadleak say when they fail a test.
_WORKER_CRASHED = "crashed while running"
_THREAD_LEAKED = "Failed: Test leaked ["
#: pytest's long tracebacks show a function's source from its decorator on.
_DEFINITION = re.compile(
    r"^(?P<decorators>(?:    [@ )].*\n){0,20}?)    (?:async )?def (?P<name>\w+)", re.MULTILINE
)
_WIDE_SCOPE = re.compile(r"""scope\s*=\s*["'](?:class|module|package|session)""")
_WIDE_TEARDOWNS = ("tearDownClass", "tearDownModule", "teardown_class", "teardown_module")


def result_from(file: JunitFile, name: str, number: int) -> AttemptResult:
    """Return the result of the attempt that wrote the file `name` and exited with `number`.

    The status may be in any spelling, such as 139 or -11.
    """
    status = decode_status(number, pytest=file.by_pytest or not file.tests)
    tests, findings = _tests_and_findings(file)
    has_failures = bool(findings) or any(test.outcome == "failed" for test in tests)
    stopped = _how_stopped(file, status, has_failures=has_failures)
    is_stopped = stopped is not None or status.kind == "stopped"
    # Another runner's status for failed tests may be any number.
    means_failures = status.kind == "tests-failed" or (
        status.kind == "other" and not file.by_pytest
    )

    if file.damage:
        findings.append(_damage_finding(name, file.damage, number))
    elif file.session and file.session.outcome == "failed":
        findings.append(_sidecar_finding(file.session))
    elif status.shell and not is_stopped:
        if not (means_failures and has_failures):
            findings.append(_status_finding(status, number))
    elif not tests and not file.session:
        stopped = stopped or "no-tests"

    attempt = _attempt(name, status, tests)
    attempt.junit_time = file.exact_time
    if not tests and not file.damage:
        attempt.notes.append(f"{name} holds no test.")
    if stopped == "no-tests" and not status.shell:
        attempt.status = _NO_TESTS_STATUS
    return AttemptResult(
        attempt=attempt,
        tests=tests,
        findings=most_useful_first(merge_alike(findings)),
        stopped=stopped,
        # As after an error in collection, or with -x under xdist.
        left_out_unknown_tests=status.kind == "stopped" and not stopped,
    )


def _attempt(name: str, status: Status, tests: list[Case]) -> Attempt:
    """Return an attempt with one process, which ran these tests and ended with this status."""
    main = Process(MAIN, tests=[test.nodeid for test in tests if test.outcome != "not_run"])
    if status.is_death:
        main.signal = status.name
    else:
        main.exit_code = status.shell
    return Attempt(
        verdict="incomplete",
        pytest_exit_code=main.exit_code,
        processes=[main],
        run_id=name,
        status=status.shell,
    )


def _how_stopped(file: JunitFile, status: Status, *, has_failures: bool) -> Verdict | None:
    """Return the value for `AttemptResult.stopped`."""
    # An internal error, like Ctrl-C, leaves a testcase with no name.
    if file.interrupted and status.kind != "internal-error":
        return "interrupted"
    if status.kind == "stopped":
        has_another_cause = has_failures or file.damage
        if status.is_death or not has_another_cause:
            return "interrupted"
    if file.tests:
        return None
    if status.kind == "usage-error":
        return "usage-error"
    if status.kind == "no-tests" and not file.damage:
        return "no-tests"
    return None


def _finding(
    kind: FindingKind,
    summary: str,
    *,
    identity: tuple[object, ...] = (),
    phase: Phase = "session-finish",
) -> Finding:
    """Return an error whose signature is made from its kind and `identity`."""
    return Finding(
        kind=kind,
        severity="error",
        summary=summary,
        phase=phase,
        signature=digest(kind, *identity),
        advice=_USE_THE_PLUGIN,
    )


# Failures that are not the test's own


def _tests_and_findings(file: JunitFile) -> tuple[list[Case], list[Finding]]:
    """Return a file's tests, and a finding for each failure that is not its test's own.

    Such a test counts as passed, unless its process died before it had finished.
    """
    if not file.by_pytest:
        return list(file.tests), []
    tests = []
    findings = []
    for test in file.tests:
        finding = None
        if test.outcome == "failed":
            finding = _finding_behind(test, is_last=test is file.tests[-1])
        if finding:
            findings.append(finding)
        if finding and not finding.mid_run:
            tests.append(replace(test, outcome="passed", attempts=[]))
        else:
            tests.append(test)

    last_id = file.tests[-1].nodeid if file.tests else None
    for test in file.also_in_teardown:
        if finding := _finding_behind(test, is_last=test.nodeid == last_id):
            findings.append(finding)
    return tests, findings


def _finding_behind(test: Case, *, is_last: bool) -> Finding | None:
    """Return the crash, leak or fixture error that pytest has reported as a test's failure."""
    failure = test.attempts[-1]
    if _WORKER_CRASHED in failure.message:
        summary = first_line(failure.message)
        crash = _finding("crash", summary, identity=(test.nodeid,), phase="call")
        return replace(crash, mid_run=True, tests=[test.nodeid], victim=test.nodeid)
    if failure.message.startswith(_THREAD_LEAKED):
        summary = first_line(failure.message.removeprefix("Failed: "))
        leak = _finding("thread-leak", summary, identity=(test.nodeid,), phase="call")
        culprit = Culprit(test.nodeid, reason="pytest-threadleak failed it")
        return replace(leak, deliberate=True, tests=[test.nodeid], culprit=culprit)
    if failure.phase != "teardown":
        return None

    # The reader has stripped the indentation of the traceback's first line.
    definition = _DEFINITION.search(f"    {failure.text}\n")
    if definition is None:
        # With no source to go by, only the last test's error is in doubt.
        return _fixture_finding(failure, fixture=None) if is_last else None
    if _WIDE_SCOPE.search(definition["decorators"]) or definition["name"] in _WIDE_TEARDOWNS:
        return _fixture_finding(failure, fixture=definition["name"])
    return None


def _fixture_finding(failure: Execution, fixture: str | None) -> Finding:
    """Return the finding for an error in the teardown of a fixture that is wider than a test."""
    message = first_line(failure.message)
    subject = f"fixture '{fixture}'" if fixture else "a fixture, probably a wider one,"
    finding = _finding(
        "fixture-error",
        f"The teardown of {subject} raised {message}",
        identity=(fixture, mask_for_digest(message)),
        phase="fixture-teardown",
    )
    finding.detail = failure.text
    if fixture:
        finding.culprit = Culprit(fixture=fixture, reason="it is in the traceback")
    return finding


# Endings that the tests do not explain


def _damage_finding(name: str, damage: str, number: int) -> Finding:
    summary = f"{name} is {damage}, so results are lost (exit status {number})"
    finding = _finding("early-exit", summary, identity=(name,), phase="unknown")
    advice = "Check the path. If pytest died, `-p teardown_sentinel` would keep its results."
    return replace(finding, mid_run=True, advice=advice)


def _sidecar_finding(session: Case) -> Finding:
    """Return the finding for a failure in our own sidecar, whose text has its advice already."""
    failure = session.attempts[-1]
    identity = (mask_for_digest(failure.message),)
    finding = _finding("status-changed", failure.message, identity=identity, phase="unknown")
    return replace(finding, detail=failure.text, advice="")


def _status_finding(status: Status, number: int) -> Finding:
    """Return the finding for an exit status that no failed test explains."""
    when = "after its results were written"
    if status.is_death:
        kind: FindingKind = "crash" if status.kind == "crash" else "killed"
        finding = _finding(kind, f"{status.name} ended the process {when}", identity=(status.name,))
        return replace(finding, signal=status.name)
    if status.kind == "timeout":
        return _finding("hang", f"`timeout` ended the process {when}")
    if status.kind == "gate":
        return _finding("gate", f"Exit status {number} means {status.name}", identity=(number,))
    if status.kind == "internal-error":
        finding = _finding("hook-error", "pytest had an internal error", phase="unknown")
        return replace(finding, mid_run=True)
    summary = f"The exit status is {number}, which no failed test explains"
    return _finding("status-changed", summary, identity=(number,))
