"""The journal's events. Each is one line of JSON whose key "e" names its kind.

An event is about the process whose journal holds it, unless its key "process" names another.
The four events of a passing test have no class here: `Facts.apply` reads them directly.
Every run waits for these classes to be built, so they go without the methods that they do not need.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from .report import Frame


@dataclass(eq=False, repr=False)
class Start:
    pid: int
    ident: int
    """threading.get_ident() of the thread that runs the tests."""
    local: bool = True


@dataclass(eq=False, repr=False)
class Origin:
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


@dataclass(eq=False, repr=False)
class Step:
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


@dataclass(eq=False, repr=False)
class Raised:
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


@dataclass(eq=False, repr=False)
class StatusChange:
    step: Step
    old: int
    new: int


@dataclass(eq=False, repr=False)
class Result:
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


@dataclass(eq=False, repr=False)
class ExitCall:
    """A call of os._exit."""

    frames: list[Frame]
    ident: int


@dataclass(eq=False, repr=False)
class Exit:
    code: int | None = None
    signal: str | None = None
    t: float = 0.0
    overdue: bool = False
    """xdist killed this worker because it did not exit."""


@dataclass(eq=False, repr=False)
class Signal:
    name: str
    t: float = 0.0


@dataclass(eq=False, repr=False)
class Status:
    status: int | None = None
    t: float = 0.0


@dataclass(eq=False, repr=False)
class Note:
    text: str


@dataclass(eq=False, repr=False)
class Selected:
    ids: list[str]


@dataclass(eq=False, repr=False)
class Junit:
    """Where pytest's own XML goes, if a plugin changed that after the run had started."""

    path: str | None = None
    stamp: str | None = None


@dataclass(eq=False, repr=False)
class Survivor:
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


@dataclass(eq=False, repr=False)
class Judgement:
    """A survivor outlived its owner's scope. Also, with only its key, that it has ended."""

    key: int
    name: str = ""
    harmless: str | None = None
    accepted: str | None = None
    gated: bool = False
    frames: list[Frame] = field(default_factory=list)
    job: Origin | None = None
    holds_output: bool = False


@dataclass(eq=False, repr=False)
class Job:
    """A pool's worker took a job, or finished one."""

    ident: int
    origin: Origin | None = None


@dataclass(eq=False, repr=False)
class Leftover:
    """A process that was still there when pytest had exited."""

    pid: int
    command: str
    ancestors: list[int] = field(default_factory=list)
    harmless: str | None = None
    holds_output: bool = False
    reaped: bool = False


@dataclass(eq=False, repr=False)
class Gate:
    exclude: str = ""
    inifile: str | None = None


@dataclass(eq=False, repr=False)
class FirstUse:
    """Shared libraries that were loaded, or standard streams that were replaced."""

    names: list[str]
    origin: Origin


@dataclass(eq=False, repr=False)
class Descriptor:
    descriptor: int


@dataclass(eq=False, repr=False)
class Fault:
    """A thread got a fatal signal that the process does not handle."""

    name: str
    os_id: int | None = None


@dataclass(eq=False, repr=False)
class Hang:
    seconds: float
    alive: list[int]
    """The kernel's ids of the threads and child processes that were still there."""
    ended: bool
    """We ended it. Otherwise a signal from outside found it stuck, and it may have moved on."""
    phase: str
    steps: list[Step]


@dataclass(eq=False, repr=False)
class ThreadDump:
    os_id: int | None = None
    ident: int | None = None
    current: bool = False
    """faulthandler ran on this thread, so it is the one that faulted."""
    holds_gil: bool = False
    collecting: bool = False
    python: list[Frame] = field(default_factory=list)
    native: list[Frame] = field(default_factory=list)


@dataclass(eq=False, repr=False)
class Shipped:
    library: str
    name: str
    """The distribution and its version."""


@dataclass(eq=False, repr=False)
class Dump:
    threads: list[ThreadDump]
    words: list[str] = field(default_factory=list)
    shipped: list[Shipped] = field(default_factory=list)
    obstacle: str | None = None
    """Why there are no native stacks: off, sanitizer, no-tool or refused."""


@dataclass(eq=False, repr=False)
class Limit:
    seconds: float


@dataclass(eq=False, repr=False)
class Selection:
    paths: list[str] = field(default_factory=list)
    """The command line's files and node ids."""
    seed: int | None = None
    """pytest-randomly's."""
