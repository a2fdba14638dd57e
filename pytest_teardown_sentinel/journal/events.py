"""The journal's events, the same classes for the writer and the reader.

Each is stored as one line of JSON, whose key "e" is its tag. An event is about the process whose
journal holds it, unless its `process` names another. Each `t` counts from the start of the run.
"""

from __future__ import annotations

import os
from typing import Literal

from ..model.options import Option
from ..model.sources import Frame
from ..model.structs import Struct, field

BY_TAG: dict[str, type[Event]] = {}
TAGS: dict[type[Event], str] = {}


class Event(Struct):
    """Tags and field names are a stored format: add to them, and never change one."""

    def __init_subclass__(cls, tag: str) -> None:
        BY_TAG[tag], TAGS[cls] = cls, tag


class Origin(Struct):
    """Who started or registered something, and from where."""

    kind: str
    """test, fixture, import or session"""
    frames: list[Frame]
    certain: bool = True
    test: str | None = None
    """For a fixture, the test that set it up."""
    fixture: str | None = None
    scope: str = "function"
    file: str | None = None
    line: int | None = None
    shared: bool = False
    """A worker that other tests can use did it, so this is only the likeliest owner."""


# The course of a session


class Start(Event, tag="start"):
    pid: int
    ident: int
    """threading.get_ident() of the thread that runs the tests."""
    local: bool = True
    libraries: list[str] | None = None
    """The folders that hold the standard library and the installed distributions."""
    runner: list[str] = field(default_factory=list)
    """Those of pytest, and of the packages that are on every test's stack with it."""
    hosted: bool = False
    """Another program called pytest, and may work on after it and choose its own status."""
    os_id: int | None = None
    """The kernel's id of that thread, if it is not the pid."""

    @property
    def main_thread(self) -> int:
        return self.os_id or self.pid


class Phase(Event, tag="phase"):
    phase: str
    time: float


class Collecting(Event, tag="collect"):
    text: str


class Collected(Event, tag="collected"): ...


class Selected(Event, tag="selected"):
    ids: list[str]


class Selection(Event, tag="selection"):
    paths: list[str] = field(default_factory=list)
    """The command line's files and node ids."""
    seed: int | None = None
    """pytest-randomly's."""
    whole: bool = False
    """Neither --lf nor a plan narrowed it."""


class Arguments(Event, tag="arguments"):
    options: list[Option]
    distribution: str = ""
    coverage: bool = False
    configured: list[str] = field(default_factory=list)
    faulthandler_exits: bool = False
    """pytest's faulthandler_timeout ends the process."""


class Policy(Event, tag="policy"):
    """Something that can fail the run although its tests pass."""

    name: str
    judged: bool = False
    """It has had its say, or we know what that would have been."""
    failed: bool = False
    """It would have failed the run, had that not been red already."""


class Junit(Event, tag="junit"):
    """Where pytest's own XML goes, if a plugin changed that after the run had started."""

    path: str | None = None
    stamp: str | None = None


class Step(Event, tag="enter"):
    """A stretch of someone's code: of kind setup, fixture (its teardown), hook or atexit."""

    kind: str
    name: str
    file: str | None = None
    line: int | None = None
    scope: str = ""
    plugin: str = ""
    """A hook's plugin, or a fixture's qualified name."""
    module: str = ""
    origin: Origin | None = None

    @property
    def label(self) -> str:
        """Of a hook."""
        plugin = os.path.basename(self.plugin) if os.path.isabs(self.plugin) else self.plugin
        return f"{self.name} of {plugin}"


class Leave(Event, tag="leave"): ...


class Raised(Event, tag="raised"):
    """An exception that escaped from a step, or from pytest itself."""

    exception: str
    message: str
    text: str
    frames: list[Frame]
    t: float = 0.0
    step: Step | None = None
    users: list[str] = field(default_factory=list)
    """Tests that used the fixture."""
    phase: str = ""


class StatusChange(Event, tag="status"):
    step: Step
    old: int
    new: int


class Closing(Event, tag="closing"):
    """The last teardown begins."""

    t: float = 0.0


class TestsStatus(Event, tag="tests-status"):
    """What pytest meant to exit with before the session-finish hooks ran."""

    status: int | None = None


class Done(Event, tag="done"):
    """pytest has returned."""

    status: int | None = None
    t: float = 0.0


class HostExit(Event, tag="host-exit"):
    """Python now waits for these. The host's own may work for as long as they like."""

    runs_threads: list[int]
    own_threads: list[int]
    own_children: list[int]


class Released(Event, tag="released"):
    """The host has called pytest again, so its exit belongs to that run."""


class StopWorkers(Event, tag="stop-workers"):
    seconds: float


class Interrupt(Event, tag="interrupt"):
    text: str
    frames: list[Frame] = field(default_factory=list)


class EnterDebugger(Event, tag="enter-debugger"): ...


class LeaveDebugger(Event, tag="leave-debugger"): ...


class Note(Event, tag="note"):
    text: str
    fault: bool = False
    """Of our own."""


# One test. For a pass, these are Test, Call, Pass and End.


class Test(Event, tag="test"):
    id: str


class Call(Event, tag="call"): ...


class Pass(Event, tag="pass"):
    us: int


class Teardown(Event, tag="teardown"):
    text: str
    """The outcome that pytest has made, and that a plugin holds back."""


class End(Event, tag="end"): ...


class Result(Event, tag="result"):
    """A report on one phase of a test, or on a collector."""

    when: str
    outcome: str
    id: str | None = None
    duration: float = 0.0
    message: str = ""
    text: str = ""
    subtest: bool = False
    blame: str = "test"
    """Who a failure belongs to: the "test", a wider "fixture" or the leak "gate"."""
    xfail: bool = False
    quarantined: bool = False
    """It is a failure, which pytest has been told to expect."""
    label: str = ""
    """What tells a subtest from the others of its test."""


class TestRaised(Event, tag="test-raised"):
    exception: str
    function: str = ""
    site: str = ""
    signature: str = ""
    """As a quarantine entry would have it."""
    quarantined: bool = False
    began: float = 0.0
    ended: float = 0.0
    """When the phase that raised ran, since the epoch. The test may have moved that clock."""


class Read(Event, tag="read"):
    """A retry used a file that it had not written itself."""

    path: str


class Spawn(Event, tag="spawn"):
    """In a retry, the running test started another program."""


class CrashReport(Event, tag="crash-report"):
    """What xdist made of a test whose worker died."""

    id: str
    outcome: str
    message: str = ""


class Limits(Event, tag="limits"):
    """The tests that have a sentinel_timeout marker, with the seconds of each."""

    ids: list[str]
    seconds: list[float]


class Overdue(Event, tag="overdue"):
    """pytest-timeout is about to act."""

    seconds: float


class Deadline(Event, tag="deadline"):
    seconds: float


class Sent(Event, tag="sent"):
    """The process sent a signal to itself, or to its own process group."""

    name: str
    origin: Origin
    to_group: bool = False


class ChildCrashed(Event, tag="child-crashed"):
    name: str
    signal: str
    origin: Origin
    examined: bool = False
    """The code that started it looks at how children end."""
    job: Origin | None = None
    """If the child was a shared worker, who last gave any such worker a job."""


class RanOn(Event, tag="ran-on"):
    """A forked child did not exit, and went on through pytest's loop."""

    origin: Origin


# Leaks


class StateLeft(Event, tag="state"):
    """A test ended with something in the process other than it had found it."""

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
    """Over one test, in "files" or in "megabytes"."""

    unit: str
    amount: int
    test: str


class Survivor(Event, tag="survivor"):
    """A thread or process that was alive when its owner's turn ended."""

    key: int
    kind: str
    """thread, native, process, task or resource"""
    name: str
    origin: Origin
    t: float = 0.0
    daemon: bool = False
    joined_at_exit: bool = False
    pooled: bool = False
    ident: int | None = None
    os_id: int | None = None
    serves: bool = False
    """Its code takes work from a queue, a socket or an event loop, so others may give it some."""
    birth: float | None = None
    """Of a process. It tells that from a later one with the same pid."""
    indirect: bool = False
    """Another process started this one."""


class Handover(Event, tag="handover"):
    """Such a thread took a piece of work from its queue, or its loop was given one."""

    key: int
    origin: Origin


class Judgement(Event, tag="leak"):
    """A survivor outlived its owner's scope, and the leak rules say this of it."""

    key: int
    name: str = ""
    harmless: str | None = None
    accepted: str | None = None
    gated: bool = False
    frames: list[Frame] = field(default_factory=list)
    job: Origin | None = None
    holds_output: bool = False


class Gone(Event, tag="gone"):
    key: int


class Job(Event, tag="job"):
    """A pool's worker took a job, or finished one."""

    ident: int
    origin: Origin | None = None


class Leftover(Event, tag="leftover"):
    """A process that was still there when pytest had exited."""

    pid: int
    command: str
    ancestors: list[int] = field(default_factory=list)
    holds_output: bool = False
    reaped: bool = False


class Gate(Event, tag="gate"):
    exclude: str = ""
    inifile: str | None = None


class Markers(Event, tag="markers"):
    """The nodes whose threadleak marker disables the gate."""

    ids: list[str]


class MarkersUsed(Event, tag="marker-used"):
    ids: list[str]


# The end of a process, and the evidence for why


class FirstUse(Event, tag="first-use"):
    """Shared libraries that were loaded, or standard streams that were replaced."""

    names: list[str]
    origin: Origin


class Request(Event, tag="request"):
    """The process waits until the supervisor has read this far."""


class Capture(Event, tag="capture"):
    descriptor: int
    stdout: int | None = None


class Stderr(Event, tag="stderr"):
    descriptor: int


class ExitCall(Event, tag="exit-call"):
    """A call of os._exit."""

    frames: list[Frame]
    ident: int
    code: int | None = None


class Exit(Event, tag="exit"):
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
    """Its command line, if it is one of the run's own processes."""


class OomKill(Event, tag="oom-kill"):
    t: float = 0.0


class Fault(Event, tag="fault"):
    """A thread got a fatal signal that the process does not handle."""

    process: str
    name: str
    os_id: int | None = None


class Hang(Event, tag="hang"):
    process: str
    seconds: float
    alive: list[int]
    """The kernel's ids of the threads and child processes that were still there."""
    ended: bool
    """We ended it. Otherwise a signal from outside found it stuck, and it may have moved on."""
    phase: str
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


class Task(Struct):
    name: str
    frames: list[Frame]


class Inside(Event, tag="inside"):
    """What a stuck process can still say of itself."""

    tasks: list[Task]
    lock: str | None = None
    """The expression, on the line where the main thread waits, for a lock that is held."""
    holder: int | None = None
    """The ident of the thread that holds it, if that is known."""
    certain: bool = False


class ThreadDump(Struct):
    os_id: int | None = None
    ident: int | None = None
    current: bool = False
    """faulthandler ran on this thread, so it is the one that faulted."""
    holds_gil: bool = False
    collecting: bool = False
    python: list[Frame] = field(default_factory=list)
    native: list[Frame] = field(default_factory=list)
    takes_lock: bool = False
    """Its innermost line is such as `with lock:`."""


class Shipped(Struct):
    library: str
    name: str
    """The distribution and its version."""


class Dump(Event, tag="dump"):
    process: str
    threads: list[ThreadDump]
    words: list[str] = field(default_factory=list)
    shipped: list[Shipped] = field(default_factory=list)
    obstacle: str | None = None
    """Why there are no native stacks: off, sanitizer, no-tool, refused or terminal."""
    output: str = ""
    """The end of what pytest had captured from the running test."""
    bound_to_crash: list[str] | None = None
    """The functions that crash whatever has run before them. None in a journal of 0.2 or older."""


class ChildDump(Event, tag="child-dump"):
    """A descendant of a process that hangs."""

    process: str
    pid: int
    command: str
    waits_for: str
    threads: list[ThreadDump]
