"""What the history keeps of one run of one CI job."""

from __future__ import annotations

from typing import Literal

from .structs import Struct, field

#: A cancelled run counts as pending, since neither says anything about the code.
Conclusion = Literal["success", "failure", "pending", "skipped"]
#: A failed test, any finding of ours, or what a log classifier captured.
FailureKind = Literal["test", "teardown", "log"]
#: The kind of file that a run was read from.
RunSource = Literal["report", "junit", "job"]


class HistoryFailure(Struct):
    """One reason why a run failed."""

    kind: FailureKind
    key: str
    """Equal for the same test, or the same fault, in other runs."""
    name: str
    """A test's node id, or a finding's summary."""
    message: str = ""
    """The first line of a test's failure, or a finding's kind."""
    culprit: str | None = None
    recovered: bool = False
    """It passed on a retry within the run."""
    basis: str | None = None
    """How sure we are of the culprit. See `report.Basis`."""
    family: str | None = None
    """For a crash, what stays the same when it moves between stacks."""
    signature: str | None = None
    """The text that a quarantine entry for this failure would hold."""
    victim: str | None = None
    """For a finding, the test that was running."""
    stack: str | None = None
    """For a finding, the lines of the stacks that matter."""
    arguments: str | None = None
    """For a finding, what to give pytest in the rootdir to run the same tests, as shell words."""


class RunOutline(Struct):
    """What the history keeps of one of our reports, besides its tests and its build.

    Our JUnit files hold it too, so a run is the same whichever of its files is ingested.
    """

    conclusion: Conclusion
    started: str | None = None
    duration: float = 0.0
    faults: list[HistoryFailure] = field(default_factory=list)
    """Its findings that count as failures."""
    covers: list[str] = field(default_factory=list)
    """See `HistoryRun.covers`."""
    bystanders: list[str] = field(default_factory=list)
    """The tests that were running when it was cancelled. They did nothing wrong."""
    recovered: list[str] = field(default_factory=list)
    """The tests that failed and then passed. The JUnit file of one attempt cannot show both."""


class HistoryRun(Struct):
    """One run of one job, from whichever kind of file."""

    key: str
    """Equal whenever the same run is ingested again."""
    source: RunSource
    name: str
    """The job's name as given, with its shard and runner."""
    conclusion: Conclusion
    time: float
    """Seconds since the epoch."""
    commit: str | None = None
    branch: str | None = None
    attempt: int = 1
    """Which run of the CI job this is, from 1."""
    verdict: str | None = None
    url: str | None = None
    completeness: int = 0
    """A record of the same run with a higher number replaces this one."""
    pipeline: str | None = None
    """The CI run of a report. Those that share it and the attempt are legs of a matrix."""
    duration: float | None = None
    environment: str | None = None
    """With the job, it makes the suite. None where a file or an older release did not say."""
    base: str | None = None
    """The branch that its pull request is for."""
    edits: str | None = None
    """See `Build.edits`. Such a run says nothing of its commit or its branch."""
    junit_time: str | None = None
    """For a JUnit file of pytest's, its timestamp. That is exact enough to identify the file."""
    covers: list[str] = field(default_factory=list)
    """The keys and the `junit_time`s of its attempts, which must not count as runs beside it."""
    tests: list[str] = field(default_factory=list)
    """The keys of the tests that passed or failed. Not filled in when read from the store."""
    functions: set[str] = field(default_factory=set)
    """The ids of those tests without their parameters. Not filled in either."""
    failures: list[HistoryFailure] = field(default_factory=list)
    job: str = ""
    """The name of its suite. Runs are compared only if this is equal."""
    path: str = ""
    """Where its rootdir is within the repository."""
    test_set: str | None = None
    """Equal for runs that had the same set of tests."""


def report_key(run_id: str) -> str:
    """Return the `HistoryRun.key` of the run whose first attempt has this id."""
    return f"report:{run_id}"


def is_report_key(key: str) -> bool:
    """Return True if a key is from `report_key`."""
    return key.startswith(report_key(""))
