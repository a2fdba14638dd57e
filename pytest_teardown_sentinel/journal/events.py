"""The journal's events, the same classes for the writer and the reader.

Each is stored as one line of JSON, whose key "e" is its tag. An event is about the process whose
journal holds it, unless its `process` names another. Some field names recur:

- `t` is when it happened, in seconds from the start of the run.
- `id` and `ids` are pytest's node ids.
- `ident` is Python's id of a thread, and `os_id` is the kernel's id of a thread or a process.
- `frames` is a stack, innermost frame first.
"""

from __future__ import annotations

import os
from typing import Literal

from ..model import kinds
from ..model.options import Option
from ..model.sources import Frame
from ..model.structs import Struct, field

BY_TAG: dict[str, type[Event]] = {}
TAGS: dict[type[Event], str] = {}


class Event(Struct):
    """The base of all events, which registers each subclass under its tag.

    Tags and field names are a stored format: add to them, and never change one. Closed vocabularies
    are typed `str` here, so that a word from a later release does not make its line unreadable.
    """

    def __init_subclass__(cls, tag: str) -> None:
        BY_TAG[tag] = cls
        TAGS[cls] = tag


class Origin(Struct):
    """Who started or registered something, and from where."""

    kind: str
    """test, fixture, import or session"""
    frames: list[Frame]
    certain: bool = True
    """False if we did not see it happen, and only know whose code was running at the time."""
    test: str | None = None
    """The test's node id. For a fixture, that of the test that set it up."""
    fixture: str | None = None
    scope: str = "function"
    file: str | None = None
    """Where the test or fixture is defined, or the file that was being imported."""
    line: int | None = None
    shared: bool = False
    """A worker that other tests can use did it, so this is only the likeliest owner."""
    during: str | None = None
    """If such a worker did it, the test that was running at that moment."""


class Touch(Struct):
    """A link between a failure and a `Survivor` or a `Remnant`, which the probe has seen."""

    key: int
    how: str
    """Follows the failed test's name, as in "called it"."""


class InForce(Struct):
    """What earlier tests had left at the moment when something failed."""

    alive: list[int] = field(default_factory=list)
    """The keys of the newest survivors that were alive, and of the newest remnants."""
    touches: list[Touch] = field(default_factory=list)
    unrelated: list[int] = field(default_factory=list)
    """The remnants that cannot be in its way, such as a file that holds no lock."""


# The course of a session


class Start(Event, tag="start"):
    """We began to watch a process."""

    pid: int
    ident: int
    """The thread that runs the tests."""
    local: bool = True
    """False for an xdist worker on another machine."""
    libraries: list[str] | None = None
    """The folders that hold the standard library and the installed distributions."""
    runner: list[str] = field(default_factory=list)
    """The folders of pytest, and of the packages that are on every test's stack with it."""
    hosted: bool = False
    """Another program called pytest, and may work on after it and choose its own status."""
    os_id: int | None = None
    """The kernel's id of the thread that runs the tests, where that is not the pid."""

    @property
    def main_thread(self) -> int:
        """The kernel's id of the thread that runs the tests."""
        return self.os_id or self.pid


class PhaseEntered(Event, tag="phase"):
    """The process entered a phase of the session or of its exit. A test's phases have no event."""

    phase: kinds.Phase
    time: float


class Collecting(Event, tag="collect"):
    """pytest began to import and collect a test file."""

    text: str
    """The file's node id."""


class Collected(Event, tag="collected"):
    """pytest finished collecting that file, with or without an error."""


class Selected(Event, tag="selected"):
    """These tests are to run, in this order. A long list is spread over several events."""

    ids: list[str]


class SelectionMade(Event, tag="selection"):
    """Collection ended, and this is what decided which tests run."""

    paths: list[str] = field(default_factory=list)
    """The command line's files and node ids."""
    seed: int | None = None
    """The seed that pytest-randomly chose or was given."""
    whole: bool = False
    """Neither --lf nor a plan narrowed the selection."""


class Mismatch(Event, tag="mismatch"):
    """An xdist worker collected other tests than the first one, or had them in another order."""

    workers: list[str]
    ids: list[str]
    """What each of the two has at the first place where they differ. Empty if it has no more."""
    only_order: bool


class Arguments(Event, tag="arguments"):
    """The session started with these options."""

    options: list[Option]
    distribution: str = ""
    """Empty for a serial run, "xdist" for local workers that are alike, else a mode and digest."""
    coverage: bool = False
    configured: list[str] = field(default_factory=list)
    """The options that a repeat may have to turn off, and that were not on the command line."""
    faulthandler_exits: bool = False
    """pytest's faulthandler_timeout ends the process."""


class Policy(Event, tag="policy"):
    """A check that can fail the run although its tests pass was switched on, or gave its answer.

    A coverage threshold is one. The latest event for each name counts.
    """

    name: str
    judged: bool = False
    """It has given its answer, or we know what that would have been."""
    failed: bool = False
    """It would have failed the run, had that not failed already."""


class Junit(Event, tag="junit"):
    """A plugin changed the path of pytest's own XML after the run had started."""

    path: str | None = None
    stamp: str | None = None
    """The `files.stamp` of the file that was there already, to tell whether pytest replaces it."""


class JunitTime(Event, tag="junit-time"):
    """pytest has written its own XML, with this timestamp."""

    timestamp: str


class Step(Event, tag="enter"):
    """A stretch of code began that a crash, a hang or an error can be put down to.

    Steps nest, and `Leave` ends the innermost.
    """

    kind: str
    """setup (a fixture's), fixture (its teardown), hook, atexit, or grace (a wait of ours)"""
    name: str
    file: str | None = None
    line: int | None = None
    scope: str = ""
    """A fixture's scope."""
    plugin: str = ""
    """A hook's plugin, or a fixture's qualified name."""
    module: str = ""
    origin: Origin | None = None
    """Who registered an atexit handler."""

    @property
    def label(self) -> str:
        """The words for a hook's step, such as "pytest_sessionfinish of conftest.py"."""
        plugin = self.plugin
        if os.path.isabs(plugin):
            plugin = os.path.basename(plugin)
        return f"{self.name} of {plugin}"


class Leave(Event, tag="leave"):
    """The innermost step ended."""


class Raised(Event, tag="raised"):
    """An exception escaped from a step, or from pytest itself."""

    exception: str
    """The name of its class."""
    message: str
    text: str
    """The formatted traceback."""
    frames: list[Frame]
    t: float = 0.0
    step: Step | None = None
    """None if it escaped from pytest itself."""
    users: list[str] = field(default_factory=list)
    """The tests that used the fixture whose teardown raised."""
    phase: kinds.Phase = ""
    """The reader fills this in, from the events before it."""
    in_force: InForce | None = None


class StatusChange(Event, tag="status"):
    """A hook changed the status that pytest will exit with."""

    step: Step
    old: int
    new: int


class Closing(Event, tag="closing"):
    """The last test's teardown began, or the session ended without one."""

    t: float = 0.0


class TestsStatus(Event, tag="tests-status"):
    """pytest chose its exit status, which the session-finish hooks may still change."""

    status: int | None = None


class Done(Event, tag="done"):
    """pytest returned, or raised if there is no status. The process has yet to exit."""

    status: int | None = None
    t: float = 0.0


class HostExit(Event, tag="host-exit"):
    """The program that called pytest ended, and Python waits for these threads and children."""

    runs_threads: list[int]
    """The threads that the run left, which the exit timeout applies to."""
    own_threads: list[int]
    """The host's threads. These and its children may work for as long as they like."""
    own_children: list[int]


class Released(Event, tag="released"):
    """The host called pytest again, so its exit belongs to that later run."""


class StopWorkers(Event, tag="stop-workers"):
    """The xdist controller told its workers to exit."""

    seconds: float
    """How long they may take. 0 is no limit."""


class Interrupt(Event, tag="interrupt"):
    """Ctrl-C, `pytest.exit` or a plugin stopped the session early."""

    text: str
    frames: list[Frame] = field(default_factory=list)


class EnterDebugger(Event, tag="enter-debugger"):
    """pdb took over, so time limits do not apply."""


class LeaveDebugger(Event, tag="leave-debugger"):
    """pdb let the tests go on."""


class Note(Event, tag="note"):
    """Something happened that the report should mention, such as the loss of a feature."""

    text: str
    fault: bool = False
    """The text is that of an exception in our own code."""


# One test. For a pass, these are Test, Call, Pass and End.


class Test(Event, tag="test"):
    """A test began its setup."""

    id: str


class Call(Event, tag="call"):
    """The running test's setup passed, and its call began."""


class Pass(Event, tag="pass"):
    """The running test's call passed, and its teardown began."""

    us: int
    """How many microseconds the setup and the call took."""


class Teardown(Event, tag="teardown"):
    """The running test's teardown began, while a plugin held back its earlier reports."""

    text: str
    """The outcome of the last report that was held back."""


class End(Event, tag="end"):
    """The running test's teardown was reported, so the test is over."""


class Result(Event, tag="result"):
    """pytest reported on a collector or on one phase of a test, other than with a plain pass."""

    when: kinds.Phase
    outcome: str
    id: str | None = None
    """None for the running test."""
    duration: float = 0.0
    message: str = ""
    text: str = ""
    """The whole failure as pytest prints it."""
    subtest: bool = False
    blame: str = "test"
    """Who a failure belongs to: the "test", a wider "fixture" or the leak "gate"."""
    xfail: bool = False
    quarantined: bool = False
    """It is a failure that a quarantine entry covers, so pytest has been told to expect it."""
    label: str = ""
    """What tells a subtest from the others of its test."""


class TestRaised(Event, tag="test-raised"):
    """A phase or a subtest of the running test raised. The fields identify the failure."""

    exception: str
    function: str = ""
    site: str = ""
    signature: str = ""
    """The failure as a quarantine entry would name it."""
    quarantined: bool = False
    began: float = 0.0
    ended: float = 0.0
    """When the phase that raised ran, since the epoch. The test may have moved that clock."""
    line: int | None = None
    """Where in `function` it was raised."""
    in_force: InForce | None = None
    lost_input: bool = False
    """See `Execution.lost_input`."""


class Read(Event, tag="read"):
    """A retry used a file that it had not written itself."""

    path: str
    only_looked: bool = False
    """It did not open the file, but asked whether it exists or the like."""


class Spawn(Event, tag="spawn"):
    """The running test of a retry started another program, whose reads we cannot see."""


class CrashReport(Event, tag="crash-report"):
    """xdist made up this report for a test whose worker died."""

    id: str
    outcome: str
    message: str = ""


class MarkerLimits(Event, tag="limits"):
    """These tests were collected with a sentinel_timeout marker."""

    ids: list[str]
    seconds: list[float]
    """The limit of each, in the same order."""


class Overdue(Event, tag="overdue"):
    """The running test used up pytest-timeout's limit, and that plugin is about to act."""

    seconds: float


class Deadline(Event, tag="deadline"):
    """The run used up the time that --sentinel-deadline gave it."""

    seconds: float


class Sent(Event, tag="sent"):
    """The process sent a signal to itself, or to its own process group."""

    name: str
    origin: Origin
    to_group: bool = False


class ChildCrashed(Event, tag="child-crashed"):
    """A child process died of a fault, such as SIGSEGV, that this process had not sent it."""

    name: str
    signal: str
    origin: Origin
    examined: bool = False
    """The code that started it looks at how children end, so the crash may be expected."""
    job: Origin | None = None
    """If the child was a shared worker, who last gave any such worker a job."""


class RanOn(Event, tag="ran-on"):
    """A forked child did not exit, and went on through pytest's loop."""

    origin: Origin
    """Who forked."""


# Leaks. `probe.leaks` explains how they are found.


class StateLeft(Event, tag="state"):
    """A test changed something in the process, such as a signal handler, and left it so."""

    name: str
    old: str
    new: str
    origin: Origin
    in_force: bool = True
    """False if this puts back what the session began with."""
    risky: bool = True
    """False for a change that seldom harms, such as a higher limit."""
    due: float | None = None
    """When an alarm will go off."""


class Growth(Event, tag="growth"):
    """The process's open files or its memory grew over one test. The files may also shrink."""

    unit: str
    """files or megabytes"""
    amount: int
    test: str


class Survivor(Event, tag="survivor"):
    """Something was still alive when the test, setup or import that started it ended.

    That alone is no leak. `Gone` follows if it ends, and `Judgement` if it lasts too long.
    """

    key: int
    """The number by which later events of this journal refer to it."""
    kind: str
    """thread, native, process, task or resource"""
    name: str
    origin: Origin
    t: float = 0.0
    daemon: bool = False
    joined_at_exit: bool = False
    """Python will wait for it before it exits."""
    pooled: bool = False
    """It is an executor's worker thread, or the thread that manages a process pool."""
    ident: int | None = None
    os_id: int | None = None
    serves: bool = False
    """Its code takes work from a queue, a socket or an event loop, so others may give it some."""
    birth: float | None = None
    """When a process started, which tells it from a later one with the same pid."""
    indirect: bool = False
    """It is a process that another process started."""
    accepted: str | None = None
    """Why the threadleak options or markers accept it. A hang may prevent its `Judgement`."""


class Handover(Event, tag="handover"):
    """A surviving thread that `serves` got work through its queue or its event loop."""

    key: int
    origin: Origin
    """Who gave it the work."""


class Judgement(Event, tag="leak"):
    """A survivor outlived its owner's scope, and was put to the leak rules.

    `harmless`, `accepted` and `gated` are their answer, as in `model.leak_rules.Ruling`.
    """

    key: int
    name: str = ""
    harmless: str | None = None
    accepted: str | None = None
    gated: bool = False
    frames: list[Frame] = field(default_factory=list)
    """Where a thread or task was at that moment."""
    job: Origin | None = None
    """If it is a pool's worker and was busy, who submitted the job."""
    holds_output: bool = False
    """It is a process that keeps pytest's output open."""


class Remnant(Event, tag="remnant"):
    """A test left something in force that does not run, and so cannot end by itself.

    It is harmless until a later failure touches it. `Gone` follows if it is undone.
    """

    key: int
    kind: str
    """One of `model.remnants.RemnantKind`."""
    name: str
    """Follows "A test left", as in "environment variable MODE set"."""
    origin: Origin
    descriptor: int | None = None
    place: str = ""
    """A file's path, or the address that a socket is connected to or listens on."""


class Gone(Event, tag="gone"):
    """A survivor ended, or a remnant was undone."""

    key: int


class PoolJob(Event, tag="job"):
    """A pool's worker thread took a job or finished one. Written only after `Closing`."""

    ident: int
    origin: Origin | None = None
    """Who submitted the job. None once it has finished."""


class Leftover(Event, tag="leftover"):
    """A descendant process was still there when pytest had exited."""

    pid: int
    command: str
    ancestors: list[int] = field(default_factory=list)
    holds_output: bool = False
    reaped: bool = False
    """--sentinel-reap ended it."""


class Gate(Event, tag="gate"):
    """The session started with these settings of the leak gate, which marker advice builds on."""

    exclude: str = ""
    """The value of threadleak_exclude."""
    inifile: str | None = None


class Markers(Event, tag="markers"):
    """These nodes were collected with a threadleak marker that disables the gate."""

    ids: list[str]


class MarkersUsed(Event, tag="marker-used"):
    """These tests may need their threadleak marker, even if we judge no leak of theirs."""

    ids: list[str]


# The end of a process, and the evidence for why


class FirstUse(Event, tag="first-use"):
    """These shared libraries were loaded, or these standard streams were replaced."""

    names: list[str]
    origin: Origin


class Request(Event, tag="request"):
    """The process stopped to wait until the supervisor has read this far."""


class Capture(Event, tag="capture"):
    """The process opened descriptors through which the supervisor can read captured output."""

    descriptor: int
    """The one for pytest's capture of standard error."""
    stdout: int | None = None


class Stderr(Event, tag="stderr"):
    """From here on, this descriptor of the process leads to the real standard error."""

    descriptor: int


class ExitCall(Event, tag="exit-call"):
    """A thread called os._exit."""

    frames: list[Frame]
    ident: int
    code: int | None = None


class Exit(Event, tag="exit"):
    """A process ended. If there is neither a code nor a signal, nobody saw how."""

    process: str | None = None
    code: int | None = None
    signal: str | None = None
    t: float = 0.0
    overdue: bool = False
    """xdist killed this worker because it did not exit."""


class Signal(Event, tag="signal"):
    """A request to stop reached the supervisor."""

    name: str
    t: float = 0.0
    sender: str | None = None
    """The sender's command line, if it is one of the run's own processes."""


class OomKill(Event, tag="oom-kill"):
    """The kernel killed some process of our cgroup for lack of memory."""

    t: float = 0.0


class Fault(Event, tag="fault"):
    """A thread got a fatal signal that the process does not handle."""

    process: str
    name: str
    os_id: int | None = None


class Hang(Event, tag="hang"):
    """A process was found stuck. A `Dump` with its stacks follows."""

    process: str
    seconds: float
    alive: list[int]
    """The kernel's ids of the threads and child processes that were still there."""
    ended: bool
    """We ended it. Otherwise a signal from outside found it stuck, and it may have moved on."""
    phase: kinds.Phase
    steps: list[Step]
    mid_run: bool = False
    test: str | None = None
    by_plugin: bool = False
    """pytest-timeout found it, and has dealt with it."""
    spinning: bool | None = None
    waits_for: str = ""
    holder: int | None = None
    """The kernel's id of the thread that holds the native mutex which it waits for."""
    collecting: str | None = None
    limit_name: Literal["", "test", "teardown", "exit"] = ""
    """The limit that ran out. Empty if we did not end it, and in a journal of 0.2 or older."""
    descriptor: int | None = None
    """The one descriptor that its main thread waits on."""
    place: str = ""
    """That one's path, or the address that it is connected to."""


class Unwinding(Event, tag="unwinding"):
    """The process raised KeyboardInterrupt in its hung test, as the supervisor had asked it to.

    What follows is only so that fixtures are torn down. Apart from leaks, it is no part of the run.
    """


class Unwound(Event, tag="unwound"):
    """The process waits to be killed, having unwound or found the interrupt swallowed."""


class Task(Struct):
    """An unfinished asyncio task, with the chain of coroutines that it awaits."""

    name: str
    frames: list[Frame]
    during: str | None = None
    """The test that was running when it was created."""
    ident: int | None = None
    """The thread that runs its loop."""


class Job(Struct):
    """The work that a pool's worker has not finished."""

    origin: Origin
    """Who submitted it."""
    ident: int | None = None


class Inside(Event, tag="inside"):
    """A stuck process could still run Python, and told the supervisor what it waits for."""

    tasks: list[Task]
    lock: str | None = None
    """The expression, on the line where the main thread waits, for a lock that is held."""
    holder: int | None = None
    """The ident of the thread that holds it, if that is known."""
    certain: bool = False
    """The holder is no guess."""
    jobs: list[Job] = field(default_factory=list)
    joins: int | None = None
    """The ident of the thread whose end the main thread waits for."""


class ThreadDump(Struct):
    """The stacks of one thread of a process that crashed or hangs."""

    os_id: int | None = None
    ident: int | None = None
    current: bool = False
    """faulthandler ran on this thread, so it is the one that faulted."""
    holds_gil: bool = False
    collecting: bool = False
    """It is running the garbage collector."""
    python: list[Frame] = field(default_factory=list)
    native: list[Frame] = field(default_factory=list)
    takes_lock: bool = False
    """Its innermost line is such as `with lock:`."""


class Shipped(Struct):
    """A native library on a stack, and the distribution that installed it."""

    library: str
    name: str
    """The distribution and its version."""


class Dump(Event, tag="dump"):
    """The supervisor took the stacks of a process that crashed or hangs."""

    process: str
    threads: list[ThreadDump]
    words: list[str] = field(default_factory=list)
    """The process's last words, such as the message with which glibc aborts."""
    shipped: list[Shipped] = field(default_factory=list)
    obstacle: str | None = None
    """Why there are no native stacks: off, sanitizer, no-tool, refused, terminal or unsupported."""
    output: str = ""
    """The end of what pytest had captured from the running test."""
    bound_to_crash: list[str] | None = None
    """The functions that crash whatever has run before them. None in a journal of 0.2 or older."""


class ChildDump(Event, tag="child-dump"):
    """The supervisor took the stacks of a descendant of a process that hangs."""

    process: str
    """The process that hangs. The other fields are about the descendant."""
    pid: int
    command: str
    waits_for: str
    threads: list[ThreadDump]
