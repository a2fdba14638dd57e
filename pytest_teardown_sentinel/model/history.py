"""What the history keeps of one run of one CI job."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

Conclusion = Literal["success", "failure", "pending", "skipped"]


@dataclass
class Failure:
    """One reason why a run failed."""

    kind: str
    """test, teardown (any finding of ours), or log (what a log classifier captured)"""
    key: str
    """Equal for the same failure in other runs."""
    name: str
    message: str = ""
    culprit: str | None = None
    recovered: bool = False
    """It passed on a retry within the run."""
    basis: str | None = None
    """Of the culprit."""
    family: str | None = None
    """For a crash, what stays the same when it moves between stacks."""
    signature: str | None = None
    """As a quarantine entry would have it."""


@dataclass
class Run:
    """One run of one job, from whichever kind of file."""

    key: str
    """Equal whenever the same run is ingested again."""
    source: str
    """report, junit or job"""
    name: str
    """The job's name as given, with its shard and runner."""
    conclusion: Conclusion
    """Cancelled runs count as pending: neither says anything about the code."""
    time: float
    commit: str | None = None
    branch: str | None = None
    attempt: int = 1
    verdict: str | None = None
    url: str | None = None
    completeness: int = 0
    """A more complete record of the same run replaces this one."""
    pipeline: str | None = None
    """The CI run of a report. Those that share it and the attempt are legs of a matrix."""
    duration: float | None = None
    environment: str | None = None
    """With the job, it makes the suite. None where a file or an older release did not say."""
    base: str | None = None
    """The branch that its pull request is for."""
    tests: list[str] = field(default_factory=list)
    """The keys of the tests that passed or failed. Not filled in when read from the store."""
    failures: list[Failure] = field(default_factory=list)
    job: str = ""
    """Names its suite. Runs are compared only if this is equal."""
    path: str = ""
    """Of its rootdir within the repository."""
    test_set: str | None = None
    """Identifies the set of tests."""
