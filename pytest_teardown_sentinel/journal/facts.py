"""What a run's journals say, folded event by event into the state of each process."""

from __future__ import annotations

import sys

from ..model.attempt import AttemptInfo
from ..model.kinds import Phase
from ..model.layout import MAIN
from ..model.paths import relative
from ..model.report import PhaseStart, Subtest
from ..model.sources import Sources
from ..model.structs import Struct, field
from . import events

_RETRIED = ("rerun", "retried")


class ExecutionFacts(Struct):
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
    raised: tuple[events.TestRaised, ...] = ()
    """One for each phase and subtest that raised."""

    def exception(self) -> events.TestRaised | None:
        """Return the exception behind `failure`: the first that no quarantine entry covers."""
        covered = self.failure is not None and self.failure.quarantined
        return next((one for one in self.raised if covered or not one.quarantined), None)


class ProcessFacts(Struct, eq=False):
    """The state of one process, as far as its journal has been read."""

    name: str
    start: events.Start | None = None
    phase: Phase = "startup"
    timeline: list[PhaseStart] = field(default_factory=list)
    collecting: str | None = None
    executions: list[ExecutionFacts] = field(default_factory=list)
    running: ExecutionFacts | None = None
    steps: list[events.Step] = field(default_factory=list)
    """Entered and not yet left, outermost first."""
    closing: float | None = None
    """When its last teardown began."""
    errors: list[events.Raised] = field(default_factory=list)
    status_changes: list[events.StatusChange] = field(default_factory=list)
    tests_status: events.TestsStatus | None = None
    done: events.Done | None = None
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
    handovers: dict[int, events.Origin] = field(default_factory=dict)
    stdout_capture: int | None = None
    interrupted: events.Interrupt | None = None
    victim: str | None = None
    """The test that was running when it was interrupted, or when pytest itself raised."""
    overdue: events.Overdue | None = None
    timeouts: list[tuple[events.Hang, events.Dump]] = field(default_factory=list)
    """Those that pytest-timeout has dealt with."""
    inside: events.Inside | None = None
    child_dumps: list[events.ChildDump] = field(default_factory=list)
    sent: list[tuple[events.Sent, int]] = field(default_factory=list)
    state_changes: list[tuple[events.StateLeft, int]] = field(default_factory=list)
    """Each with the number of executions that had begun by then."""
    growth: list[events.Growth] = field(default_factory=list)
    crashed_children: list[events.ChildCrashed] = field(default_factory=list)
    gate_failures: dict[str, str] = field(default_factory=dict)
    """pytest-threadleak's message for each test that it failed."""
    host_exit: events.HostExit | None = None
    subtests: list[Subtest] = field(default_factory=list)
    released: bool = False

    def apply(self, event: events.Event) -> None:
        match event:
            case events.Test():
                self.running, self.phase = ExecutionFacts(event.id), "setup"
                self.executions.append(self.running)
            case events.Call():
                self.phase = "call"
            case events.Pass():
                self._split_if_retried()
                execution, self.phase = self.executions[-1], "teardown"
                execution.outcome = execution.outcome or "passed"
                execution.duration += event.us % 2**53 / 1e6
            case events.Teardown():
                self.executions[-1].expected, self.phase = event.text, "teardown"
            case events.End():
                self.executions[-1].finished = True
                self.phase, self.running = "tests", None
            case events.Step():
                self.steps.append(event)
                self.debugging = False
                if self.running and self.phase == "teardown":
                    self.running.finished |= event.scope not in ("", "function")
            case events.Leave():
                self.steps.pop()
            case events.Result():
                self._add_result(event)
            case events.TestRaised():
                self.executions[-1].raised += (event,)
            case events.Survivor():
                self.survivors[event.key] = event
            case events.Judgement():
                self.judgements[event.key] = event
            case events.Gone():
                self.gone.add(event.key)
            case events.Handover():
                self.handovers[event.key] = event.origin
            case events.Job():
                self.jobs[event.ident] = event.origin
            case events.Collecting():
                self.collecting = event.text
            case events.Collected():
                self.collecting = None
            case events.Start():
                self.start = event
            case events.Phase():
                self.phase, self.collecting, self.running = event.phase, None, None
                self.timeline.append(PhaseStart(event.phase, event.time))
                self.debugging = False  # pytest does not announce every way out of pdb
            case events.Raised():
                event.phase = self.phase
                if not event.step or event.step.scope != "function":
                    self.errors.append(event)
                    self.victim = self.victim or (self.running.nodeid if self.running else None)
                elif self.running:
                    self.running.teardown_error = event
            case events.StatusChange():
                self.status_changes.append(event)
            case events.Closing():
                self.closing = event.t
            case events.TestsStatus():
                self.tests_status = event
            case events.Done():
                self.done = event
            case events.Interrupt():
                self.interrupt, self.interrupted = event.text, event
                self.victim = self.running.nodeid if self.running else None
            case events.Overdue():
                self.overdue = event
            case events.Inside():
                self.inside = event
            case events.Sent():
                self.sent.append((event, len(self.executions)))
            case events.StateLeft():
                self.state_changes.append((event, len(self.executions)))
            case events.Growth():
                self.growth.append(event)
            case events.ChildCrashed():
                self.crashed_children.append(event)
            case events.EnterDebugger() | events.LeaveDebugger():
                self.debugging = isinstance(event, events.EnterDebugger)
            case events.FirstUse():
                self.first_uses.update(dict.fromkeys(event.names, event.origin))
            case events.Request():
                self.requests += 1
            case events.Capture():
                self.capture, self.stdout_capture = event.descriptor, event.stdout
            case events.Stderr():
                self.stderr = event.descriptor
            case events.ExitCall():
                self.exit_call = event
            case events.HostExit():
                self.host_exit = event
            case events.Released():
                self.released = True

    def add_pass(self, nodeid: str, seconds: float) -> None:
        """The same as the events Test, Call, Pass and End in a row."""
        self.executions.append(ExecutionFacts(nodeid, "passed", "", seconds, None, True))
        self.phase, self.running = "tests", None

    def _split_if_retried(self) -> None:
        """pytest-retry reports all of a test's tries between one start and one teardown."""
        if self.running and self.running.retried and not self.running.finished:
            self.running.finished = True
            self.running = ExecutionFacts(self.running.nodeid)
            self.executions.append(self.running)

    def _add_result(self, result: events.Result) -> None:
        if result.id is None and result.when != "teardown" and not result.subtest:
            self._split_if_retried()
        execution = self._execution_for(result)
        execution.duration += result.duration
        if result.subtest:
            self.subtests.append(Subtest(execution.nodeid, result.label, result.outcome))
        if result.blame == "gate" and result.outcome != "skipped":
            self.gate_failures[execution.nodeid] = result.message
        execution.retried |= result.outcome in _RETRIED
        if result.quarantined:
            if execution.outcome != "failed":
                execution.outcome, execution.failure = "failed", result
        elif result.outcome in ("failed", *_RETRIED) and result.blame == "test":
            if execution.failure and execution.failure.quarantined:  # this one is not covered
                execution.outcome = ""
            if execution.outcome != "failed":
                execution.outcome, execution.failure = "failed", result
        elif not execution.outcome and result.when != "teardown" and not result.subtest:
            execution.outcome = "skipped" if result.outcome == "skipped" else "passed"
            execution.failure = result if result.outcome != "passed" else None
        if result.when in ("teardown", "collect"):
            execution.finished, execution.teardown_error = True, None
        elif execution is self.running and not result.subtest:
            self.phase = "teardown"

    def _execution_for(self, result: events.Result) -> ExecutionFacts:
        if result.id is None and self.executions:
            return self.executions[-1]
        for execution in reversed(self.executions[-1000:]):  # plugins that interleave tests
            if execution.nodeid == result.id and not execution.finished:
                return execution
        self.executions.append(ExecutionFacts(result.id or ""))
        return self.executions[-1]


class Facts(Struct, eq=False):
    """Everything that the analysis may know of one attempt."""

    info: AttemptInfo
    processes: dict[str, ProcessFacts] = field(default_factory=dict)
    selected: list[str] = field(default_factory=list)
    crash_reports: list[events.CrashReport] = field(default_factory=list)
    signals: list[events.Signal] = field(default_factory=list)
    oom_kills: list[float] = field(default_factory=list)
    """When the cgroup's count of out-of-memory kills was seen to rise."""
    notes: list[str] = field(default_factory=list)
    own_faults: list[str] = field(default_factory=list)
    limits: dict[str, float] = field(default_factory=dict)
    deadline: events.Deadline | None = None
    ran_on: list[events.RanOn] = field(default_factory=list)
    junit: events.Junit | None = None
    worker_limit: float | None = None
    """Set once the controller has told its workers to exit: how long they may take."""
    selection: events.Selection = field(default_factory=events.Selection)
    arguments: events.Arguments = field(default_factory=lambda: events.Arguments([]))
    policies: dict[str, events.Policy] = field(default_factory=dict)
    leftovers: list[events.Leftover] = field(default_factory=list)
    gate: events.Gate = field(default_factory=events.Gate)
    markers: set[str] = field(default_factory=set)
    """The nodes whose threadleak marker disables the gate."""
    markers_used: set[str] = field(default_factory=set)
    reads: dict[str, set[str]] = field(default_factory=dict)
    """For each file that a retry used, by its path from the rootdir: the tests that did, or ""."""
    spawners: set[str] = field(default_factory=set)
    """The tests of a retry that started another program."""
    unreadable: int = 0
    """How many lines could not be understood."""

    @property
    def main(self) -> ProcessFacts:
        return self.process(MAIN)

    def sources(self) -> Sources:
        start = self.main.start
        return Sources(
            self.info.rootdir, start.libraries if start else None, start.runner if start else ()
        )

    def process(self, name: str) -> ProcessFacts:
        if name not in self.processes:
            self.processes[name] = ProcessFacts(name)
        return self.processes[name]

    def apply(self, source: ProcessFacts, event: events.Event) -> None:
        """Fold in one event from the journal of `source`."""
        match event:
            case events.Exit():  # the supervisor and the controller see a worker's, in either order
                process = self.process(event.process or source.name)
                known = process.exit = process.exit or event
                known.t = min(known.t, event.t)
                known.overdue |= event.overdue
            case events.Fault():
                self.process(event.process).fault = event
            case events.Hang():
                self.process(event.process).hang = event
            case events.Dump():
                process = self.process(event.process)
                if process.hang and process.hang.by_plugin:  # the process goes on
                    process.timeouts.append((process.hang, event))
                    process.hang = None
                else:
                    process.dumps.append(event)
            case events.ChildDump():
                self.process(event.process).child_dumps.append(event)
            case events.Limits():
                self.limits.update(zip(event.ids, event.seconds, strict=False))
            case events.Deadline():
                self.deadline = event
            case events.RanOn():
                self.ran_on.append(event)
            case events.Selected():
                self.selected += map(sys.intern, event.ids)  # each comes again as it runs
            case events.Selection():
                self.selection = event
            case events.Arguments():
                self.arguments = event
            case events.Policy():
                self.policies[event.name] = event
            case events.CrashReport():
                self.crash_reports.append(event)
            case events.Signal():
                self.signals.append(event)
            case events.OomKill():
                self.oom_kills.append(event.t)
            case events.Note():
                (self.own_faults if event.fault else self.notes).append(event.text)
            case events.StopWorkers():
                self.worker_limit = event.seconds
            case events.Leftover():
                self.leftovers.append(event)
            case events.Read():
                readers = self.reads.setdefault(relative(event.path, self.info.rootdir), set())
                readers.add(source.running.nodeid if source.running else "")
            case events.Spawn():
                self.spawners.add(source.running.nodeid if source.running else "")
            case events.Gate():
                self.gate = event
            case events.Markers():
                self.markers.update(event.ids)
            case events.MarkersUsed():
                self.markers_used.update(event.ids)
            case events.Junit():
                self.junit = event
            case _:
                source.apply(event)

    def exit_limit(self, process: ProcessFacts) -> float | None:
        """How long it may take to exit. 0 is no limit, and None a worker that must wait."""
        return self.info.settings.exit_limit() if process.name == MAIN else self.worker_limit
