"""The report of a run, and the result of one attempt that it is made from.

A *run* is an attempt and its retries, and an *attempt* is one start of pytest. The analysis turns
an attempt's journals into an `AttemptResult`, which says what happened. The package `verdict`
weighs those results and makes the `Report`, which also says whether the run is green. Every output
is made from a `Report` alone, and report.schema.json documents each of its fields.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Literal, get_args

from .attempt import Build, QuarantineEntry
from .kinds import FindingKind, KindTraits, Mechanism, Phase, traits_of
from .layout import MAIN, REPORT_VERSION
from .nodeids import without_group
from .options import Option
from .sources import Frame
from .structs import Struct, field
from .verdicts import Verdict

#: An error fails the run, a warning is worth fixing, and a note is harmless as far as we know.
Severity = Literal["error", "warning", "note"]
#: How we know a culprit: we saw it and no other could have, it is likely, or experiments proved it.
Basis = Literal["observed", "suspected", "bisected"]
#: What later attempts showed of a finding.
RetryResult = Literal["reproduced", "not-reproduced", "not-exercised"]
#: Of a test, over all of its executions.
Outcome = Literal["passed", "failed", "flaky", "skipped", "not_run", "quarantined"]
#: Why a test that began has no result: --sentinel-deadline came, or anything else, such as Ctrl-C.
Unfinished = Literal["deadline", "other"]
#: Where a thread was, in Python or in native code, or where it was started.
StackKind = Literal["python", "native", "creation"]
#: The package `verdict` explains each.
DebtKind = Literal[
    "failed-test", "later-tests", "never-ran", "finding", "unseen-exit", "hidden-gate", "cut-short"
]
DebtState = Literal["open", "cleared", "tolerated", "quarantined"]
#: Why `run` starts pytest again: for failed tests without the others, for tests that never ran, for
#: both, for a process's tests in their order, or for the user's whole command.
AssignmentKind = Literal["retry", "resume", "retry-and-resume", "replay", "rerun"]
#: The causes in a diagnosis that lie in the order of the tests.
_ORDER_CAUSES = ("order", "needs-earlier-test")
#: What the advice "marker" puts on a test, a class or a module.
MARK = "pytest.mark.threadleak(enabled=False)"


class Stack(Struct):
    """Where one thread was, or where it was started."""

    thread: str
    kind: StackKind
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

    @property
    def name(self) -> str | None:
        """The most telling thing that is known of it: a test, else a fixture, else a line."""
        return self.nodeid or self.fixture or self.location


class TrialSetting(Struct):
    """The conditions under which experiments have shown a failure. `stress` repeats them."""

    tests: list[str]
    """In the order in which they run, with any victim last."""
    imports: list[str] | None = None
    """The test files to import besides those of the tests. None for all."""
    vary: list[str] = field(default_factory=list)
    """The sources of chance that are set, each as NAME=VALUE."""
    workers: bool = False
    """Whether two xdist workers share the tests."""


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

    kind: FindingKind
    severity: Severity
    summary: str
    process: str = MAIN
    phase: Phase = ""
    signature: str = ""
    """A digest that is equal for the same fault on any machine. See `identity.fault`."""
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
    mechanism: Mechanism | None = None
    attempt: int = 1
    retry: RetryResult | None = None
    signal: str | None = None
    """For a crash, the signal that ended the process."""
    gate: str | None = None
    """The policy or hook that failed the run, by its name in `Attempt.gates`."""
    victim: str | None = None
    """The test that was running, or that failed. That alone does not make it the culprit."""
    victims: list[str] = field(default_factory=list)
    """If several tests have failed of it, the first hundred of them."""
    requested: bool = False
    """The signal was a request to stop, from outside the run."""
    quarantined: bool = False
    """It would be an error, but a quarantine entry covers it."""
    setting: TrialSetting | None = None
    """What `command` runs, if a search has proved that to cause it."""

    @property
    def traits(self) -> KindTraits:
        """What follows from its kind."""
        return traits_of(self.kind)

    @property
    def was_retried_away(self) -> bool:
        """Whether it was a fault of the run that a retry did not show again.

        A leak does not count, since it may have been no more than a warning all along.
        """
        return self.retry == "not-reproduced" and self.leak is None

    @property
    def suspects_its_victim(self) -> bool:
        """Whether the test that was running is also the culprit, but only as a suspect."""
        if self.culprit is None or self.victim is None:
            return False
        return self.culprit.basis == "suspected" and self.culprit.nodeid == self.victim

    @property
    def is_policy(self) -> bool:
        """Whether a gate or hook failed the run as a whole on purpose, and not for some test."""
        return self.deliberate and not self.tests


def most_useful_first(findings: Iterable[Finding]) -> list[Finding]:
    """Sort findings by severity, then deaths in mid-run before the rest, then by kind."""
    severities = get_args(Severity)

    def key(finding: Finding) -> tuple[int, bool, int]:
        return severities.index(finding.severity), not finding.mid_run, finding.traits.rank

    return sorted(findings, key=key)


class MarkerAdvice(Struct):
    """What to do about one leak, or about one marker that is not needed."""

    action: Literal["fix", "exclude", "marker", "remove"]
    reason: str
    subject: str
    signature: str | None = None
    targets: list[str] = field(default_factory=list)
    """The node ids to put a marker on, or to take it from."""
    pattern: str | None = None


class MarkerEdits(Struct):
    """The edits that follow a run's marker advice."""

    patch: str = ""
    """The text of markers.patch, without secrets. Empty if there is none."""
    setting: str = ""
    """The line for pytest's configuration that excludes threads by name, if any is advised."""
    by_hand: list[str] = field(default_factory=list)
    """The files that the patch could not safely edit."""
    inifile: str | None = None
    """pytest's configuration file."""
    excluded: str = ""
    """The regex of the names that it excludes already."""


class Execution(Struct):
    """One go at one test. A rerun plugin makes several in one attempt."""

    outcome: Literal["passed", "failed", "skipped"]
    attempt: int = 1
    process: str = MAIN
    phase: Phase = "call"
    duration: float = 0.0
    message: str = ""
    text: str = ""
    """The traceback."""
    exception: str = ""
    """The class of what it raised, where that is known."""
    xfail: bool = False
    """It ran, and failed as expected. That counts as skipped."""
    function: str = ""
    """FILE::NAME of the project's innermost function on the traceback."""
    line: int | None = None
    """Where in `function` it was raised."""
    site: str = ""
    """An assertion's line of source, or the class of the exception that it was raised from."""
    signatures: list[str] = field(default_factory=list)
    """What a quarantine entry would hold for this failure, then for other phases or subtests."""
    quarantined: bool = False
    """An entry covered each of those failures."""
    lost_input: bool = False
    """It failed on an input that Hypothesis drew and did not keep, so no retry can clear it."""


class Case(Struct):
    """One test, over all of its executions."""

    nodeid: str
    outcome: Outcome
    duration: float = 0.0
    attempts: list[Execution] = field(default_factory=list)
    """Its executions. Empty for a test that never ran, or only passed."""
    classname: str | None = None
    """Set for a test that was read from JUnit, whose id is this, "::" and its name."""
    unfinished: Unfinished | None = None
    """Set for a test that is "not_run" although it had begun."""

    @property
    def failures(self) -> list[Execution]:
        """The executions that failed, in order."""
        return [execution for execution in self.attempts if execution.outcome == "failed"]

    @property
    def first_failure(self) -> Execution | None:
        """The first execution that failed, if any did."""
        return next(iter(self.failures), None)

    @property
    def is_xfailed(self) -> bool:
        """Whether it counts as skipped because it failed as expected."""
        return self.outcome == "skipped" and bool(self.attempts) and self.attempts[-1].xfail

    @property
    def has_failed(self) -> bool:
        """Whether it failed, even if a retry or a quarantine entry has since excused that."""
        return self.outcome in ("failed", "flaky", "quarantined")


class PhaseStart(Struct):
    """When a process entered a phase."""

    phase: Phase
    time: float
    """Seconds from the start of the attempt."""


class Process(Struct):
    """pytest's main process or an xdist worker, and how it ended."""

    name: str
    exit_code: int | None = None
    signal: str | None = None
    phase: Phase = ""
    """The last that it reached, or the one in which it was found stuck."""
    timeline: list[PhaseStart] = field(default_factory=list)
    ended: float | None = None
    tests: list[str] = field(default_factory=list)
    """What it ran, in order. Left empty when the run passed."""
    ended_by: FindingKind | None = None
    """The kind of fault that ended it. After a hang, `signal` only says how we ended it."""


class Subtest(Struct):
    """The outcome of one of a test's subtests."""

    nodeid: str
    label: str
    outcome: str


class Assignment(Struct):
    """What `run` gave an attempt after the first to do. Its `args` are still the user's own."""

    kind: AssignmentKind
    purpose: str
    """As the terminal said it, such as "retrying 2 failed tests"."""
    command: str | None = None
    """A shell command that runs the same tests in the same way. None if `args` do that."""
    test_count: int | None = None
    """None for all that `args` select."""
    first_tests: list[str] = field(default_factory=list)


class Attempt(Struct):
    """One start of pytest: how it was asked to run, and how its processes ended."""

    verdict: Verdict
    """The verdict that it would have alone. In an `AttemptResult` it is still "incomplete"."""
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
    """The process's exit status as a shell shows it, before any verdict changed it."""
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
    """The checks that could fail it although its tests pass, such as a coverage threshold."""
    hidden_gates: list[str] = field(default_factory=list)
    """Those of `gates` that did not get their say."""
    configured: list[str] = field(default_factory=list)
    """The outputs, workers and reruns that the configuration turns on, by their `Option.dest`."""
    hash_seed: int | None = None
    """PYTHONHASHSEED. Where that is not set, Python's choice cannot be repeated."""
    timezone: str | None = None
    subtests: list[Subtest] = field(default_factory=list)
    """The subtests that did not pass."""
    changed_files: list[str] = field(default_factory=list)
    """Files that it used after an earlier attempt had altered them. If any, it clears nothing."""
    program: str = ""
    """How pytest was started: "pytest" or "python -m pytest". Empty if that is not known."""
    junit_time: str | None = None
    """The timestamp in the JUnit file that pytest wrote, by which the history knows that file."""
    assignment: Assignment | None = None

    def process_named(self, name: str | None) -> Process | None:
        """Return the main process or the xdist worker of this name, if the attempt had it."""
        for process in self.processes:
            if process.name == name:
                return process
        return None

    def tests_run(self) -> set[str]:
        """Return the tests that any of its processes ran, as far as their lists are kept."""
        return {nodeid for process in self.processes for nodeid in process.tests}


class Debt(Struct):
    """Something that an attempt left to be answered for. A run is green only if none is open."""

    kind: DebtKind
    subject: str = ""
    """The test's id, the finding's signature, or the name of the process or gate."""
    attempt: int = 1
    state: DebtState = "open"
    cleared_by: int | None = None
    """The number of the attempt that cleared it."""
    replay: Literal["pending", "passed", "failed", "not-checked"] | None = None
    """How it went in its first order. With "pending", only the lack of that keeps it open."""
    reason: str = ""
    process: str | None = None
    """The process whose tests a retry must repeat. None if that takes the whole suite."""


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
    setting: TrialSetting | None = None
    """What `command` runs."""
    example: str | None = None
    """The failing call that Hypothesis has found."""
    patch: str | None = None
    """With --fix, the unified diff that is proved to mend it. Several tests may share one."""
    patch_summary: str = ""
    """With --fix, what that patch does, or why there is none."""

    @property
    def is_conclusive(self) -> bool:
        """Whether it names a cause."""
        return self.cause != "unknown"


class Undiagnosed(Struct):
    """Tests for which a search was to find the cause, and why it has no answer for them."""

    reason: str
    """A clause that can follow "because"."""
    tests: list[str]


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
    """How many tests have each outcome."""

    passed: int = 0
    failed: int = 0
    flaky: int = 0
    skipped: int = 0
    not_run: int = 0
    quarantined: int = 0

    @classmethod
    def of(cls, tests: Iterable[Case]) -> Counts:
        """Count the outcomes of these tests."""
        outcomes: Counter[str] = Counter(test.outcome for test in tests)
        return cls(**outcomes)


class AttemptResult(Struct, kw_only=True):
    """What happened in one attempt, before anything is judged or forgiven."""

    attempt: Attempt
    tests: list[Case] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    stopped: Verdict | None = None
    """Set if pytest was interrupted, was used wrongly or had no tests. It becomes the verdict."""
    left_out_unknown_tests: bool = False
    """pytest stopped early, and the JUnit file that this comes from does not say before what."""
    supervised: bool = False
    rootdir: str = ""
    cwd: str = ""
    build: Build = field(default_factory=Build)
    markers: list[MarkerAdvice] = field(default_factory=list)
    quarantine: list[QuarantineEntry] = field(default_factory=list)
    """The entries that covered something, have expired, or soon will."""

    @property
    def errors(self) -> list[Finding]:
        """The findings that fail the run."""
        return [finding for finding in self.findings if finding.severity == "error"]


class Report(Struct, kw_only=True):
    """A run over all of its attempts. Every output is made from this alone."""

    schema_version: int = REPORT_VERSION
    run_id: str
    verdict: Verdict
    exit_code: int | None = None
    supervised: bool = False
    rootdir: str = ""
    cwd: str = ""
    folder: str = ""
    """The report folder, where the run was made."""
    build: Build = field(default_factory=Build)
    counts: Counts = field(default_factory=Counts)
    notes: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    markers: list[MarkerAdvice] = field(default_factory=list)
    marker_edits: MarkerEdits | None = None
    attempts: list[Attempt] = field(default_factory=list)
    debts: list[Debt] = field(default_factory=list)
    diagnoses: list[Diagnosis] = field(default_factory=list)
    undiagnosed: list[Undiagnosed] = field(default_factory=list)
    quarantine: list[QuarantineEntry] = field(default_factory=list)
    """The entries that covered something, have expired, or soon will."""
    history: list[Precedent] = field(default_factory=list)
    """What the history says of each failure, the new ones first."""
    invocations: list[Invocation] = field(default_factory=list)
    tests: list[Case] = field(default_factory=list)

    @property
    def open_debts(self) -> list[Debt]:
        """The debts that keep the run red."""
        return [debt for debt in self.debts if debt.state == "open"]

    @property
    def errors(self) -> list[Finding]:
        """The findings that fail the run."""
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def was_retried(self) -> bool:
        """Whether it has more than one attempt."""
        return len(self.attempts) > 1

    def order_dependent_tests(self) -> set[str]:
        """Return the tests that a replay or a search has shown to depend on those before them."""
        tests = [finding.victim for finding in self.findings if finding.kind == "order-dependence"]
        tests += [found.test for found in self.diagnoses if found.cause in _ORDER_CAUSES]
        return {without_group(test) for test in tests if test}

    def count_unfinished(self) -> int:
        """Count those of the "not_run" tests that had begun."""
        if not self.counts.not_run:  # which spares most runs a pass over all tests
            return 0
        return sum(test.unfinished is not None for test in self.tests)

    def attempt_of(self, item: Finding | Debt | Execution) -> Attempt:
        """Return the attempt that something belongs to, or an empty one if the report lacks it."""
        if 0 < item.attempt <= len(self.attempts):
            return self.attempts[item.attempt - 1]
        return Attempt(self.verdict)

    def add_note(self, note: str) -> None:
        """Add a remark on the last attempt. The run's notes are rebuilt from these."""
        self.attempts[-1].notes.append(note)
        self.notes.append(note)
