"""What a run's journals say, folded event by event into the state of each process."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import events
from .codec import ShapeError, decode
from .layout import MAIN
from .report import PhaseStart
from .settings import RunInfo
from .structs import Struct, field

TEST_PHASES = ("setup", "call", "teardown")
EXIT_PHASES = ("thread-join", "atexit", "finalize", "native-exit")
_RETRIED = ("rerun", "retried")


class Execution(Struct):
    """One go at one test."""

    nodeid: str
    outcome: str = ""
    """Empty until pytest reports one."""
    expected: str = ""
    """The outcome that pytest had made but not yet reported when the teardown began."""
    duration: float = 0.0
    failure: events.Result | None = None
    """The first failure, or else the reason for a skip."""
    finished: bool = False
    """Its own teardown is over, although that of wider fixtures may not be."""
    retried: bool = False
    teardown_error: events.Raised | None = None
    """From a function-scoped fixture. pytest's report of it is lost if the process dies first."""


class ProcessFacts(Struct, eq=False):
    name: str
    start: events.Start | None = None
    phase: str = "startup"
    timeline: list[PhaseStart] = field(default_factory=list)
    collecting: str | None = None
    executions: list[Execution] = field(default_factory=list)
    running: Execution | None = None
    steps: list[events.Step] = field(default_factory=list)
    """Entered and not yet left, outermost first."""
    closing: float | None = None
    """When its last teardown began."""
    errors: list[events.Raised] = field(default_factory=list)
    status_changes: list[events.StatusChange] = field(default_factory=list)
    tests_status: events.Status | None = None
    """What pytest meant to exit with before the session-finish hooks ran."""
    done: events.Status | None = None
    interrupt: str | None = None
    exit_call: events.ExitCall | None = None
    exit: events.Exit | None = None
    fault: events.Fault | None = None
    hang: events.Hang | None = None
    dumps: list[events.Dump] = field(default_factory=list)
    requests: int = 0
    """How often it has stopped to wait for the supervisor."""
    capture: int | None = None
    stderr: int | None = None
    """Its descriptors for pytest's capture of standard error, and for the real one."""
    debugging: bool = False
    first_uses: dict[str, events.Origin] = field(default_factory=dict)
    survivors: dict[int, events.Survivor] = field(default_factory=dict)
    judgements: dict[int, events.Judgement] = field(default_factory=dict)
    gone: set[int] = field(default_factory=set)
    jobs: dict[int, events.Origin | None] = field(default_factory=dict)
    gate_failures: dict[str, str] = field(default_factory=dict)
    """pytest-threadleak's message for each test that it failed."""

    def enter_phase(self, start: PhaseStart) -> None:
        self.phase, self.collecting, self.running = start.phase, None, None
        self.timeline.append(start)
        self.debugging = False  # pytest does not announce every way out of pdb

    def enter_step(self, step: events.Step) -> None:
        self.steps.append(step)
        self.debugging = False
        if self.running and self.phase == "teardown" and step.scope not in ("", "function"):
            self.running.finished = True

    def add_pass(self, nodeid: str, seconds: float) -> None:
        """The same as the events test, call, pass and end in a row."""
        self.executions.append(Execution(nodeid, "passed", duration=seconds, finished=True))
        self.phase, self.running = "tests", None

    def add_result(self, result: events.Result) -> None:
        execution = self._execution_for(result)
        execution.duration += result.duration
        if result.blame == "gate" and result.outcome != "skipped":
            self.gate_failures[execution.nodeid] = result.message
        execution.retried |= result.outcome in _RETRIED
        if result.outcome in ("failed", *_RETRIED) and result.blame == "test":
            if execution.outcome != "failed":
                execution.outcome, execution.failure = "failed", result
        elif not execution.outcome and result.when != "teardown" and not result.subtest:
            execution.outcome = "skipped" if result.outcome == "skipped" else "passed"
            execution.failure = result if result.outcome != "passed" else None
        if result.when in ("teardown", "collect"):
            execution.finished, execution.teardown_error = True, None
        elif execution is self.running and not result.subtest:
            self.phase = "teardown"

    def _execution_for(self, result: events.Result) -> Execution:
        if result.id is None and self.executions:
            return self.executions[-1]
        for execution in reversed(self.executions[-1000:]):  # plugins that interleave tests
            if execution.nodeid == result.id and not execution.finished:
                return execution
        self.executions.append(Execution(result.id or ""))
        return self.executions[-1]


class Facts(Struct, eq=False):
    info: RunInfo
    processes: dict[str, ProcessFacts] = field(default_factory=dict)
    selected: list[str] = field(default_factory=list)
    crash_reports: list[events.Result] = field(default_factory=list)
    """What xdist made of the tests whose workers died."""
    signals: list[events.Signal] = field(default_factory=list)
    oom_kills: list[float] = field(default_factory=list)
    """When the cgroup's count of out-of-memory kills was seen to rise."""
    notes: list[str] = field(default_factory=list)
    junit: events.Junit | None = None
    worker_limit: float | None = None
    """Set once the controller has told its workers to exit: how long they may take."""
    selection: events.Selection = field(default_factory=events.Selection)
    leftovers: list[events.Leftover] = field(default_factory=list)
    gate: events.Gate = field(default_factory=events.Gate)
    markers: set[str] = field(default_factory=set)
    """The nodes whose threadleak marker disables the gate."""
    markers_used: set[str] = field(default_factory=set)
    unreadable: int = 0
    """How many lines could not be understood."""

    @property
    def main(self) -> ProcessFacts:
        return self.process(MAIN)

    def process(self, name: str) -> ProcessFacts:
        if name not in self.processes:
            self.processes[name] = ProcessFacts(name)
        return self.processes[name]

    def apply(self, source: ProcessFacts, event: Any) -> None:
        """Fold in one event from the journal of `source`."""
        try:
            kind = event["e"]
            if kind == "test":
                source.running = Execution(_typed(event["id"], str))
                source.executions.append(source.running)
                source.phase = "setup"
            elif kind == "call":
                source.phase = "call"
            elif kind == "pass":
                execution = source.executions[-1]
                execution.outcome = execution.outcome or "passed"
                execution.duration += _typed(event["us"], int) % 2**53 / 1e6
                source.phase = "teardown"
            elif kind == "end":
                source.executions[-1].finished = True
                source.phase, source.running = "tests", None
            elif kind in _HANDLERS:  # others come from a later release
                about = (
                    self.process(_typed(event["process"], str)) if "process" in event else source
                )
                shape, handle = _HANDLERS[kind]
                handle(self, about, decode(shape, event) if shape else None)
        except (LookupError, TypeError, ShapeError):
            self.unreadable += 1


def _typed(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise TypeError(kind)
    return value


_Handler = Callable[[Facts, ProcessFacts, Any], object]


def _sets(attribute: str, part: str = "") -> _Handler:
    return lambda _, process, event: setattr(
        process, attribute, getattr(event, part) if part else event
    )


def _appends(attribute: str) -> _Handler:
    return lambda _, process, event: getattr(process, attribute).append(event)


def _files(attribute: str) -> _Handler:
    return lambda _, process, event: getattr(process, attribute).update({event.key: event})


def _begin_teardown(_: Facts, process: ProcessFacts, expected: events.Note) -> None:
    process.executions[-1].expected = expected.text
    process.phase = "teardown"


def _first_use(_: Facts, process: ProcessFacts, event: events.FirstUse) -> None:
    process.first_uses.update(dict.fromkeys(event.names, event.origin))


def _exit(_: Facts, process: ProcessFacts, event: events.Exit) -> None:
    """A worker's exit is seen by both the supervisor and the controller, in either order."""
    known = process.exit = process.exit or event
    known.t = min(known.t, event.t)
    known.overdue |= event.overdue


def _raised(_: Facts, process: ProcessFacts, event: events.Raised) -> None:
    event.phase = process.phase
    if not event.step or event.step.scope != "function":
        process.errors.append(event)
    elif process.running:
        process.running.teardown_error = event


_HANDLERS: dict[str, tuple[Any, _Handler]] = {
    "start": (events.Start, _sets("start")),
    "phase": (PhaseStart, lambda _, process, event: process.enter_phase(event)),
    "collect": (events.Note, _sets("collecting", "text")),
    "collected": (None, lambda _, process, __: setattr(process, "collecting", None)),
    "selected": (events.Selected, lambda facts, _, event: facts.selected.extend(event.ids)),
    "teardown": (events.Note, _begin_teardown),
    "result": (events.Result, lambda _, process, event: process.add_result(event)),
    "crash-report": (events.Result, lambda facts, _, event: facts.crash_reports.append(event)),
    "enter": (events.Step, lambda _, process, event: process.enter_step(event)),
    "leave": (None, lambda _, process, __: process.steps.pop()),
    "closing": (events.Status, _sets("closing", "t")),
    "raised": (events.Raised, _raised),
    "status": (events.StatusChange, _appends("status_changes")),
    "tests-status": (events.Status, _sets("tests_status")),
    "done": (events.Status, _sets("done")),
    "interrupt": (events.Note, _sets("interrupt", "text")),
    "exit-call": (events.ExitCall, _sets("exit_call")),
    "exit": (events.Exit, _exit),
    "signal": (events.Signal, lambda facts, _, event: facts.signals.append(event)),
    "oom-kill": (events.Status, lambda facts, _, event: facts.oom_kills.append(event.t)),
    "note": (events.Note, lambda facts, _, event: facts.notes.append(event.text)),
    "fault": (events.Fault, _sets("fault")),
    "hang": (events.Hang, _sets("hang")),
    "dump": (events.Dump, _appends("dumps")),
    "request": (None, lambda _, process, __: setattr(process, "requests", process.requests + 1)),
    "capture": (events.Descriptor, _sets("capture", "descriptor")),
    "stderr": (events.Descriptor, _sets("stderr", "descriptor")),
    "enter-debugger": (None, lambda _, process, __: setattr(process, "debugging", True)),
    "leave-debugger": (None, lambda _, process, __: setattr(process, "debugging", False)),
    "stop-workers": (events.Limit, lambda facts, _, e: setattr(facts, "worker_limit", e.seconds)),
    "selection": (events.Selection, lambda facts, _, event: setattr(facts, "selection", event)),
    "first-use": (events.FirstUse, _first_use),
    "survivor": (events.Survivor, _files("survivors")),
    "leak": (events.Judgement, _files("judgements")),
    "gone": (events.Judgement, lambda _, process, event: process.gone.add(event.key)),
    "job": (events.Job, lambda _, process, job: process.jobs.update({job.ident: job.origin})),
    "leftover": (events.Leftover, lambda facts, _, event: facts.leftovers.append(event)),
    "gate": (events.Gate, lambda facts, _, event: setattr(facts, "gate", event)),
    "markers": (events.Selected, lambda facts, _, event: facts.markers.update(event.ids)),
    "marker-used": (events.Selected, lambda facts, _, event: facts.markers_used.update(event.ids)),
    "junit": (events.Junit, lambda facts, _, event: setattr(facts, "junit", event)),
}
