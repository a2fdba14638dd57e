"""The journal's events. Each is one line of JSON whose key "e" names its kind.

An event is about the process whose journal holds it, unless its key "process" names another.
The four events of a passing test have no class here: `Facts.apply` reads them directly.
"""

from __future__ import annotations

from .report import Frame
from .structs import Struct, field


class Event(Struct, eq=False):
    pass


class Start(Event):
    pid: int
    ident: int
    """threading.get_ident() of the thread that runs the tests."""
    local: bool = True


class Origin(Event):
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


class Step(Event):
    """A stretch of someone's code: of kind setup, fixture (its teardown), hook or atexit."""

    kind: str
    name: str
    t: float = 0.0
    file: str | None = None
    line: int | None = None
    scope: str = ""
    plugin: str = ""
    """A hook's plugin, or a fixture's qualified name."""
    module: str = ""
    origin: Origin | None = None


class Raised(Event):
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


class StatusChange(Event):
    step: Step
    old: int
    new: int


class Result(Event):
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


class ExitCall(Event):
    """A call of os._exit."""

    frames: list[Frame]
    ident: int


class Exit(Event):
    code: int | None = None
    signal: str | None = None
    t: float = 0.0
    overdue: bool = False
    """xdist killed this worker because it did not exit."""


class Signal(Event):
    name: str
    t: float = 0.0


class Status(Event):
    status: int | None = None
    t: float = 0.0


class Note(Event):
    text: str


class Selected(Event):
    ids: list[str]


class Junit(Event):
    """Where pytest's own XML goes, if a plugin changed that after the run had started."""

    path: str | None = None
    stamp: str | None = None


class Survivor(Event):
    """A thread or process that was alive when its owner's turn ended."""

    key: int
    kind: str
    """thread, native or process"""
    name: str
    origin: Origin
    t: float = 0.0
    daemon: bool = False
    joined_at_exit: bool = False
    pooled: bool = False
    ident: int | None = None
    os_id: int | None = None


class Judgement(Event):
    """A survivor outlived its owner's scope. Also, with only its key, that it has ended."""

    key: int
    name: str = ""
    harmless: str | None = None
    accepted: str | None = None
    gated: bool = False
    frames: list[Frame] = field(default_factory=list)
    job: Origin | None = None
    holds_output: bool = False


class Job(Event):
    """A pool's worker took a job, or finished one."""

    ident: int
    origin: Origin | None = None


class Leftover(Event):
    """A process that was still there when pytest had exited."""

    pid: int
    command: str
    ancestors: list[int] = field(default_factory=list)
    harmless: str | None = None
    holds_output: bool = False
    reaped: bool = False


class Gate(Event):
    exclude: str = ""
    inifile: str | None = None


class FirstUse(Event):
    """Shared libraries that were loaded, or standard streams that were replaced."""

    names: list[str]
    origin: Origin


class Descriptor(Event):
    descriptor: int


class Fault(Event):
    """A thread got a fatal signal that the process does not handle."""

    name: str
    os_id: int | None = None


class Hang(Event):
    seconds: float
    alive: list[int]
    """The kernel's ids of the threads and child processes that were still there."""
    ended: bool
    """We ended it. Otherwise a signal from outside found it stuck, and it may have moved on."""
    phase: str
    steps: list[Step]


class ThreadDump(Event):
    os_id: int | None = None
    ident: int | None = None
    current: bool = False
    """faulthandler ran on this thread, so it is the one that faulted."""
    holds_gil: bool = False
    collecting: bool = False
    python: list[Frame] = field(default_factory=list)
    native: list[Frame] = field(default_factory=list)


class Shipped(Event):
    library: str
    name: str
    """The distribution and its version."""


class Dump(Event):
    threads: list[ThreadDump]
    words: list[str] = field(default_factory=list)
    shipped: list[Shipped] = field(default_factory=list)
    obstacle: str | None = None
    """Why there are no native stacks: off, sanitizer, no-tool or refused."""


class Limit(Event):
    seconds: float


class Selection(Event):
    paths: list[str] = field(default_factory=list)
    """The command line's files and node ids."""
    seed: int | None = None
    """pytest-randomly's."""
