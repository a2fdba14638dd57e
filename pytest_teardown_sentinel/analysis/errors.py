"""Findings for exceptions that belong to no test: wider fixtures' teardowns and hooks."""

from __future__ import annotations

from collections.abc import Iterator

from ..model import events
from ..model.facts import Facts, ProcessFacts
from ..model.layout import MAIN
from ..model.report import Culprit, Finding, Stack
from ..model.text import first_line
from .places import Places
from .progress import describe_step, sentence, was_interrupted
from .signature import signature

_INTERNAL_ERROR = 3


def error_findings(facts: Facts, places: Places) -> Iterator[Finding]:
    workers_raised = any(p.errors for p in facts.processes.values() if p.name != MAIN)
    for process in facts.processes.values():
        for error in process.errors:
            if error.step and error.step.kind == "fixture":
                yield _fixture_error(process, error, error.step, places)
            elif error.exception == "KeyboardInterrupt" and process.done and process.name != MAIN:
                if error.step and not was_interrupted(facts) and not facts.signals:
                    yield _cut_short(process, error, error.step, places)
            elif error.exception in ("KeyboardInterrupt", "UsageError"):
                continue
            elif error.exception == "BrokenPipeError" and not error.frames:
                continue  # whoever read pytest's output has gone
            elif not (workers_raised and process.name == MAIN and error.step is None):
                yield _hook_error(process, error, places)  # xdist raises workers' errors again


def _cut_short(
    process: ProcessFacts, error: events.Raised, step: events.Step, places: Places
) -> Finding:
    """execnet interrupts a worker that is still inside pytest 5 s after it was told to go."""
    return Finding(
        "hang",
        "warning",
        f"xdist interrupted {describe_step(step)} in worker {process.name}, which took too long",
        process.name,
        error.phase,
        signature("hang", "interrupted", step.name, places.portable(step.file)),
        Culprit(
            location=places.user_location(error.frames) or places.location(step.file, step.line),
            basis="observed",
            reason="it had not returned",
        ),
        [Stack("MainThread", "python", places.shortened(error.frames), focus=True)],
        advice="Move slow cleanup to pytest_sessionfinish, for which xdist waits.",
        time=error.t,
    )


def _headline(error: events.Raised) -> str:
    message = first_line(error.message, 160)
    return f"{error.exception}: {message}" if message else error.exception


def _origin(error: events.Raised, places: Places) -> tuple[str, str]:
    frame = error.frames[0] if error.frames else None
    return (places.portable(frame.file), frame.function) if frame else ("", "")


def _fixture_error(
    process: ProcessFacts, error: events.Raised, step: events.Step, places: Places
) -> Finding:
    own_frames = [frame for frame in error.frames if frame.file == step.file]
    location = places.user_location(own_frames[-1:] or error.frames)
    ran = {execution.nodeid for execution in process.executions}
    return Finding(
        "fixture-error",
        "error",
        f"{sentence(describe_step(step))} raised {_headline(error)}",
        process.name,
        "fixture-teardown",
        signature(
            "fixture-error",
            places.portable(step.file),
            step.name,
            step.plugin,
            error.exception,
            *_origin(error, places),
        ),
        Culprit(
            fixture=step.name,
            location=location or places.location(step.file, step.line),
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


def _hook_error(process: ProcessFacts, error: events.Raised, places: Places) -> Finding:
    step = error.step
    if step is None and (hooks := [f for f in error.frames if f.function.startswith("pytest_")]):
        hook = hooks[0]
        step = events.Step(
            "hook", hook.function, 0, hook.file, hook.line, "", places.portable(hook.file)
        )
    status = process.tests_status.status if process.tests_status else None
    finishing = error.phase in ("session-finish", "unconfigure")
    escaped = process.done is None or process.done.status is None
    internal = not finishing and (escaped or status in (None, _INTERNAL_ERROR))
    location = places.user_location(error.frames)
    unraisable = "Unraisable" in error.exception or "UnhandledThread" in error.exception
    if step and not unraisable:
        location = location or places.location(step.file, step.line)
    return Finding(
        "hook-error",
        "error" if escaped or internal else "note",  # a wrapper may have handled it
        f"{describe_step(step) if step else 'pytest'} raised {_headline(error)}",
        process.name,
        error.phase,
        signature("hook-error", step and step.name, error.exception, *_origin(error, places)),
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
    )
