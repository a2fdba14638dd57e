"""The report: everything that the renderers show. report.schema.json documents each field."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from .layout import MAIN, REPORT_VERSION
from .options import Option as Option
from .run_info import Build, Entry
from .sources import Frame as Frame
from .structs import Struct, field

Verdict = Literal[
    "incomplete",
    "usage-error",
    "no-tests",
    "interrupted",
    "aborted",
    "test-failure",
    "teardown-failure",
    "gate-failure",
    "quarantined",
    "flaky",
    "passed",
]
Severity = Literal["error", "warning", "note"]
Basis = Literal["observed", "suspected", "bisected"]
Retry = Literal["reproduced", "not-reproduced", "not-exercised"]
Outcome = Literal["passed", "failed", "flaky", "skipped", "not_run", "quarantined"]
DebtKind = Literal[
    "failed-test", "later-tests", "never-ran", "finding", "unseen-exit", "hidden-gate", "cut-short"
]


class Stack(Struct):
    """Where one thread was, or where it was started."""

    thread: str
    kind: Literal["python", "native", "creation"]
    frames: list[Frame]
    """Innermost first."""
    focus: bool = False
    """This thread faulted, or is the one that blocks."""


class Culprit(Struct):
    """Whom a finding names, and on what evidence."""

    nodeid: str | None = None
    fixture: str | None = None
    location: str | None = None
    basis: Basis = "suspected"
    reason: str = ""


class Leak(Struct):
    """What only a leak's finding has."""

    names: list[str]
    """Some of the threads' names, or of the processes' command lines."""
    native: bool = False
    daemon: bool = False
    holds_output: bool = False
    reaped: bool = False


class Finding(Struct):
    """One fault, however many processes or attempts showed it. Only an error fails the run."""

    kind: str
    severity: Severity
    summary: str
    process: str = MAIN
    phase: str = ""
    signature: str = ""
    culprit: Culprit | None = None
    stacks: list[Stack] = field(default_factory=list)
    detail: str = ""
    advice: str = ""
    command: str | None = None
    processes: list[str] = field(default_factory=list)
    count: int = 1
    time: float | None = None
    mid_run: bool = False
    """The process ended before its tests were done."""
    deliberate: bool = False
    """A gate or hook set the exit status on purpose."""
    tests: list[str] = field(default_factory=list)
    """The tests that are known to take part."""
    leak: Leak | None = None
    mechanism: str | None = None
    attempt: int = 1
    retry: Retry | None = None
    signal: str | None = None
    """The one that ended the process, for a crash."""
    gate: str | None = None
    """The policy or hook that failed the run, by its name in `Attempt.gates`."""
    victim: str | None = None
    """The test that was running, or that failed. That alone does not make it the culprit."""
    requested: bool = False
    """The signal was a request to stop, from outside the run."""
    quarantined: bool = False
    """It would be an error, but for an entry."""


class MarkerAdvice(Struct):
    """What to do about one leak, or about one marker that is not needed."""

    action: Literal["fix", "exclude", "marker", "remove"]
    reason: str
    subject: str
    signature: str | None = None
    targets: list[str] = field(default_factory=list)
    """The node ids to put a marker on, or to take it from."""
    pattern: str | None = None


class CaseAttempt(Struct):
    """One execution of one test."""

    outcome: Literal["passed", "failed", "skipped"]
    attempt: int = 1
    process: str = MAIN
    phase: str = "call"
    duration: float = 0.0
    message: str = ""
    text: str = ""
    exception: str = ""
    """The class of what it raised, where that is known."""
    xfail: bool = False
    """It ran, and failed as expected. That counts as skipped."""
    function: str = ""
    """FILE::NAME of the project's innermost function on the traceback."""
    site: str = ""
    """An assertion's line of source, or the class of the exception that it was raised from."""
    signatures: list[str] = field(default_factory=list)
    """As a quarantine entry would have this failure, and then any other phase's or subtest's."""
    quarantined: bool = False
    """An entry covered each of them."""


class Case(Struct):
    """One test, over all of its executions."""

    nodeid: str
    outcome: Outcome
    duration: float = 0.0
    attempts: list[CaseAttempt] = field(default_factory=list)
    """Empty for a test that never ran, or only passed."""
    classname: str | None = None
    """Set for a test that was read from JUnit, whose id is this, "::" and its name."""


class PhaseStart(Struct):
    """`time` is in seconds from the start of the attempt."""

    phase: str
    time: float


class Process(Struct):
    """pytest's main process or an xdist worker, and how it ended."""

    name: str
    exit_code: int | None = None
    signal: str | None = None
    phase: str = ""
    timeline: list[PhaseStart] = field(default_factory=list)
    ended: float | None = None
    tests: list[str] = field(default_factory=list)
    """What it ran, in order. Left empty when the run passed."""


class Subtest(Struct):
    nodeid: str
    label: str
    outcome: str


class Attempt(Struct):
    """One invocation of pytest."""

    verdict: Verdict
    pytest_exit_code: int | None = None
    processes: list[Process] = field(default_factory=list)
    run_id: str = ""
    started: str | None = None
    duration: float = 0.0
    args: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    random_seed: int | None = None
    notes: list[str] = field(default_factory=list)
    status: int | None = None
    """The process's own, as a shell shows it, before any verdict changed it."""
    options: list[Option] = field(default_factory=list)
    masked: bool = False
    """A secret in `args` and `options` is masked."""
    planned: bool = False
    """`run` chose its tests."""
    whole: bool = False
    """It selected all that the run's own command does."""
    distribution: str = ""
    """Empty if serial, "xdist" for workers that are all alike, else what tells them apart."""
    gates: list[str] = field(default_factory=list)
    hidden_gates: list[str] = field(default_factory=list)
    """Those of `gates` that did not get their say."""
    configured: list[str] = field(default_factory=list)
    """The outputs, workers and reruns that the configuration turns on, by their `Option.dest`."""
    hash_seed: int | None = None
    """PYTHONHASHSEED. Where that is not set, Python's choice cannot be repeated."""
    timezone: str | None = None
    subtests: list[Subtest] = field(default_factory=list)
    """Those that did not pass."""
    changed_files: list[str] = field(default_factory=list)
    """Those that it used and that an earlier attempt had altered. If any, it clears nothing."""


class Debt(Struct):
    """Something that an attempt left to be answered for. A run is green only if none is open."""

    kind: DebtKind
    subject: str = ""
    """The test's id, the finding's signature, or the name of the process or gate."""
    attempt: int = 1
    state: Literal["open", "cleared", "tolerated", "quarantined"] = "open"
    cleared_by: int | None = None
    replay: Literal["pending", "passed", "failed", "not-checked"] | None = None
    """How it went in its first order. `pending` is all that keeps such a debt open."""
    reason: str = ""
    process: str | None = None
    """The one whose tests it takes to put this to the test. None for the whole suite."""


class Diagnosis(Struct):
    """Why one test is flaky, as far as experiments have shown."""

    test: str
    cause: str = "unknown"
    summary: str = ""
    culprit: str | None = None
    state: list[str] = field(default_factory=list)
    location: str | None = None
    advice: str = ""
    command: str | None = None
    runs: int = 0
    tried: list[str] = field(default_factory=list)
    not_tried: list[str] = field(default_factory=list)


class Precedent(Struct):
    """What the history says of one failure."""

    subject: str
    """The test's id, or the finding's signature."""
    status: Literal["new", "broken", "flaky"]
    summary: str
    failures: int = 0
    runs: int = 0


class Invocation(Struct):
    """One of the runs that a job left in the same folder."""

    run_id: str
    name: str
    verdict: Verdict
    exit_code: int | None = None
    summary: str = ""


class Counts(Struct):
    """They add up to the number of tests."""

    passed: int = 0
    failed: int = 0
    flaky: int = 0
    skipped: int = 0
    not_run: int = 0
    quarantined: int = 0

    @classmethod
    def of(cls, tests: Iterable[Case]) -> Counts:
        return cls(**{str(name): n for name, n in Counter(t.outcome for t in tests).items()})


class Report(Struct, kw_only=True):
    """A run over all of its attempts. Every output is made from this alone."""

    schema_version: int = REPORT_VERSION
    run_id: str
    verdict: Verdict
    exit_code: int | None = None
    supervised: bool = False
    rootdir: str = ""
    cwd: str = ""
    build: Build = field(default_factory=Build)
    counts: Counts = field(default_factory=Counts)
    notes: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    markers: list[MarkerAdvice] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    debts: list[Debt] = field(default_factory=list)
    diagnoses: list[Diagnosis] = field(default_factory=list)
    quarantine: list[Entry] = field(default_factory=list)
    """The entries that covered something, have expired, or soon will."""
    history: list[Precedent] = field(default_factory=list)
    """The new ones first."""
    invocations: list[Invocation] = field(default_factory=list)
    tests: list[Case] = field(default_factory=list)

    @property
    def open_debts(self) -> list[Debt]:
        return [debt for debt in self.debts if debt.state == "open"]

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    def attempt_of(self, finding: Finding | Debt | CaseAttempt) -> Attempt:
        known = 0 < finding.attempt <= len(self.attempts)
        return self.attempts[finding.attempt - 1] if known else Attempt(self.verdict)
