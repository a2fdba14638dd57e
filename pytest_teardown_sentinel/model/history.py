"""What the history keeps of one run of one CI job."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

#: A cancelled run counts as pending, since neither says anything about the code.
Conclusion = Literal["success", "failure", "pending", "skipped"]
#: A failed test, any finding of ours, or what a log classifier captured.
FailureKind = Literal["test", "teardown", "log"]
#: The kind of file that a run was read from.
RunSource = Literal["report", "junit", "job"]


@dataclass
class HistoryFailure:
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


@dataclass
class HistoryRun:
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
    tests: list[str] = field(default_factory=list)
    """The keys of the tests that passed or failed. Not filled in when read from the store."""
    failures: list[HistoryFailure] = field(default_factory=list)
    job: str = ""
    """The name of its suite. Runs are compared only if this is equal."""
    path: str = ""
    """Where its rootdir is within the repository."""
    test_set: str | None = None
    """Equal for runs that had the same set of tests."""
