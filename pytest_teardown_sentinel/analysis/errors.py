"""Findings for errors that belong to no test: those of wider fixtures, of hooks, and our own."""

from __future__ import annotations

from ..identity.fault import digest
from ..identity.varying import mask_for_digest
from ..journal.events import Raised, Step
from ..journal.facts import Facts
from ..journal.process_facts import ProcessFacts
from ..model.layout import MAIN
from ..model.report import Culprit, Finding, Stack
from ..model.sources import Sources
from ..model.text import first_line
from .blame import LIBRARY_ADVICE
from .joins.failures import implication_of_error
from .joins.remnants import advice_on, suspect_for
from .progress import (
    capitalized,
    describe_step,
    is_closed_output,
    returned_status,
    was_interrupted,
)
from .state_leaks import blame_state_for_error

#: pytest's status after it has printed INTERNALERROR.
_INTERNAL_ERROR = 3
_LONGEST_MESSAGE = 160
#: What a plugin raises as pytest starts if it cannot load the project or its settings.
_SET_UP_ERRORS = ("ImportError", "ModuleNotFoundError", "ImproperlyConfigured", "FileNotFoundError")
_SET_UP_ADVICE = (
    "This is a fault in the set-up: something that pytest needs cannot be loaded here. Check the "
    "name in your settings, that the project is installed, and `pythonpath` in pytest's "
    "configuration."
)
_PLUGIN_ADVICE = (
    "That code is a plugin's. Check its options and what it needs, such as a file or a service. "
    "If those are right, report this to its authors."
)
_UNRAISABLE_ADVICE = (
    "An object or thread that a test left behind raised when pytest cleaned up, and your "
    "warning filters make that an error. `python -X tracemalloc -m pytest` shows where "
    "the object was made."
)


def error_findings(facts: Facts, sources: Sources) -> list[Finding]:
    """Return a finding for each exception that escaped from a wider fixture or from a hook."""
    findings = []
    for process in facts.processes.values():
        for error in process.errors:
            if finding := _error_finding(facts, process, error, sources):
                _blame_what_a_test_left(finding, process, error, sources)
                findings.append(finding)
    return findings


def _blame_what_a_test_left(
    finding: Finding, process: ProcessFacts, error: Raised, sources: Sources
) -> None:
    """Put an error on the test that has left what it is about, if no test is named yet."""
    if finding.culprit and finding.culprit.nodeid:
        return
    if implication := implication_of_error(process, error):
        finding.culprit = suspect_for(implication.leaving, sources)
        finding.advice = advice_on(implication.leaving)


def _error_finding(
    facts: Facts, process: ProcessFacts, error: Raised, sources: Sources
) -> Finding | None:
    """Return the finding for one exception, or None if it is no fault or is reported elsewhere."""
    step = error.step
    if step and step.kind == "fixture":
        return _fixture_error_finding(process, error, step, sources)
    if error.exception == "KeyboardInterrupt":
        if step and _was_interrupted_by_xdist(facts, process):
            return _slow_worker_finding(process, error, step, sources)
        return None
    if error.exception == "UsageError" or is_closed_output(error):
        return None
    if process.name == MAIN and step is None and _has_worker_raised(facts):
        return None  # xdist raises its workers' errors again in the controller
    return _hook_error_finding(process, error, sources)


def _has_worker_raised(facts: Facts) -> bool:
    return any(process.errors for process in facts.processes.values() if process.name != MAIN)


def _was_interrupted_by_xdist(facts: Facts, process: ProcessFacts) -> bool:
    """Return True if a KeyboardInterrupt in this process cannot have come from the user.

    execnet interrupts a worker that is still inside pytest 5 s after it was told to go.
    """
    if process.name == MAIN or not process.done:
        return False
    return not facts.signals and not was_interrupted(facts)


def _slow_worker_finding(
    process: ProcessFacts, error: Raised, step: Step, sources: Sources
) -> Finding:
    """Return the warning for a hook that xdist did not wait for."""
    return Finding(
        kind="hang",
        severity="warning",
        summary=(
            f"xdist interrupted {describe_step(step)} in worker {process.name}, which took too long"
        ),
        process=process.name,
        phase=error.phase,
        signature=digest("hang", "interrupted", step.name, sources.portable(step.file)),
        culprit=Culprit(
            location=sources.user_location(error.frames) or sources.location(step.file, step.line),
            basis="suspected",  # any test may have left what it waits for
            reason="it had not returned",
        ),
        stacks=[Stack("MainThread", "python", sources.shortened(error.frames), focus=True)],
        advice="Move slow cleanup to pytest_sessionfinish, for which xdist waits.",
        time=error.t,
    )


def _headline(error: Raised) -> str:
    """Return an exception's class and the start of its message."""
    if message := first_line(error.message, _LONGEST_MESSAGE):
        return f"{error.exception}: {message}"
    return error.exception


def _error_identity(error: Raised, sources: Sources) -> tuple[str, str, str]:
    """Return an exception's class, and the file and function that raised it, for a signature."""
    if not error.frames:
        return error.exception, "", ""
    innermost = error.frames[0]
    return error.exception, sources.portable(innermost.file), innermost.function


def _fixture_error_finding(
    process: ProcessFacts, error: Raised, fixture: Step, sources: Sources
) -> Finding:
    """Return the finding for a fixture, wider than a function, whose teardown raised."""
    in_fixtures_file = [frame for frame in error.frames if frame.file == fixture.file]
    if in_fixtures_file:  # the outermost of these is the fixture's own line
        location = sources.user_location([in_fixtures_file[-1]])
    else:
        location = sources.user_location(error.frames)
    tests_run = {execution.nodeid for execution in process.executions}
    advice = "Fix the fixture's teardown." if location else LIBRARY_ADVICE
    return Finding(
        kind="fixture-error",
        severity="error",
        summary=f"{capitalized(describe_step(fixture))} raised {_headline(error)}",
        process=process.name,
        phase="fixture-teardown",
        signature=digest(
            "fixture-error",
            sources.portable(fixture.file),
            fixture.name,
            fixture.plugin,
            *_error_identity(error, sources),
        ),
        culprit=Culprit(
            fixture=fixture.name,
            location=location or sources.location(fixture.file, fixture.line),
            basis="observed" if location else "suspected",
            reason="its teardown raised",
        ),
        detail=error.text,
        advice=(
            f"{advice} If pytest shows this error for a test, that test was only the last to run."
        ),
        time=error.t,
        tests=[nodeid for nodeid in error.users if nodeid in tests_run],
    )


def _hook_error_finding(process: ProcessFacts, error: Raised, sources: Sources) -> Finding:
    """Return the finding for an exception from a hook, or from pytest itself.

    It is only a note if pytest went on in good order, since a hook wrapper may have handled it.
    """
    hook = error.step or _hook_on_stack(error, sources)
    raiser = describe_step(hook) if hook else "pytest"
    hook_name = hook.name if hook else None
    escaped_from_pytest = returned_status(process) is None
    ended_the_tests = _ended_the_tests(process, error)
    # pytest raises these on behalf of an object or thread, so the hook is not at fault.
    is_unraisable = "Unraisable" in error.exception or "UnhandledThread" in error.exception

    finding = Finding(
        kind="hook-error",
        severity="error" if escaped_from_pytest or ended_the_tests else "note",
        summary=f"{raiser} raised {_headline(error)}",
        process=process.name,
        phase=error.phase,
        signature=digest("hook-error", hook_name, *_error_identity(error, sources)),
        detail=error.text,
        time=error.t,
        mid_run=ended_the_tests,
        victim=process.victim if ended_the_tests else None,
    )
    location = sources.user_location(error.frames)
    if is_unraisable:
        finding.advice = _UNRAISABLE_ADVICE
    elif error.phase == "startup" and error.exception in _SET_UP_ERRORS:
        finding.advice = _SET_UP_ADVICE
    elif location:
        finding.advice = f"Fix the error at {location}."
    elif hook:
        location = sources.location(hook.file, hook.line)
        finding.advice = _PLUGIN_ADVICE
    if location:
        finding.culprit = Culprit(location=location, basis="observed", reason="it was raised there")
    blame_state_for_error(finding, _headline(error), process, sources)
    return finding


def _hook_on_stack(error: Raised, sources: Sources) -> Step | None:
    """Return the innermost hook on a traceback, for the hooks that the probe does not watch."""
    for frame in error.frames:
        if frame.function.startswith("pytest_"):
            return Step(
                kind="hook",
                name=frame.function,
                file=frame.file,
                line=frame.line,
                plugin=sources.portable(frame.file),
            )
    return None


def _ended_the_tests(process: ProcessFacts, error: Raised) -> bool:
    """Return True if an exception stopped pytest before it had come to finish its session."""
    if error.phase in ("session-finish", "unconfigure"):
        return False
    if returned_status(process) is None or process.tests_status is None:
        return True
    return process.tests_status.status in (None, _INTERNAL_ERROR)


def unexplained_status(status: int) -> Finding:
    """Return the finding for an exit status that no failed test or other finding accounts for."""
    return Finding(
        kind="status-changed",
        severity="error",
        summary=f"pytest returned status {status}, which no failed test explains",
        phase="session-finish",
        signature=digest("status-changed", "unexplained", status),
        advice="A plugin or conftest failed the session. Look above for what it printed.",
        deliberate=True,
    )


def probe_error_finding(cause: str) -> Finding:
    """Return the warning for an internal error of our own."""
    return Finding(
        kind="probe-error",
        severity="warning",
        summary=f"teardown-sentinel had an internal error, so a leak may have been missed: {cause}",
        signature=digest("probe-error", mask_for_digest(cause)),
        advice="No test result is affected. Please report this to us.",
    )
