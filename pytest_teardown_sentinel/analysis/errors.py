"""Findings for wider fixtures and hooks that raise, or that set the exit status on purpose."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..identity.fault import digest
from ..identity.varying import mask_for_digest
from ..journal import events
from ..journal.facts import Facts, ProcessFacts
from ..model.layout import MAIN
from ..model.report import Case, Culprit, Finding, Stack
from ..model.sources import Sources
from ..model.text import first_line
from .progress import describe_step, sentence, was_interrupted

_INTERNAL_ERROR = 3
#: The module whose hook sets the status: the gate's name, what its failure means, and what to do.
_GATES = {
    "pytest_cov.plugin": (
        "coverage",
        "Coverage is below the threshold",
        "Add tests, or lower --cov-fail-under (fail_under in the coverage settings).",
    ),
    "_pytest.terminal": (
        "warnings",
        "There were more warnings than --max-warnings allows",
        "Fix or filter the warnings in pytest's summary, or raise the limit.",
    ),
    "pytest_rerunfailures": (
        "flaky",
        "A test passed only on a rerun, and --fail-on-flaky is set",
        "Fix the flaky tests. The report holds the failure of each attempt.",
    ),
}


def error_findings(facts: Facts, sources: Sources) -> Iterator[Finding]:
    workers_raised = any(p.errors for p in facts.processes.values() if p.name != MAIN)
    for process in facts.processes.values():
        for error in process.errors:
            if error.step and error.step.kind == "fixture":
                yield _fixture_error(process, error, error.step, sources)
            elif error.exception == "KeyboardInterrupt" and process.done and process.name != MAIN:
                if error.step and not was_interrupted(facts) and not facts.signals:
                    yield _cut_short(process, error, error.step, sources)
            elif error.exception in ("KeyboardInterrupt", "UsageError"):
                continue
            elif error.exception == "BrokenPipeError" and not error.frames:
                continue  # whoever read pytest's output has gone
            elif not (workers_raised and process.name == MAIN and error.step is None):
                yield _hook_error(process, error, sources)  # xdist raises workers' errors again


def _cut_short(
    process: ProcessFacts, error: events.Raised, step: events.Step, sources: Sources
) -> Finding:
    """execnet interrupts a worker that is still inside pytest 5 s after it was told to go."""
    return Finding(
        "hang",
        "warning",
        f"xdist interrupted {describe_step(step)} in worker {process.name}, which took too long",
        process.name,
        error.phase,
        digest("hang", "interrupted", step.name, sources.portable(step.file)),
        Culprit(
            location=sources.user_location(error.frames) or sources.location(step.file, step.line),
            basis="suspected",  # any test may have left what it waits for
            reason="it had not returned",
        ),
        [Stack("MainThread", "python", sources.shortened(error.frames), focus=True)],
        advice="Move slow cleanup to pytest_sessionfinish, for which xdist waits.",
        time=error.t,
    )


def _headline(error: events.Raised) -> str:
    message = first_line(error.message, 160)
    return f"{error.exception}: {message}" if message else error.exception


def _origin(error: events.Raised, sources: Sources) -> tuple[str, str]:
    frame = error.frames[0] if error.frames else None
    return (sources.portable(frame.file), frame.function) if frame else ("", "")


def _fixture_error(
    process: ProcessFacts, error: events.Raised, step: events.Step, sources: Sources
) -> Finding:
    own_frames = [frame for frame in error.frames if frame.file == step.file]
    location = sources.user_location(own_frames[-1:] or error.frames)
    ran = {execution.nodeid for execution in process.executions}
    return Finding(
        "fixture-error",
        "error",
        f"{sentence(describe_step(step))} raised {_headline(error)}",
        process.name,
        "fixture-teardown",
        digest(
            "fixture-error",
            sources.portable(step.file),
            step.name,
            step.plugin,
            error.exception,
            *_origin(error, sources),
        ),
        Culprit(
            fixture=step.name,
            location=location or sources.location(step.file, step.line),
            basis="observed",
            reason="its teardown raised",
        ),
        detail=error.text,
        advice=(
            "Fix the fixture's teardown. pytest puts this error on whichever test ran last, "
            "or drops it if that test is xfail or is rerun."
        ),
        time=error.t,
        tests=[nodeid for nodeid in error.users if nodeid in ran],
    )


def _hook_error(process: ProcessFacts, error: events.Raised, sources: Sources) -> Finding:
    step = error.step
    if step is None and (hooks := [f for f in error.frames if f.function.startswith("pytest_")]):
        hook = hooks[0]
        plugin = sources.portable(hook.file)
        step = events.Step("hook", hook.function, hook.file, hook.line, plugin=plugin)
    status = process.tests_status.status if process.tests_status else None
    finishing = error.phase in ("session-finish", "unconfigure")
    escaped = process.done is None or process.done.status is None
    internal = not finishing and (escaped or status in (None, _INTERNAL_ERROR))
    location = sources.user_location(error.frames)
    unraisable = "Unraisable" in error.exception or "UnhandledThread" in error.exception
    if step and not unraisable:
        location = location or sources.location(step.file, step.line)
    return Finding(
        "hook-error",
        "error" if escaped or internal else "note",  # a wrapper may have handled it
        f"{describe_step(step) if step else 'pytest'} raised {_headline(error)}",
        process.name,
        error.phase,
        digest("hook-error", step and step.name, error.exception, *_origin(error, sources)),
        Culprit(location=location, basis="observed", reason="it raised") if location else None,
        detail=error.text,
        advice=(
            "An object or thread that a test left behind raised when pytest cleaned up, and your "
            "warning filters make that an error. `python -X tracemalloc -m pytest` shows where "
            "the object was made."
            if unraisable
            else "Fix the hook, or report this to the plugin that owns it."
        ),
        time=error.t,
        mid_run=internal,
        victim=process.victim if internal else None,
    )


def gate_finding(module: str) -> Finding:
    name, summary, advice = _GATES[module]
    finding = Finding("gate", "error", summary, MAIN, "session-finish", digest("gate", name))
    finding.advice, finding.gate, finding.deliberate = advice, name, True
    return finding


def status_findings(facts: Facts, sources: Sources, tests: Sequence[Case]) -> Iterator[Finding]:
    """xdist ignores the status of its workers' sessions, so only the main process counts."""
    main = facts.main
    final = main.done.status if main.done else None
    outcomes = {test.outcome for test in tests}
    tests_failed = "failed" in outcomes
    was_green = main.tests_status is not None and main.tests_status.status == 0
    if "flaky" in facts.policies and "flaky" in outcomes and not was_green:
        yield gate_finding("pytest_rerunfailures")
    if "warnings" in facts.policies and facts.policies["warnings"].failed:
        yield gate_finding("_pytest.terminal")
    for change in main.status_changes:
        step = change.step
        fails = change.new != 0 and final != 0
        hides = change.new == 0 and tests_failed and not final
        if step.module in _GATES and change.new:
            finding = gate_finding(step.module)
        else:
            finding = Finding(
                "status-changed",
                "error",
                f"{describe_step(step)} set the exit status to {change.new}"
                if change.old == change.new
                else f"{describe_step(step)} changed the exit status "
                f"from {change.old} to {change.new}",
                gate=step.label,
                culprit=Culprit(
                    location=sources.location(step.file, step.line),
                    basis="observed",
                    reason="the status changed while this hook ran",
                ),
                advice=(
                    "This hides failed tests. If that is meant, pass --sentinel-exit-code keep."
                    if hides
                    else "Read the hook to see which condition it checks."
                ),
            )
        finding.severity = "error" if fails or hides else "note"
        finding.phase = "unconfigure" if step.name == "pytest_unconfigure" else "session-finish"
        finding.signature = digest(finding.kind, sources.portable(step.file), step.name, change.new)
        finding.deliberate = True
        yield finding


def unexplained_status(status: int) -> Finding:
    return Finding(
        "status-changed",
        "error",
        f"pytest returned status {status}, which no failed test explains",
        MAIN,
        "session-finish",
        digest("status-changed", "unexplained", status),
        advice="A plugin or conftest failed the session. Look above for what it printed.",
        deliberate=True,
    )


def own_fault(cause: str) -> Finding:
    return Finding(
        "probe-error",
        "warning",
        f"teardown-sentinel had an internal error, so a leak may have been missed: {cause}",
        signature=digest("probe-error", mask_for_digest(cause)),
        advice="No test result is affected. Please report this to us.",
    )
