"""What one process's journal says, folded event by event into the state of that process.

The state is right after every event, since a journal may end anywhere. For a test that fails:

    event                       phase       its execution
    Test("test_a")              setup       is `running`, with no outcome yet
    Call()                      call
    Result("call", "failed")    teardown    has the outcome "failed", and this `failure`
    End()                       tests       is `finished`, and no longer `running`

An event that makes no sense where it stands, such as `Leave` outside any step, raises LookupError.
"""

from __future__ import annotations

from ..model.kinds import Phase
from ..model.report import PhaseStart, Subtest
from ..model.structs import Struct, field
from . import events

#: What pytest-rerunfailures and pytest-retry call a failure after which they try the test again.
_RETRIED_OUTCOMES = ("rerun", "retried")
_FAILED_OUTCOMES = ("failed", *_RETRIED_OUTCOMES)
#: How far back we look for the execution that a report is about, where a plugin interleaves tests.
_MOST_INTERLEAVED = 1000
#: A duration is taken modulo this, so that a mocked clock cannot make it negative or inexact.
_MICROSECONDS_LIMIT = 2**53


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
    """It failed, and a rerun plugin will try the test again."""
    teardown_error: events.Raised | None = None
    """What a function-scoped fixture's teardown raised, until pytest reports it.

    That report is lost if the process dies first.
    """
    raised: tuple[events.TestRaised, ...] = ()
    """One for each phase and subtest that raised."""
    further_failures: list[events.Result] | None = None
    """Those besides `failure`, of other subtests or of the teardown."""

    def exception(self) -> events.TestRaised | None:
        """Return the exception behind `failure`: the first that no quarantine entry covers.

        If `failure` itself is covered then all of them are, and it is simply the first.
        """
        for raised in self.raised:
            if self._has_quarantined_failure() or not raised.quarantined:
                return raised
        return None

    def add_outcome(self, result: events.Result) -> None:
        """Update `outcome` and `failure` from a report on one phase or subtest."""
        if result.quarantined:
            if self.outcome != "failed":
                self._fail(result)
        elif result.outcome in _FAILED_OUTCOMES and result.blame == "test":
            # The first failure counts, but a quarantined one must not hide one that is not.
            if self.outcome != "failed" or self._has_quarantined_failure():
                self._fail(result)
            else:
                self.further_failures = self.further_failures or []
                self.further_failures.append(result)
        elif not self.outcome and _is_about_setup_or_call(result):
            # A failure here is not the test's own, so the test itself has passed.
            self.outcome = "skipped" if result.outcome == "skipped" else "passed"
            self.failure = None if result.outcome == "passed" else result

    def _fail(self, result: events.Result) -> None:
        self.outcome = "failed"
        self.failure = result

    def _has_quarantined_failure(self) -> bool:
        return self.failure is not None and self.failure.quarantined


def _is_about_setup_or_call(result: events.Result) -> bool:
    """Return True unless a report is about a teardown or a subtest. A collector's counts too."""
    return result.when != "teardown" and not result.subtest


class ProcessFacts(Struct, eq=False):
    """The state of one process, as far as its journal has been read.

    A field that holds one event holds the latest of its kind, or None if there has been none.
    """

    name: str

    # Where the process is.
    start: events.Start | None = None
    phase: Phase = "startup"
    timeline: list[PhaseStart] = field(default_factory=list)
    collecting: str | None = None
    """The file that is being collected."""
    steps: list[events.Step] = field(default_factory=list)
    """Entered and not yet left, outermost first."""
    debugging: bool = False
    closing: float | None = None
    """When its last teardown began."""
    requests: int = 0
    """How often it has stopped to wait for the supervisor."""

    # Its tests.
    executions: list[ExecutionFacts] = field(default_factory=list)
    running: ExecutionFacts | None = None
    subtests: list[Subtest] = field(default_factory=list)
    gate_failures: dict[str, str] = field(default_factory=dict)
    """pytest-threadleak's message for each test that it failed."""

    # How its session ended.
    errors: list[events.Raised] = field(default_factory=list)
    """What escaped from hooks, handlers, wider fixtures and pytest itself."""
    status_changes: list[events.StatusChange] = field(default_factory=list)
    tests_status: events.TestsStatus | None = None
    done: events.Done | None = None
    interrupted: events.Interrupt | None = None
    victim: str | None = None
    """The test that was running when it was interrupted, or when pytest itself raised."""
    host_exit: events.HostExit | None = None
    released: bool = False
    """Its exit belongs to a later run in the same host."""

    # What its tests left behind. An `int` key is a `Survivor.key`, except in `jobs`.
    survivors: dict[int, events.Survivor] = field(default_factory=dict)
    judgements: dict[int, events.Judgement] = field(default_factory=dict)
    remnants: dict[int, events.Remnant] = field(default_factory=dict)
    gone: set[int] = field(default_factory=set)
    left_in: dict[int, int] = field(default_factory=dict)
    """How many executions had begun when each survivor and remnant was recorded."""
    gone_in: dict[int, int] = field(default_factory=dict)
    """The same for when it was found gone."""
    wide_fixtures: set[str] = field(default_factory=set)
    """The names of those that have been set up, and whose teardown has not finished."""
    handovers: dict[int, events.Origin] = field(default_factory=dict)
    """Who last gave work to each survivor that takes it from others."""
    jobs: dict[int, events.Origin | None] = field(default_factory=dict)
    """Whose job each pool worker has, by the thread's ident."""
    state_changes: list[tuple[events.StateLeft, int]] = field(default_factory=list)
    """Each with the number of executions that had begun by then."""
    growth: list[events.Growth] = field(default_factory=list)

    # How it ended or got stuck, and the evidence for why.
    exit: events.Exit | None = None
    exit_call: events.ExitCall | None = None
    fault: events.Fault | None = None
    hang: events.Hang | None = None
    overdue: events.Overdue | None = None
    timeouts: list[tuple[events.Hang, events.Dump]] = field(default_factory=list)
    """The hangs that pytest-timeout has dealt with, after which the process went on."""
    inside: events.Inside | None = None
    is_unwinding: bool = False
    is_unwound: bool = False
    dumps: list[events.Dump] = field(default_factory=list)
    child_dumps: list[events.ChildDump] = field(default_factory=list)
    crashed_children: list[events.ChildCrashed] = field(default_factory=list)
    sent: list[tuple[events.Sent, int]] = field(default_factory=list)
    """Each with the number of executions that had begun by then."""
    first_uses: dict[str, events.Origin] = field(default_factory=dict)
    """Who first loaded each shared library, or replaced each standard stream."""
    capture: int | None = None
    """Its descriptor for pytest's capture of standard error."""
    stdout_capture: int | None = None
    """Its descriptor for pytest's capture of standard output."""
    stderr: int | None = None
    """Its descriptor for the real standard error."""

    def apply(self, event: events.Event) -> None:
        """Fold in one event from this process's journal. The most frequent ones come first."""
        match event:
            # Its tests.
            case events.Test():
                self._begin_execution(event.id)
                self.phase = "setup"
            case events.Call():
                self.phase = "call"
            case events.Pass():
                self._pass_call(event)
            case events.Teardown():
                self.executions[-1].expected = event.text
                self.phase = "teardown"
            case events.End():
                self.executions[-1].finished = True
                self.phase = "tests"
                self.running = None
            case events.Result():
                self._add_result(event)
            case events.TestRaised():
                self.executions[-1].raised += (event,)

            # Where the process is.
            case events.Step():
                self._enter_step(event)
            case events.Leave():
                self._leave_step()
            case events.Collecting():
                self.collecting = event.text
            case events.Collected():
                self.collecting = None
            case events.Start():
                self.start = event
            case events.PhaseEntered():
                self._enter_phase(event)
            case events.EnterDebugger():
                self.debugging = True
            case events.LeaveDebugger():
                self.debugging = False
            case events.Closing():
                self.closing = event.t
            case events.Request():
                self.requests += 1

            # What its tests left behind.
            case events.Survivor():
                self.survivors[event.key] = event
                self.left_in[event.key] = len(self.executions)
            case events.Remnant():
                self.remnants[event.key] = event
                self.left_in[event.key] = len(self.executions)
            case events.Judgement():
                self.judgements[event.key] = event
            case events.Gone():
                self.gone.add(event.key)
                self.gone_in[event.key] = len(self.executions)
            case events.Handover():
                self.handovers[event.key] = event.origin
            case events.PoolJob():
                self.jobs[event.ident] = event.origin
            case events.StateLeft():
                self.state_changes.append((event, len(self.executions)))
            case events.Growth():
                self.growth.append(event)
            case _:
                self._apply_to_ending(event)

    def _apply_to_ending(self, event: events.Event) -> None:
        """Fold in an event about how the session or the process ended, or the evidence for why."""
        match event:
            case events.Raised():
                self._add_error(event)
            case events.StatusChange():
                self.status_changes.append(event)
            case events.TestsStatus():
                self.tests_status = event
            case events.Done():
                self.done = event
            case events.Interrupt():
                self.interrupted = event
                self.victim = self.running_test()
            case events.HostExit():
                self.host_exit = event
            case events.Released():
                self.released = True
            case events.ExitCall():
                self.exit_call = event
            case events.Overdue():
                self.overdue = event
            case events.Inside():
                self.inside = event
            case events.Unwinding():
                self.is_unwinding = True
            case events.Unwound():
                self.is_unwound = True
            case events.ChildCrashed():
                self.crashed_children.append(event)
            case events.Sent():
                self.sent.append((event, len(self.executions)))
            case events.FirstUse():
                for name in event.names:
                    self.first_uses[name] = event.origin
            case events.Capture():
                self.capture = event.descriptor
                self.stdout_capture = event.stdout
            case events.Stderr():
                self.stderr = event.descriptor

    def add_pass(self, nodeid: str, seconds: float) -> None:
        """Fold in a whole passing test at once, as if by the events Test, Call, Pass and End."""
        execution = ExecutionFacts(nodeid, "passed")  # keywords would slow this hot path
        execution.duration = seconds
        execution.finished = True
        self.executions.append(execution)
        self.phase = "tests"
        self.running = None

    def add_exit(self, event: events.Exit) -> None:
        """Note how the process ended.

        Both the supervisor and the controller see a worker end, in either order.
        """
        if self.exit is None:
            self.exit = event
            return
        self.exit.t = min(self.exit.t, event.t)
        if event.overdue:
            self.exit.overdue = True

    def add_dump(self, dump: events.Dump) -> None:
        """Keep the process's stacks: with its timeout, if pytest-timeout lets it go on."""
        if self.hang and self.hang.by_plugin:
            self.timeouts.append((self.hang, dump))
            self.hang = None
        else:
            self.dumps.append(dump)

    def running_test(self) -> str | None:
        """Return the node id of the test that is running, if one is."""
        return self.running.nodeid if self.running else None

    def _enter_phase(self, event: events.PhaseEntered) -> None:
        self.phase = event.phase
        self.timeline.append(PhaseStart(event.phase, event.time))
        self.collecting = None
        self.running = None
        self.debugging = False  # pytest does not announce every way out of pdb

    def _enter_step(self, step: events.Step) -> None:
        self.steps.append(step)
        self.debugging = False
        # pytest tears wider fixtures down after the test's own, but within the same phase.
        is_wide_fixture = step.scope not in ("", "function")
        if is_wide_fixture and self.running and self.phase == "teardown":
            self.running.finished = True

    def _leave_step(self) -> None:
        step = self.steps.pop()
        if step.scope == "function":
            return
        if step.kind == "setup":
            self.wide_fixtures.add(step.name)
        elif step.kind == "fixture":
            self.wide_fixtures.discard(step.name)

    def _add_error(self, error: events.Raised) -> None:
        """Give an exception to the running test if its own fixture raised, else to the process."""
        error.phase = self.phase
        if error.step and error.step.scope == "function":
            if self.running:
                self.running.teardown_error = error
            return
        self.errors.append(error)
        if not self.victim:
            self.victim = self.running_test()

    def _begin_execution(self, nodeid: str) -> None:
        self.running = ExecutionFacts(nodeid)
        self.executions.append(self.running)

    def _split_if_retried(self) -> None:
        """Begin another execution of the running test if a plugin is trying it again.

        pytest-retry reports all of a test's tries between one start and one teardown.
        """
        if self.running and self.running.retried and not self.running.finished:
            self.running.finished = True
            self._begin_execution(self.running.nodeid)

    def _pass_call(self, event: events.Pass) -> None:
        self._split_if_retried()
        execution = self.executions[-1]
        if not execution.outcome:  # else a subtest has failed
            execution.outcome = "passed"
        execution.duration += (event.us % _MICROSECONDS_LIMIT) / 1e6
        self.phase = "teardown"

    def _add_result(self, result: events.Result) -> None:
        if result.id is None and _is_about_setup_or_call(result):
            self._split_if_retried()
        execution = self._execution_for(result)
        execution.duration += result.duration
        if result.subtest:
            self.subtests.append(Subtest(execution.nodeid, result.label, result.outcome))
        if result.blame == "gate" and result.outcome != "skipped":
            self.gate_failures[execution.nodeid] = result.message
        if result.outcome in _RETRIED_OUTCOMES:
            execution.retried = True
        execution.add_outcome(result)
        if result.when in ("teardown", "collect"):
            execution.finished = True
            execution.teardown_error = None
        elif execution is self.running and not result.subtest:
            self.phase = "teardown"

    def _execution_for(self, result: events.Result) -> ExecutionFacts:
        """Return the execution that a report is about, which is a new one if none is open."""
        if result.id is None and self.executions:
            return self.executions[-1]
        for execution in reversed(self.executions[-_MOST_INTERLEAVED:]):
            if execution.nodeid == result.id and not execution.finished:
                return execution
        execution = ExecutionFacts(result.id or "")
        self.executions.append(execution)
        return execution
